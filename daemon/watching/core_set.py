"""A sheet for a watched folder that gets a file for each core."""

import re
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash
from msgspec.structs import replace

from kayser.analysis.arrays.core_files import place_files, positions_in, unfiled
from kayser.analysis.arrays.identities import FILE_NAME
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.arrays.sources import vendor_files
from kayser.analysis.final_pass import analyze_with
from kayser.analysis.model import Method
from kayser.daemon.arrays.results import Array, save_array, verdict, write_report
from kayser.daemon.watching.lookout import Teller
from kayser.drivers.folder_changes import FolderChanges
from kayser.errors import DamageError
from kayser.files import durable
from kayser.files.formats import Format
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, Doubt, Event, journal_of
from kayser.files.runs.records import is_run

_REPLACED = "Most files of an earlier set are gone or changed, so these may be of another slide."
_INHERITED = "Some files were there before this sheet, so they may be of the earlier sheet's slide."
_SHELF, _FILED = "array-earlier", ".filed"
_FORMAT = Format("the record of a set of cores", 1)


class _Filed(msgspec.Struct):
    """What a set's folder was made from."""

    watched: str  # a digest of the folder's path
    sheet: str  # likewise
    since_ns: int = 0  # when it last took over the folder from another sheet
    runs: dict[str, int] = {}  # the last tile of each
    first: dict[str, int] = {}  # the same when each was first filed, unless it was inherited
    replaced: bool = False  # it follows another set of this sheet


def _sets_in(out: Path, watched: str, name: str = "array") -> dict[Path, _Filed]:
    """Of one watched folder. A set that has lost its record may be, and of any sheet."""
    found = {}
    for folder in out.glob("array*"):
        if re.fullmatch(rf"{name}(-\d+)?", folder.name) and not is_run(folder):
            try:
                path = folder / _FILED
                found[folder] = _FORMAT.decode(path, path.read_bytes(), _Filed)
            except (OSError, DamageError):
                if (stated := folder / FILE_NAME).exists():
                    found[folder] = _Filed(watched, "", stated.stat().st_mtime_ns)
    return {folder: filed for folder, filed in found.items() if filed.watched == watched}


def _changed_ns(folder: Path) -> list[int]:
    return [
        stamp.changed_ns for one in FolderChanges(folder).scan() for stamp in one.stamps.values()
    ]


class CoreSet:
    """Its `folder` is ``array``, or ``array-2`` … where that is another folder's or sheet's."""

    def __init__(
        self, sheet: CoreSheet, watched: Path, out: Path, method: Method, tell: Teller
    ) -> None:
        self._sheet, self._method, self._tell = sheet, method, tell
        self.stopping = threading.Event()
        digest = xxhash.xxh3_64_hexdigest
        new = _Filed(digest(bytes(watched)), digest(msgspec.json.encode(sheet)))
        sets = _sets_in(out, new.watched)
        own = (path for path, held in sets.items() if held.sheet == new.sheet)
        self.folder = next(own, None) or durable.unused_path(out / "array")
        for held in _sets_in(out, new.watched, _SHELF).values():
            if held.sheet == new.sheet:  # in case its successor's record was never written
                new = replace(new, since_ns=max(new.since_ns, held.since_ns), replaced=True)
        filed = sets.pop(self.folder, new)
        if any(other.since_ns >= filed.since_ns for other in sets.values()):
            # After all that is there, even if a clock has been set back.
            earlier_ns = [*(other.since_ns for other in sets.values()), *_changed_ns(watched)]
            filed = replace(filed, since_ns=max(time.time_ns(), 1 + max(earlier_ns)))
        self._of_others = {run for other in sets.values() for run in other.runs.items()}
        self._note(filed)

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
        first = self._filed.first
        if len(first.items() - members.items()) > max(1, len(first) / 2):
            durable.move(self.folder, durable.unused_path(self.folder.with_name(_SHELF)))
            self._note(replace(self._filed, runs={}, first={}, replaced=True))
        images, flags, inherited = [], [], set()
        doubts = [Doubt(_REPLACED)] if self._filed.replaced else []
        for run in map(RunFolder, sorted(runs)):
            name = run.region.name if run.region else run.path.name
            if not self.takes(name):
                why = str(place_files([name], self._sheet)[0])
            elif run.closed and run.closed.analysis_error:
                doubts += unfiled(name, why := "it got no map", self._sheet)
            else:
                images.append(run.image())
                if self._is_inherited(run):
                    inherited.add(run.path.name)
                continue
            flags.append(Event(text=f"{name} is filed under nobody: {why}.", alert="identity"))
        doubts += [Doubt(_INHERITED)] if inherited else []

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
            own = {name: tile for name, tile in members.items() if name not in inherited}
            self._note(replace(self._filed, runs=members, first=own | self._filed.first))

    def _is_inherited(self, run: RunFolder) -> bool:
        """As another sheet's record has it, or by either clock, since a share has its own."""
        if (run.path.name, run.last_tile) in self._of_others:
            return True
        seen_ns = (1e9 * header.started.timestamp() for header in run.samples.values())
        written_ns = (cube.stamp.changed_ns for cube in vendor_files(run.image()))
        return min([*seen_ns, *written_ns]) < self._filed.since_ns

    def _note(self, filed: _Filed) -> None:
        durable.make_folder(self.folder)
        durable.write_atomically(self.folder / _FILED, _FORMAT.encode(filed))
        self._filed = filed
