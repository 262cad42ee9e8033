"""The settings of ME-EMSC, the correction of resonant Mie scatter."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from kayser.analysis.preprocessing.step_base import BaseStep, FilePath, Limit, is_file
from kayser.errors import RecipeError

if TYPE_CHECKING:
    from kayser.analysis.preprocessing.chain import Chain

MAX_COMPONENTS = 20
_GLYCOGEN_CM1 = 960, 1090

_Index = Annotated[float, Meta(ge=1.01, le=3)]
_Radius = Annotated[float, Meta(ge=0.5, le=100)]


class MeEmscStep(BaseStep, frozen=True, tag="me_emsc"):
    """ME-EMSC, starting from the mean of the pixels kept so far, or from the spectrum in a file."""

    reference_file: FilePath = ""
    index: tuple[_Index, _Index] = (1.1, 1.4)
    radius_um: tuple[_Radius, _Radius] = (2.0, 7.1)
    components: Annotated[int, Meta(ge=0, le=MAX_COMPONENTS)] = 0  # 0: 99.96 % of the variance
    iterations: Annotated[int, Meta(ge=1, le=100)] = 15
    minimum_scale: Limit = 0.05
    maximum_residual: Limit = 0.1  # root mean square, in absorbance, before dividing by the scale

    def __post_init__(self) -> None:
        if self.index[0] == self.index[1] and self.radius_um[0] == self.radius_um[1]:
            raise ValueError("`index` or `radius_um` must span a range")

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.mie_stage import MeEmsc
        from kayser.analysis.preprocessing.standards import read_target

        chain.require_no_derivative("has no refractive index")
        low, high = _GLYCOGEN_CM1
        if low < chain.axis[0] < high:
            raise RecipeError(
                f"the bands start at {chain.axis[0]:g} cm⁻¹, inside glycogen's, where ME-EMSC "
                f"loses the pixels that are rich in it; start below {low} or above {high}"
            )
        path = self.reference_file
        standard = read_target(path, chain.axis) if is_file(path) else None
        stage = MeEmsc(chain.axis, self, standard)
        if standard is not None:
            stage.referring_to(standard.on(chain.axis)[0])  # may refuse it, before any scan
        chain.stages.append(stage)
