"""The stages that learn from the data before they can run."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kayser.analysis import block_kernels
from kayser.analysis.blocks import Array, Block
from kayser.analysis.emsc import EmscBasis
from kayser.analysis.reasons import Reason
from kayser.analysis.stages import Bands, Constants, Filter
from kayser.analysis.taps import Taps
from kayser.axis import Axis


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
    def _filter(self) -> Filter:
        return Filter(self.taps)

    @cached_property
    def _constants(self) -> Constants:
        assert self.basis is not None
        terms = np.ones(len(self.basis.projection))
        mixing = -(self.taps @ self.basis.nuisance)
        return Constants(self.basis.projection, mixing, self.basis.weights, terms)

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
