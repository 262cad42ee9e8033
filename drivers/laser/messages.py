"""What the guard and its owner say to each other: one line of JSON each, over a pair of pipes.

Pipes have no address, so nobody else on the computer can command the laser through them.
"""

import threading
from contextlib import suppress
from typing import IO, Literal

import msgspec

from kayser.drivers.laser.chips import Chips

Method = Literal[
    "identify", "arm", "tune", "emit", "require_valid_light", "require_safe", "extinguish", "disarm"
]


class Heartbeat(msgspec.Struct, frozen=True, tag=True):
    """The owner sends it, and the guard sends it back."""


class Call(msgspec.Struct, frozen=True, tag=True):
    number: int
    method: Method
    arguments: tuple[int | float, ...] = ()


class Close(msgspec.Struct, frozen=True, tag=True):
    pass


class Ready(msgspec.Struct, frozen=True, tag=True):
    chips_cm1: Chips


class Answer(msgspec.Struct, frozen=True, tag=True):
    number: int
    text: str | None = None
    error: str | None = None


class Farewell(msgspec.Struct, frozen=True, tag=True):
    """The guard's last word. Unless the laser is off, the owner must take over."""

    cause: str
    laser: Literal["off", "unknown", "never opened"]


ToGuard = Heartbeat | Call | Close
FromGuard = Heartbeat | Ready | Answer | Farewell


class Outbox:
    """A pipe that several threads write to. Its reader's death shows on the other pipe."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def send(self, message: object) -> None:
        line = msgspec.json.encode(message) + b"\n"
        with self._lock, suppress(OSError):
            if not self._pipe.closed:
                self._pipe.write(line)
                self._pipe.flush()

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._pipe.close()
