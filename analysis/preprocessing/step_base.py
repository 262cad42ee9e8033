"""What the settings of every step share. It imports no kernels, so recipes load quickly."""

from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta

if TYPE_CHECKING:
    from kayser.analysis.preprocessing.chain import Chain

Wavenumber = Annotated[float, Meta(ge=0, le=1e6)]
Range = tuple[Wavenumber, Wavenumber]
Level = Annotated[float, Meta(ge=-1e6, le=1e6)]
Limit = Annotated[float, Meta(gt=0, le=1e6)]
FilePath = Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")]

# Stands in for a file whose spectra a model holds. No recipe can name it.
IN_MODEL = "\0"


def is_file(path: str) -> bool:
    return path not in ("", IN_MODEL)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class BaseStep(Settings, frozen=True, tag_field="step"):
    def add_to(self, chain: "Chain") -> None:
        """Append this step's stages, or raise a `RecipeError` with a clause that says why not.

        Stages are imported here and not at the top of the module, because they load numba.
        """
        raise NotImplementedError
