"""The settings of each preprocessing step that a recipe can hold."""

from typing import Annotated

import msgspec
from msgspec import Meta

_Wavenumber = Annotated[float, Meta(ge=0, le=1e6)]
Range = tuple[_Wavenumber, _Wavenumber]
_Level = Annotated[float, Meta(ge=-1e6, le=1e6)]
_Limit = Annotated[float, Meta(gt=0, le=1e6)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _Step(Settings, frozen=True, tag_field="step"):
    pass


class TissueMask(_Step, frozen=True, tag="tissue"):
    """Keep pixels whose mean over `band_cm1` exceeds that over `baseline_cm1` by `minimum`."""

    band_cm1: Range = (1630, 1670)
    baseline_cm1: Range = (1760, 1800)
    minimum: _Level = 0.05


class Saturation(_Step, frozen=True, tag="saturation"):
    """Reject pixels whose absorbance passes ±`maximum` in any band that the recipe uses."""

    maximum: _Limit = 3.0


class Cut(_Step, frozen=True, tag="cut"):
    range_cm1: Range


class Drop(_Step, frozen=True, tag="drop"):
    range_cm1: Range


class SavitzkyGolayStep(_Step, frozen=True, tag="savitzky_golay"):
    width_cm1: Annotated[float, Meta(gt=0, le=500)] = 16.0
    order: Annotated[int, Meta(ge=0, le=6)] = 2
    derivative: Annotated[int, Meta(ge=0, le=4)] = 0


class EmscStep(_Step, frozen=True, tag="emsc"):
    """EMSC towards the mean of the pixels kept so far."""

    order: Annotated[int, Meta(ge=0, le=10)] = 4
    wax: bool = False
    wax_components: Annotated[int, Meta(ge=0, le=50)] = 9
    minimum_scale: _Limit = 0.05
    maximum_residual: _Limit = 0.1  # root mean square, in absorbance, before dividing by the scale


class NormaliseStep(_Step, frozen=True, tag="normalise"):
    pass


Step = TissueMask | Saturation | Cut | Drop | SavitzkyGolayStep | EmscStep | NormaliseStep


def step_name(step: Step | type[Step]) -> str:
    return str(step.__struct_config__.tag)
