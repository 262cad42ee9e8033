"""The answers to the questions about spectra and the tree."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.chosen_pixels import (
    GroupMeans,
    absorbance_at,
    corrected,
    mean_and_spread,
)
from kayser.analysis.model import matching_bands
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.shapes import Shape, rasterise
from kayser.daemon.inquiry import trees
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.drawing import draw
from kayser.daemon.inquiry.layers import make_layers
from kayser.daemon.inquiry.rejections import reasons_in, sentence_on
from kayser.daemon.inquiry.subject import Subject
from kayser.errors import KayserError
from kayser.palette import REJECTED
from kayser.protocol.questions import (
    AskClusters,
    AskPixel,
    AskRegion,
    AskTree,
    Curve,
    Spectra,
    Tree,
)
from kayser.tile import Window

Values = NDArray[np.float32]

_PIXELS_OF_A_REGION = 20
_FARTHEST_CORNER = 1e10
_LEAF_DIGITS = 5  # which halves the text of a tree

answer.register(make_layers)


@answer.register
def _pixel(request: AskPixel, subject: Subject) -> Spectra:
    row, column, live = request.row, request.column, subject.live
    here = Window(row, column, 1, 1)
    tiles = [
        n for n, tile in live.tiles.items() if n in live.lookups and tile.window.overlaps(here)
    ]
    if not tiles:
        raise KayserError(f"The map shows nothing at row {row}, column {column}.")
    tile, window = tiles[-1], live.tiles[tiles[-1]].window  # the last is drawn on top
    pixel = (row - window.top) * window.columns + column - window.left
    raw, program = absorbance_at(subject.pieces[tile], np.array([pixel])), subject.program()
    features, rejection, note = [], "", ""
    if subject.labels(tile)[pixel] == REJECTED:
        rejection = sentence_on(int(reasons_in(subject, tile)[pixel]))
    elif not (features := _known(_corrected(subject, program, raw)[0])):
        note = "By what has been learned since it was mapped, this pixel would be rejected."
    elif subject.final and (reason := subject.stored("class_reasons", (row, column))):
        note = f"The classifier gives it no class. {sentence_on(int(reason))}"
    curve = Curve(pixels=1, raw=raw[0].tolist(), corrected=features, place=(row, column))
    return _spectra(subject, program, [curve], every_band=True, rejection=rejection, note=note)


@answer.register
def _region(request: AskRegion, subject: Subject) -> Spectra:
    corners = np.array(request.polygon)[:, ::-1]
    if not (np.abs(corners) < _FARTHEST_CORNER).all():
        raise KayserError("A corner of the region is not on the map. Draw it again.")
    (left, top), (right, bottom) = corners.min(axis=0).astype(int), corners.max(axis=0).astype(int)
    box = Window(top, left, bottom - top + 1, right - left + 1)
    tiles = [tile for tile in subject.tiles if subject.live.tiles[tile].window.overlaps(box)]
    rejected: dict[int, int] = {}

    def members(kept: bool, tile: int) -> NDArray[np.int8]:
        window, labels = subject.live.tiles[tile].window, subject.labels(tile)
        patch = rasterise(Shape("region", [corners - (window.left, window.top)]), window.shape)
        inside = np.zeros(window.shape, bool)
        inside[patch.window] = patch.inside
        rejected[tile] = int(np.count_nonzero(inside.ravel() & (labels == REJECTED)))
        return np.where(inside.ravel() & ((labels >= 0) == kept), np.int8(0), np.int8(-1))

    tissue = draw(subject, tiles, partial(members, True), 1)
    if (drawn := tissue or draw(subject, tiles, partial(members, False), 1)) is None:
        raise KayserError("The region holds no pixel that has been scanned. Draw it on the map.")
    program, raw, total = subject.program(), drawn.spectra, int(drawn.totals[0])
    features = _corrected(subject, program if tissue else None, raw)
    curves = [_curve(total, *mean_and_spread(raw), *mean_and_spread(features))] + [
        Curve(pixels=1, raw=own.tolist(), corrected=_known(its), place=(row, column))
        for own, its, (row, column) in zip(
            raw, features, drawn.places[:_PIXELS_OF_A_REGION].tolist(), strict=False
        )
    ]
    notes = [] if drawn.whole else [f"The mean is of a sample of {len(raw):,} pixels."]
    if not tissue:
        notes.append("Every pixel here is rejected, so none is corrected.")
    elif left_out := sum(rejected.values()):
        notes.append(f"Rejected pixels are left out: {left_out:,}.")
    return _spectra(subject, program, curves, every_band=True, note=" ".join(notes))


@answer.register
def _clusters(request: AskClusters, subject: Subject) -> Spectra:
    pixels = [cluster.pixels for cluster in subject.live.legend]
    if subject.final and (model := subject.model):
        tables = model.tables
        parts = subject.stored("mean_spectra"), tables["spread_spectra"], model.centres
        curves = list(map(_curve, pixels, *parts, tables["centre_spread"]))
        note = "A corrected spectrum is the cluster's centre in the model."
        return _spectra(subject, model.program, curves, note=note)
    division = trees.present_division(subject)
    raw, features = (
        GroupMeans(max(len(pixels), division.labels.max() + 1), values.shape[1])
        .add(values, division.pixels, division.labels)
        .means()
        for values in (division.raw, division.corrected)
    )
    curves = [
        Curve(pixels=count, raw=own.tolist(), corrected=_known(its))
        for count, own, its in zip(pixels, raw, features, strict=False)
    ]
    return _spectra(subject, division.program, curves, note=_on_sampling(division.sampled))


@answer.register
def _tree(request: AskTree, subject: Subject) -> Tree:
    division = trees.present_division(subject)
    counted = trees.leaf_pixels(subject, division)
    pixels = (division.pixels if counted is None else counted).tolist()
    curves = [
        Curve(pixels=count, raw=raw, corrected=features)
        for count, raw, features in zip(
            pixels, _rounded(division.raw), _rounded(division.corrected), strict=True
        )
    ]
    return Tree(
        version=division.version,
        merges=division.merges,
        pixels=pixels,
        labels=division.labels.tolist(),
        means=_spectra(subject, division.program, curves, note=_on_sampling(division.sampled)),
        method=division.method,
        provisional=not subject.final,
        estimated=counted is None,
    )


def _spectra(
    subject: Subject,
    program: Program | None,
    curves: list[Curve],
    every_band: bool = False,
    **remarks: str,
) -> Spectra:
    axis = subject.image.wavenumber if every_band or program is None else program.wavenumber
    return Spectra(
        wavenumber=axis.tolist(),
        corrected_wavenumber=[] if program is None else program.feature_wavenumber.tolist(),
        curves=curves,
        provisional=subject.model is None,
        **remarks,
    )


def _corrected(subject: Subject, program: Program | None, raw: Values) -> Values:
    if program is None:
        return np.full((len(raw), 1), np.nan, np.float32)
    return corrected(program, raw[:, matching_bands(program, subject.image.region)])


def _curve(pixels: int, raw: Values, raw_spread: Values, features: Values, spread: Values) -> Curve:
    return Curve(
        pixels=pixels,
        raw=raw.tolist(),
        raw_spread=raw_spread.tolist(),
        corrected=_known(features),
        corrected_spread=_known(spread),
    )


def _known(values: Values) -> list[float]:
    """Nothing, in place of a spectrum without a value."""
    return values.tolist() if np.isfinite(values).any() else []


def _rounded(spectra: Values) -> list[list[float]]:
    largest = float(np.abs(np.nan_to_num(spectra)).max()) or 1
    decimals = _LEAF_DIGITS - int(np.floor(np.log10(largest)))
    rounded: list[list[float]] = spectra.astype(np.float64).round(decimals).tolist()
    return rounded


def _on_sampling(sampled: bool) -> str:
    return "The means are of a sample of the pixels." if sampled else ""
