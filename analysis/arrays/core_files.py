"""An array that was measured as a file for each core, with its position in the file's name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.locating import only_core
from kayser.analysis.arrays.placements import Place
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.result_files import region_names
from kayser.analysis.results import Result
from kayser.errors import FormatError
from kayser.files.journal import CoresLocated, PlacedCore
from kayser.image import Image

# A word of its own, or capitals that start one, as in coreB2 or TMA7B2.
_POSITION = re.compile(
    r"(?:(?<![^\W_])[A-Za-z]{1,2}|(?<=[a-z0-9])[A-Z]{1,2})[-_ ]?[0-9]+(?![0-9a-z])"
)


def positions_in(name: str, sheet: CoreSheet) -> dict[Place, str]:
    """The sheet's positions that a name holds, each with the text before it."""
    found: dict[Place, str] = {}
    for match in _POSITION.finditer(name):
        with suppress(FormatError):
            found.setdefault(sheet.place_of(match[0]), name[: match.start()])
    return found


def place_files(names: Sequence[str], sheet: CoreSheet) -> list[Place | str]:
    """For each name, its place, or else why it has none."""
    held = [list(positions_in(name, sheet)) for name in names]
    claims = Counter(places[0] for places in held if len(places) == 1)

    def decide(places: list[Place]) -> Place | str:
        positions = " and ".join(sheet.name_at(*place) for place in places)
        if not places:
            return "its name holds none of the sheet's positions. Put one, such as A1, in the name"
        if len(places) > 1:
            return f"its name holds {positions}. Leave only one position in the name"
        if claims[places[0]] > 1:
            return f"{claims[places[0]]} files are named for {positions}. Keep only one"
        return places[0]

    return list(map(decide, held))


def file_set(
    result: Result, images: Sequence[Image], sheet: CoreSheet, progress: Callable[[float], None]
) -> tuple[Result, CoresLocated, list[str]]:
    """The result with each file's core, where they lie, and a sentence for each file left out."""
    regions, flags = [], []
    places = place_files([image.name for image in images], sheet)
    for maps, image, place in zip(result.regions, images, places, strict=True):
        core: PlacedCore | str = place if isinstance(place, str) else only_core(maps, *place)
        if isinstance(core, str):
            why = core if isinstance(place, str) else f"it holds {core}. Look at its map"
            flags.append(f"{image.name} is filed under nobody: {why}.")
        regions.append(file_cores(maps, image, [] if isinstance(core, str) else [core]))
        progress(len(regions) / len(images))
    named = zip(region_names(regions), regions, strict=True)
    cores = [replace(core.placed, image=name) for name, maps in named for core in maps.cores]
    cores.sort(key=lambda core: (core.row, core.column))
    doubts = _mixed([maps.region.name for maps in regions if maps.cores], sheet)
    return Result(regions), CoresLocated(cores=tuple(cores), doubts=doubts, by_name=True), flags


def _mixed(names: Sequence[str], sheet: CoreSheet) -> tuple[str, ...]:
    """Beginnings that all differ are a counter or a time. A few, shared, may each be a slide's."""
    beginnings = Counter(
        re.sub(r"[\W_]", "", before).casefold()
        for name in names
        for before in positions_in(name, sheet).values()
    )
    if len(beginnings) in (1, len(names)) or not names:
        return ()
    return ("The files' names begin in different ways, so they may be of different slides.",)
