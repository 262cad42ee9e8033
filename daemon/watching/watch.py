"""Turning what appears in a vendor's folder into runs.

The run folders are the only ledger, so a watcher that starts again takes up exactly what is
missing from them.
"""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from kayser.daemon.arrays.results import Array
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.watching.filing import Filing
from kayser.daemon.watching.lookout import Lookout, Teller
from kayser.daemon.watching.run_names import first_run, latest_run
from kayser.daemon.watching.vendor_run import can_be_made_whole, is_another_slide, take_in
from kayser.drivers.folder import Acquisition, FolderWatcher, Key, WatchSettings
from kayser.drivers.folder_changes import FolderChanges
from kayser.errors import KayserError, explain, is_unwritable
from kayser.files.durable import unused_path
from kayser.files.runs.journal import Event
from kayser.files.runs.records import Closed
from kayser.files.runs.writer import RunWriter
from kayser.tile import Signal

_MAX_BACKLOG = 8  # runs that wait, open, for their final pass
_FIRST_DISK_RETRY_S, _RETRY_S = 2.0, 30.0
_MEANWHILE = "The watch keeps trying. Leave the vendor's files where they are."


def check_folders(folder: Path, out: Path) -> None:
    if not folder.is_dir():
        raise KayserError(f"{folder} is not a folder. Check its name, and its drive or share.")
    if out.resolve().is_relative_to(folder.resolve()):
        raise KayserError(
            f"The runs would go to {out}, inside the watched folder, where Kayser never writes. "
            "Give --out a folder outside it."
        )


class Watch:
    """`notify` hears of each file that cannot be read; `problems` keeps the unresolved ones.

    `on_event` is given each `RunEvent`, from any thread, and must not block. `beat` is called for
    each look at the folder and each tile. Tiles that stay away for `stall_s` raise an alert.
    """

    def __init__(
        self,
        folder: Path,
        out: Path,
        pipeline: Pipeline,
        settings: WatchSettings,
        notify: Callable[[str], None] = lambda text: None,
        *,
        array: Array | None = None,
        on_event: Callable[[Event], None] = lambda event: None,
        beat: Callable[[], None] = lambda: None,
        stall_s: float = 900.0,
    ) -> None:
        check_folders(folder, out)
        self.problems: dict[Key, tuple[str, ...]] = {}
        self.earlier_runs: set[Path] = set()  # found finished, and left as they are
        self._out, self._pipeline, self._notify = out.absolute(), pipeline, notify
        self._watcher = FolderWatcher(FolderChanges(folder.resolve()), settings)
        self._open: dict[Key, RunWriter] = {}
        self._runs: dict[Key, Path] = {}
        self._tried: set[Path] = set()
        self._reread: set[Path] = set()  # since their files were last away
        self._were_away: set[Path] = set()
        self._outage = ""
        self._emptied: set[Key] = set()
        self._absent_since_s: dict[Key, float] = {}
        self._retry_s: dict[Key, float] = {}
        self._unstored: dict[Key, str] = {}  # why, until something of it has been stored again
        self._disk_retry_s = _FIRST_DISK_RETRY_S
        self._stopping = threading.Event()
        self._beat, self._on_event, self._tell = beat, on_event, Teller(on_event)
        self._lookout = Lookout(self._tell, notify, stall_s)
        self._filing = Filing(
            array, self._watcher, self._out, pipeline.method, self._tell, self._lookout.errands.wait
        )
        self._passing: set[Path] = set()  # due a final pass of this watch's
        self._all_seen = False  # after half a look, files of a set would seem to have gone

    def stop(self) -> None:
        self._stopping.set()
        self._watcher.changes.wake()

    def run(self, until_idle_s: float = math.inf) -> None:
        """Follow the folder until stopped, or until it has been quiet for `until_idle_s`."""
        watcher, started_s = self._watcher, time.monotonic()
        limit_s = max(until_idle_s, watcher.settings.settle_s)
        with watcher.changes:
            while not self._stopping.is_set():
                self._beat()
                all_seen = self._look()
                quiet_s = min(watcher.quiet_s, time.monotonic() - started_s)
                if all_seen and quiet_s >= limit_s:
                    self._end_everything()
                    return
                if all_seen and not self._outage:
                    self._lookout.notice_stalls()
                if all_seen:
                    # A file that awaits its final pass would pass for a core that was not found.
                    at_rest = not self._pipeline.finishing()
                    self._release_finished()
                    self._file(idle=at_rest and watcher.quiet_s >= watcher.settings.idle_s)
                waits_s = (watcher.next_look_s, limit_s - quiet_s, math.inf if all_seen else 0)
                watcher.changes.wait(max(0, min(waits_s)))

    @property
    def unresolved(self) -> list[str]:
        texts = (text for each in self.problems.values() for text in each)
        return [*filter(None, [self._outage]), *texts, *self._unstored.values()]

    @property
    def unfinished(self) -> list[Path]:
        waiting = [self._runs[key] for key in self._unstored.keys() & self._runs.keys()]
        runs = [run.path for run in self._open.values() if not run.closed]
        return list(dict.fromkeys(runs + waiting))

    def conclude(self) -> None:
        """Once it no longer runs: file and report what has finished, and wait for that."""
        self._release_finished()
        self._lookout.errands.wait()
        self._file(idle=True)
        self._filing.errands.wait()

    def release(self) -> None:
        """Unlock the runs that are still open, once the pipeline has stopped writing to them."""
        self._lookout.errands.close()
        self._filing.close()
        while self._open:
            self._open.popitem()[1].release()

    def _end_everything(self) -> None:
        self._watcher.settings = dataclasses.replace(self._watcher.settings, idle_s=0)
        while not self._look():
            self._pipeline.wait()
        for run in () if self._outage else self._open.values():
            self._end(run)
        self._pipeline.wait()
        self.conclude()

    def _file(self, idle: bool) -> None:
        self._filing.write_reports()
        if self._all_seen:
            self._filing.file_set(self._runs, idle)

    def _look(self) -> bool:
        """Take in what has changed. False if a backlog made some of it wait."""
        self._all_seen = False
        for key in [key for key, due_s in self._retry_s.items() if due_s <= time.monotonic()]:
            del self._retry_s[key]
            self._watcher.forget(key)
        for acquisition in self._watcher.poll():
            self._release_finished()
            if acquisition.key not in self._open and self._pipeline.finishing() >= _MAX_BACKLOG:
                return False
            # A mosaic's newest tile is often unfinished, which is worth no word until its end.
            ended = acquisition.idle or acquisition.complete or acquisition.image is None
            problems = acquisition.problems if ended else ()
            try:
                self._follow(acquisition)
            except (KayserError, OSError) as error:
                if is_unwritable(error):
                    self._await_disk(acquisition.key, explain(error))
                else:
                    problems = (*problems, explain(error))
                    self._retry_s[acquisition.key] = time.monotonic() + _RETRY_S
            self._report(acquisition.key, problems)
        self._report((self._watcher.changes.root, ""), self._watcher.changes.unreadable)
        self._notice_outage()
        self._notice_absences()
        self._release_finished()
        self._all_seen = True
        return True

    def _report(self, key: Key, problems: tuple[str, ...]) -> None:
        for problem in set(problems) - set(self.problems.pop(key, ())):
            self._notify(problem)
        if problems:
            self.problems[key] = problems

    def _await_disk(self, key: Key, cause: str) -> None:
        """One alert stands for all the acquisitions that wait."""
        if not self._unstored:
            self._disk_retry_s = _FIRST_DISK_RETRY_S
            self._on_event(Event(f"{cause} {_MEANWHILE}", "disk"))
        self._unstored[key] = cause
        self._retry_s[key] = time.monotonic() + self._disk_retry_s
        self._disk_retry_s = min(2 * self._disk_retry_s, _RETRY_S)

    def _stored(self, key: Key) -> None:
        if self._unstored.pop(key, None) and not self._unstored:
            self._on_event(Event("The disk can be written again, and the watch goes on."))

    def _notice_outage(self) -> None:
        root, cause = self._watcher.changes.root, self._watcher.changes.outage
        if cause and not self._outage:
            self._outage = (
                f"The watched folder {root} is gone ({cause.lower()}). The runs are kept, and go "
                "on when it is back. Connect its drive or share again, or put it back."
            )
            self._on_event(Event(self._outage, "watch"))
        elif self._outage and not cause:
            self._outage = ""
            self._on_event(Event(f"The watched folder {root} is back."))

    def _notice_absences(self) -> None:
        """A run whose files have all gone ends as if they had gone idle, unless the folder has."""
        present, now_s = self._watcher.present, time.monotonic()
        for key in self._runs.keys() - present:
            self._emptied.add(key)
            self._were_away.add(self._runs[key])
            self._reread.discard(self._runs[key])
            if self._outage:
                self._absent_since_s[key] = now_s
            absent_s = now_s - self._absent_since_s.setdefault(key, now_s)
            if key in self._open and not self._outage and absent_s >= self._watcher.settings.idle_s:
                self._end(self._open[key])
        for key in self._absent_since_s.keys() & present:
            del self._absent_since_s[key]
            self._filing.doubt_set()
        for key in [key for key in self.problems.keys() - present if key[1]]:
            del self.problems[key]
        for key in self._unstored.keys() - present:
            del self._unstored[key]

    def _end(self, run: RunWriter) -> None:
        self._pipeline.announce(run, ending="idle", only_if_held=True)

    def _release_finished(self) -> None:
        for key, run in list(self._open.items()):
            if not self._pipeline.holds(run):
                self._open.pop(key).release()
                self._lookout.forget(run.path)
                if cause := self._pipeline.unstored.pop(run.path, None):
                    self._await_disk(key, cause)
                elif run.closed:
                    self._stored(key)
                    self._note_finished(key, run, run.closed)

    def _note_finished(self, key: Key, run: RunWriter, closed: Closed) -> None:
        is_news = run.path in self._passing
        self._passing.discard(run.path)
        self._filing.owe_report(run.path, outdated=is_news)
        if closed.unread and is_news:
            text = (
                f"{len(closed.unread)} of {len(run.usable_tiles())} tiles could not be read, and "
                f"are not in the map. {run.path} keeps their paths and checksums. Put their files "
                "back, and the watch makes the map again."
            )
            self._tell(run.path, Event(text=text, alert="watch"))
            self._watcher.forget(key)  # they may be back already
        if not closed.unread or run.path in self._reread:
            self._filing.finished[run.path] = run.last_tile

    def _follow(self, acquisition: Acquisition) -> None:
        key, image, waiting = acquisition.key, acquisition.image, []
        if key not in self._open:
            if image is None or image.region.signal is Signal.SINGLE_BEAM:
                return
            met_before = key in self._runs
            run = self._start(key, self._runs.get(key) or latest_run(self._first_run(key)))
            if run.resumption and not met_before:
                self._tell(run.path, Event(run.resumption))
        run = self._open[key]
        if image is not None:
            if is_another_slide(run, image, key in self._emptied):
                self._end(run)
                self._open[run.path, ""] = self._open.pop(key)  # until its final pass is done
                run = self._start(key, unused_path(self._first_run(key)))
            if key in self._emptied:
                self._emptied.remove(key)
                self._pipeline.retry_unread(run)
            self._filing.names[key] = image.name
            waiting = take_in(run, image, acquisition.idle, partial(self._committed, key, run))
        closed = None if self._pipeline.holds(run) else run.closed
        if closed and not self._has_another_try(run, closed):
            if run.path not in self._tried:
                self.earlier_runs.add(run.path)
                self._expect(key, None)
            return
        self._tried.add(run.path)
        self._passing.add(run.path)
        self._filing.finished.pop(run.path, None)
        self._supervise(acquisition, run)
        if acquisition.complete and not waiting:
            self._pipeline.announce(run, "", "complete")
        elif acquisition.idle:
            self._pipeline.announce(run, "", "idle")
        elif waiting:
            self._pipeline.announce(
                run, f"{waiting[0]} has a run of zeros, and may still be filling"
            )
        else:
            self._pipeline.announce(run, "Waiting for tiles")

    def _has_another_try(self, run: RunWriter, closed: Closed) -> bool:
        """When files that it missed are back; or failed, after a restart with any recipe."""
        if not can_be_made_whole(run, closed, run.path in self._were_away):
            self._reread.discard(run.path)
        elif run.path not in self._reread:
            self._reread.add(run.path)
            return True
        return closed.analysis_error is not None and run.path not in self._tried

    def _committed(self, key: Key, run: RunWriter) -> None:
        self._stored(key)
        self._pipeline.announce(run)
        self._lookout.arrived(self._series(key))
        self._beat()

    def _supervise(self, acquisition: Acquisition, run: RunWriter) -> None:
        self._filing.offer_sheet(run.path, acquisition)
        progress = None
        if not acquisition.complete and run.region:
            planned = f" of {run.region.planned_tiles}" if run.region.planned_tiles else ""
            progress = f"{len(run.samples)}{planned} in {run.region.name}"
        self._expect(acquisition.key, progress)
        self._lookout.gauge(run, self._series(acquisition.key))

    def _expect(self, key: Key, progress: str | None) -> None:
        if self._filing.set_of(key):
            progress = self._filing.set_progress() or progress
        self._lookout.expect(self._series(key), progress)

    def _series(self, key: Key) -> Path:
        """The folder whose journal takes an acquisition's alerts."""
        return self._filing.set_of(key) or self._runs[key]

    def _start(self, key: Key, path: Path) -> RunWriter:
        run = self._open[key] = RunWriter(path, f"folder: {key[0] / key[1]}")
        self._runs[key] = path
        return run

    def _first_run(self, key: Key) -> Path:
        return first_run(key[0] / key[1], self._watcher.changes.root, self._out)
