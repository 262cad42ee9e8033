"""Sampling a cohort's images evenly by patient and class, with one tile in memory at a time.

A first pass finds the tissue and draws places. A second reads the spectra of those that are taken.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.network import Floats
from kayser.analysis.compute.blocks import Block, over_blocks
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.preprocessing.resampling import on_axis
from kayser.analysis.results.result import new_layer
from kayser.analysis.tile_reader import TileReader
from kayser.analysis.training.data.labelled import Origin, Specimen
from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.sampling.examples import Examples, Extras, Site, even_quotas, numbered
from kayser.analysis.training.sampling.survey import Surveyed, survey
from kayser.errors import TrainingError
from kayser.image import Image
from kayser.tile import Window

Places = NDArray[np.intp]  # the last axis is row and column

_PATCH_SIDE = 24  # of labelled pixels; the halo comes on top
_SAMPLES_PER_PATCH = 50
_FEWEST_PIXELS = 50  # of a class in a core, so that every core can be called
_MOST_OVERLAP = 4  # how many times over one class's patches may cover a core
_EXTRAS = 4096
_AND_NEXT: Places = np.array([[0, 0], [0, 1]])


@dataclass(frozen=True)
class Wanted:
    reader: Program  # passes on the bands that are wanted
    gate: Program  # finds the tissue
    samples: int
    seed: int
    halo: int = 0
    blank: bool = False
    pairs: bool = False

    @property
    def draws(self) -> int:
        return self.samples // _SAMPLES_PER_PATCH if self.halo else self.samples

    @property
    def fewest(self) -> int:
        return _FEWEST_PIXELS // _SAMPLES_PER_PATCH if self.halo else _FEWEST_PIXELS

    @property
    def inner_side(self) -> int:
        return _PATCH_SIDE if self.halo else 1


@dataclass(frozen=True, eq=False)
class _Draw:
    """Squares around random pixels of one class in one core."""

    core: int
    name: str
    corners: Places
    labels: NDArray[np.int16]  # squares × side × side: an index into `names`, or −1
    names: tuple[str, ...]
    foreign: float


def image_examples(
    images: Sequence[tuple[Image, Sequence[Specimen]]],
    wanted: Wanted,
    progress: Callable[[float], None],
) -> Examples:
    generator = np.random.default_rng(wanted.seed)
    count = sum(len(specimens) for _, specimens in images)
    patients = len({s.patient or id(image) for image, specimens in images for s in specimens})
    most, extras = max(2 * wanted.draws // patients, wanted.fewest), max(8, _EXTRAS // count)
    origins: list[Origin] = []
    sites: list[Site] = []
    draws: list[_Draw] = []
    blanks, pairs, notes = [], [], []
    labelled: set[str] = set()
    for number, (image, specimens) in enumerate(images):
        for core in survey(image, specimens, wanted.gate, alone=count == 1):
            labelled.update(core.names)
            if not (found := list(_draws(core, len(sites), most, wanted.inner_side, generator))):
                notes += [f"{core.origin.core} has no labelled tissue."] * (count > 1)
                continue
            draws += found
            origins.append(core.origin)
            sites.append(core.site)
            starts = (core.labels[:, :-1] >= 0) & (core.labels[:, 1:] >= 0)
            blanks.append(_random_places(core, core.blank, extras * wanted.blank, generator))
            pairs.append(_random_places(core, starts, extras * wanted.pairs, generator))
        progress((number + 1) / len(images) / 2)
    if not draws:
        raise TrainingError(
            "No labelled pixel passes the recipe's tissue test. Check that the labels lie on "
            "tissue; for other samples, use --recipe plain."
        )
    _require_distinct(origins, sites)
    classes = sorted({draw.name for draw in draws})
    notes += [
        f"The class {name} is left out: none of its pixels passes the recipe's tissue test."
        for name in sorted(labelled.difference(classes))
    ]
    patient_of = [o.patient or id(s.image) for o, s in zip(origins, sites, strict=True)]
    draws = _evened(draws, patient_of, wanted)

    side = wanted.inner_side + 2 * wanted.halo
    squares = [_squares(draw.corners - wanted.halo, side).reshape(-1, 2) for draw in draws]
    pairs = [(starts[:, None] + _AND_NEXT).reshape(-1, 2) for starts in pairs]
    places = [*squares, *blanks, *pairs]
    owners = [*(draw.core for draw in draws), *range(len(sites)), *range(len(sites))]
    core_of = np.repeat(owners, list(map(len, places)))
    spectra = new_layer((len(core_of), wanted.reader.wavenumber.size))
    everywhere, image_of = np.vstack(places), np.array([id(site.image) for site in sites])[core_of]
    for number, (image, _) in enumerate(images):
        rows = np.flatnonzero(image_of == id(image))
        notes += [
            *image.region.notes,
            *_read(image, wanted.reader, everywhere[rows], rows, spectra),
        ]
        progress(0.5 + (number + 1) / len(images) / 2)

    labels = np.vstack([_renamed(draw, classes) for draw in draws])
    labels = np.pad(labels, [(0, 0), *[(wanted.halo, wanted.halo)] * 2], constant_values=-1).ravel()
    rows = np.flatnonzero(labels >= 0)
    blank_rows, pair_rows = np.split(np.arange(labels.size, len(spectra)), [sum(map(len, blanks))])
    foreign = np.zeros((len(sites), len(classes)), np.float32)
    for draw in draws:
        foreign[draw.core, classes.index(draw.name)] = draw.foreign
    return Examples(
        wavenumber=wanted.reader.wavenumber,
        spectra=spectra,
        classes=tuple(classes),
        rows=rows,
        labels=labels[rows],
        core=core_of[rows],
        foreign=foreign[core_of[rows], labels[rows]],
        origins=origins,
        sites=sites,
        patches=labels.size // side**2 if wanted.halo else 0,
        side=side,
        blank=Extras(blank_rows, core_of[blank_rows]),
        pairs=Extras(pair_rows, core_of[pair_rows]),
        notes=tuple(dict.fromkeys(notes)),
    )


def _require_distinct(origins: Sequence[Origin], sites: Sequence[Site]) -> None:
    first: dict[str, tuple[Image, str]] = {}
    for origin, site in zip(origins, sites, strict=True):
        name = " of ".join(filter(None, (site.image.name, origin.patient)))
        image, other = first.setdefault(site.digest, (site.image, name))
        if site.digest and image is not site.image:
            raise TrainingError(
                f"{other} and {name} hold the same measurement, so they cannot count as two. "
                "Keep one of them."
            )


def _draws(
    core: Surveyed, number: int, most: int, side: int, generator: np.random.Generator
) -> Iterator[_Draw]:
    padded, window = np.pad(core.labels, side, constant_values=-1), core.site.window
    most = min(most, math.ceil(_MOST_OVERLAP * window.pixels / side**2))
    for label, name in enumerate(core.names):
        corners = _random_places(core, core.labels == label, most, generator) - side // 2
        if len(corners):
            within = _squares(corners - _corner(window) + side, side)
            labels = padded[within[..., 0], within[..., 1]]
            yield _Draw(number, name, corners, labels, core.names, core.foreign[label])


def _random_places(
    core: Surveyed, among: NDArray[np.bool_], most: int, generator: np.random.Generator
) -> Places:
    """In the image, and in random order."""
    pixels = np.flatnonzero(among) if most else np.empty(0, np.intp)
    chosen = generator.choice(pixels, min(most, len(pixels)), replace=False)
    local = np.column_stack(np.divmod(chosen, max(1, among.shape[1])))
    return np.asarray(local + _corner(core.site.window))


def _corner(window: Window) -> Places:
    return np.array([window.top, window.left])


def _squares(corners: Places, side: int) -> Places:
    """Squares × side × side × 2."""
    return np.asarray(corners[:, None, None] + np.moveaxis(np.indices((side, side)), 0, 2))


def _evened(draws: list[_Draw], patients: Sequence[object], wanted: Wanted) -> list[_Draw]:
    """The same number from each class of each patient, shared evenly among its cores."""
    stratum = numbered((patients[draw.core], draw.name) for draw in draws)
    available = np.array([len(draw.corners) for draw in draws])
    taken = np.empty_like(available)
    totals = np.bincount(stratum, available).astype(np.intp)
    for number, quota in enumerate(even_quotas(totals, wanted.draws).tolist()):
        taken[stratum == number] = even_quotas(available[stratum == number], quota)
    return [
        replace(draw, corners=draw.corners[:count], labels=draw.labels[:count])
        for draw, count in zip(draws, np.maximum(taken, wanted.fewest).tolist(), strict=True)
    ]


def _renamed(draw: _Draw, classes: list[str]) -> Numbers:
    table = [classes.index(name) if name in classes else -1 for name in draw.names]
    return np.asarray(np.array([*table, -1])[draw.labels])


def _read(
    image: Image, reader: Program, places: Places, rows: Numbers, spectra: Floats
) -> tuple[str, ...]:
    """Fill in those rows of `spectra`, and say which tiles could not be read."""
    program = on_axis(reader, image.wavenumber, image.name)
    tiles = TileReader([image], [program.bands], 1, lambda done: None)
    for piece, tile in tiles.tiles(0):
        local = places - _corner(piece.window)
        inside = ((local >= 0) & (local < piece.window.shape)).all(axis=1)
        pixels = local[inside, 0] * piece.window.columns + local[inside, 1]
        order = np.argsort(pixels)

        def work(blocks: Iterator[Block], targets: Numbers = rows[inside][order]) -> None:
            for block in blocks:
                spectra[targets[block.pixels]] = program.run(block)[:, : block.count].T

        over_blocks(work, tile, pixels[order])
        del tile  # before the next is read
    return tiles.left_out(0)
