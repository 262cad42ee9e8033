"""A sheet in a watched folder: for each mosaic that appears, or for a file-per-core set."""

import itertools
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from kayser.analysis.arrays.core_files import place_files, positions_in
from kayser.analysis.arrays.identities import FILE_NAME, Statement, attach
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.final_pass import analyze_with
from kayser.analysis.model import Method
from kayser.daemon.array_results import Array, save_array, verdict, write_report
from kayser.daemon.lookout import Teller
from kayser.files import durable
from kayser.files.fileset import FileImage
from kayser.files.journal import CoresLocated, Event, Ledger, journal_of
from kayser.files.run_folder import RunFolder

_SHARED = (
    "This is not the only mosaic for the sheet. Its own pattern is checked, and no confirmation "
    "of A1 counts for it. Make sure that it is the sheet's slide."
)
_OWN_SHEET = "The run keeps the sheet and orientation that it began with. See kayser identify."
_REPLACED = "Most files of an earlier set are gone or changed, so these may be of another slide."


def _statement(run: Path) -> Statement | None:
    return Ledger(run / FILE_NAME, Statement).last(Statement)


class Mosaics:
    """Each gets the sheet. Only the first gets a person's confirmation of A1."""

    def __init__(self, sheet: CoreSheet, orientation: Orientation, tell: Teller) -> None:
        self._sheet, self._orientation, self._tell = sheet, orientation, tell
        self._unconfirmed = msgspec.structs.replace(orientation, confirmed=False)
        self._offered: set[Path] = set()
        self._first: tuple[Path, int] | None = None  # with the time at which it got the sheet

    def offer(self, run: Path, image: FileImage) -> list[Path]:
        """Before its final pass. Returns any other run whose report this outdates."""
        if run in self._offered:
            return []
        self._offered.add(run)
        if own := _statement(run):
            stated = msgspec.structs.replace(own.orientation, confirmed=False)
            if (own.sheet, stated) != (self._sheet, self._unconfirmed):
                self._tell(run, Event(text=_OWN_SHEET))
            return []
        others = (_statement(path.parent) for path in run.parent.glob(f"*/{FILE_NAME}"))
        if not any(other and other.sheet == self._sheet for other in others):
            attach(run, self._sheet, self._orientation)
            self._first = run, time.time_ns()
            return []
        sharing, begun_ns = [run], min(piece.cube.stamp.changed_ns for piece in image.pieces)
        if self._first and begun_ns < self._first[1]:  # both were there, so neither was first
            sharing.append(self._first[0])
            self._first = None
        for each in sharing:
            attach(each, self._sheet, self._unconfirmed)
            self._tell(each, Event(text=_SHARED, alert="identity"))
        return sharing[1:]


def report_run(run: Path, tell: Teller) -> None:
    """Of a run with a sheet, unless it has one that is as new as its results and identities."""
    sources = run / "results/summary.json", run / FILE_NAME
    if all(path.exists() for path in sources):
        page, read_ns = run / "report/report.html", max(p.stat().st_mtime_ns for p in sources)
        if not page.exists() or page.stat().st_mtime_ns < read_ns:
            tell(run, verdict(run))
            # It takes the time of what it was made from, which may change while it is written.
            os.utime(write_report(run), ns=(read_ns, read_ns))


class _Filed(msgspec.Struct):
    """What a set's folder was made from."""

    source: str  # a digest of the watched folder and the sheet
    runs: dict[str, int] = {}  # the last tile of each
    doubts: tuple[str, ...] = ()


class CoreSet:
    """Its `folder` is ``array``, or ``array-2`` … where that is another folder's or sheet's."""

    def __init__(
        self, sheet: CoreSheet, watched: Path, out: Path, method: Method, tell: Teller
    ) -> None:
        self._sheet, self._method, self._tell = sheet, method, tell
        self.stopping = threading.Event()
        self._filed = _Filed(xxhash.xxh3_64_hexdigest(bytes(watched) + msgspec.json.encode(sheet)))
        for copy in itertools.count(1):
            self.folder = out / ("array" if copy == 1 else f"array-{copy}")
            if not self.folder.exists():
                self._note(self._filed)
                break
            with suppress(OSError, msgspec.DecodeError):
                held = msgspec.json.decode((self.folder / ".filed").read_bytes(), type=_Filed)
                if held.source == self._filed.source:
                    self._filed = held
                    break

    @property
    def was_filed(self) -> bool:
        return bool(self._filed.runs)

    def takes(self, name: str) -> bool:
        return bool(positions_in(name, self._sheet))

    def progress(self, names: list[str]) -> str | None:
        """None once each of the sheet's cores has a file."""
        places = {place for name in names for place in positions_in(name, self._sheet)}
        come = sum((entry.row, entry.column) in places for entry in self._sheet.entries)
        total = len(self._sheet.entries)
        return f"{come} of the sheet's {total} cores" if come < total else None

    def file(self, runs: Mapping[Path, int]) -> None:
        """Analyse finished runs together, unless these last tiles of theirs have been."""
        members = {path.name: tile for path, tile in runs.items()}
        if not members or members == self._filed.runs:
            return
        doubts = self._filed.doubts
        if len(self._filed.runs.items() - members.items()) > max(1, len(self._filed.runs) / 2):
            durable.replace(
                self.folder, durable.unused_path(self.folder.with_name("array-earlier"))
            )
            self._note(_Filed(self._filed.source, doubts=(doubts := (_REPLACED,))))
        images, flags = [], []
        for run in map(RunFolder, sorted(runs)):
            name = run.region.name if run.region else run.path.name
            if not self.takes(name):
                why = str(place_files([name], self._sheet)[0])
            elif run.closed and run.closed.analysis_error:
                why = "it got no map"
            else:
                images.append(run.image())
                continue
            flags.append(Event(text=f"{name} is filed under nobody: {why}.", alert="identity"))

        def progress(done: float) -> None:
            if self.stopping.is_set():
                raise CancelledError

        with suppress(CancelledError):
            if images:
                result = analyze_with(self._method, images, progress=progress)
                array = Array(self._sheet)
                flags += save_array(result, images, array, self.folder, progress, doubts=doubts)[1]
            told = {event.text for event in journal_of(self.folder).all(Event)}
            for event in (flag for flag in flags if flag.text not in told):
                self._tell(self.folder, event)
            if journal_of(self.folder).last(CoresLocated):
                self._tell(self.folder, verdict(self.folder))
                write_report(self.folder)
            self._note(_Filed(self._filed.source, members, doubts))

    def _note(self, filed: _Filed) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        durable.write_atomically(self.folder / ".filed", msgspec.json.encode(filed))
        self._filed = filed
