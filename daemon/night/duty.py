"""What every part of a job shares: its plan, its journal, and its way of waiting and telling."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from kayser.daemon.bus.herald import Herald
from kayser.daemon.night.host import Host, Progress
from kayser.daemon.night.plan import NightPlan
from kayser.daemon.scan.control import Phase
from kayser.errors import KayserError, explain, is_unwritable
from kayser.files.runs.journal import Entry, Event, journal_of
from kayser.files.runs.ledger import Ledger

_BEAT_S = 5.0
_FIRST_DISK_LOOK_S, _DISK_LOOK_S = 2.0, 60.0
_LEAST_ROOM_BYTES = 1 << 20  # a tile asks for its own

_Stored = TypeVar("_Stored")


class Interrupted(Exception):  # noqa: N818
    """The daemon is stopping. The job is taken up again as after a crash."""


class Released(Exception):  # noqa: N818
    """The job was paused or cancelled, so it lets go of the devices."""


class GivenUpError(KayserError):
    """The job cannot go on. What it has measured is still analysed."""


@dataclass
class Duty:
    plan: NightPlan
    folder: Path
    host: Host
    progress: Progress = field(default_factory=lambda: Progress("Starting"))
    on_saying: Callable[[], None] = lambda: None  # for the run that is being scanned
    waits_for_a_person: bool = False
    tiles_taken: int = 0  # by this process
    asked_to_confirm: bool = False  # the slide, so that going on is a person's word for it
    _unwritable_since_s: float | None = None

    @property
    def journal(self) -> Ledger[Entry]:
        return journal_of(self.folder)

    @cached_property
    def herald(self) -> Herald:
        return Herald(self.host.hub, self.host.control, has_laser=bool(self.host.config.laser))

    @property
    def message(self) -> str:
        """For the map. What the job was last doing stays in `progress`, as the queue's reason."""
        paused = self.host.control.phase is Phase.PAUSED and not self.waits_for_a_person
        return "Paused" if paused else self.progress.doing

    def say(self, doing: str, suspended: bool = False) -> None:
        self.waits_for_a_person = False
        self.progress = replace(self.progress, doing=doing, suspended=suspended)
        self.host.on_progress(self.progress)
        self.herald.tell(phase="suspended" if suspended else "running", finish=self.progress.finish)
        self.on_saying()

    def tell(self, text: str, alert: str = "") -> None:
        event = Event(text, alert, time=self.host.clock.now())
        with suppress(OSError):  # a full disk must not silence the alert about it
            self.journal.add(event)
        self.host.on_event(event)

    def ask_for_a_person(self, text: str, alert: str) -> None:
        self.tell(text, alert)
        self.say(text)
        self.waits_for_a_person = True
        with suppress(KayserError):  # it is already being cancelled
            self.host.control.pause()

    def beat(self) -> None:
        if self.host.control.phase is Phase.ENDED:
            raise Interrupted
        self.host.beat()

    @property
    def running(self) -> bool:
        return self.host.control.phase is Phase.RUNNING

    def checkpoint(self) -> None:
        self.beat()
        if not self.running:
            raise Released

    def wait(self, duration_s: float) -> None:
        clock = self.host.clock
        until_s = clock.elapsed_s() + duration_s
        while (left_s := until_s - clock.elapsed_s()) > 0:
            self.checkpoint()
            clock.wait(min(left_s, _BEAT_S), self.host.control)
        self.checkpoint()

    def lacks_room(self, needed_bytes: float = _LEAST_ROOM_BYTES) -> bool:
        """Beyond the plan's reserve. A folder that has gone is not a full one."""
        with suppress(OSError):
            spare_bytes = shutil.disk_usage(self.folder).free - needed_bytes
            return spare_bytes < 1e9 * self.plan.supervision.reserve_gb
        return False

    def await_room(self, needed_bytes: float = _LEAST_ROOM_BYTES) -> None:
        text = f"The disk has only {shutil.disk_usage(self.folder).free / 1e9:.1f} GB free"
        self.tell(f"{text}, so the job waits. Its tiles are kept. Make room on it.", "disk")
        self.say(text, suspended=True)
        deadline_s = self.host.clock.elapsed_s() + self.plan.supervision.patience_s
        while self.lacks_room(needed_bytes):
            if self.host.clock.elapsed_s() > deadline_s:
                raise GivenUpError(f"{text}, and no room was made. The tiles so far are kept.")
            self.wait(_DISK_LOOK_S)
        self.tell("The disk has room again, and the job goes on.")

    def despite_disk(self, store: Callable[[], _Stored]) -> _Stored:
        """Try again and again while a disk cannot be written, until the patience is spent."""
        clock, wait_s = self.host.clock, _FIRST_DISK_LOOK_S
        while True:
            try:
                stored = store()
            except (KayserError, OSError) as error:
                if not is_unwritable(error):
                    raise
                if self._unwritable_since_s is None:
                    self._unwritable_since_s = clock.elapsed_s()
                    self.tell(f"{explain(error)} The job waits, and goes on by itself.", "disk")
                waited_s = clock.elapsed_s() - self._unwritable_since_s
                if waited_s > self.plan.supervision.patience_s or not self._sit_out(wait_s, error):
                    raise
                wait_s = min(2 * wait_s, _DISK_LOOK_S)
            else:
                if self._unwritable_since_s is not None:
                    self._unwritable_since_s = None
                    self.tell("The disk can be written again, and the job goes on.")
                return stored

    def _sit_out(self, wait_s: float, error: KayserError | OSError) -> bool:
        """And any pause. False if the job is cancelled."""
        self.say(explain(error), suspended=True)
        with suppress(Released):
            self.wait(wait_s)
        goes_on = self.host.control.checkpoint(self.on_saying, self.host.beat)
        self.beat()
        return goes_on
