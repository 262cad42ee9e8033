"""The safety rules, for any laser. They supplement the hardware interlock and never replace it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from kayser.drivers.laser.chips import Chips, require_in_range
from kayser.drivers.laser.limits import (
    EmissionUnknownError,
    LaserSettings,
    bare_cause,
)
from kayser.drivers.registry import DriverSettings
from kayser.errors import DeviceError

if TYPE_CHECKING:  # the guard does without numpy
    from kayser.drivers.devices import Laser


class Supervisor:
    """A `Laser` that any failure leaves off and disarmed for good, given regular `patrol` calls."""

    def __init__(
        self, laser: "Laser", limits: LaserSettings, clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._laser, self._limits, self._clock_s = laser, limits, clock_s
        self._tripping = threading.Lock()
        self._fault: str | None = None
        self._armed = False
        self._confirmed_off = False
        self._lit_since_s: float | None = None
        self._idle_since_s: float | None = None  # None while the owner waits for the laser
        self._heard_s = clock_s()
        self.disarm()  # an earlier owner may have been killed

    @property
    def chips_cm1(self) -> Chips:
        return self._laser.chips_cm1

    def identify(self) -> str:
        self._raise_latched()
        return self._laser.identify()

    def arm(self) -> None:
        with self._step():
            self._laser.require_safe()
            self._armed, self._confirmed_off = True, False
            self._laser.arm()

    def tune(self, wavenumber_cm1: float, chip: int) -> None:
        require_in_range(self.chips_cm1, wavenumber_cm1, chip)
        self._require_armed()
        with self._step():
            self._laser.tune(wavenumber_cm1, chip)

    def emit(self) -> None:
        self._require_armed()
        with self._step():
            self._laser.require_safe()
            if self._lit_since_s is None:
                self._lit_since_s = self._clock_s()
            self._laser.emit()

    def require_valid_light(self) -> None:
        with self._step():
            self._laser.require_valid_light()

    def require_safe(self) -> None:
        with self._latching():
            self._laser.require_safe()

    def extinguish(self) -> None:
        """It raises only if the light may be on, so that a `finally` hides no earlier error."""
        try:
            self._laser.extinguish()
        except Exception as error:
            self.trip(bare_cause(error))
        self._lit_since_s = None

    def disarm(self) -> None:
        self._armed = self._confirmed_off = False
        try:
            self._laser.disarm()
        except Exception as error:
            self._fault = self._fault or bare_cause(error)
            causes = dict.fromkeys([self._fault, bare_cause(error)])
            raise EmissionUnknownError(" ".join(causes)) from None
        self._lit_since_s, self._confirmed_off = None, True

    def close(self) -> None:
        self._fault = self._fault or "The connection to the laser is closed."
        self._laser.close()

    def hear(self) -> None:
        """The owner's process is running. That alone does not keep the light on."""
        self._heard_s = self._clock_s()

    def patrol(self) -> None:
        """Trip if a rule is broken. Call it until it no longer raises `EmissionUnknownError`."""
        if self._fault:
            if not self._confirmed_off:
                self.trip(self._fault)
        elif self._armed and (breach := self._breach()):
            self.trip(breach)

    def trip(self, cause: str) -> None:
        """Latch the first cause, turn emission off and disarm."""
        with self._tripping:
            self._fault = self._fault or cause
            self.disarm()

    def _breach(self) -> str | None:
        now_s, limits = self._clock_s(), self._limits
        lit_since_s, idle_since_s = self._lit_since_s, self._idle_since_s
        if now_s - self._heard_s > limits.heartbeat_s:
            return f"The laser's guard heard no heartbeat for {limits.heartbeat_s:g} s."
        if lit_since_s is not None:
            if idle_since_s is not None and now_s - idle_since_s > limits.heartbeat_s:
                return f"Acquisition stalled for {limits.heartbeat_s:g} s with the laser on."
            if now_s - lit_since_s > limits.emission_limit_s:
                return (
                    f"The laser emitted for {limits.emission_limit_s:g} s without a break. "
                    "Take fewer bands, or raise `emission_limit_s` in [laser]."
                )
        try:
            self._laser.require_safe()
        except Exception as error:
            return bare_cause(error)
        return None

    @contextmanager
    def _step(self) -> Iterator[None]:
        """A step of acquisition, which is what counts as progress."""
        self._idle_since_s = None
        try:
            with self._latching():
                yield
        finally:
            self._idle_since_s = self._clock_s()

    @contextmanager
    def _latching(self) -> Iterator[None]:
        self._raise_latched()
        try:
            yield
        except Exception as error:
            self.trip(bare_cause(error))
        else:
            if self._fault:  # it tripped meanwhile, and this call may have undone that
                self.trip(self._fault)
        self._raise_latched()

    def _require_armed(self) -> None:
        self._raise_latched()
        if not self._armed:
            raise DeviceError("The laser is not armed. An operator must arm it.")

    def _raise_latched(self) -> None:
        if self._fault:
            with self._tripping:  # say "off" only once that has been read back
                if not self._confirmed_off:
                    self.disarm()
            raise DeviceError(latched(self._fault))


def turn_off(settings: DriverSettings) -> None:
    """Connect directly, turn emission off, disarm, read that back, and let go."""
    laser: Laser = settings.open()
    with closing(laser):
        laser.disarm()


def latched(cause: str) -> str:
    return f"{cause} The laser is off and disarmed, and stays so until it is started again."
