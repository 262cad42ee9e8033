"""What the simulated controllers have in common."""

import time
from collections.abc import Callable

from kayser.simulators.stages.mechanics import Mechanics


class CommandError(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class Controller:
    line_end = "\r"

    def __init__(self, mechanics: Mechanics, focus: bool) -> None:
        self.mechanics = mechanics
        self.axes = "XYZ" if focus else "XY"
        self.joystick = True
        self._typed = ""
        self._on_arrival: list[tuple[float, Callable[[], list[str]]]] = []

    def take(self, text: str) -> list[str]:
        """The commands that this text completes."""
        *commands, self._typed = (self._typed + text).split("\r")
        return commands

    def answer(self, command: str) -> list[str]:
        """Act on a command, and return the lines of its reply."""
        raise NotImplementedError

    def refuse(self, command: str) -> list[str]:
        """The reply of a controller in a fault state, which obeys only a halt."""
        raise NotImplementedError

    def stray(self) -> str:
        """A line that nobody asked for, of the most misleading kind."""
        raise NotImplementedError

    def on_arrival(self, act: Callable[[], list[str]]) -> None:
        """Act, and say the lines returned, when the moves begun so far are over."""
        self._on_arrival.append((time.monotonic() + self.mechanics.until_rest_s(), act))

    def until_arrival_s(self) -> float | None:
        return max(0.0, self._on_arrival[0][0] - time.monotonic()) if self._on_arrival else None

    def arrivals(self) -> list[str]:
        lines = []
        while self.until_arrival_s() == 0:
            lines += self._on_arrival.pop(0)[1]()
        return lines

    def halt(self) -> bool:
        """Return whether that interrupted a move."""
        interrupted = self.mechanics.until_rest_s() > 0
        self.mechanics.halt()
        self._on_arrival.clear()
        return interrupted
