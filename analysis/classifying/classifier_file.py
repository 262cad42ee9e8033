"""A classifier as one file: its ONNX graph, a manifest, and the arrays of its fitted steps."""

from dataclasses import fields
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

import kayser
from kayser.analysis.archive import MANIFEST, MODEL_FORMAT, Archive, Manifest, pack
from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.network import checked_network
from kayser.analysis.classifying.novelty import Novelty
from kayser.analysis.classifying.provenance import Provenance
from kayser.analysis.recipe import without_files

_NETWORK = "network.onnx"


class _Manifest(Manifest, frozen=True):
    classes: Annotated[tuple[str, ...], Meta(min_length=2)]
    halo: Annotated[int, Meta(ge=0, le=24)]
    call_share: Annotated[float, Meta(ge=0, le=1)] | None
    selected_lines: bool
    provenance: Provenance


_OWN_FIELDS = _Manifest.__struct_fields__[len(Manifest.__struct_fields__) :]


def classifier_bytes(model: Classifier) -> bytes:
    manifest = _Manifest(
        "kayser-classifier", MODEL_FORMAT.version, kayser.__version__, without_files(model.recipe),
        model.wavenumber, model.colours, dict(model.facts),
        *(getattr(model, name) for name in _OWN_FIELDS),
    )  # fmt: skip
    novelty = vars(model.novelty) if model.novelty else {}
    arrays = {f"novelty/{name}": array for name, array in novelty.items()}
    return pack(manifest, model.program, {_NETWORK: model.network.onnx, **arrays})


def classifier_from(archive: Archive) -> Classifier:
    manifest = msgspec.json.decode(archive.members[MANIFEST], type=_Manifest)
    program, novelty = archive.program(manifest), None
    shape: tuple[int, ...] = (program.feature_wavenumber.size,)
    if (arrays := archive.arrays("novelty/")) or manifest.halo:
        novelty = Novelty(*(arrays[field.name].astype(np.float32) for field in fields(Novelty)))
        count = novelty.spreads.size
        shapes = [array.shape for array in vars(novelty).values()]
        if shapes != [shape, (count, *shape), (count,), (2,)] or not (novelty.spreads > 0).all():
            raise ValueError("inconsistent arrays")
        if manifest.halo:
            shape = (count + 1, 2 * manifest.halo + 1, 2 * manifest.halo + 1)
    if len(manifest.colours) != len(manifest.classes):
        raise ValueError("inconsistent classes")
    return Classifier(
        recipe=manifest.recipe,
        wavenumber=manifest.wavenumber,
        program=program,
        network=checked_network(archive.members[_NETWORK], shape, len(manifest.classes)),
        novelty=novelty,
        colours=manifest.colours,
        facts=manifest.facts,
        **{name: getattr(manifest, name) for name in _OWN_FIELDS},
    )
