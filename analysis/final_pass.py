"""The exact analysis: fit on a sample chosen by coordinates, then label every pixel."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from kayser.analysis.blocks import require_sample
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.kmeans import kmeans
from kayser.analysis.model import Model, SpectrumSums, label_tile, matching_bands
from kayser.analysis.program import Program
from kayser.analysis.reasons import Reason
from kayser.analysis.recipe import Recipe, load_recipe
from kayser.analysis.results import RegionMaps, Result
from kayser.analysis.sampling import Sample
from kayser.analysis.spectra import load_spectra
from kayser.analysis.threads import single_threaded_blas
from kayser.errors import FormatError, KayserError, RecipeError, explain
from kayser.image import Image, Piece
from kayser.palette import NOT_SCANNED
from kayser.tile import Tile, Window


def analyze(
    image: Image | Sequence[Image],
    *,
    clusters: int | None = None,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    settings: Mapping[str, object] | None = None,
    model: Model | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> Result:
    """Preprocess and cluster an image, or several with one model between them.

    `recipe` is a built-in name ("tissue" by default), a TOML file or a `Recipe`; `settings` change
    it, as in ``{"tissue.minimum": 0.1}``. With the `model` of an earlier result, nothing is fitted.
    `progress` is called with the fraction done. A tile that cannot be read is left as not scanned,
    and named in the result's notes.
    """
    images = list(image) if isinstance(image, Sequence) else [image]
    if not images or not all(isinstance(each, Image) for each in images):
        raise KayserError("analyze needs images, from kayser.open or kayser.Image.from_array.")
    for each in images:
        require_sample(each.region.signal)
    if model is None:
        chosen = load_recipe(recipe or "tissue", settings, clusters)
        program = compile_recipe(chosen, images[0].region.wavenumber)
    elif recipe or settings or clusters:
        raise RecipeError("A model brings its own recipe and clusters; give one or the other.")
    else:
        program = model.program
    reader = _Reader(images, program, passes=2 if model is None else 1, progress=progress)
    with single_threaded_blas():
        model = model or _fit(reader, chosen, program)
        return Result(model, [_label(reader, index, model) for index in range(len(images))])


class _Reader:
    """Reads tiles for each pass, notes those that fail, and counts progress."""

    def __init__(
        self, images: list[Image], program: Program, passes: int, progress: Callable[[float], None]
    ) -> None:
        self.images = images
        self.problems: list[dict[Window, str]] = [{} for _ in images]
        self._bands = [matching_bands(program, image) for image in images]
        self._progress = progress
        self._done, self._total = 0, passes * sum(len(image.pieces) for image in images)
        self._last: tuple[Piece, Tile] | None = None  # so that a lone tile is read only once

    def tiles(self, index: int) -> Iterator[tuple[Window, Tile]]:
        image, problems = self.images[index], self.problems[index]
        for piece in image.pieces:
            try:
                if self._last is None or self._last[0] is not piece:
                    self._last = None
                    self._last = piece, load_spectra(piece, self._bands[index])
            except (FormatError, OSError) as error:
                problems[piece.window] = explain(error)
            else:
                problems.pop(piece.window, None)
                yield piece.window, self._last[1]
            self._done += 1
            self._progress(self._done / self._total)
        if len(problems) == len(image.pieces):
            cause = next(iter(problems.values()), "It has no tiles yet.")
            raise FormatError(f"Nothing of {image.name} could be read. {cause}")


def _fit(reader: _Reader, recipe: Recipe, program: Program) -> Model:
    settings = recipe.clustering
    sample = Sample.empty(program, settings.fit_pixels, settings.seed)
    for index in range(len(reader.images)):
        for window, tile in reader.tiles(index):
            sample.draw(tile, window)
            del tile  # before the next is read
    _, tissue = sample.tissue.contents()
    if not len(tissue):
        raise _nothing_kept(reader, recipe, program)
    fitted = sample.fitted_program()
    features, reasons = fitted.transform(tissue)
    if reasons.all():
        raise _rejection_error(recipe, np.bincount(reasons))
    features = features[reasons == 0] if reasons.any() else features
    found = kmeans(features, np.ones(len(features)), settings.clusters, settings.seed)
    return Model(recipe, fitted, found.centres, len(features), found.inertia / len(features))


def _label(reader: _Reader, index: int, model: Model) -> RegionMaps:
    image = reader.images[index]
    labels = np.full(image.shape[:2], NOT_SCANNED, np.int16)
    reasons = np.zeros(image.shape[:2], np.uint8)
    sums = SpectrumSums.zeros(len(model.centres), model.program.wavenumber.size)
    for window, tile in reader.tiles(index):
        found = label_tile(tile, model.program, model.centres, sums=sums)
        labels[window.slices], reasons[window.slices] = (f.reshape(window.rows, -1) for f in found)
        del tile
    left_out = dict.fromkeys(f"Left out: {problem}" for problem in reader.problems[index].values())
    return RegionMaps(image.region, labels, reasons, sums, (*image.region.notes, *left_out))


def _nothing_kept(reader: _Reader, recipe: Recipe, program: Program) -> RecipeError:
    counts = np.zeros(len(Reason), np.int64)
    for index in range(len(reader.images)):
        for _, tile in reader.tiles(index):
            counts += np.bincount(program.test(tile), minlength=len(Reason))
    return _rejection_error(recipe, counts)


def _rejection_error(recipe: Recipe, counts: np.typing.NDArray[np.int64]) -> RecipeError:
    causes = ", ".join(f"{n:,} {Reason(code).key}" for code, n in enumerate(counts) if n)
    remedy = "" if recipe.name == "plain" else " If this is not tissue, use --recipe plain."
    if counts.argmax() == Reason.SATURATED:
        remedy = " If the values are not absorbance, say what they are with --signal."
    return RecipeError(f"The recipe {recipe.name} rejected every pixel ({causes}).{remedy}")
