"""The settings of each preprocessing step that a recipe can hold."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta

from kayser.analysis.learned_steps import LearnedStep
from kayser.analysis.reasons import Reason
from kayser.analysis.step_base import BaseStep, Level, Limit, Range
from kayser.analysis.step_base import Settings as Settings
from kayser.analysis.taps import Taps, savitzky_golay
from kayser.axis import within
from kayser.errors import RecipeError

if TYPE_CHECKING:
    from kayser.analysis.chain import Chain


class TissueMask(BaseStep, frozen=True, tag="tissue"):
    """Keep pixels whose mean over `band_cm1` exceeds that over `baseline_cm1` by `minimum`."""

    band_cm1: Range = (1630, 1670)
    baseline_cm1: Range = (1760, 1800)
    minimum: Level = 0.05

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.stages import BandTest

        band, baseline = chain.bands(self.band_cm1), chain.bands(self.baseline_cm1)
        weights = np.repeat([1 / band.size, -1 / baseline.size], [band.size, baseline.size])
        height = Taps(np.concatenate([band, baseline])[None], weights[None])
        chain.stages.append(BandTest(height, self.minimum, Reason.NO_TISSUE))


class Saturation(BaseStep, frozen=True, tag="saturation"):
    """Reject pixels whose absorbance passes ±`maximum` in any band that the recipe uses."""

    maximum: Limit = 3.0

    def add_to(self, chain: "Chain") -> None:
        chain.ceiling = min(chain.ceiling, self.maximum)


class Cut(BaseStep, frozen=True, tag="cut"):
    range_cm1: Range

    def add_to(self, chain: "Chain") -> None:
        kept = chain.bands(self.range_cm1)
        low, high = sorted(self.range_cm1)
        if min(high, chain.axis[-1]) - max(low, chain.axis[0]) < (high - low) / 2:
            raise RecipeError(f"less than half of {low:g}–{high:g} cm⁻¹ is in the data")
        chain.select(kept)


class Drop(BaseStep, frozen=True, tag="drop"):
    range_cm1: Range

    def add_to(self, chain: "Chain") -> None:
        chain.select(np.flatnonzero(~within(chain.axis, self.range_cm1)))


class SavitzkyGolayStep(BaseStep, frozen=True, tag="savitzky_golay"):
    width_cm1: Annotated[float, Meta(gt=0, le=500)] = 16.0
    order: Annotated[int, Meta(ge=0, le=6)] = 2
    derivative: Annotated[int, Meta(ge=0, le=4)] = 0

    def add_to(self, chain: "Chain") -> None:
        chain.fold(savitzky_golay(chain.axis, self.width_cm1, self.order, self.derivative))
        chain.derivative += self.derivative


class NormaliseStep(BaseStep, frozen=True, tag="normalise"):
    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.stages import Normalise

        chain.stages.append(Normalise(chain.axis.size))


Step = TissueMask | Saturation | Cut | Drop | SavitzkyGolayStep | NormaliseStep | LearnedStep


def step_name(step: Step | type[Step]) -> str:
    return str(step.__struct_config__.tag)
