"""ME-EMSC as a stage of a compiled recipe."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kayser.analysis.compute.block_kernels import reject_outside
from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing.learning import Evidence, State, stored
from kayser.analysis.preprocessing.mie import MieModel
from kayser.analysis.preprocessing.mie_step import MeEmscStep
from kayser.analysis.preprocessing.stages import Bands
from kayser.analysis.preprocessing.standards import Standard
from kayser.analysis.preprocessing.taps import measured
from kayser.analysis.reasons import Reason
from kayser.axis import Axis
from kayser.errors import RecipeError

_MIN_BANDS = 50
_MAX_BANDS = 4096  # the Kramers-Kronig matrix grows with the square


@dataclass(frozen=True, eq=False)
class MeEmsc:
    """Without a model it waits to be fitted, and cannot run."""

    axis: Axis
    settings: MeEmscStep
    standard: Standard | None = None
    model: MieModel | None = None

    def __post_init__(self) -> None:
        axis = self.axis
        if not _MIN_BANDS <= axis.size <= _MAX_BANDS:
            raise RecipeError(
                f"ME-EMSC takes {_MIN_BANDS} to {_MAX_BANDS:,} bands, not {axis.size:,}"
            )
        if axis[0] <= 0:
            raise RecipeError(f"ME-EMSC needs wavenumbers above zero, not {axis[0]:g} cm⁻¹")
        if (gaps := np.flatnonzero(~measured(axis, (axis[1:] + axis[:-1]) / 2))).size:
            raise RecipeError(
                f"ME-EMSC cannot find the refractive index across the gap at "
                f"{axis[gaps[0]]:g}–{axis[gaps[0] + 1]:g} cm⁻¹, so drop bands only after it"
            )

    def __call__(self, values: Array, block: Block) -> Array:
        assert self.model is not None
        kept = np.flatnonzero(block.reasons == 0)
        out, (scale, residual) = block.scratch(self, len(values)), block.scratch((self, "fits"), 2)
        out[:] = np.nan
        out.T[kept], scale[kept], residual[kept] = self.model.correct(values.T[kept])
        lowest, highest = self.settings.minimum_scale, self.settings.maximum_residual
        reject_outside(scale, lowest, math.inf, int(Reason.MIE_FIT), block.reasons)
        reject_outside(residual, -math.inf, highest, int(Reason.EMSC_RESIDUAL), block.reasons)
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.axis.size)

    def fitted(self, evidence: Evidence) -> Self:
        if self.standard is not None:
            evidence.learned["mie_reference"] = self.standard.name
            return self.referring_to(evidence.standards(self.standard.on(evidence.wavenumber))[0])
        if not len(evidence.kept[0]):  # earlier steps keep nothing, so any reference will do
            return self.referring_to(np.resize([1.0, 0.0], self.axis.size))
        return self.referring_to(evidence.mean)

    def state(self) -> dict[str, Array]:
        assert self.model is not None
        return {"mie_reference": self.model.reference}

    def restored(self, state: State) -> Self:
        return self.referring_to(stored(state, "mie_reference", self.axis.size))

    def referring_to(self, reference: Array, weights: Array | None = None) -> Self:
        return replace(self, model=MieModel(self.axis, reference, self.settings, weights))
