"""The first look at a cohort's image: where its tissue is, and which core and class that is of."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from kayser.analysis.arrays.filing import own_pixels
from kayser.analysis.arrays.identities import identities_of
from kayser.analysis.arrays.sources import cores_of, run_of
from kayser.analysis.classifying.verdicts import IS_FOREIGN, Mask
from kayser.analysis.cores.finding import find_cores
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.preprocessing.resampling import on_axis
from kayser.analysis.reasons import Reason
from kayser.analysis.tile_reader import TileReader
from kayser.analysis.training.data.labelled import Origin, Specimen
from kayser.analysis.training.sampling.examples import Site
from kayser.errors import FormatError, TrainingError, listed
from kayser.image import Image, Piece
from kayser.tile import Window

_Cores = Mapping[str, tuple[Window, Callable[[], Mask]]]  # by place, each with its own pixels

_PLACE = re.compile(r"r\d+c\d+")
_PARTS_PER_SIDE = 4
_FEWEST_TELLING_VALUES = 8


@dataclass(frozen=True, eq=False)
class Surveyed:
    """One core. Its maps cover the site's window."""

    origin: Origin
    site: Site
    labels: NDArray[np.int16]  # an index into `names`; −1 outside its labelled tissue
    names: tuple[str, ...]
    blank: Mask
    foreign: list[float]  # by name: see `Examples.foreign`


def survey(
    image: Image, specimens: Sequence[Specimen], gate: Program, alone: bool
) -> Iterator[Surveyed]:
    """An image that is `alone` and whole is divided, so that there is something to hold out."""
    gate = on_axis(gate, image.wavenumber, image.name)
    reasons = np.full(image.shape[:2], Reason.INVALID, np.uint8)
    digest = ""
    for piece, tile in TileReader([image], [gate.bands], 1, lambda done: None).tiles(0):
        piece.window.place(reasons, gate.test(tile))
        digest = digest or _digest(piece, image.wavenumber.size // 2)
    tissue = reasons == Reason.NONE
    named = [specimen.core for specimen in specimens if specimen.core]
    cores = _cores_in(image, tissue, bool(named)) if alone or named else {}
    places = _places(image, named, cores) if cores or (named and len(specimens) > 1) else {}
    for specimen in specimens:
        annotation = specimen.annotations(image) if specimen.annotations else None
        known = {field.name: getattr(specimen, field.name) for field in fields(Origin)}
        origin = replace(
            Origin(**known),
            instrument=specimen.instrument or image.region.instrument,
            mode=specimen.mode or image.region.mode,
        )
        for name, place, window, own in _parts(image, specimen.core, places, cores, alone):
            given = annotation.labels[window.slices] if annotation else np.int16(0)
            names = annotation.names if annotation else (specimen.label,)
            labels, tested = np.where(own, given, np.int16(-1)), reasons[window.slices]
            yield Surveyed(
                replace(origin, core=name),
                Site(image, window, digest, place),
                np.where(tissue[window.slices], labels, np.int16(-1)),
                names,
                np.isin(tested, (Reason.NO_TISSUE, Reason.THIN)),
                _foreign_per_tissue(labels, tested, len(names)),
            )


def _foreign_per_tissue(labels: NDArray[np.int16], reasons: Reasons, classes: int) -> list[float]:
    labels = np.broadcast_to(labels, reasons.shape)
    foreign, tissue = (
        np.bincount(labels[among & (labels >= 0)], minlength=classes)
        for among in (IS_FOREIGN[reasons], reasons == Reason.NONE)
    )
    return list(foreign / tissue.clip(1))


def _digest(piece: Piece, band: int) -> str:
    """Empty for values that any image might have, such as the zeros of a masked tile."""
    values = piece.load(slice(band, band + 1)).values[0]
    telling = np.unique(values).size >= _FEWEST_TELLING_VALUES
    return xxh3_64_hexdigest(values.tobytes()) if telling else ""


def _cores_in(image: Image, tissue: Mask, named: bool) -> _Cores:
    if (located := cores_of(image)) and located.cores:
        return {
            core.name: (core.window, partial(own_pixels, core, located.cores, core.window))
            for core in located.cores
        }
    array = find_cores(tissue, image.pixel_size_um)
    if named and array.cores and array.doubts:
        raise TrainingError(
            f"The cores of {image.name} cannot be numbered with certainty. {array.doubts[0].text} "
            "Give each core a file of its own."
        )

    def own(index: int) -> Mask:
        return np.asarray(array.owners(array.cores[index].window) == index)

    return {core.name: (core.window, partial(own, i)) for i, core in enumerate(array.cores)}


def _parts(
    image: Image, core: str, places: Mapping[str, str], cores: _Cores, alone: bool
) -> Iterator[tuple[str, str, Window, Mask | bool]]:
    """The name, place and window of each part that a specimen means, and its pixels there."""
    if cores and (core or alone):
        for place in [places[core]] if core else cores:
            window, own = cores[place]
            yield f"{image.name} {place}", place, window, own()
    elif alone:
        edges = (np.linspace(0, n, _PARTS_PER_SIDE + 1).astype(int) for n in image.shape[:2])
        spans = product(*(pairwise(each.tolist()) for each in edges))
        for number, ((top, bottom), (left, right)) in enumerate(spans, 1):
            window = Window(top, left, bottom - top, right - left)
            yield f"{image.name} part {number}", "", window, True
    else:
        yield core or image.name, "", Window(0, 0, *image.shape[:2]), True


def _places(image: Image, named: Sequence[str], cores: _Cores) -> dict[str, str]:
    """A lab's own names, such as A1, count only where the image's run has given identities."""
    if not cores:
        raise TrainingError(
            f"{image.name} is named for several cores, but no array of cores was found in it. "
            "Give each core a file of its own, or annotate the image."
        )
    identities = identities_of(run) if (run := run_of(image)) else None
    given = {(e.row, e.column): p for p, e in identities.entries.items()} if identities else {}
    names: dict[str, str] = {}  # by place
    for name in dict.fromkeys(named):
        place, is_place = name.lower(), bool(_PLACE.fullmatch(name.lower()))
        if identities and not is_place:
            with suppress(FormatError):
                place = given.get(identities.sheet.place_of(name), place)
        if place not in cores:
            kind = "has no core" if is_place or given else "cannot tell which core is"
            withheld = " Its identities are withheld: see kayser identify."
            raise TrainingError(
                f"{image.name} {kind} {name}.{withheld * bool(identities and not given)} Name its "
                f"{len(cores)} cores by row and column as its map shows them, from the top left: "
                f"{listed(cores, 12)}."
            )
        if names.setdefault(place, name) != name:
            raise TrainingError(
                f"{names[place]} and {name} are the same core of {image.name}. Keep one."
            )
    return {name: place for place, name in names.items()}
