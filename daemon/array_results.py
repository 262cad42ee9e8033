"""From finished images and a sheet to each core's results, its identity and the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kayser.analysis.arrays.core_files import file_set
from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.identities import FILE_NAME, attach, correct, identities_of
from kayser.analysis.arrays.locating import cores_in
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.results import RegionMaps, Result
from kayser.files.journal import CoresLocated, Event, journal_of
from kayser.files.run_folder import RunFolder
from kayser.image import Image

Progress = Callable[[float], None]

_NO_ARRAY = (
    "No array of cores was found, so nothing is filed under a patient. The maps are kept. "
    "If each core has a file of its own, give them all, and no --a1."
)


@dataclass(frozen=True)
class Array:
    sheet: CoreSheet
    orientation: Orientation | None = None  # of a mosaic. With none, each core has its own file


def cores_of_run(run: RunFolder, maps: RegionMaps) -> CoresLocated | None:
    """Those of its journal. A vendor's run with a sheet has no survey, so its map is searched."""
    last = journal_of(run.path).last(CoresLocated)
    if not (any(h.vendor for h in run.samples.values()) and (run.path / FILE_NAME).exists()):
        return last
    if last and last.cores and _was_rewritten(run, last):
        correct(run.path, orientation=Orientation(confirmed=False), reset=True)
        text = "Tiles were written again, perhaps of another slide, so no confirmation stands."
        journal_of(run.path).add(Event(text=text))
    journal_of(run.path).add(located := cores_in(maps))
    return located


def _was_rewritten(run: RunFolder, since: CoresLocated) -> bool:
    """A vendor's spectra that follow its interferograms are of the same slide."""
    return any(
        header.started > since.time and run.headers[old].signal is header.signal
        for header in run.headers.values()
        for old in header.supersedes
        if old in run.headers
    )


def save_array(
    result: Result,
    images: Sequence[Image],
    array: Array,
    folder: Path,
    progress: Progress,
    *,
    located: CoresLocated | None = None,
    doubts: tuple[str, ...] = (),
) -> tuple[dict[str, object], list[Event]]:
    """Save results with their cores and sheet. Returns the summary, and the files left out.

    A mosaic's cores are those that were `located` before, if any were.
    """
    flags: list[str] = []
    if array.orientation is None:
        result, located, flags = file_set(result, images, array.sheet, progress)
    else:
        (maps,), (image,) = result.regions, images
        located = located or cores_in(maps)
        result = Result([file_cores(maps, image, located.cores, progress)])
    summary = result.save(folder)
    journal_of(folder).add(msgspec.structs.replace(located, doubts=located.doubts + doubts))
    attach(folder, array.sheet, array.orientation)
    return summary, [Event(text=text, alert="identity") for text in flags]


def verdict(folder: Path) -> Event:
    """Whether the cores have their identities, or why not."""
    found, located = identities_of(folder), journal_of(folder).last(CoresLocated)
    if not (found and located and (located.cores or located.by_name)):
        return Event(text=_NO_ARRAY, alert="identity")
    if found.withheld:
        text = f"Identities are withheld from all {len(located.cores)} cores. {found.withheld}"
        return Event(text=text.replace("FOLDER", str(folder)), alert="identity")
    text = f"{len(found.entries)} of {len(located.cores)} cores have their identity. {found.basis}"
    if found.absent:
        text += f" Not found: {', '.join(entry.name for entry in found.absent)}."
    return Event(text=text)


def write_report(folder: Path) -> Path:
    from kayser.daemon.report import writing  # matplotlib is slow to import

    return writing.write_report(folder).page
