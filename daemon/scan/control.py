"""An acquisition's state, as a table of transitions. Requests take effect between tiles."""

import threading
from collections.abc import Callable
from enum import StrEnum

from kayser.errors import KayserError


class Phase(StrEnum):
    RUNNING = "running"
    PAUSING = "pausing"
    PAUSED = "paused"
    CANCELLING = "cancelling"
    ENDED = "ended"


_TRANSITIONS: dict[str, dict[Phase, Phase]] = {
    "pause": {
        Phase.RUNNING: Phase.PAUSING,
        Phase.PAUSING: Phase.PAUSING,
        Phase.PAUSED: Phase.PAUSED,
    },
    "resume": dict.fromkeys((Phase.RUNNING, Phase.PAUSING, Phase.PAUSED), Phase.RUNNING),
    "cancel": {phase: Phase.CANCELLING for phase in Phase if phase is not Phase.ENDED},
    "rest": {Phase.PAUSING: Phase.PAUSED},
    "end": dict.fromkeys(Phase, Phase.ENDED),
}
_WAKE_S = 0.5  # Windows delivers Ctrl-C only to a wait that ends


class Control:
    """Any thread may pause, resume or cancel. Asking twice is the same as asking once."""

    def __init__(self) -> None:
        self.phase = Phase.RUNNING
        self._changed = threading.Condition()
        self._listeners: list[Callable[[], None]] = []

    def listen(self, listener: Callable[[], None]) -> None:
        """It is called after each request, on the thread that made it."""
        self._listeners.append(listener)

    def pause(self) -> None:
        self._apply("pause")

    def resume(self) -> None:
        self._apply("resume")

    def cancel(self) -> None:
        self._apply("cancel")

    def end(self) -> None:
        self._apply("end")

    def checkpoint(
        self, on_pause: Callable[[], None], while_paused: Callable[[], None] = lambda: None
    ) -> bool:
        """For the engine, between tiles: wait out a pause, and say whether to go on."""
        with self._changed:
            while self.phase in (Phase.PAUSING, Phase.PAUSED):
                if self.phase is Phase.PAUSING:
                    self._apply("rest")
                    on_pause()
                else:
                    while_paused()
                    self._changed.wait(_WAKE_S)
            return self.phase is Phase.RUNNING

    def wait_while_running(self, duration_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.phase is not Phase.RUNNING, duration_s)

    def _apply(self, request: str) -> None:
        with self._changed:
            if self.phase not in _TRANSITIONS[request]:
                raise KayserError(f"A scan that is {self.phase} cannot {request}.")
            self.phase = _TRANSITIONS[request][self.phase]
            self._changed.notify_all()
            for listener in self._listeners:
                listener()
