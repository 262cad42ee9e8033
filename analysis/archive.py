"""What every model file is: a ZIP of a JSON manifest and plain arrays. Loading it runs no code."""

import io
import lzma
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
from kayser.files.formats import Format
from kayser.palette import MAX_CLUSTERS

MODEL_FORMAT = Format(
    "a model", 1, "It is left as it is. Restore it from a copy, or train or analyse again."
)
MAX_MODEL_BYTES = 1 << 30
MANIFEST = "manifest.json"
# What reading a damaged file can raise.
DAMAGE = (
    zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, MemoryError,
    NotImplementedError, RuntimeError, OSError, lzma.LZMAError, msgspec.DecodeError,
)  # fmt: skip

_Colour = Annotated[str, msgspec.Meta(pattern=r"^#[0-9a-f]{6}\Z")]
Colours = Annotated[tuple[_Colour, ...], msgspec.Meta(min_length=1, max_length=MAX_CLUSTERS)]
Arrays = dict[str, NDArray[Any]]


class Contents(msgspec.Struct, frozen=True):
    """ZIP checks each member, but not its list of them."""

    format: str
    members: list[str]


class Manifest(msgspec.Struct, frozen=True):
    format: str
    version: int
    kayser: str
    recipe: Recipe
    wavenumber: tuple[float, ...]
    colours: Colours
    facts: dict[str, Any]


def pack(
    manifest: Manifest, program: Program, members: Mapping[str, bytes | NDArray[Any]]
) -> bytes:
    steps = {f"steps/{name}": array for name, array in program.state().items()}
    files = {
        name if isinstance(content, bytes) else f"{name}.npy": content
        for name, content in {**members, **steps}.items()
    }
    listing = msgspec.to_builtins(manifest) | {"members": list(files)}
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w") as archive:
        text = msgspec.json.encode(listing, order="deterministic")
        for name, content in {MANIFEST: text, **files}.items():
            with archive.open(name, "w") as member:  # with no date, so one model gives one file
                if isinstance(content, bytes):
                    member.write(content)
                else:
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
