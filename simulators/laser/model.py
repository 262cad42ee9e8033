"""What a MIRcat does: its chips, its states, the time it takes, and its return codes."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

CHIPS_CM1 = {1: (920.0, 1190.0), 2: (1150.0, 1430.0), 3: (1390.0, 1660.0), 4: (1620.0, 1830.0)}

Outcome = tuple[int, Sequence[Any]]  # a return code, and the values of the outputs

_MICRONS, _CM1 = 1, 2
_ARMING_S, _COOLING_S = 1.0, 3.0
_STEP_S, _TUNING_CM1_PER_S, _CHIP_CHANGE_S, _UPSET_S = 0.25, 1000.0, 1.0, 0.5


class SimulatedMircat:
    """Its times are plausible, and are not measured. It is not thread-safe."""

    def __init__(self, time_scale: float, chips_cm1: Mapping[int, tuple[float, float]]) -> None:
        self._time_scale, self._chips_cm1 = time_scale, chips_cm1
        self.key_on = self.interlock_closed = self.cooling_works = True
        self.error_word = 0
        self.emitting = False
        self._armed_at_s = self._cool_at_s = self._tuned_at_s = math.inf
        self._left_at_s = 0.0
        self.tuning_s = 0.0  # so far, in real time
        self.chip = 1
        self._from_cm1 = self.target_cm1 = chips_cm1[1][0]

    @property
    def armed(self) -> bool:
        """From the command on, although the laser says so only later."""
        return self._armed_at_s < math.inf

    @property
    def wavenumber_cm1(self) -> float:
        now_s = time.monotonic()
        if not now_s < self._tuned_at_s < math.inf:
            return self.target_cm1
        travelled = (now_s - self._left_at_s) / (self._tuned_at_s - self._left_at_s)
        return self._from_cm1 + travelled * (self.target_cm1 - self._from_cm1)

    def perform(self, name: str, inputs: Sequence[Any]) -> Outcome:
        if command := _COMMANDS.get(name):
            return command(self, *inputs), []
        if name == "GetQclTuningRange":
            if inputs[0] not in self._chips_cm1:
                return 90, []
            low_cm1, high_cm1 = self._chips_cm1[inputs[0]]
            return 0, [1e4 / high_cm1, 1e4 / low_cm1, _MICRONS]
        return 0, _READINGS[name](self)

    def _after(self, duration_s: float) -> float:
        return time.monotonic() + duration_s * self._time_scale

    def _is_armed(self) -> bool:
        return time.monotonic() >= self._armed_at_s

    def _is_cool(self) -> bool:
        return self.cooling_works and time.monotonic() >= self._cool_at_s

    def _is_tuned(self) -> bool:
        return time.monotonic() >= self._tuned_at_s

    def _arm(self) -> int:
        if not (self.key_on and self.interlock_closed):
            return 66
        if self.error_word:
            return 64
        if self.armed:
            return 91
        self._armed_at_s, self._cool_at_s = self._after(_ARMING_S), self._after(_COOLING_S)
        return 0

    def _disarm(self) -> int:
        if not self.armed:
            return 92
        self.emitting = False
        self._armed_at_s = self._cool_at_s = self._tuned_at_s = math.inf
        return 0

    def _tune(self, value: float, units: int, preferred: int) -> int:
        if not self._is_armed():
            return 93
        if not self._is_cool():
            return 95
        if units not in (_MICRONS, _CM1) or not value > 0:
            return 65
        wavenumber_cm1 = 1e4 / value if units == _MICRONS else value
        able = [n for n, (low, high) in self._chips_cm1.items() if low <= wavenumber_cm1 <= high]
        if not able:
            return 80
        chip = preferred if preferred in able else able[0]  # it is only a preference
        self._from_cm1 = self.wavenumber_cm1
        duration_s = _STEP_S + abs(wavenumber_cm1 - self._from_cm1) / _TUNING_CM1_PER_S
        if chip != self.chip:
            duration_s += _CHIP_CHANGE_S
            self._cool_at_s = self._after(duration_s + _UPSET_S)
        self.tuning_s += duration_s + _UPSET_S * (chip != self.chip)
        self._left_at_s, self._tuned_at_s = time.monotonic(), self._after(duration_s)
        self.target_cm1, self.chip = wavenumber_cm1, chip
        return 0

    def _turn_on(self) -> int:
        if not self._is_armed():
            return 93
        if self.emitting:
            return 85
        if not self._is_tuned():
            return 94
        if self.error_word or not (self.key_on and self.interlock_closed and self._is_cool()):
            return 82
        self.emitting = True
        self._cool_at_s = self._after(_UPSET_S)  # the current warms the chip
        return 0

    def _turn_off(self) -> int:
        was_emitting, self.emitting = self.emitting, False
        return 0 if was_emitting else 83


_COMMANDS: dict[str, Callable[..., int]] = {
    "Initialize": lambda laser: 0,
    "DeInitialize": lambda laser: 0,  # the light stays as it is
    "ArmLaser": SimulatedMircat._arm,
    "DisarmLaser": SimulatedMircat._disarm,
    "TuneToWW": SimulatedMircat._tune,
    "TurnEmissionOn": SimulatedMircat._turn_on,
    "TurnEmissionOff": SimulatedMircat._turn_off,
    "StopScanInProgress": lambda laser: 81,
}
_READINGS: dict[str, Callable[[SimulatedMircat], Sequence[Any]]] = {
    "IsConnectedToLaser": lambda laser: [True],
    "GetAPIVersion": lambda laser: [1, 6, 3],
    "GetModelNumber": lambda laser: ["MIRcat stand-in"],
    "GetSerialNumber": lambda laser: ["0"],
    "GetNumInstalledQcls": lambda laser: [len(laser._chips_cm1)],
    "GetActiveQcl": lambda laser: [laser.chip],
    "IsInterlockedStatusSet": lambda laser: [laser.interlock_closed],
    "IsKeySwitchStatusSet": lambda laser: [laser.key_on],
    "IsLaserArmed": lambda laser: [laser._is_armed()],
    "AreTECsAtSetTemperature": lambda laser: [laser._is_cool()],
    "IsTuned": lambda laser: [laser._is_tuned()],
    "IsEmissionOn": lambda laser: [laser.emitting],
    "IsSystemError": lambda laser: [laser.error_word != 0],
    "GetSystemErrorWord": lambda laser: [laser.error_word],
    "GetActualWW": lambda laser: [
        1e4 / laser.wavenumber_cm1,
        _MICRONS,
        laser.emitting and laser._is_tuned(),
    ],
}
