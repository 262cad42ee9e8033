"""The owner's side of the guard: a `Laser` that is safe whichever of the two processes fails."""

import itertools
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import IO, Any, Literal

import msgspec

from kayser.drivers.holders import Hold
from kayser.drivers.laser.chips import Chips, require_in_range
from kayser.drivers.laser.limits import (
    EmissionUnknownError,
    limits_of,
)
from kayser.drivers.laser.messages import (
    Answer,
    Call,
    Close,
    Farewell,
    FromGuard,
    Heartbeat,
    Method,
    Outbox,
    Ready,
)
from kayser.drivers.laser.supervisor import latched, turn_off
from kayser.drivers.registry import driver_settings
from kayser.errors import DeviceError
from kayser.processes import APART

# -P keeps the working folder, which may be a shared one, off the module path.
GUARD_COMMAND = (sys.executable, "-P", "-m", "kayser.drivers.laser.guard")

LaserState = Literal["off", "armed", "emitting"]

_BEATS = 10  # in each `heartbeat_s`
_START_LIMIT_S = 60.0
_CALL_LIMIT_S = 600.0  # behind the driver's own time limits


def open_guarded(table: Mapping[str, object]) -> "GuardedLaser":
    """Connect to the laser of a [laser] table through a guard. It is left off and disarmed."""
    return GuardedLaser(table)


class GuardedLaser:
    """While it emits, `tune` or `require_valid_light` must be called every `heartbeat_s`."""

    def __init__(self, table: Mapping[str, object]) -> None:
        self._table, self._settings = table, driver_settings("laser", table)
        self._limits = limits_of(self._settings)
        # It hears of more danger before the laser does, and of less only once that is certain.
        self.on_change: Callable[[LaserState], None] = lambda state: None
        self.state: LaserState = "off"
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Answer]] = {}
        self._ready: Future[Chips] = Future()
        self._ended: Future[None] = Future()  # the guard is gone, and `_verdict` is known
        self._verdict = Farewell("The laser's guard ended unexpectedly.", "unknown")
        self._heard, self._guard_gone = threading.Event(), threading.Event()
        self._closing = threading.Event()
        self._guard = subprocess.Popen(
            GUARD_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **APART
        )
        assert self._guard.stdin is not None
        self._outbox = Outbox(self._guard.stdin)
        self._outbox.send(dict(table))
        self._listener = threading.Thread(
            target=self._listen, args=[self._guard.stdout], name="kayser-laser", daemon=True
        )
        self._keeper = threading.Thread(target=self._keep, name="kayser-heartbeat", daemon=True)
        self._listener.start()
        self._keeper.start()
        try:
            if not self._await(self._ready):
                raise self._failure()
        except BaseException:
            with suppress(DeviceError):
                self.close()
            raise

    @property
    def guard_process_id(self) -> int:
        return self._guard.pid

    @property
    def chips_cm1(self) -> Chips:
        return dict(self._ready.result())

    def identify(self) -> str:
        return str(self._call("identify"))

    def arm(self) -> None:
        self._become("armed", "off")
        self._call("arm")

    def tune(self, wavenumber_cm1: float, chip: int) -> None:
        require_in_range(self.chips_cm1, wavenumber_cm1, chip)
        self._call("tune", float(wavenumber_cm1), int(chip))

    def emit(self) -> None:
        self._become("emitting", "armed")
        self._call("emit")

    def require_valid_light(self) -> None:
        self._call("require_valid_light")

    def require_safe(self) -> None:
        self._call("require_safe")

    def extinguish(self) -> None:
        """It raises only if the light may be on, so that a `finally` hides no earlier error."""
        self._call("extinguish")
        self._become("armed", "emitting")

    def disarm(self) -> None:
        self._call("disarm")
        self._become("off", "armed", "emitting")

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._outbox.send(Close())
        self._await(self._ended)
        self._keeper.join()
        if self._verdict.laser == "unknown":
            raise self._failure()
        self._become("off", "armed", "emitting")

    def _become(self, state: LaserState, *only_from: LaserState) -> None:
        if self.state in only_from:
            self.state = state
            self.on_change(state)

    def _call(self, method: Method, *arguments: float) -> str | None:
        number = next(self._numbers)
        answer = self._waiting[number] = Future[Answer]()
        try:
            self._outbox.send(Call(number, method, arguments))
            answered = self._await(answer)
        except BaseException:  # Ctrl-C: the guard must not carry on with what was asked
            self._outbox.send(Call(next(self._numbers), "disarm"))
            raise
        finally:
            del self._waiting[number]
        if not answered:
            if method in ("extinguish", "disarm") and self._verdict.laser == "off":
                return None
            raise self._failure()
        if error := answer.result().error:
            raise DeviceError(error)
        return answer.result().text

    def _await(self, future: Future[Any]) -> bool:
        """False if the guard ended instead."""
        # In short waits, because Ctrl-C does not interrupt one on Windows.
        for _ in range(round(_CALL_LIMIT_S / 0.2)):
            if wait([future, self._ended], 0.2, FIRST_COMPLETED).done:
                return future.done()
        self._give_up_on_guard()
        self._ended.result()
        return False

    def _failure(self) -> DeviceError:
        verdict = self._verdict
        if verdict.laser == "unknown":
            return EmissionUnknownError(verdict.cause)
        return DeviceError(latched(verdict.cause) if verdict.laser == "off" else verdict.cause)

    def _listen(self, pipe: IO[bytes]) -> None:
        decoder = msgspec.json.Decoder(FromGuard)
        with suppress(OSError, msgspec.DecodeError), pipe:
            for message in map(decoder.decode, pipe):
                self._heard.set()
                if isinstance(message, Ready):
                    self._ready.set_result(message.chips_cm1)
                elif isinstance(message, Answer) and (answer := self._waiting.get(message.number)):
                    answer.set_result(message)
                elif isinstance(message, Farewell):
                    self._verdict = message
                    break
        self._guard_gone.set()

    def _keep(self) -> None:
        """Exchange heartbeats with the guard, and take its place when it fails."""
        beat_s = self._limits.heartbeat_s / _BEATS
        # Beats are counted, not seconds: this process may be the one that was stopped.
        beats_left = _START_LIMIT_S / beat_s
        while not self._guard_gone.wait(beat_s):
            beats_left = _BEATS if self._heard.is_set() else beats_left - 1
            self._heard.clear()
            if beats_left < 0:
                self._give_up_on_guard()
            self._outbox.send(Heartbeat())
        self._guard.kill()  # which frees the link
        self._guard.wait()
        self._outbox.close()
        self._listener.join()
        if self._verdict.laser == "unknown":
            self._take_over(beat_s)
        else:
            self._ended.set_result(None)

    def _give_up_on_guard(self) -> None:
        self._verdict = Farewell("The laser's guard stopped answering.", "unknown")
        self._guard.kill()

    def _take_over(self, every_s: float) -> None:
        """Connect directly, again and again until the laser is off or the owner closes it."""
        cause, hold = self._verdict.cause, None
        with suppress(DeviceError):  # a full disk must not keep the light on
            hold = Hold("laser", self._limits.link, self._table, in_passing=True)
        off = self._turn_off(cause)
        if not off:  # a link can take a moment to come free
            self._closing.wait(every_s)
            off = self._turn_off(cause)
        self._ended.set_result(None)
        while not off and not self._closing.is_set():
            self._closing.wait(every_s)
            off = self._turn_off(cause)
        if hold and off:  # otherwise a stuck call may still hold the link
            hold.release()

    def _turn_off(self, cause: str) -> bool:
        try:
            turn_off(self._settings)
        except Exception:
            self._verdict = Farewell(f"{cause} A new connection failed too.", "unknown")
            return False
        self._verdict = Farewell(cause, "off")
        return True
