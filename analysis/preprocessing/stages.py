"""The stages of a compiled recipe. Each takes a block's values and returns the next stage's."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute import block_kernels
from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing.taps import Taps
from kayser.analysis.reasons import Reason

Bands = NDArray[np.intp]

# Rounding leaves a constant spectrum a derivative of about a tenth of this.
_SHORTEST_VECTOR = 1e-6


class Stage(Protocol):
    def __call__(self, values: Array, block: Block) -> Array: ...

    def needs(self, wanted: Bands) -> Bands:
        """The input bands on which the `wanted` output bands, and this stage's tests, depend."""


class Constants:
    """A stage's matrices as kernels want them: contiguous, and in the block's precision."""

    def __init__(self, *matrices: NDArray[Any]) -> None:
        self._by_type = {
            np.dtype(dtype): [np.ascontiguousarray(matrix, dtype) for matrix in matrices]
            for dtype in (np.float32, np.float64)
        }

    def __getitem__(self, block: Block) -> list[Array]:
        return self._by_type[block.dtype]


class Filter:
    def __init__(self, taps: Taps) -> None:
        self._bands = np.ascontiguousarray(taps.bands)
        self._constants = Constants(taps.weights, np.empty(0))

    def __call__(self, values: Array, block: Block, out: Array, gain: Array | None = None) -> None:
        """Overwrite `out`; or with `gain`, add to it and then scale each pixel."""
        weights, no_gain = self._constants[block]
        add = gain is not None
        block_kernels.apply_taps(
            values, self._bands, weights, add, no_gain if gain is None else gain, out
        )


@dataclass(frozen=True, eq=False)
class Screen:
    """Rejects pixels that are invalid or saturated in a band that the recipe uses."""

    bands: Bands
    ceiling: float
    rejects_zeros: bool = False

    def __call__(self, values: Array, block: Block) -> Array:
        ceiling = np.float32(min(self.ceiling, 1e18))  # so that squares stay finite
        peak = block.line(self)
        block_kernels.screen(values, self.bands, ceiling, peak, block.reasons)
        if self.rejects_zeros:
            block_kernels.reject_outside(peak, 0.0, math.inf, int(Reason.EMPTY), block.reasons)
        return values

    def needs(self, wanted: Bands) -> Bands:
        return np.union1d(wanted, self.bands)


class PixelTest:
    """A stage that rejects pixels, and passes its input on as it is."""

    def shifted(self, first_band: int) -> Self:
        """The same test for input that starts at `first_band`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class BandTest(PixelTest):
    """Keeps the pixels for which one linear measure of the spectrum exceeds a minimum."""

    taps: Taps
    minimum: float
    reason: Reason

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.taps)

    def __call__(self, values: Array, block: Block) -> Array:
        measure = block.scratch(self, 1)
        self._filter(values, block, measure)
        block_kernels.reject_outside(
            measure[0], self.minimum, math.inf, int(self.reason), block.reasons
        )
        return values

    def needs(self, wanted: Bands) -> Bands:
        return np.union1d(wanted, self.taps.bands)

    def shifted(self, first_band: int) -> Self:
        return replace(self, taps=self.taps.shifted(first_band))


@dataclass(frozen=True, eq=False)
class Linear:
    """Adjacent linear steps as one sparse map."""

    taps: Taps

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.taps)

    def __call__(self, values: Array, block: Block) -> Array:
        out = block.scratch(self, len(self.taps.bands))
        self._filter(values, block, out)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.unique(self.taps.bands[wanted])


@dataclass(frozen=True, eq=False)
class Normalise:
    """Divides each spectrum by `weight` times its length, or by its largest size in `peak`."""

    bands: int
    weight: float = 1.0
    peak: Bands | None = None

    @cached_property
    def _constants(self) -> Constants:
        return Constants(np.full(self.bands, self.weight))

    def __call__(self, values: Array, block: Block) -> Array:
        # The absorbance itself is still wanted afterwards, for the clusters' mean spectra.
        out = block.scratch(self, self.bands) if values is block.absorbance else values
        squares = block.line((self, "squares"))
        if self.peak is None:
            block_kernels.sum_squares(values, self._constants[block][0], squares)
        else:
            block_kernels.screen(values, self.peak, np.float32(np.inf), squares, block.reasons)
            squares *= squares
        block_kernels.normalise(values, squares, _SHORTEST_VECTOR, block.reasons, out)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.bands)
