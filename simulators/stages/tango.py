"""A Märzhäuser TANGO, as seen from its serial port."""

import math
import re
from functools import partial

from kayser.simulators.stages.controller import CommandError, Controller
from kayser.simulators.stages.mechanics import Mechanics

BAD_AXIS, TOO_LONG, UNKNOWN, OUT_OF_RANGE, ARGUMENT_COUNT, NO_PREFIX = 1, 3, 4, 5, 6, 7
EMERGENCY_STOP, BEYOND_LIMITS = 27, 32
UNIT_UM = {0: 0.02, 1: 1.0, 2: 1000.0, 9: 1000.0}  # by !dim
CALIBRATED, MEASURED = 1, 2
LONGEST_LINE = 255
HALTS = ("a", "!a")


class TangoController(Controller):
    """It starts as another program may have left it: in mm, announcing the end of each move."""

    def __init__(
        self,
        mechanics: Mechanics,
        focus: bool = True,
        *,
        dim: int = 2,
        autostatus: bool = True,
        encoders: bool = False,
        venus: bool = False,
    ) -> None:
        super().__init__(mechanics, focus)
        count = len(self.axes)
        self.autostatus, self.encoders, self.venus = autostatus, encoders, venus
        self.values: dict[str, list[float]] = {
            "dim": [dim] * count,
            "encpos": [0] * count,
            "vel": [20] * count,
            "accel": [0.1] * count,
        }
        self.error = 0
        self._calibration = [0] * count
        mechanics.speed_um_s = [20_000.0] * 3

    def take(self, text: str) -> list[str]:
        if "\x03" in text:
            self.halt()
            self._typed, text = "", text.rpartition("\x03")[2]
        return super().take(text)

    def answer(self, command: str) -> list[str]:
        if self.venus or not command.strip():
            return []
        name, *arguments = command.lower().split()
        try:
            if len(command) > LONGEST_LINE:
                raise CommandError(TOO_LONG)
            if name in HALTS:
                return self._announce("@") if self.halt() else []
            if name[0] == "?":
                return [self._query(name[1:], arguments)]
            if name[0] != "!":
                raise CommandError(NO_PREFIX)
            self._act(name[1:], arguments)
        except CommandError as error:
            self.error = error.code
        return []

    def refuse(self, command: str) -> list[str]:
        if command == "?statusaxis":
            return [self._letters("E") + "-"]
        if command == "?err":
            return [str(EMERGENCY_STOP)]
        return self.answer(command) if command in HALTS or command.startswith("?") else []

    def stray(self) -> str:
        return self._letters("@")

    def _query(self, name: str, arguments: list[str]) -> str:
        axes = self._named_axes(arguments)
        match name:
            case "version":
                return "TANGO-DT-S, Version 1.80, stand-in"
            case "err":
                return str(self.error)
            case "det":
                return str(len(self.axes) << 4 | 0b11 * self.encoders)
            case "joy":
                return str(2 * self.joystick)
            case "autostatus":
                return str(int(self.autostatus))
            case "statusaxis":
                return "".join("@M"[self.mechanics.moving(a)] for a in axes).ljust(4, "-") + ".-"
            case "pos":
                positions = (self.mechanics.labelled_um(a) / self._unit_um(a) for a in axes)
                return " ".join(f"{position:.4f}" for position in positions)
            case "calst":
                return " ".join(str(self._calibration[axis]) for axis in axes)
            case "lim":
                ends = (um / self._unit_um(axis) for axis in axes for um in self._limits_um(axis))
                return " ".join(f"{end:.4f}" for end in ends)
            case _ if name in self.values:
                return " ".join(f"{self.values[name][axis]:g}" for axis in axes)
        raise CommandError(UNKNOWN)

    def _act(self, name: str, arguments: list[str]) -> None:
        match name:
            case "err":
                self.error = 0
            case "autostatus":
                self.autostatus = bool(self._by_axis(arguments).get(0))
            case "joy":
                self.joystick = bool(self._by_axis(arguments).get(0))
            case "moa" | "mor":
                self._move(self._by_axis(arguments), relative=name == "mor")
            case "pos":
                for axis, value in self._by_axis(arguments).items():
                    self.mechanics.relabel(axis, value * self._unit_um(axis))
            case "cal" | "rm":
                axes = self._named_axes(arguments)
                for axis in axes:
                    self.mechanics.go(axis, math.inf if name == "rm" else -math.inf)
                self.on_arrival(partial(self._found_switches, axes, upper=name == "rm"))
            case _ if name in self.values:
                for axis, value in self._by_axis(arguments).items():
                    if value < 0 or (name == "dim" and value not in UNIT_UM):
                        raise CommandError(OUT_OF_RANGE)
                    self.values[name][axis] = value
                    if name == "vel":
                        self.mechanics.speed_um_s[axis] = 1000 * value
            case _:
                raise CommandError(UNKNOWN)

    def _move(self, values: dict[int, float], relative: bool) -> None:
        targets_um = {
            axis: value * self._unit_um(axis) + relative * self.mechanics.labelled_um(axis)
            for axis, value in values.items()
        }
        for axis, target_um in targets_um.items():
            low_um, high_um = self._limits_um(axis)
            if self._calibration[axis] & MEASURED and not low_um <= target_um <= high_um:
                raise CommandError(BEYOND_LIMITS)
        for axis, target_um in targets_um.items():
            self.mechanics.go(axis, target_um)
        self.on_arrival(partial(self._announce, "@"))

    def _found_switches(self, axes: list[int], upper: bool) -> list[str]:
        for axis in axes:
            self._calibration[axis] = self._calibration[axis] | MEASURED if upper else CALIBRATED
            if not upper:
                self.mechanics.relabel(axis, 0)
        return self._announce("D" if upper else "A")

    def _announce(self, letter: str) -> list[str]:
        return [self._letters(letter)] if self.autostatus else []

    def _letters(self, letter: str) -> str:
        return (letter * len(self.axes)).ljust(4, "-") + "."

    def _named_axes(self, arguments: list[str]) -> list[int]:
        if not arguments:
            return list(range(len(self.axes)))
        if arguments[0].upper() not in list(self.axes):
            raise CommandError(BAD_AXIS)
        return [self.axes.index(arguments[0].upper())]

    def _by_axis(self, arguments: list[str]) -> dict[int, float]:
        named = arguments[:1] if arguments and arguments[0].isalpha() else []
        axes, numbers = self._named_axes(named), arguments[len(named) :]
        if not 0 < len(numbers) <= len(axes):
            raise CommandError(ARGUMENT_COUNT)
        if not all(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", number) for number in numbers):
            raise CommandError(OUT_OF_RANGE)
        return dict(zip(axes, map(float, numbers), strict=False))

    def _unit_um(self, axis: int) -> float:
        return UNIT_UM[int(self.values["dim"][axis])]

    def _limits_um(self, axis: int) -> list[float]:
        return [end - self.mechanics.origin_um[axis] for end in self.mechanics.travel_um[axis]]
