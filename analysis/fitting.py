"""Fitting a model on a sample of pixels that is chosen by their coordinates."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.kmeans import Labels
from kayser.analysis.clustering.methods import cluster
from kayser.analysis.labelling import Rule, label_tile
from kayser.analysis.model import Model
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.reasons import Reason
from kayser.analysis.recipe import Recipe
from kayser.analysis.sampling import Sample, ranks
from kayser.analysis.tile_reader import TileReader
from kayser.errors import RecipeError
from kayser.image import Piece
from kayser.palette import cluster_colour
from kayser.tile import Tile

Counts = NDArray[np.int64]  # of pixels, by `Reason`

_SPREAD_PIXELS = 512  # of each cluster


def fit_model(
    reader: TileReader,
    recipe: Recipe,
    wavenumber: tuple[float, ...],
    program: Program,
    within: tuple[Rule, ...] = (),
) -> Model:
    """With rules to keep `within`, the program is an earlier model's and stays as it is."""
    sample = empty_sample(recipe, program)
    for index, rank in enumerate(ranks([(image.name, image.source) for image in reader.images])):
        draw_image(sample, reader, index, within, rank)
    rejections = partial(count_reasons, program, reader.all_tiles())
    return fit_sample(sample, recipe, wavenumber, within, rejections, reader.report)


def empty_sample(recipe: Recipe, program: Program) -> Sample:
    return Sample.empty(program, recipe.clustering.fit_pixels, recipe.clustering.seed)


def draw_image(
    sample: Sample, reader: TileReader, index: int, within: tuple[Rule, ...], rank: int
) -> None:
    # A scan's last tiles are the likeliest to be in the page cache, and so will be the first next.
    for piece, tile in reader.tiles(index, partial(sample.needs, rank=rank), backwards=True):
        among = label_tile(tile, sample.program, within).labels >= 0 if within else None
        sample.draw(tile, piece.window, among, rank)
        del tile  # before the next is read


def count_reasons(program: Program, tiles: Iterable[tuple[Piece, Tile]]) -> Counts:
    counts = (np.bincount(program.test(tile), minlength=256) for _, tile in tiles)
    return sum(counts, np.zeros(256, np.int64))


def fit_sample(
    sample: Sample,
    recipe: Recipe,
    wavenumber: tuple[float, ...],
    within: tuple[Rule, ...],
    rejections: Callable[[], Counts],
    alive: Callable[[], None] = lambda: None,
) -> Model:
    """`rejections` is asked only to explain a sample that is empty."""
    settings, program = recipe.clustering, sample.program
    _, spectra = sample.tissue.contents()
    if not len(spectra):
        if within:
            raise RecipeError("No pixel belongs to the chosen clusters.")
        raise _all_rejected(recipe, rejections())
    fitted = program if within else sample.fitted_program()
    features, reasons = fitted.transform(spectra)
    if reasons.all():
        raise _all_rejected(recipe, np.bincount(reasons))
    kept = np.flatnonzero(reasons == 0)
    features = features[kept] if reasons.any() else features
    whole = len(spectra) < settings.fit_pixels
    found = cluster(features, np.ones(len(features)), settings, whole=whole, alive=alive)

    count = len(found.centres)
    members = [np.flatnonzero(found.labels == label)[:_SPREAD_PIXELS] for label in range(count)]
    spreads = {
        "spread_spectra": _spread(spectra, [kept[some] for some in members]),
        "centre_spread": _spread(features, members),
    }
    facts = {"pixels": len(features), "method": settings.method, **fitted.learned, **found.facts}
    colours = tuple(map(cluster_colour, range(count)))
    rules = (*within, found.rule)
    return Model(
        recipe, wavenumber, fitted, found.centres, rules, colours, found.tables | spreads, facts
    )


def _spread(values: NDArray[np.float32], groups: list[Labels]) -> NDArray[np.float32]:
    """Standard deviations: NaN for an empty cluster, and in bands that were not finite."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.array([values[group].std(axis=0) for group in groups], np.float32)


def _all_rejected(recipe: Recipe, counts: Counts) -> RecipeError:
    causes = ", ".join(f"{n:,} {Reason(code).key}" for code, n in enumerate(counts) if n)
    remedy = "" if recipe.name == "plain" else " If this is not tissue, use --recipe plain."
    if counts.argmax() == Reason.SATURATED:
        remedy = " If the values are not absorbance, say what they are with --signal."
    return RecipeError(f"The recipe {recipe.name} rejected every pixel ({causes}).{remedy}")
