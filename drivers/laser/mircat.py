"""The Daylight MIRcat, through its SDK. It leaves currents, pulses and temperatures alone."""

import ctypes
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from kayser.drivers.laser import sdk
from kayser.drivers.laser.chips import Chips, describe_chips, require_in_range
from kayser.drivers.laser.limits import (
    EmissionUnknownError,
    LaserSettings,
    bare_cause,
)
from kayser.errors import ConfigError, DeviceError

_POLL_S = 0.005


class SdkSettings(LaserSettings, frozen=True, kw_only=True):
    """Everything but where the library comes from."""

    tolerance_cm1: Annotated[
        float,
        Meta(gt=0, le=10, description="How far the wavenumber read back may be from the target."),
    ] = 0.5
    warming_s: Annotated[
        float,
        Meta(ge=0, le=10, description="The wait from emission to checking temperatures again."),
    ] = 0.5
    call_timeout_s: Annotated[
        float, Meta(gt=0, le=30, description="The time allowed for one call to the SDK.")
    ] = 5.0
    connect_timeout_s: Annotated[
        float, Meta(gt=0, le=120, description="The time allowed for connecting.")
    ] = 15.0
    tune_timeout_s: Annotated[
        float, Meta(gt=0, le=120, description="The time allowed for one tune.")
    ] = 30.0
    cool_timeout_s: Annotated[
        float, Meta(gt=0, le=120, description="The time allowed for arming, and for cooling.")
    ] = 40.0

    def load_library(self) -> Any:
        raise NotImplementedError

    def open(self) -> "Mircat":
        return Mircat(self)


class MircatSettings(SdkSettings, frozen=True, kw_only=True):
    library: Annotated[
        str,
        Meta(
            description="The full path of the MIRcatSDK.dll that came with the laser.",
            examples=["C:/MIRcatSDK/x64/MIRcatSDK.dll"],
        ),
    ]

    def load_library(self) -> ctypes.CDLL:
        path = Path(self.library).expanduser()
        # `kayser safe` must find the same file from any folder.
        if not (path.is_absolute() and path.is_file()):
            raise ConfigError(
                f"`library` in [laser] is {self.library!r}, which is not the full path of a file. "
                "Give that of the MIRcatSDK.dll that came with the laser."
            )
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise DeviceError(
                f"The MIRcat SDK cannot be loaded: {error}. It must be built for this system "
                f"({8 * ctypes.sizeof(ctypes.c_void_p)} bit), with the DLLs it needs beside it."
            ) from None


class Mircat:
    """A `Laser` with no guard. To acquire, use `kayser.drivers.laser.guarded.open_guarded`."""

    def __init__(self, settings: SdkSettings) -> None:
        self._settings = settings
        self._sdk = sdk.Sdk(settings.load_library(), settings.call_timeout_s)
        self._lock = threading.RLock()  # keeps a check and the command that rests on it together
        self._armed = self._closed = self._found_emitting = False
        self._light: Literal["off", "changing", "on"] = "off"
        self._target: tuple[float, int] | None = None
        try:
            self._connect()
            with suppress(DeviceError):  # nothing may stand in the way of turning it off
                self._found_emitting = self._sdk.flag("IsEmissionOn")
            self.disarm()
        except DeviceError as error:
            self._let_go()
            raise EmissionUnknownError(bare_cause(error)) from None
        try:
            self._chips_cm1 = self._sdk.chips_cm1()
        except DeviceError:
            self._let_go()
            raise

    @property
    def chips_cm1(self) -> Chips:
        return dict(self._chips_cm1)

    def identify(self) -> str:
        self._require_open()
        model, serial = self._sdk.text("GetModelNumber"), self._sdk.text("GetSerialNumber")
        version = ".".join(map(str, self._sdk.call("GetAPIVersion")))
        self.require_safe()
        return (
            f"Daylight {model}, serial {serial}, SDK {version}, {describe_chips(self._chips_cm1)}"
            + ("; found emitting, and turned off" if self._found_emitting else "")
        )

    def arm(self) -> None:
        with self._lock:
            self.require_safe()
            self._sdk.call("ArmLaser", harmless=[sdk.ALREADY_ARMED])
            self._armed = True
        self._await(lambda: self._sdk.flag("IsLaserArmed"), self._settings.cool_timeout_s, "arm")
        self._await_temperatures(self._settings.cool_timeout_s)

    def tune(self, wavenumber_cm1: float, chip: int) -> None:
        require_in_range(self._chips_cm1, wavenumber_cm1, chip)
        self._require_armed()
        # A change of chip can upset the temperatures, so it happens in the dark.
        relight = self._light == "on" and self._target is not None and self._target[1] != chip
        if relight:
            self.extinguish()
        if self._light == "off":
            self._await_temperatures(self._settings.cool_timeout_s)
        self._target = None
        self._sdk.call("TuneToWW", float(wavenumber_cm1), sdk.CM1, int(chip))
        self._await(
            # The flag alone could still be the last tune's.
            lambda: self._sdk.flag("IsTuned") and self._is_at(wavenumber_cm1, chip),
            self._settings.tune_timeout_s,
            f"reach {wavenumber_cm1:g} cm⁻¹ with chip {chip}",
        )
        self._await_temperatures(self._settings.cool_timeout_s)
        self._target = wavenumber_cm1, chip
        if relight:
            self.emit()

    def emit(self) -> None:
        self._require_armed()
        if self._target is None:
            raise DeviceError("The MIRcat laser is not tuned. Tune it before it emits.")
        self._await_temperatures(self._settings.cool_timeout_s)
        with self._lock:
            self._require_armed()
            self.require_safe()
            self._light = "changing"
            self._sdk.call("TurnEmissionOn", harmless=[sdk.ALREADY_ON])
        self._await(lambda: self._sdk.flag("IsEmissionOn"), self._settings.call_timeout_s, "emit")
        time.sleep(self._settings.warming_s)
        self._await_temperatures(self._settings.call_timeout_s)
        with self._lock:
            self._require_armed()
            self._light = "on"

    def require_valid_light(self) -> None:
        self.require_safe()
        if self._light != "on" or self._target is None:
            raise DeviceError("The MIRcat laser is not emitting. Tune it, and turn emission on.")
        if not self._is_at(*self._target, lit=True):
            raise DeviceError(
                f"The MIRcat laser's light is no longer valid at {self._target[0]:g} cm⁻¹: it went "
                "out or moved. Check the interlock, and that no other program uses the laser."
            )

    def require_safe(self) -> None:
        with self._lock:
            self._require_open()
            if not self._sdk.flag("IsInterlockedStatusSet"):
                raise DeviceError("The MIRcat laser's interlock is open. Close it.")
            if not self._sdk.flag("IsKeySwitchStatusSet"):
                raise DeviceError("The MIRcat laser's key is off. Turn it on.")
            if self._sdk.flag("IsSystemError"):
                (word,) = self._sdk.call("GetSystemErrorWord")
                raise DeviceError(
                    f"The MIRcat laser reports fault {word:#06x}. "
                    "Look it up in the laser's manual, and clear it in the vendor's program."
                )
            if self._light == "on" and not self._sdk.flag("AreTECsAtSetTemperature"):
                raise DeviceError("The MIRcat laser lost its temperature. Check its cooling.")
            if self._light == "off" and self._sdk.flag("IsEmissionOn"):
                raise DeviceError(
                    "The MIRcat laser is emitting unbidden. Close any other program that uses it."
                )

    def extinguish(self) -> None:
        with self._lock:
            self._require_open()
            self._switch_off({"TurnEmissionOff": sdk.ALREADY_OFF}, ["IsEmissionOn"])

    def disarm(self) -> None:
        commands = {
            "StopScanInProgress": sdk.NO_SCAN,  # another program may have left one running
            "TurnEmissionOff": sdk.ALREADY_OFF,
            "DisarmLaser": sdk.ALREADY_DISARMED,
        }
        with self._lock:
            self._require_open()
            self._armed, self._target = False, None
            try:
                self._switch_off(commands, ["IsEmissionOn", "IsLaserArmed"])
            except EmissionUnknownError as first:
                try:  # a cable that has been put back needs a new connection
                    with suppress(DeviceError):
                        self._sdk.call("DeInitialize")
                    self._connect()
                except DeviceError:
                    raise first from None
                self._switch_off(commands, ["IsEmissionOn", "IsLaserArmed"])

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                try:
                    self.disarm()
                finally:
                    self._let_go()

    def _connect(self) -> None:
        self._sdk.call("Initialize", timeout_s=self._settings.connect_timeout_s)

    def _let_go(self) -> None:
        self._closed = True
        with suppress(DeviceError):
            self._sdk.call("DeInitialize")
        self._sdk.close()

    def _switch_off(self, commands: dict[str, int], flags: list[str]) -> None:
        """Send every command, whatever became of the last. Only what is read back counts."""
        refusal = ""
        for name, harmless in commands.items():
            try:
                self._sdk.call(name, harmless=[harmless])
            except DeviceError as error:
                refusal = f" {error}"
        deadline_s = time.monotonic() + self._settings.call_timeout_s
        try:
            while any(map(self._sdk.flag, flags)):
                if time.monotonic() > deadline_s:
                    raise DeviceError(f"The MIRcat laser does not turn off.{refusal}")
                time.sleep(_POLL_S)
            if not self._sdk.flag("IsConnectedToLaser"):  # the flags may be the SDK's memory
                raise DeviceError("The MIRcat laser is not connected. Check its USB cable.")
        except DeviceError as error:
            raise EmissionUnknownError(bare_cause(error)) from None
        self._light = "off"

    def _is_at(self, wavenumber_cm1: float, chip: int, lit: bool = False) -> bool:
        actual_cm1, valid = self._sdk.actual_cm1()
        near = abs(actual_cm1 - wavenumber_cm1) <= self._settings.tolerance_cm1
        return near and (valid or not lit) and self._sdk.call("GetActiveQcl") == [chip]

    def _await_temperatures(self, timeout_s: float) -> None:
        self._await(
            lambda: self._sdk.flag("AreTECsAtSetTemperature"),
            timeout_s,
            "reach its temperature",
            "Check its cooling",
        )

    def _await(
        self,
        done: Callable[[], bool],
        timeout_s: float,
        aim: str,
        remedy: str = "Try it in the vendor's program",
    ) -> None:
        deadline_s = time.monotonic() + timeout_s
        pause_s = _POLL_S / 16  # a small step may be over almost at once
        while not done():
            self._require_armed()
            self.require_safe()
            if time.monotonic() > deadline_s:
                raise DeviceError(f"The MIRcat laser did not {aim} in {timeout_s:g} s. {remedy}.")
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _POLL_S)

    def _require_armed(self) -> None:
        if not self._armed:
            raise DeviceError("The MIRcat laser is not armed. An operator must arm it.")

    def _require_open(self) -> None:
        if self._closed:
            raise DeviceError("The connection to the MIRcat laser is closed. Open it again.")
