"""The live pipeline: committed tiles in, maps out.

The run folder is the queue. Announcing a tile only wakes a thread that feeds the analysis process,
so a slow or dead analysis never holds up acquisition, and costs no memory.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

from kayser.analysis.model import Method
from kayser.daemon.bus.hub import Hub
from kayser.daemon.live.agenda import Agenda
from kayser.daemon.live.tasks import FinalPass, Task
from kayser.daemon.live.worker_link import WorkerLink, WorkerLostError
from kayser.errors import DaemonError, explain
from kayser.files.runs.records import Ending
from kayser.files.runs.writer import RunWriter
from kayser.protocol.messages import MapUpdate, Preview, State, Status

_log = logging.getLogger(__name__)

_LOST = (
    "The analysis process has ended or hung, and another takes over. Every tile is kept. If this "
    "happens again, see whether the computer runs out of memory."
)
_STARTS_BEFORE_GIVING_UP = 5
_IDLE_CHECK_S = 1.0


class Pipeline:
    """`on_status` is called, from any thread, with each run folder and status published.

    Without a `hub` to share, it has one of its own.
    """

    def __init__(
        self,
        method: Method,
        on_status: Callable[[Path, Status], None] = lambda run, status: None,
        hub: Hub | None = None,
    ) -> None:
        self.method = method
        self.hub = hub or Hub()
        self._own_hub = nullcontext() if hub else self.hub
        self._on_status = on_status
        self._agendas: dict[Path, Agenda] = {}  # the last to be announced is the last in order
        self.unstored: dict[Path, str] = {}  # why a run's final pass has left it open
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._worker: WorkerLink | None = None
        self._failed_starts = 0
        self._thread = threading.Thread(target=self._supervise, name="kayser-pipeline", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._own_hub:
            self._stopping.set()
            with self._changed:
                self._changed.notify_all()
            self._thread.join()

    @property
    def worker_process_id(self) -> int | None:
        return worker.process_id if (worker := self._worker) else None

    @property
    def is_down(self) -> bool:
        """Whether the analysis process keeps failing to start. It may yet recover."""
        return self._failed_starts >= _STARTS_BEFORE_GIVING_UP or not self._thread.is_alive()

    def announce(
        self,
        run: RunWriter,
        message: str | None = None,
        ending: Ending | None = None,
        *,
        only_if_held: bool = False,
    ) -> None:
        """Say that a run has new tiles or records; with `ending`, that it is due its final pass."""
        with self._changed:
            if run.region is None or (only_if_held and run.path not in self._agendas):
                return
            known = self._agendas.pop(run.path, None)
            agenda = self._agendas[run.path] = known or Agenda(run, run.region)
            self.unstored.pop(run.path, None)
            agenda.refresh()
            self.hub.methods[str(run.path)] = self.method
            if message is not None and agenda.state is State.SCANNING:
                agenda.message = message
            if ending is not None:
                agenda.finish(ending)
            self._publish(MapUpdate(str(run.path), reset=known is None, status=agenda.status()))
            self._changed.notify_all()

    def retry_unread(self, run: RunWriter) -> None:
        """Say that files which the live map could not read may be back."""
        with self._changed:
            if agenda := self._agendas.get(run.path):
                agenda.retry_unread()
                self._changed.notify_all()

    def preview(self, run: RunWriter, preview: Preview) -> None:
        self.hub.publish(MapUpdate(str(run.path), preview=preview))

    def holds(self, run: RunWriter) -> bool:
        """Whether a run was announced and has not had its final pass."""
        with self._changed:
            return run.path in self._agendas

    def finishing(self) -> int:
        """How many runs are due their final pass."""
        with self._changed:
            return sum(agenda.ending for agenda in self._agendas.values())

    def wait(self, beat: Callable[[], None] = lambda: None) -> None:
        """Return once every run that is due its final pass has had it."""
        self._wait_for(lambda: not self.finishing(), beat)

    def wait_until_ready(self) -> None:
        """Return once the analysis process has warmed its kernels."""
        self._wait_for(lambda: self._worker is not None, lambda: None)

    def _wait_for(self, holds: Callable[[], bool], beat: Callable[[], None]) -> None:
        with self._changed:
            while not holds():
                beat()
                if self.is_down:
                    raise DaemonError(
                        "The analysis process cannot run; its errors are above. Every tile is "
                        "kept, and the same command takes the run up again."
                    )
                self._changed.wait(_IDLE_CHECK_S)

    def _supervise(self) -> None:
        while not self._stopping.is_set():
            try:
                self._worker = WorkerLink(self.method, self._stopping)
            except (WorkerLostError, OSError):
                self._failed_starts += 1
                self._stopping.wait(min(0.1 * 2 ** min(self._failed_starts, 10), 60))
                continue
            with self._changed:
                self._failed_starts = 0
                self._changed.notify_all()
            try:
                self._feed(self._worker)
            finally:
                self._worker.close()
                self._worker = None

    def _feed(self, worker: WorkerLink) -> None:
        """Give out tasks until the process is lost."""
        culprit, task = None, None
        with suppress(WorkerLostError):
            while found := self._next_task(worker):
                culprit, task = found
                done = worker.perform(task, self.hub.publish)
                self._settle(culprit, lambda agenda: agenda.done(task, done))  # noqa: B023
                culprit = None
        if not self._stopping.is_set():
            _log.warning(_LOST)
            with self._changed:
                for agenda in list(self._agendas.values()):
                    self._settle(
                        agenda, lambda agenda: agenda.lost(task if agenda is culprit else None)
                    )

    def _next_task(self, worker: WorkerLink) -> tuple[Agenda, Task] | None:
        with self._changed:
            while worker.alive and not self._stopping.is_set():
                # A scan that is still going on has someone watching it, so it goes first.
                for agenda in sorted(self._agendas.values(), key=lambda agenda: agenda.ending):
                    if task := agenda.next_task():
                        if isinstance(task, FinalPass):
                            self._publish(MapUpdate(task.run, status=agenda.status()))
                        return agenda, task
                self._changed.wait(_IDLE_CHECK_S)
        return None

    def _settle(self, agenda: Agenda, change: Callable[[Agenda], MapUpdate | None]) -> None:
        with self._changed:
            try:
                update = change(agenda)
            except OSError as error:  # a record could not be written
                agenda.state, agenda.message, update = State.FAILED, explain(error), None
            if agenda.state in (State.FINISHED, State.FAILED):
                if not agenda.closed:
                    self.unstored[agenda.run.path] = agenda.message
                del self._agendas[agenda.run.path]
            self._publish(update or MapUpdate(str(agenda.run.path), status=agenda.status()))
            self._changed.notify_all()

    def _publish(self, update: MapUpdate) -> None:
        self.hub.publish(update)
        if update.status:
            self._on_status(Path(update.run), update.status)
