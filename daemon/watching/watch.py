"""Looking at a vendor's folder again and again, and turning what appears there into runs."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from kayser.daemon.arrays.results import Array
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.watching.filing import Filing
from kayser.daemon.watching.intake import Intake
from kayser.daemon.watching.lookout import Lookout, Teller
from kayser.daemon.watching.troubles import Troubles
from kayser.drivers.folder import FolderWatcher, WatchSettings
from kayser.drivers.folder_changes import FolderChanges
from kayser.errors import KayserError
from kayser.files.runs.journal import Event

_MAX_BACKLOG = 8  # runs that wait, open, for their final pass


def check_folders(folder: Path, out: Path) -> None:
    if not folder.is_dir():
        raise KayserError(f"{folder} is not a folder. Check its name, and its drive or share.")
    if out.resolve().is_relative_to(folder.resolve()):
        raise KayserError(
            f"The runs would go to {out}, inside the watched folder, where Kayser never writes. "
            "Give --out a folder outside it."
        )


class Watch:
    """`notify` hears of each file that cannot be read; `unresolved` keeps those that remain.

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
        out, tell = out.absolute(), Teller(on_event)
        self._pipeline, self._beat, self._stopping = pipeline, beat, threading.Event()
        watcher = self._watcher = FolderWatcher(FolderChanges(folder.resolve()), settings)
        self._troubles = Troubles(watcher, notify, on_event)
        lookout = self._lookout = Lookout(tell, notify, stall_s)
        self._filing = Filing(array, watcher, out, pipeline.method, tell, lookout.errands.wait)
        self._intake = Intake(watcher, out, pipeline, self._troubles, lookout, self._filing, beat)
        self._all_seen = False  # after half a look, files of a set would seem to have gone

    @property
    def unresolved(self) -> list[str]:
        return self._troubles.unresolved

    @property
    def unfinished(self) -> list[Path]:
        runs = self._intake.runs
        waiting = [runs[key] for key in self._troubles.unstored if key in runs]
        going = [run.path for run in self._intake.open.values() if not run.closed]
        return list(dict.fromkeys(going + waiting))

    @property
    def earlier_runs(self) -> set[Path]:
        return self._intake.earlier_runs

    def stop(self) -> None:
        self._stopping.set()
        self._watcher.changes.wake()

    def run(self, until_idle_s: float = math.inf) -> None:
        """Follow the folder until stopped, or until it has been quiet for `until_idle_s`."""
        watcher, started_s = self._watcher, time.monotonic()
        limit_s = max(until_idle_s, watcher.settings.settle_s)
        with watcher.changes, ExitStack() as afterwards:
            afterwards.callback(self._intake.release_finished)  # those since the last look
            while not self._stopping.is_set():
                self._beat()
                all_seen = self._look()
                self._troubles.notice_analysis(self._pipeline.is_down)
                quiet_s = min(watcher.quiet_s, time.monotonic() - started_s)
                if all_seen and quiet_s >= limit_s:
                    self._end_everything()
                    return
                if all_seen and not self._troubles.outage:
                    self._lookout.notice_stalls()
                if all_seen:
                    # A file that awaits its final pass would pass for a core that was not found.
                    at_rest = not self._pipeline.finishing()
                    self._intake.release_finished()
                    self._file(idle=at_rest and watcher.quiet_s >= watcher.settings.idle_s)
                waits_s = (watcher.next_look_s, limit_s - quiet_s, math.inf if all_seen else 0)
                watcher.changes.wait(max(0, min(waits_s)))

    def conclude(self) -> None:
        """Once it no longer runs: file and report what has finished, and wait for that."""
        self._intake.release_finished()
        self._lookout.errands.wait()
        self._file(idle=True)
        self._filing.errands.wait()

    def release(self) -> None:
        """Unlock the runs that are still open, once the pipeline has stopped writing to them."""
        self._lookout.errands.close()
        self._filing.close()
        while self._intake.open:
            self._intake.open.popitem()[1].release()

    def _end_everything(self) -> None:
        self._watcher.settings = dataclasses.replace(self._watcher.settings, idle_s=0)
        while not self._look():
            self._pipeline.wait()
        for run in () if self._troubles.outage else self._intake.open.values():
            self._intake.end(run)
        self._pipeline.wait()
        self.conclude()

    def _file(self, idle: bool) -> None:
        self._filing.write_reports()
        if self._all_seen:
            self._filing.file_set(self._intake.runs, idle)

    def _look(self) -> bool:
        """Take in what has changed. False if a backlog made some of it wait."""
        intake, troubles, self._all_seen = self._intake, self._troubles, False
        troubles.before_look()
        for acquisition in self._watcher.poll():
            intake.release_finished()
            if acquisition.key not in intake.open and self._pipeline.finishing() >= _MAX_BACKLOG:
                return False
            # A mosaic's newest tile is often unfinished, which is worth no word until its end.
            ended = acquisition.idle or acquisition.complete or acquisition.image is None
            problems = acquisition.problems if ended else ()
            try:
                intake.follow(acquisition)
            except (KayserError, OSError) as error:
                troubles.report(acquisition.key, problems, error)
            else:
                troubles.report(acquisition.key, problems)
        troubles.after_look()
        intake.notice_absences()
        intake.release_finished()
        self._all_seen = True
        return True
