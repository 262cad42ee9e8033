"""What every part of a job shares: its plan, its journal, and its way of waiting and telling."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from kayser.daemon.control import Phase
from kayser.daemon.night.host import Host, Progress
from kayser.daemon.night.plan import NightPlan
from kayser.errors import KayserError
from kayser.files.journal import Entry, Event, Ledger, journal_of

_BEAT_S = 5.0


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

    @property
    def journal(self) -> Ledger[Entry]:
        return journal_of(self.folder)

    def say(self, doing: str, suspended: bool = False) -> None:
        self.progress = replace(self.progress, doing=doing, suspended=suspended)
        self.host.on_progress(self.progress)
        self.on_saying()

    def tell(self, text: str, alert: str = "") -> None:
        event = Event(text, alert, time=self.host.clock.now())
        with suppress(OSError):  # a full disk must not silence the alert about it
            self.journal.add(event)
        self.host.on_event(event)

    def ask_for_a_person(self, text: str, alert: str) -> None:
        self.tell(text, alert)
        self.say(text)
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
