"""The exact analysis: fit a model on a sample, then label every pixel with it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.band_maps import BandMaps
from kayser.analysis.blocks import require_sample
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.fitting import fit_model
from kayser.analysis.labelling import SpectrumSums, label_tile
from kayser.analysis.learned_steps import named_files
from kayser.analysis.model import Method, Model, require_suited
from kayser.analysis.recipe import Recipe, load_recipe
from kayser.analysis.results import RegionMaps, Result, new_layer
from kayser.analysis.threads import single_threaded_blas
from kayser.analysis.tile_reader import TileReader
from kayser.errors import KayserError, RecipeError
from kayser.image import Image
from kayser.palette import NOT_SCANNED
from kayser.tile import Window

Progress = Callable[[float], None]


def analyze(
    image: Image | Sequence[Image],
    *,
    clusters: int | str | None = None,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    settings: Mapping[str, object] | None = None,
    model: str | os.PathLike[str] | Model | None = None,
    within: Sequence[int] = (),
    per_image: bool = False,
    progress: Progress = lambda done: None,
) -> Result:
    """Preprocess and cluster an image, or several with one model between them unless `per_image`.

    `recipe` is a built-in name ("tissue" by default), a TOML file or a `Recipe`; `settings` change
    it, as in ``{"tissue.minimum": 0.1}``. With the `model` of an earlier result nothing is fitted,
    unless `within` names clusters of it to cluster again. `progress` is called with the fraction
    done. A tile that cannot be read is left as not scanned, and named in the result's notes.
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
    with single_threaded_blas():
        for number, group in enumerate(groups):
            report = partial(_report_part, progress, number, len(groups))
            regions += _analyze_together(group, method, within, report)
    return Result(regions)


def choose_method(
    recipe: str | os.PathLike[str] | Recipe | None,
    settings: Mapping[str, object] | None,
    clusters: int | str | None,
    model: str | os.PathLike[str] | Model | None,
    reclustering: bool = False,
) -> Method:
    if model is None:
        if reclustering:
            raise RecipeError("Clustering within clusters needs the model that made them.")
        chosen = load_recipe(recipe or "tissue", settings, clusters)
        for path in named_files(chosen.steps):  # now, since a watcher compiles hours later
            if not Path(path).exists():
                raise RecipeError(f"The recipe {chosen.name} names {path}, which does not exist.")
        return chosen
    loaded = model if isinstance(model, Model) else Model.load(model)
    changed = load_recipe(loaded.recipe, settings, clusters)
    learned = changed.all_steps != loaded.recipe.all_steps
    if recipe or learned or (changed.clustering != loaded.recipe.clustering and not reclustering):
        raise RecipeError(
            "A model brings its own steps and clusters; only its maps can be changed. "
            "To divide some of its clusters further, use --within."
        )
    return replace(loaded, recipe=changed)


def _report_part(progress: Progress, part: int, parts: int, done: float) -> None:
    progress((part + done) / parts)


def _analyze_together(
    images: list[Image], method: Method, within: Sequence[int], progress: Progress
) -> list[RegionMaps]:
    if isinstance(method, Recipe):
        axis = images[0].region.wavenumber
        reader = TileReader(images, program := compile_recipe(method, axis), 2, progress)
        model = fit_model(reader, method, axis, program)
    elif len(within):
        reader = TileReader(images, method.program, 2, progress)
        model = fit_model(
            reader, method.recipe, method.wavenumber, method.program, method.rules_within(within)
        )
    else:
        reader, model = TileReader(images, method.program, 1, progress), method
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
        _place(labels, found.labels, piece.window)
        _place(reasons, found.reasons, piece.window)
        _place(leaves, found.leaves, piece.window)
        _place(memberships, found.memberships, piece.window)
        for name, layer in bands.items():
            _place(layer, values[name], piece.window)
    left_out = dict.fromkeys(f"Left out: {problem}" for problem in reader.problems[index].values())
    notes = (*image.region.notes, *left_out, *filter(None, [model.facts.get("note")]))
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
    )


def _place(whole: NDArray[Any] | None, part: NDArray[Any] | None, window: Window) -> None:
    if whole is not None and part is not None:
        whole[..., *window.slices] = part.reshape(*part.shape[:-1], *window.shape)
