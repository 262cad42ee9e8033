"""When a watch's finished runs are filed under their sheet and reported, on a thread apart."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from kayser.analysis.model import Method
from kayser.daemon.arrays.results import Array
from kayser.daemon.watching.core_set import CoreSet
from kayser.daemon.watching.errands import Errands
from kayser.daemon.watching.lookout import Teller
from kayser.daemon.watching.mosaics import Mosaics, report_run
from kayser.drivers.folder import Acquisition, FolderWatcher, Key
from kayser.files.runs.journal import Event


class Filing:
    """`await_gauges` returns once the readings that mark a core as bad are in."""

    def __init__(
        self,
        array: Array | None,
        watcher: FolderWatcher,
        out: Path,
        method: Method,
        tell: Teller,
        await_gauges: Callable[[], None],
    ) -> None:
        self.names: dict[Key, str] = {}  # of the images
        self.finished: dict[Path, int] = {}  # each run's last tile
        self.errands = Errands("filing", self._not_filed)
        self._watcher, self._tell, self._await_gauges = watcher, tell, await_gauges
        self._unreported: dict[Path, bool] = {}  # and whether any report is known to be outdated
        self._set_filed: dict[Path, int] = {}
        self._mosaics: Mosaics | None = None
        self._set: CoreSet | None = None
        if array and array.orientation:
            self._mosaics = Mosaics(array, watcher, tell)
        elif array:
            self._set = CoreSet(array.sheet, watcher.changes.root, out, method, tell)

    def close(self) -> None:
        if self._set:
            self._set.stopping.set()
        self.errands.close()

    def offer_sheet(self, run: Path, acquisition: Acquisition) -> None:
        if self._mosaics and acquisition.image:
            for other in self._mosaics.offer(run, acquisition.key, acquisition.image):
                self.owe_report(other, outdated=True)

    def owe_report(self, run: Path, outdated: bool) -> None:
        self._unreported[run] = outdated or self._unreported.get(run, False)

    def set_of(self, key: Key) -> Path | None:
        """The folder of the file-per-core set, if the acquisition belongs to that."""
        return self._set.folder if self._set and self._set.takes(self.names.get(key, "")) else None

    def set_progress(self) -> str | None:
        names = [name for key, name in self.names.items() if key in self._watcher.present]
        return self._set.progress(names) if self._set else None

    def doubt_set(self) -> None:
        """Files have come back, which may have gone while the set was being filed."""
        self._set_filed = {}

    def write_reports(self) -> None:
        while self._unreported:
            run, outdated = self._unreported.popitem()
            self._start(run, partial(report_run, run, self._tell, outdated))
        self.errands.retry()

    def file_set(self, runs_by_key: Mapping[Key, Path], idle: bool) -> None:
        if not self._set:
            return
        present = [run for key, run in runs_by_key.items() if key in self._watcher.present]
        runs = {run: self.finished[run] for run in present if run in self.finished}
        whole = len(runs) == len(present) and not self.set_progress()
        if runs != self._set_filed and (idle or (whole and not self._set.was_filed)):
            self._set_filed = runs
            self._start(self._set.folder, partial(self._set.file, runs))

    def _start(self, folder: Path, task: Callable[[], None]) -> None:
        def gauged_first() -> None:
            self._await_gauges()
            task()

        self.errands.start(folder, gauged_first)

    def _not_filed(self, folder: Path, why: str) -> None:
        self._tell(folder, Event(text=f"There is no report of the cores. {why}", alert="analysis"))
