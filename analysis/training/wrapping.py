"""Making a classifier of a lab's own ONNX network, from a manifest that says how to feed it."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from msgspec import Meta

from kayser.analysis.archive import MAX_MODEL_BYTES
from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.network import checked_network
from kayser.analysis.classifying.provenance import Provenance
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learning import Learning
from kayser.analysis.preprocessing.step_base import Settings, Wavenumber
from kayser.analysis.preprocessing.steps import Step
from kayser.analysis.recipe import Recipe
from kayser.analysis.training.course import Course
from kayser.analysis.training.data.labelled import LabelledData
from kayser.analysis.training.data.spellings import wording
from kayser.analysis.training.learners.graph import INPUT
from kayser.analysis.training.sampling.cohort import Cohort
from kayser.analysis.training.sampling.folds import Splitter
from kayser.analysis.training.trainer import with_classes
from kayser.analysis.training.validation.familiarity import provenance
from kayser.analysis.training_settings import Training
from kayser.axis import MAX_BANDS, ascending
from kayser.errors import FormatError, TrainingError
from kayser.files.toml import read_toml
from kayser.palette import MAX_CLUSTERS, class_colours


class _Grid(Settings, frozen=True):
    first: Wavenumber
    last: Wavenumber
    count: Annotated[int, Meta(ge=2, le=MAX_BANDS)]


class _Manifest(Settings, frozen=True, kw_only=True):
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLUSTERS)]
    wavenumber: _Grid | list[float]  # in the order that the network takes its features
    output: Literal["probabilities", "logits"]
    steps: Annotated[tuple[Step, ...], Meta(max_length=64)] = ()
    colours: tuple[str, ...] = ()
    selected_lines: bool = False
    instrument: str = ""
    mode: str = ""

    def __post_init__(self) -> None:
        names = set(map(wording, self.classes)) - {""}
        if not len(self.classes) == len(names) == len(self.colours or self.classes):
            raise ValueError("Each class needs a name of its own, and if any has, a colour")
        if wrong := [each for each in self.colours if not re.fullmatch("#[0-9a-fA-F]{6}", each)]:
            raise ValueError(f'Write a colour such as "#ff8000"; got "{wrong[0]}"')


def wrap(
    network: str | os.PathLike[str],
    manifest: str | os.PathLike[str],
    data: LabelledData | None = None,
) -> Classifier:
    """Given its training `data`, it can say "unknown", and may have steps that learn."""
    try:
        stated = msgspec.convert(read_toml(Path(manifest)), _Manifest)
    except msgspec.ValidationError as error:
        raise FormatError(f"{manifest} is wrong: {str(error).replace('`$.', '`')}.") from None
    grid = stated.wavenumber
    given = np.linspace(grid.first, grid.last, grid.count) if isinstance(grid, _Grid) else grid
    axis, descending = ascending(given, str(manifest))
    recipe = Recipe(name="of the wrapped network", steps=stated.steps)
    program = compile_recipe(recipe, tuple(axis.tolist()))
    features, classes = program.feature_wavenumber.size, len(stated.classes)
    try:
        graph = _adapted(Path(network), descending, stated.output == "logits", features)
        checked = checked_network(graph, (features,), classes)
        trial = checked.run(
            np.random.default_rng(0).random((8, features), np.float32)
        ).probabilities
        if not ((trial >= 0).all() and np.allclose(trial.sum(axis=1), 1, atol=1e-3)):
            raise ValueError('its outputs do not sum to 1, so try output = "logits"')
    except (ValueError, DecodeError, onnx.checker.ValidationError) as error:
        raise FormatError(
            f"{network} is not an ONNX network that turns any number of float32 spectra of "
            f"{features} bands into {classes} classes: {str(error).rstrip('.')}."
        ) from None
    classifier = Classifier(
        recipe=recipe,
        wavenumber=tuple(axis.tolist()),
        program=program,
        network=checked,
        novelty=None,
        classes=stated.classes,
        colours=tuple(map(str.lower, stated.colours)) or class_colours(classes),
        selected_lines=stated.selected_lines,
        facts={"method": "wrapped"},
    )
    known = Provenance()
    if data is not None:
        bands, settings = np.arange(axis.size), Training()
        examples = Cohort.of(data).examples([program], axis, bands, settings, 0, lambda done: None)
        with_classes(examples, stated.classes)  # refuses the data of another task
        course = Course.of(Splitter.of(examples), np.arange(len(examples.labels)), recipe, settings)
        classifier = replace(classifier, program=course.program, novelty=course.novelty)
        known = provenance(examples)
    elif any(isinstance(stage, Learning) for stage in program.stages):
        raise TrainingError(f"A step of {manifest} learns from data. Give the training data too.")
    instruments = (stated.instrument,) if stated.instrument else known.instruments
    modes = (stated.mode,) if stated.mode else known.modes
    known = msgspec.structs.replace(known, instruments=instruments, modes=modes)
    return replace(classifier, provenance=known)


def _adapted(path: Path, descending: bool, logits: bool, features: int) -> bytes:
    """The network between nodes that give it Kayser's input and output."""
    if path.stat().st_size > MAX_MODEL_BYTES // 2:
        raise ValueError(f"it is over the limit of {MAX_MODEL_BYTES // 2:,} bytes")
    model = onnx.load(path, "protobuf")  # with any weights that lie beside it
    onnx.compose.add_prefix(model, "own/", inplace=True)
    graph, node, constant = model.graph, onnx.helper.make_node, onnx.numpy_helper.from_array
    weights = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]
    if len(inputs) != 1 or not graph.output:
        raise ValueError(f"it has {len(inputs)} inputs and {len(graph.output)} outputs")
    sides = [side.dim_value or features for side in inputs[0].type.tensor_type.shape.dim[1:]]
    order = np.arange(features, dtype=np.int64)[:: -1 if descending else 1]
    shape = np.array([0, *(sides or [features])], np.int64)  # a 1-D CNN has an axis for channels
    graph.initializer.extend([constant(order, "order"), constant(shape, "shape")])
    nodes = [
        node("Gather", [INPUT, "order"], ["ordered"], axis=1),
        node("Reshape", ["ordered", "shape"], [inputs[0].name]),
        *graph.node,
        node("Softmax" if logits else "Identity", [graph.output[0].name], ["probabilities"]),
    ]
    value = onnx.helper.make_tensor_value_info
    model.graph.CopyFrom(
        onnx.helper.make_graph(
            nodes,
            "wrapped",
            [value(INPUT, onnx.TensorProto.FLOAT, ["pixels", features])],
            [value("probabilities", onnx.TensorProto.FLOAT, ["pixels", "classes"])],
            graph.initializer,
        )
    )
    return bytes(model.SerializeToString())
