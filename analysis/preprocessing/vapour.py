"""Subtracting water vapour: as much of its spectrum as leaves each pixel smoothest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing.learning import Matrix, State, stored
from kayser.analysis.preprocessing.stages import Bands, Constants, Filter
from kayser.analysis.preprocessing.taps import Taps
from kayser.axis import Axis, span_text, within
from kayser.errors import RecipeError

_MAX_SPACING_CM1 = 10  # coarser bands do not resolve the lines
_MIN_DIFFERENCES = 12
_ENVELOPE_CM1 = 20
_MIN_JAGGEDNESS = 0.25
_MIN_LINES = 5
_WEAKEST_LINE = 0.2  # of the strongest


def second_differences(axis: Axis, range_cm1: tuple[float, float]) -> Taps:
    """Within a range, and never across a gap. On an even axis the weights are 1, −2, 1."""
    bands = np.flatnonzero(within(axis, range_cm1))[1:-1, None] + np.arange(-1, 2)
    steps = np.diff(axis[bands])
    close = (steps <= _MAX_SPACING_CM1).all(axis=1)
    if close.sum() < _MIN_DIFFERENCES:
        raise RecipeError(
            f"vapour is measured on at least {_MIN_DIFFERENCES + 2} bands in {min(range_cm1):g}–"
            f"{max(range_cm1):g} cm⁻¹ that are at most {_MAX_SPACING_CM1} cm⁻¹ apart"
        )
    below, above = steps[close].T
    weights = np.column_stack([above, -(below + above), below]) * 2 / (below + above)[:, None]
    return Taps(bands[close], weights)


def require_lines(axis: Axis, spectrum: Matrix, differences: Taps) -> None:
    """Scaled by its second differences, a smooth spectrum would add noise to every pixel."""
    bands = np.unique(differences.bands)
    near = np.abs(axis[bands, None] - axis[bands]) <= _ENVELOPE_CM1
    values = spectrum[bands] - spectrum[bands].mean()
    lines = values - near @ values / near.sum(axis=1)
    peaks = lines[1:-1] > np.maximum(lines[:-2], lines[2:]).clip(_WEAKEST_LINE * lines.max())
    few = peaks.sum() < min(_MIN_LINES, np.ptp(axis[bands]) // (2 * _ENVELOPE_CM1))
    if few or not lines.std() > max(_MIN_JAGGEDNESS * values.std(), 1e-9):
        raise RecipeError(
            f"the vapour spectrum lacks water's many sharp lines in {span_text(axis[bands])}"
        )


@dataclass(frozen=True, eq=False)
class Vapour:
    """The correction and the linear steps after it, as a sparse map plus one of rank 1."""

    axis: Axis
    taps: Taps
    differences: Taps
    spectrum: Matrix | None  # None until it is restored from a model

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.taps)

    @cached_property
    def _constants(self) -> Constants:
        assert self.spectrum is not None
        lines = self.differences @ self.spectrum[:, None]
        bands, weights = self.differences.bands, self.differences.weights * lines
        amount = np.bincount(bands.ravel(), weights.ravel(), self.axis.size) / (lines**2).sum()
        return Constants(amount[None], -(self.taps @ self.spectrum[:, None]))

    def __call__(self, values: Array, block: Block) -> Array:
        measuring, removal = self._constants[block]
        amount = block.product(measuring, values, (self, "amount"))
        out = np.multiply(removal, amount, out=block.scratch(self, len(removal)))
        self._filter(values, block, out, gain=np.ones(block.width, block.dtype))
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.axis.size)

    def state(self) -> dict[str, Array]:
        assert self.spectrum is not None
        return {"vapour": self.spectrum}

    def restored(self, state: State) -> Self:
        return replace(self, spectrum=stored(state, "vapour", self.axis.size))
