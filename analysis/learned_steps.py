"""The settings of the steps that learn from the data before they can run."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from kayser.analysis.step_base import BaseStep, Limit

if TYPE_CHECKING:
    from kayser.analysis.chain import Chain


class EmscStep(BaseStep, frozen=True, tag="emsc"):
    """EMSC towards the mean of the pixels kept so far."""

    order: Annotated[int, Meta(ge=0, le=10)] = 4
    wax: bool = False
    wax_components: Annotated[int, Meta(ge=0, le=50)] = 9
    minimum_scale: Limit = 0.05
    maximum_residual: Limit = 0.1  # root mean square, in absorbance, before dividing by the scale

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.learned_stages import Emsc
        from kayser.analysis.taps import Taps

        wax_components = self.wax_components if self.wax else None
        limits = self.minimum_scale, self.maximum_residual
        identity = Taps.identity(chain.axis.size)
        chain.stages.append(Emsc(chain.axis, identity, self.order, wax_components, *limits))


LearnedStep = EmscStep
