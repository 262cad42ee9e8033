"""The first look at a cohort's image: where its tissue is, and which core and class that is of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from kayser.analysis.cores import CoreArray, find_cores
from kayser.analysis.program import Program
from kayser.analysis.reasons import Reason
from kayser.analysis.resampling import on_axis
from kayser.analysis.tile_reader import TileReader
from kayser.analysis.training.data import Origin, Specimen
from kayser.analysis.training.examples import Site
from kayser.errors import TrainingError
from kayser.image import Image, Piece
from kayser.tile import Window

Mask = NDArray[np.bool_]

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
    divided = alone or any(specimen.core for specimen in specimens)
    array = find_cores(tissue, image.pixel_size_um) if divided else None
    for specimen in specimens:
        annotation = specimen.annotations(image) if specimen.annotations else None
        known = {field.name: getattr(specimen, field.name) for field in fields(Origin)}
        origin = replace(
            Origin(**known),
            instrument=specimen.instrument or image.region.instrument,
            mode=specimen.mode or image.region.mode,
        )
        for name, place, window, own in _parts(image, specimen.core, array, len(specimens), alone):
            given = annotation.labels[window.slices] if annotation else np.int16(0)
            yield Surveyed(
                replace(origin, core=name),
                Site(image, window, digest, place),
                np.where(tissue[window.slices] & own, given, np.int16(-1)),
                annotation.names if annotation else (specimen.label,),
                np.isin(reasons[window.slices], (Reason.NO_TISSUE, Reason.THIN)),
            )


def _digest(piece: Piece, band: int) -> str:
    """Empty for values that any image might have, such as the zeros of a masked tile."""
    values = piece.load(slice(band, band + 1)).values[0]
    telling = np.unique(values).size >= _FEWEST_TELLING_VALUES
    return xxh3_64_hexdigest(values.tobytes()) if telling else ""


def _parts(
    image: Image, core: str, array: CoreArray | None, sharing: int, alone: bool
) -> Iterator[tuple[str, str, Window, Mask | bool]]:
    """The name, place and window of each part that a specimen means, and its pixels there."""
    cores = array.cores if array else ()
    if core and (sharing > 1 or cores):
        assert array is not None
        _require_place(image, core, array)
    if array and cores and (core or alone):
        for index, found in enumerate(cores):
            if core.lower() in ("", found.name):
                own = array.owners(found.window) == index
                yield f"{image.name} {found.name}", found.name, found.window, own
    elif alone:
        edges = (np.linspace(0, n, _PARTS_PER_SIDE + 1).astype(int) for n in image.shape[:2])
        spans = product(*(pairwise(each.tolist()) for each in edges))
        for number, ((top, bottom), (left, right)) in enumerate(spans, 1):
            window = Window(top, left, bottom - top, right - left)
            yield f"{image.name} part {number}", "", window, True
    else:
        yield core or image.name, "", Window(0, 0, *image.shape[:2]), True


def _require_place(image: Image, core: str, array: CoreArray) -> None:
    """A lab's own names, such as A1, say nothing of how the slide lay."""
    if not array.cores:
        raise TrainingError(
            f"{image.name} is named for several cores, but no array of cores was found in it. "
            "Give each core a file of its own, or annotate the image."
        )
    if array.doubts:
        raise TrainingError(
            f"The cores of {image.name} cannot be numbered with certainty. {array.doubts[0]} "
            "Give each core a file of its own."
        )
    names = [found.name for found in array.cores]
    if core.lower() not in names:
        kind = "has no core" if _PLACE.fullmatch(core.lower()) else "cannot tell which core is"
        raise TrainingError(
            f"{image.name} {kind} {core}. Name its {len(names)} cores by row and column as its "
            f"map shows them, from the top left: {', '.join(names[:12])}{' …' * (len(names) > 12)}."
        )
