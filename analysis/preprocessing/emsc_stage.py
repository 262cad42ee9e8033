"""EMSC as a stage, which learns its target and its wax model before it can run."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kayser.analysis.compute import block_kernels
from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing.emsc import EmscBasis, emsc_basis
from kayser.analysis.preprocessing.learning import Evidence, Matrix, State, stored
from kayser.analysis.preprocessing.stages import Bands, Constants, Filter
from kayser.analysis.preprocessing.standards import Standard
from kayser.analysis.preprocessing.taps import Taps
from kayser.analysis.preprocessing.wax import wax_model, wax_spectra
from kayser.analysis.reasons import Reason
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
    weights: Matrix | None = None  # of each band
    target: Standard | None = None  # else the tissue's mean
    wax: Standard | None = None  # else the section's own, or built in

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
            limit = self.maximum_residual**2 * float(weights @ weights)
            reject(total - explained, -math.inf, limit, int(Reason.EMSC_RESIDUAL), block.reasons)
        out = block.product(mixing, coordinates, self)
        self._filter(values, block, out, gain=1 / scale)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.axis.size)

    @property
    def wants_blank(self) -> bool:
        return self.wax_components is not None and self.wax is None

    def fitted(self, evidence: Evidence) -> Self:
        return self._with(self._target(evidence), self._wax_model(evidence))

    def state(self) -> dict[str, Array]:
        assert self.basis is not None
        return {"emsc_target": self.basis.target, "emsc_wax": np.asarray(self.basis.interferents)}

    def restored(self, state: State) -> Self:
        target = stored(state, "emsc_target", self.axis.size)
        return self._with(target, stored(state, "emsc_wax", None, self.axis.size))

    def _with(self, target: Matrix, wax: Matrix) -> Self:
        return replace(self, basis=emsc_basis(self.axis, target, self.order, wax, self.weights))

    def _target(self, evidence: Evidence) -> Matrix:
        if self.target is not None:
            evidence.learned["emsc_target"] = self.target.name
            return np.asarray(evidence.standards(self.target.on(evidence.wavenumber))[0])
        if not len(evidence.kept[0]):  # earlier steps keep nothing, so any target will do
            return np.resize([1.0, -1.0], self.axis.size)
        return evidence.mean

    def _wax_model(self, evidence: Evidence) -> Matrix:
        if self.wax_components is None:
            return np.empty((0, self.axis.size))
        found: Array
        if self.wax is None:
            found, origin = wax_spectra(evidence.blank, evidence.wavenumber)
        else:
            found, origin = self.wax.on(evidence.wavenumber), self.wax.name
            if len(found) > 1:
                origin = f"{len(found)} wax-only pixels of {origin}"
        evidence.learned["wax_model"] = origin
        return wax_model(evidence.standards(found), self.wax_components)
