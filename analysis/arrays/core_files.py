"""An array that was measured as a file for each core, with its position in the file's name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.locating import only_core
from kayser.analysis.arrays.placements import Place
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.arrays.sources import vendor_files
from kayser.analysis.results.folder import region_names
from kayser.analysis.results.result import Result
from kayser.errors import FormatError
from kayser.files.runs.journal import CoresLocated, Doubt, PlacedCore
from kayser.image import Image

# A word of its own, or capitals that start one, as in coreB2 or TMA7B2.
_POSITION = re.compile(
    r"(?:(?<![^\W_])[A-Za-z]{1,2}|(?<=[a-z0-9])[A-Z]{1,2})[-_ ]?[0-9]+(?![0-9a-z])"
)
_ROW_BEFORE = re.compile(r"r(ow)?[-_ ]?[0-9]+[-_ ,]*c", re.IGNORECASE)  # R1C2 is not C2


def positions_in(name: str, sheet: CoreSheet) -> dict[Place, tuple[str, str]]:
    """The sheet's positions that a name holds, each with the text before and after it."""
    found: dict[Place, tuple[str, str]] = {}
    counted = [range(*match.span()) for match in _ROW_BEFORE.finditer(name)]
    for match in _POSITION.finditer(name):
        if not any(match.start() in span for span in counted):
            with suppress(FormatError):
                around = name[: match.start()], name[match.end() :]
                found.setdefault(sheet.place_of(match[0]), around)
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


def unfiled(name: str, why: str, sheet: CoreSheet) -> list[Doubt]:
    """For each position that the name holds."""
    text = f"{name} is filed under nobody: {why}."
    return [Doubt(text, "file", place=place) for place in positions_in(name, sheet)]


def file_set(
    result: Result, images: Sequence[Image], sheet: CoreSheet, progress: Callable[[float], None]
) -> tuple[Result, CoresLocated, list[str]]:
    """The result with each file's core, where they lie, and a sentence for each file left out."""
    regions, flags, doubts = [], [], []
    places = place_files([image.name for image in images], sheet)
    for maps, image, place in zip(result.regions, images, places, strict=True):
        core: PlacedCore | str = place if isinstance(place, str) else only_core(maps, *place)
        if isinstance(core, str):
            why = core if isinstance(place, str) else f"it holds {core}. Look at its map"
            flags.append(f"{image.name} is filed under nobody: {why}.")
            doubts += unfiled(image.name, why, sheet)
        regions.append(file_cores(maps, image, [] if isinstance(core, str) else [core]))
        progress(len(regions) / len(images))
    named = zip(region_names(regions), regions, strict=True)
    cores = [replace(core.placed, image=name) for name, maps in named for core in maps.cores]
    cores.sort(key=lambda core: (core.row, core.column))
    doubts += _mixed(images, [bool(maps.cores) for maps in regions], sheet)
    return Result(regions), CoresLocated(tuple(cores), tuple(doubts), by_name=True), flags


def _mixed(images: Sequence[Image], filed: Sequence[bool], sheet: CoreSheet) -> list[Doubt]:
    """Parts that all differ are a counter or a time. A few, shared, may each be a slide's.

    Files that are not filed count too, as two slides' files put each other out. One alone does not.
    """
    found = [
        (parts, is_filed)
        for image, is_filed in zip(images, filed, strict=True)
        if (parts := _telling_parts(image, sheet))
    ]
    doubts = []
    for index, how in enumerate(("begin in different ways", "end in different ways", "")):
        uses = Counter(parts[index] for parts, _ in found)
        kinds = {parts[index] for parts, is_filed in found if is_filed or uses[parts[index]] > 1}
        if len(kinds) > 1 and len(kinds) < sum(uses[kind] for kind in kinds):
            what = f"files' names {how}" if how else "files are in different folders"
            doubts.append(Doubt(f"The {what}, so they may be of different slides."))
    return doubts


def _telling_parts(image: Image, sheet: CoreSheet) -> tuple[str, ...]:
    """How the name of a file with one position begins and ends, and its folder."""
    if len(held := positions_in(image.name, sheet)) != 1:
        return ()
    folder = next((Path(cube.path).resolve().parent for cube in vendor_files(image)), Path())
    if held.keys() <= positions_in(folder.name, sheet).keys():  # the core's own
        folder = folder.parent
    (around,) = held.values()
    return *(re.sub(r"[\W_]", "", text).casefold() for text in around), str(folder)
