"""What `kayser analyze` does about cores: those that a run has located, and those of a sheet."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import xxhash

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.identities import FILE_NAME, identities_of
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sources import cores_of, run_of, vendor_files
from kayser.analysis.results.folder import earlier_files, run_around
from kayser.analysis.results.result import Result
from kayser.daemon.arrays.results import (
    Array,
    Progress,
    journal_cores,
    save_array,
    verdict,
    write_report,
)
from kayser.errors import ConfigError
from kayser.files import durable
from kayser.files.fileset import FileImage
from kayser.files.runs.journal import Event, journal_of
from kayser.files.runs.records import is_run
from kayser.image import Image

_INPUTS = ".inputs"  # a digest of the images that a folder's journal and identities are about


class ArrayInputs:
    """It is made before the work is done, and refuses what would fail afterwards."""

    def __init__(self, images: Sequence[Image], array: Array | None, out: Path) -> None:
        earlier_files(out)
        self._images, self._out = images, out
        self._located = list(map(cores_of, images))
        self._array = array and self._suited(array)
        run = run_of(images[0]) if len(images) == 1 else None
        if array or not (run and run.resolve() in (out.resolve(), out.resolve().parent)):
            require_no_run(out)

    def save(self, result: Result, progress: Progress) -> tuple[dict[str, object], list[Event]]:
        """The summary, and what there is to say about identities."""
        digest = xxhash.xxh3_64_hexdigest(msgspec.json.encode(sorted(map(_source, self._images))))
        marker, notes = self._out / _INPUTS, []
        drops_sheet = self._array is None and (self._out / FILE_NAME).exists()
        if marker.exists() and (drops_sheet or marker.read_text() != digest):
            notes.append(_shelve(self._out))
        own = (
            self._located[0] if len(self._images) == 1 and not _belongs_to_run(self._out) else None
        )
        if self._array or own:
            durable.make_folder(self._out)
            durable.write_atomically(marker, digest.encode())
        if self._array is None:
            regions = [
                file_cores(maps, image, found.cores, progress) if found else maps
                for maps, image, found in zip(
                    result.regions, self._images, self._located, strict=True
                )
            ]
            summary = (result := Result(regions)).save(self._out)
            if own:
                journal_cores(self._out, own, result, self._images)
            return summary, notes
        summary, events = save_array(
            result, self._images, self._array, self._out, progress, located=own
        )
        for event in (events := [*events, verdict(self._out)]):
            journal_of(self._out).add(event)
        return summary, notes + events

    def report(self) -> dict[str, object]:
        """Write it, if there is a sheet. Returns where it is, and how the identities stand."""
        if not (self._array and (found := identities_of(self._out))):
            return {}
        names = {place: entry.name for place, entry in found.entries.items()}
        return {"report": write_report(self._out), "positions": names, "withheld": found.withheld}

    def _suited(self, array: Array) -> Array:
        from kayser.analysis.arrays.core_files import positions_in  # scipy is slow to import

        alone = len(self._images) == 1
        if alone and (array.orientation or (self._located[0] and self._located[0].by_name)):
            return Array(array.sheet, array.orientation or Orientation())
        if any(positions_in(image.name, array.sheet) for image in self._images):
            return Array(array.sheet)
        raise ConfigError(
            "No input's name holds one of the sheet's positions, such as A1. Give a file for each "
            "core, so named; or one mosaic, with --a1 CORNER and --rows-run across or down."
        )


def require_no_run(out: Path) -> None:
    """Its spectra, journal and identities would be taken for those of the results."""
    if _belongs_to_run(out.resolve()):
        raise ConfigError(
            f"{out} belongs to a run, with a journal of its own. Choose another --out."
        )


def forget_array(out: Path) -> list[Event]:
    """Before a folder that may have held an array's results is given a cohort's."""
    return [_shelve(out)] if (out / _INPUTS).exists() else []


def _shelve(out: Path) -> Event:
    """What was stated of other images must not hold for these."""
    shelf = durable.unused_path(out / "array-earlier")
    durable.make_folder(shelf)
    for path in (journal_of(out).path.name, FILE_NAME, "report", _INPUTS):
        if (out / path).exists():
            durable.move(out / path, shelf / path)
    return Event(text=f"The earlier journal, identities and report are now in {shelf}.")


def _belongs_to_run(folder: Path) -> bool:
    """A run's journal also speaks for its own results."""
    return is_run(folder) or run_around(folder) is not None


def _source(image: Image) -> str:
    if isinstance(image, FileImage):
        cubes = vendor_files(image)
        return repr(sorted((Path(c.path).resolve(), c.stamp.modified_ns) for c in cubes))
    numbers = [getattr(piece, "number", None) for piece in image.pieces]
    return repr((image.name, (run := run_of(image)) and run.resolve(), numbers))
