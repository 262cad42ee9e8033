"""The stages of a compiled recipe. Each takes a block's values and returns the next stage's."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from kayser.analysis import block_kernels
from kayser.analysis.blocks import Array, Block
from kayser.analysis.emsc import EmscBasis
from kayser.analysis.reasons import Reason
from kayser.analysis.taps import Taps
from kayser.axis import Axis

Bands = NDArray[np.intp]

# Rounding leaves a constant spectrum a derivative of about a tenth of this.
_SHORTEST_VECTOR = 1e-6


class Stage(Protocol):
    def __call__(self, values: Array, block: Block) -> Array: ...

    def needs(self, wanted: Bands) -> Bands:
        """The input bands on which the `wanted` output bands, and this stage's tests, depend."""


class _Constants:
    """A stage's matrices as kernels want them: contiguous, and in the block's precision."""

    def __init__(self, *matrices: NDArray[Any]) -> None:
        self._by_type = {
            np.dtype(dtype): [np.ascontiguousarray(matrix, dtype) for matrix in matrices]
            for dtype in (np.float32, np.float64)
        }

    def __getitem__(self, block: Block) -> list[Array]:
        return self._by_type[block.dtype]


class _Filter:
    def __init__(self, taps: Taps) -> None:
        padding = ((0, 0), (0, -taps.width % block_kernels.TAPS_PER_PASS))
        self._bands = np.pad(taps.bands, padding, "edge")
        self._constants = _Constants(np.pad(taps.weights, padding), np.empty(0))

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


@dataclass(frozen=True, eq=False)
class BandTest:
    """Keeps the pixels for which one linear measure of the spectrum exceeds a minimum."""

    taps: Taps
    minimum: float
    reason: Reason

    @cached_property
    def _filter(self) -> _Filter:
        return _Filter(self.taps)

    def __call__(self, values: Array, block: Block) -> Array:
        measure = block.scratch(self, 1)
        self._filter(values, block, measure)
        block_kernels.reject_outside(
            measure[0], self.minimum, math.inf, int(self.reason), block.reasons
        )
        return values

    def needs(self, wanted: Bands) -> Bands:
        return np.union1d(wanted, self.taps.bands)

    def shifted(self, first_band: int) -> "BandTest":
        return replace(self, taps=self.taps.shifted(first_band))


@dataclass(frozen=True, eq=False)
class Linear:
    """Adjacent linear steps as one sparse map."""

    taps: Taps

    @cached_property
    def _filter(self) -> _Filter:
        return _Filter(self.taps)

    def __call__(self, values: Array, block: Block) -> Array:
        out = block.scratch(self, len(self.taps.bands))
        self._filter(values, block, out)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.unique(self.taps.bands[wanted])


@dataclass(frozen=True, eq=False)
class Emsc:
    """EMSC and the linear steps after it, as a sparse map plus one of low rank.

    Without a basis it waits to be fitted, and cannot run.
    """

    axis: Axis
    taps: Taps
    order: int
    wax_components: int | None
    minimum_scale: float = -math.inf
    maximum_residual: float = math.inf
    basis: EmscBasis | None = None

    @cached_property
    def _filter(self) -> _Filter:
        return _Filter(self.taps)

    @cached_property
    def _constants(self) -> _Constants:
        assert self.basis is not None
        terms = np.ones(len(self.basis.projection))
        mixing = -(self.taps @ self.basis.nuisance)
        return _Constants(self.basis.projection, mixing, self.basis.weights, terms)

    def __call__(self, values: Array, block: Block) -> Array:
        assert self.basis is not None
        projection, mixing, weights, ones = self._constants[block]
        coordinates = block.product(projection, values, (self, "z"))
        scale = coordinates[-1] / self.basis.target_length
        reject = block_kernels.reject_outside
        reject(scale, self.minimum_scale, math.inf, int(Reason.EMSC_SCALE), block.reasons)
        if self.maximum_residual < math.inf:
            total, explained = block.scratch((self, "squares"), 2)
            block_kernels.sum_squares(values, weights, total)
            block_kernels.sum_squares(coordinates, ones, explained)
            limit = self.maximum_residual**2 * len(weights)
            reject(total - explained, -math.inf, limit, int(Reason.EMSC_RESIDUAL), block.reasons)
        out = block.product(mixing, coordinates, self)
        self._filter(values, block, out, gain=1 / scale)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.axis.size)


@dataclass(frozen=True, eq=False)
class Normalise:
    """Scales each spectrum to unit Euclidean length."""

    bands: int

    @cached_property
    def _constants(self) -> _Constants:
        return _Constants(np.ones(self.bands))

    def __call__(self, values: Array, block: Block) -> Array:
        # The absorbance itself is still wanted afterwards, for the clusters' mean spectra.
        out = block.scratch(self, self.bands) if values is block.absorbance else values
        squares = block.line((self, "squares"))
        block_kernels.sum_squares(values, self._constants[block][0], squares)
        block_kernels.normalise(values, squares, _SHORTEST_VECTOR, block.reasons, out)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.bands)
