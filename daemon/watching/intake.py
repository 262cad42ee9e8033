"""Each acquisition's run, from its first tile to its final pass.

The run folders are the only ledger, so a watch that starts again takes up exactly what is missing
from them.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.watching.filing import Filing
from kayser.daemon.watching.lookout import Lookout
from kayser.daemon.watching.run_names import first_run, latest_run
from kayser.daemon.watching.troubles import Troubles
from kayser.daemon.watching.vendor_run import can_be_made_whole, is_another_slide, take_in
from kayser.drivers.folder import Acquisition, FolderWatcher, Key
from kayser.files.durable import unused_path
from kayser.files.runs.journal import Event
from kayser.files.runs.records import Closed
from kayser.files.runs.writer import RunWriter
from kayser.tile import Signal


@dataclass(slots=True)
class _History:
    """Of a run, during this watch."""

    tried: bool = False
    passing: bool = False  # it is due a final pass
    was_away: bool = False  # its files were
    reread: bool = False  # since they were last away


class Intake:
    def __init__(
        self,
        watcher: FolderWatcher,
        out: Path,
        pipeline: Pipeline,
        troubles: Troubles,
        lookout: Lookout,
        filing: Filing,
        beat: Callable[[], None],
    ) -> None:
        self.open: dict[Key, RunWriter] = {}
        self.runs: dict[Key, Path] = {}
        self.earlier_runs: set[Path] = set()  # found finished, and left as they are
        self._watcher, self._out, self._pipeline, self._beat = watcher, out, pipeline, beat
        self._troubles, self._lookout, self._filing = troubles, lookout, filing
        self._histories = defaultdict[Path, _History](_History)
        self._emptied: set[Key] = set()
        self._absent_since_s: dict[Key, float] = {}

    def follow(self, acquisition: Acquisition) -> None:
        """Take in its tiles, and tell the pipeline what is due."""
        key, image, waiting = acquisition.key, acquisition.image, []
        if key not in self.open:
            if image is None or image.region.signal is Signal.SINGLE_BEAM:
                return
            met_before = key in self.runs
            run = self._start(key, self.runs.get(key) or latest_run(self._first_run(key)))
            if run.resumption and not met_before:
                self._lookout.tell(run.path, Event(run.resumption))
        run = self.open[key]
        if image is not None:
            if is_another_slide(run, image, key in self._emptied):
                self.end(run)
                self.open[run.path, ""] = self.open.pop(key)  # until its final pass is done
                run = self._start(key, unused_path(self._first_run(key)))
            if key in self._emptied:
                self._emptied.remove(key)
                self._pipeline.retry_unread(run)
            self._filing.names[key] = image.name
            waiting = take_in(run, image, acquisition.idle, partial(self._committed, key, run))
        history = self._histories[run.path]
        closed = None if self._pipeline.holds(run) else run.closed
        if closed and not _has_another_try(run, closed, history):
            if not history.tried:
                self.earlier_runs.add(run.path)
                self._expect(key, None)
            return
        history.tried = history.passing = True
        self._filing.finished.pop(run.path, None)
        self._supervise(acquisition, run)
        if acquisition.complete and not waiting:
            self._pipeline.announce(run, "", "complete")
        elif acquisition.idle:
            self._pipeline.announce(run, "", "idle")
        elif waiting:
            message = f"{waiting[0]} has a run of zeros, and may still be filling"
            self._pipeline.announce(run, message)
        else:
            self._pipeline.announce(run, "Waiting for tiles")

    def end(self, run: RunWriter) -> None:
        self._pipeline.announce(run, ending="idle", only_if_held=True)

    def notice_absences(self) -> None:
        """A run whose files have all gone ends as if they had gone idle, unless the folder has."""
        present, now_s, outage = self._watcher.present, time.monotonic(), self._troubles.outage
        for key in self.runs.keys() - present:
            self._emptied.add(key)
            history = self._histories[self.runs[key]]
            history.was_away, history.reread = True, False
            if outage:
                self._absent_since_s[key] = now_s
            absent_s = now_s - self._absent_since_s.setdefault(key, now_s)
            if key in self.open and not outage and absent_s >= self._watcher.settings.idle_s:
                self.end(self.open[key])
        for key in self._absent_since_s.keys() & present:
            del self._absent_since_s[key]
            self._filing.doubt_set()

    def release_finished(self) -> None:
        for key, run in list(self.open.items()):
            if not self._pipeline.holds(run):
                self.open.pop(key).release()
                self._lookout.forget(run.path)
                if cause := self._pipeline.unstored.pop(run.path, None):
                    history = self._histories[run.path]
                    history.tried = history.reread = False  # a pass that a disk stopped is no try
                    self._troubles.await_disk(key, cause)
                elif run.closed:
                    self._troubles.stored(key)
                    self._note_finished(key, run, run.closed)

    def _note_finished(self, key: Key, run: RunWriter, closed: Closed) -> None:
        history = self._histories[run.path]
        is_news, history.passing = history.passing, False
        self._filing.owe_report(run.path, outdated=is_news)
        if closed.unread and is_news:
            text = (
                f"{len(closed.unread)} of {len(run.usable_tiles())} tiles could not be read, and "
                f"are not in the map. {run.path} keeps their paths and checksums. Put their files "
                "back, and the watch makes the map again."
            )
            self._lookout.tell(run.path, Event(text=text, alert="watch"))
            self._watcher.forget(key)  # they may be back already
        if not closed.unread or history.reread:
            self._filing.finished[run.path] = run.last_tile

    def _committed(self, key: Key, run: RunWriter) -> None:
        self._troubles.stored(key)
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
        return self._filing.set_of(key) or self.runs[key]

    def _start(self, key: Key, path: Path) -> RunWriter:
        run = self.open[key] = RunWriter(path, f"folder: {key[0] / key[1]}")
        self.runs[key] = path
        return run

    def _first_run(self, key: Key) -> Path:
        return first_run(key[0] / key[1], self._watcher.changes.root, self._out)


def _has_another_try(run: RunWriter, closed: Closed, history: _History) -> bool:
    """When files that it missed are back; or failed, after a restart with any recipe."""
    had_reread, history.reread = history.reread, can_be_made_whole(run, closed, history.was_away)
    is_back = history.reread and not had_reread
    return is_back or (closed.analysis_error is not None and not history.tried)
