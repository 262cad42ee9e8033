"""The settings of the steps that change each spectrum on its own, and the union of all steps."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from kayser.analysis.preprocessing.learned_steps import LearnedStep
from kayser.analysis.preprocessing.quality_steps import QualityStep
from kayser.analysis.preprocessing.step_base import BaseStep, Range, Wavenumber
from kayser.analysis.preprocessing.taps import (
    Taps,
    area_weights,
    interpolation,
    measured,
    polynomials,
    savitzky_golay,
)
from kayser.axis import MAX_BANDS, TOLERANCE_CM1, Axis, within
from kayser.errors import RecipeError

if TYPE_CHECKING:
    from kayser.analysis.preprocessing.chain import Chain

# One range, or a list of them. `_listed` checks the limits: with a `Meta` inside this union,
# msgspec corrupts its memory.
Ranges = tuple[float | tuple[float, float], ...]

_MOST_UPSAMPLING = 32
_PEAK_SMOOTHING_CM1 = 16.0
_LARGEST_CONDITION = 1e4  # of a fit that float32 still gets right


def _listed(ranges: Ranges) -> list[Range]:
    listed = ranges if any(isinstance(each, tuple) for each in ranges) else (ranges,)
    try:
        return list(msgspec.convert(listed, Annotated[list[Range], Meta(max_length=256)]))
    except msgspec.ValidationError:
        raise ValueError(
            "Expected a range [low, high] of wavenumbers, or a list of up to 256 such ranges"
        ) from None


def _within_any(axis: Axis, ranges: Ranges) -> NDArray[np.bool_]:
    return np.asarray(np.any([within(axis, each) for each in _listed(ranges)], axis=0))


class Cut(BaseStep, frozen=True, tag="cut"):
    range_cm1: Ranges

    def __post_init__(self) -> None:
        _listed(self.range_cm1)

    def add_to(self, chain: "Chain") -> None:
        for window in _listed(self.range_cm1):
            chain.bands(window)
            low, high = sorted(window)
            if min(high, chain.axis[-1]) - max(low, chain.axis[0]) < (high - low) / 2:
                raise RecipeError(f"less than half of {low:g}–{high:g} cm⁻¹ is in the data")
        chain.select(np.flatnonzero(_within_any(chain.axis, self.range_cm1)))


class Drop(BaseStep, frozen=True, tag="drop"):
    range_cm1: Ranges

    def __post_init__(self) -> None:
        _listed(self.range_cm1)

    def add_to(self, chain: "Chain") -> None:
        chain.select(np.flatnonzero(~_within_any(chain.axis, self.range_cm1)))


class ResampleStep(BaseStep, frozen=True, tag="resample"):
    """Interpolate in steps from the low end of `range_cm1`, or else at multiples of the step."""

    step_cm1: Annotated[float, Meta(ge=0.05, le=500)] = 2.0
    range_cm1: Range | None = None

    def add_to(self, chain: "Chain") -> None:
        axis, step = chain.axis, self.step_cm1
        first = math.ceil((axis[0] - TOLERANCE_CM1) / step) * step
        low, high = sorted(self.range_cm1) if self.range_cm1 else (first, axis[-1])
        if low < axis[0] - TOLERANCE_CM1 or high > axis[-1] + TOLERANCE_CM1:
            raise RecipeError(
                f"{low:g}–{high:g} cm⁻¹ reaches beyond the bands, at {axis[0]:g}–{axis[-1]:g}"
            )
        count = math.floor((high - low + TOLERANCE_CM1) / step) + 1
        grid = low + step * np.arange(min(count, MAX_BANDS + 1))
        grid = grid[measured(axis, grid)]
        if count > MAX_BANDS or grid.size > _MOST_UPSAMPLING * axis.size:
            raise RecipeError(f"a step of {step:g} cm⁻¹ makes too many bands of {axis.size}")
        if not grid.size or not measured(axis, (axis[1:] + axis[:-1]) / 2).any():
            raise RecipeError("no point of the grid lies between bands that are close together")
        chain.fold(interpolation(axis, grid))
        chain.axis = grid


class SavitzkyGolayStep(BaseStep, frozen=True, tag="savitzky_golay"):
    width_cm1: Annotated[float, Meta(gt=0, le=500)] = 16.0
    order: Annotated[int, Meta(ge=0, le=6)] = 2
    derivative: Annotated[int, Meta(ge=0, le=4)] = 0

    def add_to(self, chain: "Chain") -> None:
        chain.fold(savitzky_golay(chain.axis, self.width_cm1, self.order, self.derivative))
        chain.derivative += self.derivative


class RubberBandStep(BaseStep, frozen=True, tag="rubber_band"):
    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.shape_stages import Hull

        chain.require_no_derivative("has no baseline to remove")
        chain.stages.append(Hull(chain.axis))


class PolynomialBaselineStep(BaseStep, frozen=True, tag="polynomial_baseline"):
    """Fit once on `anchors_cm1`; without them, fit everywhere and clip the peaks repeatedly."""

    order: Annotated[int, Meta(ge=0, le=10)] = 2
    anchors_cm1: Ranges = ()
    iterations: Annotated[int, Meta(ge=0, le=500)] = 20

    def __post_init__(self) -> None:
        if self.anchors_cm1:
            _listed(self.anchors_cm1)

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.shape_stages import Polynomial

        chain.require_no_derivative("has no baseline to remove")
        anchors, iterations = np.arange(chain.axis.size), self.iterations
        if self.anchors_cm1:
            anchors = np.unique(np.hstack([chain.bands(r) for r in _listed(self.anchors_cm1)]))
            iterations = 0
        terms = polynomials(chain.axis, self.order)[anchors]
        if anchors.size <= self.order or np.linalg.cond(terms) > _LARGEST_CONDITION:
            raise RecipeError(
                f"{anchors.size} band(s) so placed cannot fix a polynomial of order {self.order}"
            )
        chain.stages.append(Polynomial(chain.axis, self.order, anchors, iterations))


class AlignStep(BaseStep, frozen=True, tag="align"):
    """Slide each spectrum so that its highest point in `band_cm1` moves towards `target_cm1`."""

    band_cm1: Range = (1620.0, 1680.0)
    target_cm1: Wavenumber = 1650.0
    maximum_shift_cm1: Annotated[float, Meta(gt=0, le=20)] = 4.0

    def __post_init__(self) -> None:
        if not min(self.band_cm1) < self.target_cm1 < max(self.band_cm1):
            raise ValueError("`target_cm1` must lie inside `band_cm1`")

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.shape_stages import Align

        chain.require_no_derivative("has its peaks in other places")
        area_weights(chain.axis, self.band_cm1)  # refuses a gap
        search = chain.bands(self.band_cm1)
        smoothing = Taps.selecting(search).then(
            savitzky_golay(chain.axis[search], _PEAK_SMOOTHING_CM1, 2, 0)
        )
        chain.stages.append(
            Align(chain.axis, search, smoothing, self.target_cm1, self.maximum_shift_cm1)
        )


class NormaliseStep(BaseStep, frozen=True, tag="normalise"):
    by: Literal["vector", "peak", "snv"] = "vector"
    peak_cm1: Range | None = None  # by default, every band

    def __post_init__(self) -> None:
        if self.peak_cm1 and self.by != "peak":
            raise ValueError('`peak_cm1` needs `by = "peak"`')

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.shape_stages import Centre
        from kayser.analysis.preprocessing.stages import Normalise

        count = chain.axis.size
        if self.by == "snv":
            chain.stages += [Centre(chain.axis), Normalise(count, weight=count**-0.5)]
        elif self.by == "peak":
            peak = chain.bands(self.peak_cm1) if self.peak_cm1 else np.arange(count)
            chain.stages.append(Normalise(count, peak=peak))
        else:
            chain.stages.append(Normalise(count))


Step = (
    QualityStep
    | Cut
    | Drop
    | ResampleStep
    | SavitzkyGolayStep
    | RubberBandStep
    | PolynomialBaselineStep
    | AlignStep
    | NormaliseStep
    | LearnedStep
)


def step_name(step: Step | type[Step]) -> str:
    return str(step.__struct_config__.tag)
