"""A Prior ProScan III, as seen from its serial port."""

import math
import re

from kayser.simulators.stages.controller import CommandError, Controller
from kayser.simulators.stages.mechanics import SPEED_UM_S, Mechanics, X, Y, Z

NO_STAGE, NOT_IDLE, NO_DRIVE, UNPARSED, UNKNOWN, QUEUE_FULL, COMPATIBILITY = 1, 2, 3, 4, 5, 18, 19
NOT_HOMED = 44
MICROSTEPS_PER_UM = 25
FOCUS_UNIT_UM = 0.1
QUEUE = 100


class PriorController(Controller):
    """`early_r` is firmware 1.03, whose R does not wait for arrival.

    How compatibility mode alters replies is not published. Here, R waits and moves do not queue.
    """

    def __init__(
        self,
        mechanics: Mechanics,
        focus: bool = True,
        *,
        early_r: bool = True,
        two_r_on_stop: bool = True,
        compatibility: bool = True,
        stage: bool = True,
        unit_um: float = 1.0,
        speed: int = 100,
    ) -> None:
        super().__init__(mechanics, focus)
        self.early_r, self.two_r_on_stop, self.stage = early_r, two_r_on_stop, stage
        self.values = {"COMP": int(compatibility), "ERROR": 1, "SMS": speed, "SAS": 100, "SCS": 100}
        self.values["SS"] = round(unit_um * MICROSTEPS_PER_UM) if stage else 0
        self._homed = False
        self._latched = 0

    def answer(self, command: str) -> list[str]:
        name, *arguments = re.findall(r"[^, \t:;]+", command.upper()) or ["P"]
        try:
            return self._describe(name, arguments) or self._act(name, arguments)
        except CommandError as error:
            return [self._error(error.code)]

    def refuse(self, command: str) -> list[str]:
        return self.answer(command) if command in ("I", "K") else [self._error(NO_DRIVE)]

    def stray(self) -> str:
        return "4321,-1234,77"

    def _error(self, code: int) -> str:
        return "COMMAND FAILED" if self.values["ERROR"] else f"E,{code}"

    def _describe(self, name: str, arguments: list[str]) -> list[str]:
        stage = f"STAGE = {'H101A' if self.stage else 'NONE'}"
        match name, arguments:
            case "?", []:
                focus = f"FOCUS = {'NORMAL' if 'Z' in self.axes else 'NONE'}"
                joystick = f"JOYSTICK {'ACTIVE' if self.joystick else 'NOT ACTIVE'}"
                return ["PROSCAN INFORMATION", joystick, stage, focus, "FILTER_1 = NONE", "END"]
            case "STAGE", []:
                sizes = ["SIZE_X = 114 MM", "SIZE_Y = 75 MM"]
                details = [*sizes, f"MICROSTEPS/MICRON = {MICROSTEPS_PER_UM}"]
                return [stage, *(details if self.stage else []), "END"]
            case "FILTER", [wheel]:
                return [f"FILTER_{wheel} = NONE", "END"]
            case "VERSION", []:
                return ["103" if self.early_r else "116"]
            case "DATE", []:
                return ["ProScan stand-in", "Version 1.03"]
            case "RES", ["S" | "Z" as axis]:
                return [f"{self._unit_um(Z if axis == 'Z' else X):g}"]
            case "P", []:
                return [",".join(str(self._units(axis)) for axis in (X, Y, Z))]
            case (("PX" | "PY" | "PZ"), []):
                return [str(self._units("XYZ".index(name[1])))]
            case "$", []:
                return [str(sum(self.mechanics.moving(axis) << axis for axis in (X, Y, Z)))]
            case "$", ["X" | "Y" | "Z" as axis]:
                return [str(int(self.mechanics.moving("XYZ".index(axis))))]
            case "LMT", []:
                return [f"{self._switches():02X}"]
            case "=", []:
                latched, self._latched = self._latched | self._switches(), 0
                return [str(latched)]
            case _, [] if name in self.values:
                return [str(self.values[name])]
        return []

    def _act(self, name: str, arguments: list[str]) -> list[str]:
        if not all(re.fullmatch("-?[0-9]{1,9}", argument) for argument in arguments):
            raise CommandError(UNPARSED)
        match name, [int(argument) for argument in arguments]:
            case "G", [x, y]:
                return self._move({X: x, Y: y})
            case "GR", [x, y]:
                return self._move({X: self._units(X) + x, Y: self._units(Y) + y})
            case (("GX" | "GY" | "GZ"), [units]):
                return self._move({"XYZ".index(name[1]): units})
            case "PS", [x, y]:
                return self._relabel({X: x, Y: y})
            case (("PX" | "PY" | "PZ"), [units]):
                return self._relabel({"XYZ".index(name[1]): units})
            case (("I" | "K"), []):
                return ["R", "R"] if self.halt() and self.two_r_on_stop else ["R"]
            case (("SIS" | "RIS"), []):
                if name == "RIS" and not self._homed:
                    raise CommandError(NOT_HOMED)
                return self._move({X: math.inf, Y: math.inf}, homing=True)
            case (("H" | "J"), _):
                self.joystick = name == "J"
            case _, [value] if name in self.values:
                if name in ("COMP", "ERROR") or 1 <= value <= 1000:  # else ignored, yet answered 0
                    self.values[name] = value
            case _:
                raise CommandError(UNPARSED if name in ("G", "GR") else UNKNOWN)
        return ["0"]

    def _move(self, targets: dict[int, float], homing: bool = False) -> list[str]:
        if not all(map(self._unit_um, targets)):
            raise CommandError(NO_DRIVE if Z in targets else NO_STAGE)
        if self.values["COMP"] and self.mechanics.until_rest_s():
            raise CommandError(COMPATIBILITY)
        if len(self._on_arrival) >= QUEUE:
            raise CommandError(QUEUE_FULL)
        self.mechanics.speed_um_s[:Z] = [SPEED_UM_S * self.values["SMS"] / 100] * 2
        self.mechanics.queue({axis: units * self._unit_um(axis) for axis, units in targets.items()})
        early = self.early_r and not self.values["COMP"]

        def arrive() -> list[str]:
            self._latched |= self._switches()
            if homing:
                self._homed = True
                self.mechanics.origin_um[:Z] = [self.mechanics.travel_um[a][1] for a in (X, Y)]
            return [] if early else ["R"]

        self.on_arrival(arrive)
        return ["R"] if early else []

    def _relabel(self, labels: dict[int, int]) -> list[str]:
        if self.mechanics.until_rest_s():
            raise CommandError(NOT_IDLE)
        for axis, units in labels.items():
            self.mechanics.relabel(axis, units * self._unit_um(axis))
        return ["0"]

    def _unit_um(self, axis: int) -> float:
        if axis == Z:
            return FOCUS_UNIT_UM if "Z" in self.axes else 0
        return self.values["SS"] / MICROSTEPS_PER_UM

    def _units(self, axis: int) -> int:
        unit_um = self._unit_um(axis)
        return round(self.mechanics.labelled_um(axis) / unit_um) if unit_um else 0

    def _switches(self) -> int:
        ends = [(X, True), (X, False), (Y, True), (Y, False)]
        closed = [self.mechanics.at_end_stop(*end) or not self.stage for end in ends]
        return sum(switch << bit for bit, switch in enumerate(closed))
