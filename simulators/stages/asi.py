"""An ASI MS-2000, as seen from its serial port."""

import math
import re

from kayser.simulators.stages.controller import CommandError, Controller
from kayser.simulators.stages.mechanics import Mechanics

UNKNOWN, BAD_AXIS, MISSING, OUT_OF_RANGE, FAILED, HALTED = 1, 2, 3, 4, 5, 21
FASTEST_MM_S = 7.5
SHORT_FORMS = {
    "VERSION": "V",
    "BUILD": "BU",
    "CDATE": "CD",
    "INFO": "I",
    "MOVE": "M",
    "MOVREL": "R",
    "WHERE": "W",
    "STATUS": "/",
    "RDSTAT": "RS",
    "HALT": "\\",
    "HERE": "H",
    "HOME": "!",
    "SPEED": "S",
    "ACCEL": "AC",
    "JOYSTICK": "J",
}


class AsiController(Controller):
    """It starts as Micro-Manager leaves it, with x mirrored."""

    line_end = "\r\n"

    def __init__(
        self,
        mechanics: Mechanics,
        focus: bool = True,
        *,
        x_units_per_mm: float = -10_000,
        binary: bool = False,
    ) -> None:
        super().__init__(mechanics, focus)
        self.binary = binary
        self.values = {"UM": [x_units_per_mm, 1e4, 1e4], "AC": [50.0] * 3, "S": [5.0] * 3}
        mechanics.speed_um_s = [5_000.0] * 3

    def take(self, text: str) -> list[str]:
        commands = []
        for part in re.split("(\xff[AB]|[\b\x7f])", text):
            if part in ("\xffA", "\xffB"):
                self.binary = part == "\xffB"
            elif part in ("\b", "\x7f"):
                self._typed = ""
            elif not self.binary:
                commands += super().take(part)
        return commands

    def answer(self, command: str) -> list[str]:
        name, *arguments = command.upper().split() or [""]
        try:
            return self._answer(SHORT_FORMS.get(name, name), arguments)
        except CommandError as error:
            return [f":N-{error.code}"]

    def refuse(self, command: str) -> list[str]:
        return self.answer(command) if command == "\\" else [f":N-{FAILED}"]

    def stray(self) -> str:
        return ":A 43210 -12340 "

    def _answer(self, name: str, arguments: list[str]) -> list[str]:
        match name:
            case "V":
                return [":A Version: USB-9.2p "]
            case "BU":
                return [f"STD_{self.axes}"]
            case "CD":
                return ["Jan 01 2020:00:00:00"]
            case "/":
                return ["B" if self.mechanics.until_rest_s() else "N"]
            case "\\":
                return [f":N-{HALTED}" if self.halt() else ":A "]
            case "I":
                return self._info(arguments)
            case _ if name in ("M", "R", "W", "RS", "H", "!", "J", *self.values):
                return [self._on_axes(name, self._by_axis(arguments))]
        raise CommandError(UNKNOWN)

    def _on_axes(self, name: str, given: dict[int, str]) -> str:
        if name == "W":  # in the controller's order, whatever the order asked
            units = (self.mechanics.labelled_um(a) / self._unit_um(a) for a in sorted(given))
            return ":A " + "".join(f"{round(n, 1) + 0:.1f}".removesuffix(".0") + " " for n in units)
        if name == "RS":
            return ":A " + "".join(f"{self._status(axis)} " for axis in given)
        if name in self.values and "?" in given.values():
            values = [(self.axes[axis], self.values[name][axis]) for axis in given]
            if name == "AC":
                return ":" + "".join(f"{axis}={value:g} " for axis, value in values) + "A"
            return ":A " + "".join(f"{axis}={value:f} " for axis, value in values)
        if name == "J":
            self.joystick = "-" not in given.values()
            return ":A "
        for axis, value in {axis: _number(text) for axis, text in given.items()}.items():
            self._set(name, axis, value)
        return ":A "

    def _set(self, name: str, axis: int, value: float) -> None:
        um = value * self._unit_um(axis)
        match name:
            case "M":
                self.mechanics.go(axis, um)
            case "R":
                self.mechanics.go(axis, self.mechanics.labelled_um(axis) + um)
            case "!":
                self.mechanics.go(axis, math.inf)
            case "H":
                self.mechanics.relabel(axis, um)
            case _ if value == 0 or (value < 0 and name != "UM"):
                raise CommandError(OUT_OF_RANGE)
            case "S":
                self.values[name][axis] = min(value, FASTEST_MM_S)
                self.mechanics.speed_um_s[axis] = 1000 * self.values[name][axis]
            case _:
                self.values[name][axis] = value

    def _by_axis(self, arguments: list[str]) -> dict[int, str]:
        if not arguments:
            raise CommandError(MISSING)
        if any(argument[0] not in self.axes for argument in arguments):
            raise CommandError(BAD_AXIS)
        return {self.axes.index(text[0]): text[1:].removeprefix("=") for text in arguments}

    def _info(self, arguments: list[str]) -> list[str]:
        if arguments == ["Z"] and "Z" not in self.axes:
            return []
        axis = min(self._by_axis(arguments))
        speed, ramp = self.values["S"][axis], self.values["AC"][axis]
        rows = [
            (f"Axis Name    : {self.axes[axis]}", f"Limits Status: {self._status(axis) >> 6}"),
            (f"Run Speed    : {speed:.5f} [S]mm/s", f"Ramp Time    : {ramp:g} [AC] ms"),
        ]
        return ["\r".join(left.ljust(33) + right for left, right in rows)]

    def _status(self, axis: int) -> int:
        moving = self.mechanics.moving(axis)
        upper, lower = (self.mechanics.at_end_stop(axis, upper) for upper in (True, False))
        bits = [moving, True, moving, self.joystick, False, False, upper, lower]
        return sum(bit << place for place, bit in enumerate(bits))

    def _unit_um(self, axis: int) -> float:
        return 1000 / self.values["UM"][axis]


def _number(text: str) -> float:
    """The number that the text starts with. A missing one counts as 0."""
    found = re.match(r"[-+]?[0-9]+(\.[0-9]*)?", text)
    return float(found[0]) if found else 0.0
