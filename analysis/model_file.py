"""A model as one file: a ZIP of a JSON manifest and plain arrays. Loading it runs no code."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.labelling import Rule
from kayser.analysis.learned_steps import for_restoring
from kayser.analysis.model import Model
from kayser.analysis.recipe import Recipe, without_files
from kayser.axis import ascending
from kayser.errors import FormatError
from kayser.palette import MAX_CLUSTERS

MODEL_NAME = "model.kayser"
MODEL_VERSION = 1
MAX_MODEL_BYTES = 1 << 30
_MANIFEST = "manifest.json"

_Colour = Annotated[str, msgspec.Meta(pattern=r"^#[0-9a-f]{6}\Z")]


class _Version(msgspec.Struct):
    format: Literal["kayser-model"]
    version: int


class _Manifest(_Version):
    kayser: str
    recipe: Recipe
    wavenumber: tuple[float, ...]
    fuzziness: Annotated[
        list[Annotated[float, msgspec.Meta(gt=1)] | None], msgspec.Meta(min_length=1)
    ]  # by rule
    colours: Annotated[tuple[_Colour, ...], msgspec.Meta(min_length=1, max_length=MAX_CLUSTERS)]
    facts: dict[str, Any]


def model_bytes(model: Model) -> bytes:
    arrays: dict[str, NDArray[Any]] = {"centres": model.centres}
    arrays |= {f"steps/{name}": array for name, array in model.program.state().items()}
    arrays |= {f"tables/{name}": array for name, array in model.tables.items()}
    for number, rule in enumerate(model.rules):
        arrays[f"rules/{number}/points"] = rule.points
        if rule.labels is not None:
            arrays[f"rules/{number}/labels"] = rule.labels
    manifest = _Manifest(
        "kayser-model", MODEL_VERSION, kayser.__version__, without_files(model.recipe),
        model.wavenumber, [rule.m for rule in model.rules], model.colours, dict(model.facts),
    )  # fmt: skip
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w") as archive:
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return memory.getvalue()


def load_model(path: Path) -> Model:
    candidates = (path, path / MODEL_NAME, path / "results" / MODEL_NAME)
    if (found := next(filter(Path.is_file, candidates), None)) is None:
        raise FormatError(
            f"{path} is not a model file, nor a folder of results with a {MODEL_NAME}."
        )
    if found.stat().st_size > MAX_MODEL_BYTES:
        raise FormatError(f"{found} is over the limit of {MAX_MODEL_BYTES:,} bytes for a model.")
    return model_from_bytes(found.read_bytes(), found)


def model_from_bytes(content: bytes, source: object = "The model") -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise ValueError("too large")
            text = archive.read(_MANIFEST)
            if (version := msgspec.json.decode(text, type=_Version).version) > MODEL_VERSION:
                raise FormatError(
                    f"{source} is a model of version {version}. Upgrade Kayser to use it."
                )
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            arrays = {
                n[:-4]: np.load(io.BytesIO(archive.read(n)), allow_pickle=False) for n in names
            }
        return _assemble(msgspec.json.decode(text, type=_Manifest), arrays)
    except (
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ValueError,
        EOFError,
        MemoryError,
        NotImplementedError,
        RuntimeError,
        msgspec.DecodeError,
    ):
        raise FormatError(f"{source} is damaged, or is not a Kayser model.") from None


def _assemble(manifest: _Manifest, arrays: dict[str, NDArray[Any]]) -> Model:
    def under(prefix: str) -> dict[str, NDArray[Any]]:
        return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}

    ascending(manifest.wavenumber)
    blank = msgspec.structs.replace(manifest.recipe, steps=for_restoring(manifest.recipe.steps))
    program = compile_recipe(blank, manifest.wavenumber).restored(under("steps/"))
    centres, clusters = arrays["centres"], len(manifest.colours)
    rules = tuple(
        Rule(arrays[f"rules/{number}/points"], arrays.get(f"rules/{number}/labels"), m)
        for number, m in enumerate(manifest.fuzziness)
    )
    # Kernels do not check their indices, so every shape is checked here.
    features, last = program.feature_wavenumber.size, rules[-1]
    if last.labels is None:
        labelled = len(last.points) == clusters
    else:
        labelled = last.m is None and last.labels.max() < clusters
    if not (
        labelled
        and centres.shape == (clusters, features)
        and all(_is_sound(rule, features) for rule in rules)
    ):
        raise ValueError("inconsistent arrays")
    return Model(
        manifest.recipe,
        manifest.wavenumber,
        program,
        centres,
        rules,
        manifest.colours,
        under("tables/"),
        manifest.facts,
    )


def _is_sound(rule: Rule, features: int) -> bool:
    points, labels = rule.points, rule.labels
    if (
        points.dtype != np.float32
        or points.shape[1:] != (features,)
        or not 0 < len(points) < 1 << 15
    ):
        return False
    if labels is not None and (
        labels.dtype != np.int16 or labels.shape != (len(points),) or labels.min() < -1
    ):
        return False
    return bool(np.isfinite(points).all())
