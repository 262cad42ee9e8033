"""Turning what appears in a vendor's folder into runs.

Each acquisition has a run folder named after its path. The run folders are the only ledger, so a
watcher that starts again takes up exactly what is missing from them.
"""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

import xxhash

from kayser.daemon.pipeline import Pipeline
from kayser.daemon.vendor_run import is_another_slide, take_in
from kayser.drivers.folder import Acquisition, FolderWatcher, Key, WatchSettings
from kayser.drivers.folder_changes import FolderChanges
from kayser.errors import KayserError, explain
from kayser.files.durable import safe_name, unused_path
from kayser.files.run_writer import RunWriter
from kayser.tile import Signal

_MAX_BACKLOG = 8  # runs that wait, open, for their final pass
_RETRY_S = 30.0


def check_folders(folder: Path, out: Path) -> None:
    if not folder.is_dir():
        raise KayserError(f"{folder} is not a folder.")
    if out.resolve().is_relative_to(folder.resolve()):
        raise KayserError(
            f"The runs would go to {out}, inside the watched folder, where Kayser never writes. "
            "Give --out a folder outside it."
        )


class Watch:
    """`notify` hears of each file that cannot be read; `problems` keeps the unresolved ones."""

    def __init__(
        self,
        folder: Path,
        out: Path,
        pipeline: Pipeline,
        settings: WatchSettings,
        notify: Callable[[str], None] = lambda text: None,
    ) -> None:
        check_folders(folder, out)
        self.problems: dict[Key, tuple[str, ...]] = {}
        self.earlier_runs: set[Path] = set()  # found finished, and left as they are
        self._out, self._pipeline, self._notify = out.absolute(), pipeline, notify
        self._watcher = FolderWatcher(FolderChanges(folder.resolve()), settings)
        self._open: dict[Key, RunWriter] = {}
        self._runs: dict[Key, Path] = {}
        self._tried: set[Path] = set()
        self._emptied: set[Key] = set()
        self._absent_since_s: dict[Key, float] = {}
        self._retry_s: dict[Key, float] = {}
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        self._watcher.changes.wake()

    def run(self, until_idle_s: float = math.inf) -> None:
        """Follow the folder until stopped, or until it has been quiet for `until_idle_s`."""
        watcher, started_s = self._watcher, time.monotonic()
        limit_s = max(until_idle_s, watcher.settings.settle_s)
        with watcher.changes:
            while not self._stopping.is_set():
                all_seen = self._look()
                quiet_s = min(watcher.quiet_s, time.monotonic() - started_s)
                if all_seen and quiet_s >= limit_s:
                    self._end_everything()
                    return
                waits_s = (watcher.next_look_s, limit_s - quiet_s, math.inf if all_seen else 0)
                watcher.changes.wait(max(0, min(waits_s)))

    @property
    def unfinished(self) -> list[Path]:
        return [run.path for run in self._open.values() if not run.closed]

    def release(self) -> None:
        """Unlock the runs that are still open, once the pipeline has stopped writing to them."""
        while self._open:
            self._open.popitem()[1].release()

    def _end_everything(self) -> None:
        self._watcher.settings = dataclasses.replace(self._watcher.settings, idle_s=0)
        while not self._look():
            self._pipeline.wait()
        for run in self._open.values():
            self._end(run)
        self._pipeline.wait()

    def _look(self) -> bool:
        """Take in what has changed. False if a backlog made some of it wait."""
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
                problems = (*problems, explain(error))
                self._retry_s[acquisition.key] = time.monotonic() + _RETRY_S
            self._report(acquisition.key, problems)
        self._report((self._watcher.changes.root, ""), self._watcher.changes.unreadable)
        self._notice_absences()
        self._release_finished()
        return True

    def _report(self, key: Key, problems: tuple[str, ...]) -> None:
        for problem in set(problems) - set(self.problems.pop(key, ())):
            self._notify(problem)
        if problems:
            self.problems[key] = problems

    def _notice_absences(self) -> None:
        """A run whose files have all gone ends as if they had gone idle."""
        present, now_s = self._watcher.present, time.monotonic()
        for key in self._runs.keys() - present:
            self._emptied.add(key)
            absent_s = now_s - self._absent_since_s.setdefault(key, now_s)
            if key in self._open and absent_s >= self._watcher.settings.idle_s:
                self._end(self._open[key])
        for key in self._absent_since_s.keys() & present:
            del self._absent_since_s[key]
        for key in [key for key in self.problems.keys() - present if key[1]]:
            del self.problems[key]

    def _end(self, run: RunWriter) -> None:
        self._pipeline.announce(run, ending="idle", only_if_held=True)

    def _release_finished(self) -> None:
        for key, run in list(self._open.items()):
            if not self._pipeline.holds(run):
                self._open.pop(key).release()

    def _follow(self, acquisition: Acquisition) -> None:
        key, image, waiting = acquisition.key, acquisition.image, []
        if key not in self._open:
            if image is None or image.region.signal is Signal.SINGLE_BEAM:
                return
            self._start(key, self._runs.get(key) or self._latest_run(key))
        run = self._open[key]
        if image is not None:
            if is_another_slide(run, image, key in self._emptied):
                self._end(run)
                self._open[run.path, ""] = self._open.pop(key)  # until its final pass is done
                run = self._start(key, unused_path(self._first_run(key)))
            self._emptied.discard(key)
            waiting = take_in(run, image, acquisition.idle, lambda: self._pipeline.announce(run))
        # A run whose analysis failed gets another try after a restart, perhaps with another recipe.
        if run.closed and (run.closed.analysis_error is None or run.path in self._tried):
            if run.path not in self._tried:
                self.earlier_runs.add(run.path)
            return
        self._tried.add(run.path)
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

    def _start(self, key: Key, path: Path) -> RunWriter:
        run = self._open[key] = RunWriter(path, f"folder: {key[0] / key[1]}")
        self._runs[key] = path
        return run

    def _first_run(self, key: Key) -> Path:
        place = key[0] / key[1]
        name = safe_name(str(place.relative_to(self._watcher.changes.root)))
        return self._out / f"{name}-{xxhash.xxh3_64_hexdigest(bytes(place))[:8]}"

    def _latest_run(self, key: Key) -> Path:
        """Later slides under the same name have ``-2``, ``-3`` … after the first one's."""
        first = self._first_run(key)
        later = [
            path
            for path in first.parent.glob(f"{first.name}-*")
            if path.name[len(first.name) + 1 :].isdecimal()
        ]
        return max(later, key=lambda path: (len(path.name), path.name), default=first)
