"""What every model file is: a ZIP of a JSON manifest and plain arrays. Loading it runs no code."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learned_steps import for_restoring
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Recipe
from kayser.axis import ascending
from kayser.palette import MAX_CLUSTERS

MODEL_VERSION = 1
MAX_MODEL_BYTES = 1 << 30
MANIFEST = "manifest.json"
# What reading a damaged file can raise.
DAMAGE = (
    zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, MemoryError,
    NotImplementedError, RuntimeError, msgspec.DecodeError,
)  # fmt: skip

_Colour = Annotated[str, msgspec.Meta(pattern=r"^#[0-9a-f]{6}\Z")]
Colours = Annotated[tuple[_Colour, ...], msgspec.Meta(min_length=1, max_length=MAX_CLUSTERS)]
Arrays = dict[str, NDArray[Any]]


class Version(msgspec.Struct, frozen=True):
    format: str
    version: int


class Manifest(Version, frozen=True):
    kayser: str
    recipe: Recipe
    wavenumber: tuple[float, ...]
    colours: Colours
    facts: dict[str, Any]


def pack(
    manifest: Manifest, program: Program, members: Mapping[str, bytes | NDArray[Any]]
) -> bytes:
    steps = {f"steps/{name}": array for name, array in program.state().items()}
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w") as archive:
        archive.writestr(MANIFEST, msgspec.json.encode(manifest, order="deterministic"))
        for name, content in {**members, **steps}.items():
            if isinstance(content, bytes):
                archive.writestr(name, content)
            else:
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, content, allow_pickle=False)
    return memory.getvalue()


@dataclass(frozen=True)
class Archive:
    members: Mapping[str, bytes]

    @classmethod
    def of(cls, content: bytes) -> "Archive":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise ValueError("too large")
            return cls({name: archive.read(name) for name in archive.namelist()})

    def arrays(self, folder: str = "") -> Arrays:
        return {
            name[len(folder) : -4]: np.load(io.BytesIO(content), allow_pickle=False)
            for name, content in self.members.items()
            if name.startswith(folder) and name.endswith(".npy")
        }

    def program(self, manifest: Manifest) -> Program:
        ascending(manifest.wavenumber)
        blank = msgspec.structs.replace(manifest.recipe, steps=for_restoring(manifest.recipe.steps))
        return compile_recipe(blank, manifest.wavenumber).restored(self.arrays("steps/"))
