"""The stages that learn from the data before they can run."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kayser.analysis import block_kernels
from kayser.analysis.blocks import Array, Block
from kayser.analysis.emsc import EmscBasis, emsc_basis
from kayser.analysis.learning import Evidence, Matrix, State, stored
from kayser.analysis.reasons import Reason
from kayser.analysis.stages import Bands, Constants, Filter
from kayser.analysis.taps import Taps
from kayser.analysis.wax import wax_model, wax_spectra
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

    @property
    def wants_blank(self) -> bool:
        return self.wax_components is not None

    def fitted(self, evidence: Evidence) -> Self:
        wax = np.empty((0, self.axis.size))
        if self.wax_components is not None:
            found, evidence.learned["wax_model"] = wax_spectra(evidence.blank, evidence.wavenumber)
            wax = wax_model(evidence.standards(found), self.wax_components)
        return self._with(evidence.mean, wax)

    def state(self) -> dict[str, Array]:
        assert self.basis is not None and self.basis.interferents is not None
        return {"emsc_target": self.basis.target, "emsc_wax": self.basis.interferents}

    def restored(self, state: State) -> Self:
        bands = self.axis.size
        return self._with(
            stored(state, "emsc_target", bands), stored(state, "emsc_wax", None, bands)
        )

    def _with(self, target: Matrix, wax: Matrix) -> Self:
        return replace(self, basis=emsc_basis(self.axis, target, self.order, wax))
