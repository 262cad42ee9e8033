"""The guard process. It owns the laser's only link, and outlives its owner to turn the light off.

The first line of its input is the [laser] table.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgspec

from kayser.drivers.holders import Hold
from kayser.drivers.laser.limits import EmissionUnknownError, LaserSettings, bare_cause, limits_of
from kayser.drivers.laser.messages import (
    Answer,
    Call,
    Farewell,
    Heartbeat,
    Outbox,
    Ready,
    ToGuard,
)
from kayser.drivers.laser.supervisor import Supervisor
from kayser.drivers.registry import driver_settings
from kayser.errors import DeviceError

_OUT_OF_TURN = ("disarm", "require_safe")


class Guard:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._calls: SimpleQueue[Call] = SimpleQueue()
        self._endings: SimpleQueue[str] = SimpleQueue()  # a signal handler may put to this kind
        self._supervisor: Supervisor | None = None

    def end(self, cause: str) -> None:
        self._endings.put(cause)

    def run(self, table: dict[str, Any], lines: Iterable[bytes]) -> None:
        self._start(self._listen, lines)
        try:
            settings = driver_settings("laser", table)
            limits = limits_of(settings)
            Hold("laser", limits.link, table)  # until this process ends
            self._supervisor = supervisor = Supervisor(settings.open(), limits)
        except Exception as error:
            text = str(error) if isinstance(error, DeviceError) else bare_cause(error)
            self._outbox.send(Farewell(text, "never opened"))
            return
        try:
            self._outbox.send(Ready(supervisor.chips_cm1))
            self._start(self._serve)
            cause = self._patrol(supervisor, limits.check_every_s)
            supervisor.trip(cause)
        except Exception as error:
            cause = bare_cause(error)
            # An owner that is running now takes over, since its copy of the SDK is not stuck.
            self._outbox.send(Farewell(cause, "unknown"))
            if not _persist(supervisor, cause, limits):
                return
        with suppress(Exception):  # it has been read back as off
            supervisor.close()
        self._outbox.send(Farewell(cause, "off"))

    def _patrol(self, supervisor: Supervisor, every_s: float) -> str:
        """Return why the guard is to end."""
        while True:
            try:
                return self._endings.get(timeout=every_s)
            except Empty:
                supervisor.patrol()

    def _listen(self, lines: Iterable[bytes]) -> None:
        decoder = msgspec.json.Decoder(ToGuard)
        for message in map(decoder.decode, lines):
            if self._supervisor:
                self._supervisor.hear()
            if isinstance(message, Heartbeat):
                self._outbox.send(message)
            elif not isinstance(message, Call):
                self.end("Kayser was closing the laser.")
            elif message.method in _OUT_OF_TURN:
                self._start(self._perform, message)
            else:
                self._calls.put(message)
        self.end("The laser's owner ended.")

    def _serve(self) -> None:
        while True:
            self._perform(self._calls.get())

    def _perform(self, call: Call) -> None:
        try:
            text = getattr(self._supervisor, call.method)(*call.arguments)
        except EmissionUnknownError as error:
            self.end(bare_cause(error))  # the farewell is the answer
        except DeviceError as error:
            self._outbox.send(Answer(call.number, error=str(error)))
        else:
            self._outbox.send(Answer(call.number, text))

    def _start(self, work: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Exception as error:
                self.end(bare_cause(error))

        threading.Thread(target=run, daemon=True).start()


def _persist(supervisor: Supervisor, cause: str, limits: LaserSettings) -> bool:
    """Whether the laser could be turned off in the end."""
    deadline_s = time.monotonic() + limits.persistence_s
    while time.monotonic() < deadline_s:
        with suppress(EmissionUnknownError):
            supervisor.trip(cause)
            return True
        time.sleep(limits.check_every_s)
    return False


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner
    # The pipes move out of the way of a vendor's library that prints or reads.
    lines, outbox = os.fdopen(os.dup(0), "rb"), Outbox(os.fdopen(os.dup(1), "wb"))
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    guard = Guard(outbox)
    signal.signal(signal.SIGTERM, lambda *_: guard.end("The laser's guard was told to end."))
    if table := lines.readline():
        guard.run(msgspec.json.decode(table), lines)
    os._exit(0)  # a thread may be stuck in the library


if __name__ == "__main__":
    main()
