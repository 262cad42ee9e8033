"""From finished images and a sheet to each core's results, its identity and the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.identities import attach, identities_of, statements_in, unsettle
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.arrays.sources import spoiled_windows
from kayser.analysis.results.result import RegionMaps, Result
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, Doubt, Event, journal_of
from kayser.files.runs.tile_file import TileHeader
from kayser.image import Image

Progress = Callable[[float], None]

_NO_ARRAY = (
    "No array of cores was found, so nothing is filed under a patient. The maps are kept. "
    "If each core has a file of its own, give them all, and no --a1."
)
_REWRITTEN = "Tiles were written again, perhaps of another slide."
_SPOILED = "Measured while the instrument showed a fault."


@dataclass(frozen=True)
class Array:
    sheet: CoreSheet
    orientation: Orientation | None = None  # of a mosaic. With none, each core has its own file
    saved_ns: int = 0  # when the sheet was, if it serves whatever a folder comes to hold


def cores_of_run(run: RunFolder, maps: RegionMaps) -> CoresLocated | None:
    """Those of its journal. A vendor's run with a sheet has no survey, so its map is searched."""
    from kayser.analysis.arrays.locating import cores_in  # scipy is slow to import

    last, stated = journal_of(run.path).last(CoresLocated), statements_in(run.path)
    if not (stated and any(_checksum(header) for header in run.samples.values())):
        return last
    if _was_rewritten(run, last.last_tile if last else 0):
        now = stated[-1]
        unsettle(run.path, now.sheet, now.orientation, _REWRITTEN if last else now.caution)
        journal_of(run.path).add(Event(text=f"{_REWRITTEN} No confirmation stands."))
    located = msgspec.structs.replace(cores_in(maps), last_tile=run.last_tile)
    journal_of(run.path).add(located)
    return located


def _was_rewritten(run: RunFolder, since_tile: int) -> bool:
    """A vendor's spectra that follow its interferograms are of the same slide.

    So is the same file with another background.
    """
    return any(
        number > since_tile and old.signal is new.signal and _checksum(old) != _checksum(new)
        for number, new in run.headers.items()
        for old in filter(None, map(run.headers.get, new.supersedes))
    )


def _checksum(header: TileHeader) -> str | None:
    if header.copied:
        return header.copied.values
    return header.vendor.cube.checksum if header.vendor else None


def save_array(
    result: Result,
    images: Sequence[Image],
    array: Array,
    folder: Path,
    progress: Progress,
    *,
    located: CoresLocated | None = None,
    doubts: Sequence[Doubt] = (),
) -> tuple[dict[str, object], list[Event]]:
    """Save results with their cores and sheet. Returns the summary, and the files left out.

    A mosaic's cores are those that were `located` before, if any were.
    """
    from kayser.analysis.arrays.core_files import file_set
    from kayser.analysis.arrays.locating import cores_in

    flags: list[str] = []
    if array.orientation is None:
        result, located, flags = file_set(result, images, array.sheet, progress)
    else:
        (maps,), (image,) = result.regions, images
        located = located or cores_in(maps)
        result = Result([file_cores(maps, image, located.cores, progress)])
    summary = result.save(folder)
    journal_cores(folder, located, result, images, doubts)
    attach(folder, array.sheet, array.orientation)
    return summary, [Event(text=text, alert="identity") for text in flags]


def journal_cores(
    folder: Path,
    located: CoresLocated,
    result: Result,
    images: Sequence[Image],
    doubts: Sequence[Doubt] = (),
) -> None:
    """Results in a folder of their own have no tiles to tell their report of a bad reading."""
    doubts = [*located.doubts, *doubts]
    for maps, spoiled in zip(result.regions, map(spoiled_windows, images), strict=True):
        cores = (core.placed for core in maps.cores if any(map(core.window.overlaps, spoiled)))
        doubts += [Doubt(_SPOILED, "reading", place=(core.row, core.column)) for core in cores]
    journal_of(folder).add(msgspec.structs.replace(located, doubts=tuple(doubts)))


def verdict(folder: Path) -> Event:
    """Whether the cores have their identities, or why not."""
    found, located = identities_of(folder), journal_of(folder).last(CoresLocated)
    if not (found and located and (located.cores or located.by_name)):
        return Event(text=_NO_ARRAY, alert="identity")
    if found.withheld:
        text = f"Identities are withheld from all {len(located.cores)} cores. {found.withheld}"
        return Event(text=text.replace("FOLDER", str(folder)), alert="identity")
    text = f"{len(found.entries)} of {len(located.cores)} cores have their identity. {found.basis}"
    flagged = {doubt.place for doubt in located.doubts if doubt.kind == "file"}
    if absent := [entry.name for entry in found.absent if (entry.row, entry.column) not in flagged]:
        text += f" Not found: {', '.join(absent)}."
    return Event(text=text)


def write_report(folder: Path) -> Path:
    from kayser.daemon.report import writing  # matplotlib is slow to import

    return writing.write_report(folder).page
