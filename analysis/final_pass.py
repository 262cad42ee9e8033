"""The exact analysis: fit a model on a sample, then label every pixel with it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from kayser.analysis.compute.blocks import require_sample
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.fitting import fit_model
from kayser.analysis.labelling import SpectrumSums, label_tile
from kayser.analysis.model import (
    Classification,
    Method,
    Model,
    matching_bands,
    recipe_of,
    require_suited,
)
from kayser.analysis.preprocessing.band_maps import BandMaps
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learned_steps import VapourStep, named_files
from kayser.analysis.preprocessing.quality_steps import TissueMask
from kayser.analysis.recipe import Recipe, load_recipe
from kayser.analysis.results.fingerprint import recorded_source
from kayser.analysis.results.result import RegionMaps, Result, new_layer
from kayser.analysis.tile_reader import TileReader
from kayser.errors import KayserError, RecipeError
from kayser.image import Image
from kayser.palette import NOT_SCANNED

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier

Progress = Callable[[float], None]


def analyze(
    image: Image | Sequence[Image],
    *,
    clusters: int | str | None = None,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    settings: Mapping[str, object] | None = None,
    model: "str | os.PathLike[str] | Model | Classifier | None" = None,
    within: Sequence[int] = (),
    per_image: bool = False,
    progress: Progress = lambda done: None,
) -> Result:
    """Preprocess and cluster an image, or several with one model between them unless `per_image`.

    `recipe` is a built-in name ("tissue" by default), a TOML file or a `Recipe`; `settings` change
    it, as in ``{"tissue.minimum": 0.1}``. With the `model` of an earlier result nothing is fitted,
    unless `within` names clusters of it to cluster again. A classifier as `model` adds its maps to
    the recipe's. `progress` is called with the fraction done. A tile that cannot be read is left
    as not scanned, and named in the result's notes.
    """
    method = choose_method(recipe, settings, clusters, model, reclustering=bool(len(within)))
    return analyze_with(method, image, within=within, per_image=per_image, progress=progress)


def analyze_with(
    method: Method,
    image: Image | Sequence[Image],
    *,
    within: Sequence[int] = (),
    per_image: bool = False,
    progress: Progress = lambda done: None,
) -> Result:
    images = list(image) if isinstance(image, Sequence) else [image]
    if not images or not all(isinstance(each, Image) for each in images):
        raise KayserError("analyze needs images, from kayser.open or kayser.Image.from_array.")
    for each in images:
        require_sample(each.region.signal)
        require_suited(method, each.region)
    groups = [[each] for each in images] if per_image else [images]
    regions = []
    classifier = method.classifier if isinstance(method, Classification) else None
    clustering = method if isinstance(method, Model) else recipe_of(method)
    parts = len(groups) + len(images) * bool(classifier)
    reports = (partial(_report_part, progress, part, parts) for part in range(parts))
    with single_threaded_blas():
        for group in groups:
            regions += _analyze_together(group, clustering, within, next(reports))
        if classifier:
            regions = [
                replace(maps, classified=classifier.predict(each, next(reports)))
                for maps, each in zip(regions, images, strict=True)
            ]
    return Result(regions)


def choose_method(
    recipe: str | os.PathLike[str] | Recipe | None,
    settings: Mapping[str, object] | None,
    clusters: int | str | None,
    model: "str | os.PathLike[str] | Model | Classifier | None",
    reclustering: bool = False,
) -> Method:
    if isinstance(model, str | os.PathLike):
        from kayser.analysis.model_file import load_model

        model = load_model(Path(model))
    if not isinstance(model, Model):
        if reclustering:
            raise RecipeError("Clustering within clusters needs the model that made them.")
        usual = "tissue" if model is None else _recipe_beside(model)
        chosen = load_recipe(recipe or usual, settings, clusters)
        for path in named_files(chosen.steps):  # now, since a watcher compiles hours later
            if not Path(path).expanduser().exists():
                raise RecipeError(f"The recipe {chosen.name} names {path}, which does not exist.")
        return chosen if model is None else Classification(model, chosen)
    changed = load_recipe(model.recipe, settings, clusters)
    learned = changed.all_steps != model.recipe.all_steps
    if recipe or learned or (changed.clustering != model.recipe.clustering and not reclustering):
        raise RecipeError(
            "A model brings its own steps and clusters; only its maps can be changed. "
            "To divide some of its clusters further, use --within."
        )
    return replace(model, recipe=changed)


def _recipe_beside(classifier: "Classifier") -> Recipe:
    """The usual recipe, if it suits all tissue that the classifier does; else its own."""
    own = msgspec.structs.replace(classifier.recipe, training=None)
    if not classifier.selected_lines and any(isinstance(s, TissueMask) for s in own.steps):
        with suppress(RecipeError):
            compile_recipe(load_recipe(), tuple(classifier.program.wavenumber.tolist()))
            return load_recipe()
    steps = tuple(step for step in own.steps if not isinstance(step, VapourStep))  # needs its file
    return msgspec.structs.replace(own, steps=steps)


def _report_part(progress: Progress, part: int, parts: int, done: float) -> None:
    progress((part + done) / parts)


def _analyze_together(
    images: list[Image], method: Recipe | Model, within: Sequence[int], progress: Progress
) -> list[RegionMaps]:
    axis, given = images[0].region.wavenumber, isinstance(method, Model) and not len(within)
    program = method.program if isinstance(method, Model) else compile_recipe(method, axis)
    bands = [matching_bands(program, image.region) for image in images]
    reader = TileReader(images, bands, 1 if given else 2, progress)
    if isinstance(method, Recipe):
        model = fit_model(reader, method, axis, program)
    elif given:
        model = method
    else:
        rules = method.rules_within(within)
        model = fit_model(reader, method.recipe, method.wavenumber, program, rules)
    return [_label(reader, index, model) for index in range(len(images))]


def _label(reader: TileReader, index: int, model: Model) -> RegionMaps:
    image, rule = reader.images[index], model.rules[-1]
    shape, count = image.shape[:2], len(model.centres)
    band_maps = BandMaps(model.recipe.band_maps, image.wavenumber)
    labels, reasons = np.full(shape, NOT_SCANNED, np.int16), np.zeros(shape, np.uint8)
    leaves = None if rule.labels is None else labels.copy()
    memberships = None if rule.m is None else new_layer((count, *shape))
    bands = {name: new_layer(shape) for name in band_maps.units}
    sums = SpectrumSums.zeros(count, model.program.wavenumber.size)
    for piece, tile in reader.tiles(index):
        found = label_tile(tile, model.program, model.rules, sums)
        del tile
        values = band_maps.of(piece, found.labels >= 0)
        piece.window.place(labels, found.labels)
        piece.window.place(reasons, found.reasons)
        piece.window.place(leaves, found.leaves)
        piece.window.place(memberships, found.memberships)
        for name, layer in bands.items():
            piece.window.place(layer, values[name])
    notes = (*image.region.notes, *reader.left_out(index), *filter(None, [model.facts.get("note")]))
    return RegionMaps(
        image.region,
        model,
        labels,
        reasons,
        sums,
        notes,
        leaves,
        memberships,
        bands,
        band_maps.units,
        source=recorded_source(image),
    )
