"""What a job is given by whoever runs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from kayser.daemon.bus.hub import Hub
from kayser.daemon.scan.control import Control
from kayser.drivers.config import Config
from kayser.files.runs.journal import Event
from kayser.files.runs.records import now


class Clock:
    """The real one. A simulated instrument brings another, which never waits."""

    def now(self) -> datetime:
        return now()

    def elapsed_s(self) -> float:
        """From any origin. It does not jump when the time of day is set."""
        return time.monotonic()

    def wait(self, duration_s: float, control: Control) -> None:
        """Return early if the job is paused or cancelled."""
        control.wait_while_running(duration_s)


@dataclass(frozen=True)
class Progress:
    doing: str
    suspended: bool = False  # by a fault, until that passes
    tiles_done: int = 0
    tiles_planned: int | None = None
    finish: datetime | None = None  # as forecast from the pace so far


@dataclass(frozen=True, kw_only=True)
class Host:
    config: Config  # whose instrument the host has claimed, and has not opened
    hub: Hub
    control: Control = field(default_factory=Control)  # a job pauses itself to wait for a person
    clock: Clock = field(default_factory=Clock)
    notes: tuple[str, ...] = ()  # for every reader of the results, such as "simulated"
    on_event: Callable[[Event], None] = lambda event: None  # it must not block
    on_progress: Callable[[Progress], None] = lambda progress: None
    # Called for each frame, field and step of analysis, and at least every few seconds of a wait.
    beat: Callable[[], None] = lambda: None
