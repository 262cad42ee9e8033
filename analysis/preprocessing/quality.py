"""Noise and water vapour, measured on each spectrum in a window where tissue is smooth."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kayser.analysis.compute import block_kernels
from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing.stages import Bands, Constants, Filter, PixelTest
from kayser.analysis.preprocessing.taps import Taps, polynomials
from kayser.analysis.reasons import Reason
from kayser.axis import Axis, within
from kayser.errors import RecipeError

# The usual window, one within a QCL's range, and one for a coarse axis.
_WINDOWS_CM1 = (1800.0, 1900.0), (1760.0, 1800.0), (1760.0, 2000.0)
_FEWEST_BANDS = 9
_MOST_BANDS = 2048
_BASELINE_ORDER = 3  # enough for scatter, and for the foot of the ester band
# Water's lines in those windows: centre in cm⁻¹, and height beside the line at 1772.
_WATER_LINES = np.array(
    [(1761.8, 0.45), (1768.2, 0.35), (1772.5, 1.0), (1780.7, 0.25), (1792.3, 0.85), (1799.5, 0.2),
     (1802.0, 0.25), (1810.6, 0.3), (1825.3, 0.35), (1830.0, 0.55), (1844.2, 0.75), (1868.8, 0.65),
     (1889.6, 0.3), (1895.2, 0.15)]
)  # fmt: skip
WATER_LINE_WIDTH_CM1 = 4.0
_STANDARD_ERRORS = 3.0


def water_lines(axis: Axis, width_cm1: float = WATER_LINE_WIDTH_CM1) -> Array:
    """Gaussians of that full width, of which the one at 1772 cm⁻¹ is 1 high."""
    half_widths = 2 * (axis[:, None] - _WATER_LINES[:, 0]) / width_cm1
    return np.asarray(2.0 ** -np.minimum(half_widths**2, 100) @ _WATER_LINES[:, 1])


@dataclass(frozen=True, eq=False)
class QuietWindow:
    """A least-squares fit of a cubic and water's lines to a run of bands. The rest is noise."""

    bands: Bands
    residual: Array  # maps the bands to values whose squares sum to the noise's variance
    vapour: Array | None  # maps them to the height of the lines, if any are there

    @classmethod
    def on(cls, axis: Axis, window_cm1: tuple[float, float] | None) -> Self:
        choices = _WINDOWS_CM1 if window_cm1 is None else (window_cm1,)
        for window in choices:
            bands = np.flatnonzero(within(axis, window))
            enough = _FEWEST_BANDS <= bands.size <= _MOST_BANDS
            if enough and np.ptp(axis[bands]) >= np.ptp(window) / 2:
                break
        else:
            places = " or ".join(f"{min(each):g}–{max(each):g}" for each in choices)
            raise RecipeError(
                f"it needs {_FEWEST_BANDS} to {_MOST_BANDS} bands that span at least half of "
                f"{places} cm⁻¹; set window_cm1 to a range where the sample has no band"
            )
        lines = water_lines(axis[bands])
        terms = polynomials(axis[bands], _BASELINE_ORDER)
        if has_lines := np.ptp(lines) > 0.25:
            terms = np.column_stack([terms, lines])
        rest = np.linalg.qr(terms, "complete")[0][:, terms.shape[1] :].T
        vapour = np.linalg.pinv(terms)[-1:] if has_lines else None
        return cls(bands, rest / math.sqrt(len(rest)), vapour)

    @cached_property
    def _constants(self) -> Constants:
        return Constants(self.residual, np.ones(len(self.residual)))

    def of(self, values: Array) -> Array:
        return values[self.bands[0] : self.bands[-1] + 1]

    def noise(self, values: Array, block: Block) -> Array:
        """Each pixel's standard deviation about the fit."""
        residual, ones = self._constants[block]
        variance = block.line((self, "variance"))
        block_kernels.sum_squares(block.product(residual, self.of(values), self), ones, variance)
        deviation: Array = np.sqrt(variance, out=variance)
        return deviation

    def shifted(self, first_band: int) -> Self:
        return replace(self, bands=self.bands - first_band)


@dataclass(frozen=True, eq=False)
class NoiseTest(PixelTest):
    """Keeps the pixels whose signal is more than `minimum` times their noise."""

    window: QuietWindow
    signal: Taps
    minimum: float

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.signal)

    def __call__(self, values: Array, block: Block) -> Array:
        signal = block.scratch(self, 1)
        self._filter(values, block, signal)
        margin = signal[0] - self.minimum * self.window.noise(values, block)
        block_kernels.reject_outside(margin, 0.0, math.inf, int(Reason.NOISY), block.reasons)
        return values

    def needs(self, wanted: Bands) -> Bands:
        return np.union1d(wanted, np.union1d(self.window.bands, self.signal.bands))

    def shifted(self, first_band: int) -> Self:
        window, signal = self.window.shifted(first_band), self.signal.shifted(first_band)
        return replace(self, window=window, signal=signal)


@dataclass(frozen=True, eq=False)
class VapourTest(PixelTest):
    """Rejects the pixels whose lines, up or down, pass `maximum` by more than noise explains."""

    window: QuietWindow
    maximum: float

    @cached_property
    def _constants(self) -> Constants:
        assert self.window.vapour is not None
        return Constants(self.window.vapour)

    def __call__(self, values: Array, block: Block) -> Array:
        (vapour,) = self._constants[block]
        height = np.abs(block.product(vapour, self.window.of(values), self)[0])
        height -= _STANDARD_ERRORS * np.linalg.norm(vapour) * self.window.noise(values, block)
        block_kernels.reject_outside(
            height, -math.inf, self.maximum, int(Reason.VAPOUR), block.reasons
        )
        return values

    def needs(self, wanted: Bands) -> Bands:
        return np.union1d(wanted, self.window.bands)

    def shifted(self, first_band: int) -> Self:
        return replace(self, window=self.window.shifted(first_band))
