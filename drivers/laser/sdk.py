"""The MIRcat SDK's C functions: typed, checked, and each with a time limit."""

import ctypes
import math
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from ctypes import POINTER, c_bool, c_char, c_float, c_uint8, c_uint16, c_uint32
from functools import partial
from queue import SimpleQueue
from typing import Any

from kayser.drivers.laser.chips import Chips
from kayser.errors import DeviceError

MICRONS, CM1 = 1, 2
NO_SCAN, ALREADY_OFF, ALREADY_ON, ALREADY_ARMED, ALREADY_DISARMED = 81, 83, 85, 91, 92

# The types of each function's inputs, and of the outputs whose pointers follow them.
_SIGNATURES: dict[str, tuple[list[Any], list[Any]]] = {
    "Initialize": ([], []),
    "DeInitialize": ([], []),
    "IsConnectedToLaser": ([], [c_bool]),
    "GetAPIVersion": ([], [c_uint16, c_uint16, c_uint16]),
    "GetModelNumber": ([POINTER(c_char), c_uint8], []),
    "GetSerialNumber": ([POINTER(c_char), c_uint8], []),
    "GetNumInstalledQcls": ([], [c_uint8]),
    "GetQclTuningRange": ([c_uint8], [c_float, c_float, c_uint8]),
    "GetActiveQcl": ([], [c_uint8]),
    "IsInterlockedStatusSet": ([], [c_bool]),
    "IsKeySwitchStatusSet": ([], [c_bool]),
    "IsLaserArmed": ([], [c_bool]),
    "AreTECsAtSetTemperature": ([], [c_bool]),
    "IsTuned": ([], [c_bool]),
    "IsEmissionOn": ([], [c_bool]),
    "IsSystemError": ([], [c_bool]),
    "GetSystemErrorWord": ([], [c_uint16]),
    "ArmLaser": ([], []),
    "DisarmLaser": ([], []),
    "TurnEmissionOn": ([], []),
    "TurnEmissionOff": ([], []),
    "TuneToWW": ([c_float, c_uint8, c_uint8], []),
    "GetActualWW": ([], [c_float, c_uint8, c_bool]),
    "StopScanInProgress": ([], []),
}

_CHECK_LINK = "Check its power and its USB cable"
_RESTART = "Turn the laser off and on again"
_MEANINGS = {
    1: f"the SDK does not support this kind of link. {_CHECK_LINK}",
    32: f"it cannot be reached. {_CHECK_LINK}, and close any other program that uses it",
    64: "it could not arm or disarm. Check its key and its interlock",
    65: f"it could not tune. {_RESTART}",
    66: "its interlock is open or its key is off. Close the one and turn the other on",
    67: f"it could not stop its scan. {_RESTART}",
    80: "the wavenumber is outside its range. Choose bands within its chips",
    82: f"it could not turn emission on. {_RESTART}",
    84: f"it could not turn emission off. {_RESTART}",
    90: f"it has no such chip. {_RESTART}",
    93: "it is not armed. Check its key and its interlock, and arm it again",
    94: "it is not tuned. Tune it first",
    95: "its chips are not at their temperature. Check its cooling",
    98: "a temperature is out of range. Check its cooling",
    100: f"the link failed. {_CHECK_LINK}",
    101: f"it is not connected. {_CHECK_LINK}",
}
_MOST_CHIPS = 4
_PLAUSIBLE_CM1 = (400, 5000)
_UNWRITTEN = 0xAA  # so that an output which the SDK leaves alone is not read as "off"


class Sdk:
    """One thread makes every call, because a C function that hangs cannot be interrupted."""

    def __init__(self, library: Any, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._functions = {name: _declare(library, name) for name in _SIGNATURES}
        self._jobs: SimpleQueue[tuple[Future[int], Callable[[], int]] | None] = SimpleQueue()
        self._overdue: tuple[Future[int], str] | None = None
        threading.Thread(target=self._work, name="kayser-mircat", daemon=True).start()

    def close(self) -> None:
        self._jobs.put(None)

    def call(
        self,
        name: str,
        *inputs: object,
        harmless: Collection[int] = (),
        timeout_s: float | None = None,
    ) -> list[Any]:
        """The values of the function's outputs."""
        outputs = [
            kind.from_buffer_copy(bytes([_UNWRITTEN]) * ctypes.sizeof(kind))
            for kind in _SIGNATURES[name][1]
        ]
        job = partial(self._functions[name], *inputs, *map(ctypes.byref, outputs))
        code = self._run(name, job, timeout_s or self._timeout_s)
        if code and code not in harmless:
            meaning = _MEANINGS.get(code, "Kayser does not know this code. See the SDK's manual")
            raise DeviceError(f"The MIRcat laser answered {name} with error {code}: {meaning}.")
        if any(isinstance(output, c_bool) and bytes(output)[0] > 1 for output in outputs):
            raise _nonsense(name, "neither yes nor no")
        return [output.value for output in outputs]

    def flag(self, name: str) -> bool:
        return bool(self.call(name)[0])

    def text(self, name: str) -> str:
        buffer = ctypes.create_string_buffer(64)
        self.call(name, buffer, len(buffer))
        return buffer.value.decode("ascii", "replace").strip()

    def chips_cm1(self) -> Chips:
        (count,) = self.call("GetNumInstalledQcls")
        if not 1 <= count <= _MOST_CHIPS:
            raise _nonsense("GetNumInstalledQcls", f"{count} chips")
        chips = {}
        for chip in range(1, count + 1):
            *ends, units = self.call("GetQclTuningRange", chip)
            low, high = sorted(_as_cm1(end, units) for end in ends)
            if not _PLAUSIBLE_CM1[0] < low < high < _PLAUSIBLE_CM1[1]:
                raise _nonsense("GetQclTuningRange", f"{ends} in unit {units}")
            # Inwards, so that the laser's single precision cannot put an end out of its range.
            chips[chip] = math.ceil(low * 10 + 0.01) / 10, math.floor(high * 10 - 0.01) / 10
        return chips

    def actual_cm1(self) -> tuple[float, bool]:
        """Where the laser is, and whether it is tuned and emitting."""
        value, units, valid = self.call("GetActualWW")
        if not math.isfinite(value) or units not in (MICRONS, CM1):
            raise _nonsense("GetActualWW", f"{value} in unit {units}")
        return _as_cm1(value, units), valid

    def _run(self, name: str, job: Callable[[], int], timeout_s: float) -> int:
        if (overdue := self._overdue) and not overdue[0].done():
            raise DeviceError(overdue[1])
        future: Future[int] = Future()
        self._jobs.put((future, job))
        try:
            return future.result(timeout_s)
        except TimeoutError:
            silence = f"The MIRcat laser did not answer {name} in {timeout_s:g} s. {_CHECK_LINK}."
            if not future.cancel():  # a command must never run after its caller has given up
                self._overdue = future, silence
            raise DeviceError(silence) from None
        except OSError as error:  # how ctypes reports a crash inside a DLL
            raise DeviceError(f"The MIRcat SDK failed in {name}: {error}. {_RESTART}.") from None

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)


def _nonsense(name: str, answer: object) -> DeviceError:
    return DeviceError(
        f"The MIRcat laser answered {name} with nonsense ({answer}). "
        f"{_CHECK_LINK}, and that the SDK is the one that came with it."
    )


def _as_cm1(value: float, units: int) -> float:
    """Not a number, unless the units are known. The SDK's own conversion is known to fail."""
    if units == MICRONS and value > 0:
        return 1e4 / value
    return value if units == CM1 else math.nan


def _declare(library: Any, name: str) -> Any:
    try:
        function = getattr(library, f"MIRcatSDK_{name}")
    except AttributeError:
        raise DeviceError(
            f"The laser's library has no function MIRcatSDK_{name}. "
            "Set `library` in [laser] to the MIRcatSDK.dll that came with the laser."
        ) from None
    inputs, outputs = _SIGNATURES[name]
    function.argtypes = [*inputs, *map(POINTER, outputs)]
    function.restype = c_uint32
    return function
