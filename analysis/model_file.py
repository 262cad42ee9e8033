"""A model of clusters as one file, and opening a model file of either kind."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np

import kayser
from kayser.analysis.archive import (
    DAMAGE,
    MANIFEST,
    MAX_MODEL_BYTES,
    MODEL_FORMAT,
    Archive,
    Arrays,
    Contents,
    Manifest,
    pack,
)
from kayser.analysis.labelling import Rule
from kayser.analysis.model import Model
from kayser.analysis.recipe import without_files
from kayser.errors import FormatError

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier

MODEL_NAME = "model.kayser"


class _Manifest(Manifest, frozen=True):
    fuzziness: Annotated[
        list[Annotated[float, msgspec.Meta(gt=1)] | None], msgspec.Meta(min_length=1)
    ]  # by rule


def model_bytes(model: Model) -> bytes:
    arrays: Arrays = {"centres": model.centres}
    arrays |= {f"tables/{name}": array for name, array in model.tables.items()}
    for number, rule in enumerate(model.rules):
        arrays[f"rules/{number}/points"] = rule.points
        if rule.labels is not None:
            arrays[f"rules/{number}/labels"] = rule.labels
    manifest = _Manifest(
        "kayser-model", MODEL_FORMAT.version, kayser.__version__, without_files(model.recipe),
        model.wavenumber, model.colours, dict(model.facts), [rule.m for rule in model.rules],
    )  # fmt: skip
    return pack(manifest, model.program, arrays)


def load_model(path: Path) -> "Model | Classifier":
    candidates = (path, path / MODEL_NAME, path / "results" / MODEL_NAME)
    if (found := next(filter(Path.is_file, candidates), None)) is None:
        raise FormatError(
            f"{path} is not a model file, nor a folder of results with a {MODEL_NAME}."
        )
    if found.stat().st_size > MAX_MODEL_BYTES:
        raise FormatError(f"{found} is over the limit of {MAX_MODEL_BYTES:,} bytes for a model.")
    return model_from_bytes(found.read_bytes(), found)


def model_from_bytes(content: bytes, source: object = "The model") -> "Model | Classifier":
    try:
        archive = Archive.of(content)
        MODEL_FORMAT.require_json(source, manifest := archive.members[MANIFEST])
        kind = msgspec.json.decode(manifest, type=Contents)
        if kind.format not in ("kayser-model", "kayser-classifier"):
            raise ValueError("another program's")
        if not set(kind.members) <= set(archive.members):
            raise ValueError("incomplete")
        if kind.format == "kayser-model":
            return _assemble(archive)
        from kayser.analysis.classifying.classifier_file import (
            classifier_from,  # onnxruntime is slow to import
        )

        return classifier_from(archive)
    except DAMAGE:
        raise FormatError(
            f"{source} is damaged, or is not a Kayser model. {MODEL_FORMAT.remedy}"
        ) from None


def _assemble(archive: Archive) -> Model:
    manifest = msgspec.json.decode(archive.members[MANIFEST], type=_Manifest)
    program, arrays = archive.program(manifest), archive.arrays()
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
        archive.arrays("tables/"),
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
