"""A stage on a serial link. All that is the same for every controller is here."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, Protocol, TypeVar

from kayser.drivers.devices import Position
from kayser.drivers.stages.link import Link, Wire
from kayser.drivers.stages.settings import Limits, StageSettings
from kayser.errors import DeviceError

T = TypeVar("T")
Axes = Literal["xy", "z"]
Check = Callable[[], None]
Start = Callable[[float], None]  # begins a motion, and may wait for that many seconds

STOP_TIMEOUT_S = 5.0
SETTLE_S = 0.2  # a servo may still be closing on its target when it reports rest
LONGEST_POLL_S = 0.02


class StoppedError(DeviceError):
    """A move was ended by `stop` or `close`."""


class Dialect(Protocol):
    """One controller's commands. Each method runs as one exchange, and is safe to repeat."""

    wire: Wire
    has_focus: bool  # known after `prepare`

    def __init__(self, link: Link, settings: StageSettings) -> None: ...

    def identify(self) -> str:
        """Queries only, since the stage may be moving."""

    def prepare(self) -> None:
        """Set modes and units, which another program may have left in any state."""

    def set_joystick(self, enabled: bool) -> None: ...

    def busy(self) -> bool: ...

    def position_um(self, axes: Axes) -> tuple[float, ...]: ...

    def start_move(self, axes: Axes, target_um: Sequence[float], timeout_s: float) -> None: ...

    def homing(self) -> Sequence[Start]:
        """The steps that home x and y. Each starts once the one before has come to rest."""


class SerialStage:
    def __init__(self, dialect: type[Dialect], settings: StageSettings) -> None:
        self.settings = settings
        self.link = Link(dialect.wire, settings)
        self._dialect = dialect(self.link, settings)
        self._prepared = False
        self._closed = False
        self._stops = 0
        try:
            self.identify()
        except BaseException:
            self.link.close()
            raise

    def identify(self) -> str:
        identity = self.link.exchange(self._dialect.identify)
        # A stage that a killed program left moving must still open, so that it can be stopped.
        if not self.link.exchange(self._dialect.busy):
            self._prepare(lambda: None)
        return identity

    def position_um(self) -> Position:
        x_um, y_um = self._position_um("xy")
        return x_um, y_um

    def focus_um(self) -> float:
        return self._position_um("z")[0]

    def require_reachable(self, target_um: Position) -> None:
        self._require_within("x", target_um[0], self.settings.x_limits_um)
        self._require_within("y", target_um[1], self.settings.y_limits_um)

    def move_to(self, target_um: Position) -> Position:
        self.require_reachable(target_um)
        x_um, y_um = self._move("xy", target_um)
        return x_um, y_um

    def focus_to(self, height_um: float) -> float:
        if self.settings.focus_limits_um is None:
            raise DeviceError(
                f"{self.link.name} may not move its focus. Set `focus_limits_um` to allow that."
            )
        self._require_within("focus", height_um, self.settings.focus_limits_um)
        return self._move("z", [height_um])[0]

    def home(self) -> None:
        def run(check: Check) -> None:
            for start in self._dialect.homing():
                began, limit_s = time.monotonic(), self.settings.home_timeout_s
                self.link.exchange(partial(start, limit_s), check)
                if not self._comes_to_rest(began, limit_s, check):
                    raise self._too_slow("home_timeout_s")

        self._guarded(run)

    def stop(self) -> None:
        self._stops += 1  # before the lock, which a move then gives up
        with self.link.lock:
            if self._closed:
                return
            self.link.halt()
            if not self.link.exchange(self._dialect.busy):
                return
            self.link.halt()  # noise on the line may have spoilt the first
            if not self._comes_to_rest(time.monotonic(), STOP_TIMEOUT_S, lambda: None):
                raise DeviceError(
                    f"{self.link.name} is still moving {STOP_TIMEOUT_S:g} s after it was told to "
                    "stop. Switch the controller off."
                )

    def close(self) -> None:
        self._stops += 1
        with self.link.lock:
            if self._closed:
                return
            try:
                # An error here would hide the one that led to closing.
                with suppress(DeviceError):
                    self.stop()
                # On, not as it was found: a killed Kayser leaves it off.
                if self.settings.lock_joystick:
                    with suppress(DeviceError):
                        self.link.exchange(partial(self._dialect.set_joystick, True))
            finally:
                self._closed = True
                self.link.close()

    def _prepare(self, check: Check) -> None:
        if self._prepared:
            return
        if not self._comes_to_rest(time.monotonic(), self.settings.move_timeout_s, check):
            raise DeviceError(f"{self.link.name} keeps moving. Let go of the joystick, or stop it.")
        self.link.exchange(self._dialect.prepare, check)
        if self.settings.focus_limits_um is not None:
            self._require_focus()
        if self.settings.lock_joystick:
            self.link.exchange(partial(self._dialect.set_joystick, False), check)
        self._prepared = True

    def _position_um(self, axes: Axes) -> tuple[float, ...]:
        def read() -> tuple[float, ...]:
            position_um = self._dialect.position_um(axes)
            self._dialect.busy()  # had that position been a stray, the true one would come here
            return position_um

        self._prepare(lambda: None)
        if axes == "z":
            self._require_focus()
        return self.link.exchange(read)

    def _move(self, axes: Axes, target_um: Sequence[float]) -> tuple[float, ...]:
        start = partial(self._dialect.start_move, axes, target_um)

        def read_at_rest() -> tuple[float, ...] | None:
            return None if self._dialect.busy() else self._dialect.position_um(axes)

        def run(check: Check) -> tuple[float, ...]:
            began, limit_s = time.monotonic(), self.settings.move_timeout_s
            self.link.exchange(partial(start, limit_s), check)
            first_missed = None
            while True:
                found_um = self.link.exchange(read_at_rest, check)
                if found_um is None:
                    if time.monotonic() - began > limit_s:
                        raise self._too_slow("move_timeout_s")
                elif self._near(found_um, target_um):
                    return found_um
                elif first_missed is None:
                    first_missed = time.monotonic()
                elif time.monotonic() - first_missed > SETTLE_S:
                    raise self._missed(found_um, target_um)
                _pause(began)

        return self._guarded(run)

    def _comes_to_rest(self, began: float, limit_s: float, check: Check) -> bool:
        while self.link.exchange(self._dialect.busy, check):
            if time.monotonic() - began > limit_s:
                return False
            _pause(began)
        return True

    def _guarded(self, motion: Callable[[Check], T]) -> T:
        """Run a motion that `stop` can end, and that is halted if anything else ends it."""
        stops = self._stops

        def check() -> None:
            if self._stops != stops:
                raise StoppedError(f"{self.link.name} was stopped during a move.")

        try:
            self._prepare(check)
            return motion(check)
        except StoppedError:
            raise
        except BaseException as error:
            try:
                self.stop()
            except DeviceError:
                if isinstance(error, DeviceError):
                    error.args = (f"{error} It did not confirm a stop, and may still be moving.",)
            raise

    def _near(self, found_um: Sequence[float], target_um: Sequence[float]) -> bool:
        pairs = zip(found_um, target_um, strict=True)
        return all(abs(found - target) <= self.settings.tolerance_um for found, target in pairs)

    def _require_within(self, axis: str, value_um: float, limits_um: Limits) -> None:
        low_um, high_um = limits_um
        if not low_um <= value_um <= high_um:
            raise DeviceError(
                f"{self.link.name} may not go to {axis} = {value_um:.10g} µm: `{axis}_limits_um` "
                f"allows {low_um:.10g} to {high_um:.10g}. Change the target, or the limits if "
                "the way is clear."
            )

    def _require_focus(self) -> None:
        if not self._dialect.has_focus:
            raise DeviceError(
                f"{self.link.name} has no focus drive. Connect one with the controller off, or "
                "focus by hand and leave `focus_limits_um` out."
            )

    def _too_slow(self, setting: str) -> DeviceError:
        return DeviceError(
            f"{self.link.name} was still moving after {getattr(self.settings, setting):g} s. "
            f"Look for an obstruction, or raise `{setting}`."
        )

    def _missed(self, found_um: Sequence[float], target_um: Sequence[float]) -> DeviceError:
        found, target = (", ".join(f"{um:.1f}" for um in both) for both in (found_um, target_um))
        return DeviceError(
            f"{self.link.name} came to rest at ({found}) µm, not at ({target}). Look for an end "
            "stop or an obstruction, or raise `tolerance_um`."
        )


def _pause(began: float) -> None:
    """Wait between polls, so briefly that it adds at most 5 % to a move."""
    time.sleep(min((time.monotonic() - began) / 20, LONGEST_POLL_S))
