"""A sheet for each mosaic that appears in a watched folder."""

import os
from pathlib import Path

from kayser.analysis.arrays.identities import FILE_NAME, Statement, attach, statements_in, unsettle
from kayser.analysis.arrays.matching import Orientation
from kayser.daemon.arrays.results import Array, verdict, write_report
from kayser.daemon.watching.lookout import Teller
from kayser.drivers.folder import FolderWatcher, Key
from kayser.files.runs.journal import Event
from kayser.files.vendor_image import VendorImage

_SHARED = "This is not the only mosaic for the sheet, and blocks often share a layout."
_OLDER = "The mosaic may have been begun before the sheet was changed, on the earlier slide."
_OWN_SHEET = "The run keeps the sheet and orientation that it began with. See kayser identify."


class Mosaics:
    """Each gets the sheet. Any but the first waits for a person to say that it is its slide."""

    def __init__(self, array: Array, watcher: FolderWatcher, tell: Teller) -> None:
        self._sheet, self._saved_ns, self._tell = array.sheet, array.saved_ns, tell
        self._orientation = array.orientation or Orientation()
        self._watcher = watcher
        self._offered: set[Path] = set()
        self._first: tuple[Path, set[Key]] | None = None  # with what was there as it got the sheet

    def offer(self, run: Path, key: Key, image: VendorImage) -> list[Path]:
        """Before its final pass. Returns any other run whose report this outdates."""
        rivals = [] if run in self._offered else self._give(run, key, image)
        self._offered.add(run)  # only now, since a disk may have refused the statement
        return rivals

    def _give(self, run: Path, key: Key, image: VendorImage) -> list[Path]:
        if own := statements_in(run):
            if (own[-1].sheet, str(own[-1].orientation)) != (self._sheet, str(self._orientation)):
                self._tell(run, Event(text=_OWN_SHEET))
            return []
        folders = (path.parent for path in run.parent.glob(f"*/{FILE_NAME}"))
        stated = {folder: statements_in(folder) for folder in folders}
        sheets = [statement.sheet for statements in stated.values() for statement in statements]
        begun_ns = min(s.changed_ns for piece in image.pieces for s in piece.stamps.values())
        if self._sheet not in sheets:
            # Times alone would not do: a share has its own clock, and any clock can be set.
            was_there = self._saved_ns and key in (self._watcher.found_at_start or ())
            if sheets and (was_there or begun_ns < self._saved_ns):
                unsettle(run, self._sheet, self._orientation, _OLDER)
            else:
                attach(run, self._sheet, self._orientation)
                self._first = run, self._watcher.present
            return []
        rivals = []
        if self._first and key in self._first[1]:  # both were there, so neither was first
            rivals = [self._first[0]]
        elif not self._first and key in (self._watcher.found_at_start or ()):
            # The last watcher may have died between the two, and then only the times can tell.
            rivals = [folder for folder, own in stated.items() if self._given_after(own, begun_ns)]
        for each in (*rivals, run):  # its own statement comes last, since that ends the matter
            unsettle(each, self._sheet, self._orientation, _SHARED)
        if rivals:
            self._first = None
        return rivals

    def _given_after(self, statements: list[Statement], time_ns: int) -> bool:
        """Whether a run got this sheet after then, and nobody has doubted or corrected that."""
        only = statements[0] if len(statements) == 1 else None
        given = only is not None and only.sheet == self._sheet and not only.caution
        return given and time_ns < 1e9 * statements[0].time.timestamp()


def report_run(run: Path, tell: Teller, outdated: bool) -> None:
    """Of a run with a sheet. Unless it is known to be `outdated`, its files' times tell."""
    sources = run / "results/summary.json", run / FILE_NAME
    if all(path.exists() for path in sources):
        page, read_ns = run / "report/report.html", max(p.stat().st_mtime_ns for p in sources)
        if outdated or not page.exists() or page.stat().st_mtime_ns < read_ns:
            tell(run, verdict(run))
            # It takes the time of what it was made from, which may change while it is written.
            os.utime(write_report(run), ns=(read_ns, read_ns))
