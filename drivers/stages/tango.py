"""The Märzhäuser TANGO, in its native instruction set."""

from collections.abc import Sequence
from functools import partial

from kayser.drivers.stages.link import NUMBER, Link, Wire
from kayser.drivers.stages.settings import Baud, StageSettings
from kayser.drivers.stages.stage import Axes, SerialStage, Start
from kayser.errors import DeviceError

ERRORS = {
    1: "no such axis",
    2: "not executable",
    3: "line too long",
    4: "unknown instruction",
    5: "value out of range",
    6: "wrong number of arguments",
    7: "! or ? missing",
    10: "not configured",
    11: "the joystick blocks the move",
    12: "limit switch",
    14: "calibration failed",
    15: "calibration failed",
    27: "emergency stop",
    29: "amplifiers off",
    30: "safety circuit",
    32: "target beyond the controller's limits",
    90: "too hot",
    91: "encoder fault",
}
# Sent with every move and reading: a reset that brought back mm would be a factor of 1,000.
MICROMETRES = {"xy": "!dim 1 1", "z": "!dim z 1"}
ENCODERS = 0b111
CALIBRATED_AND_MEASURED = 0b11


class TangoSettings(StageSettings, frozen=True, kw_only=True):
    """A Märzhäuser TANGO."""

    baud: Baud = 57600

    def open(self) -> SerialStage:
        return SerialStage(Tango, self)


class Tango:
    wire = Wire(
        name="Märzhäuser TANGO",
        stop_bits=2,
        clearing="?err\r!err\r!autostatus 0",
        marker="?version",
        marker_reply="[ -~]*TANGO.*",
        halt="!a",
        errors=ERRORS,
        advice="It must be set to its native instruction set, not to Venus.",
    )

    def __init__(self, link: Link, settings: StageSettings) -> None:
        self._link = link
        self.has_focus = False

    def identify(self) -> str:
        return f"Märzhäuser {self._link.ask(self.wire.marker, self.wire.marker_reply)[0]}"

    def prepare(self) -> None:
        self._order("!autostatus 0")
        fitted = int(self._link.ask("?det", "[0-9]{1,10}")[0])
        axes = fitted >> 4 & 0xF
        if axes < 2:
            raise DeviceError(
                f"{self._link.name} does not have both x and y. Enable them in its set-up."
            )
        self.has_focus = axes > 2
        self._order(MICROMETRES["xy"])
        if self.has_focus:
            self._order(MICROMETRES["z"])
        if fitted & ENCODERS:
            self._order("!encpos 1 1")  # else it reports where it meant to go

    def set_joystick(self, enabled: bool) -> None:
        self._order("!joy 2" if enabled else "!joy 0")

    def busy(self) -> bool:
        letters = self._link.ask("?statusaxis", r"([@A-Z-]{2,4})\.-?")[1][:3]
        if "M" not in letters and "E" in letters:
            self._require_no_error("?statusaxis")
        return "M" in letters

    def position_um(self, axes: Axes) -> tuple[float, ...]:
        more = f"(?: +{NUMBER})"
        reply = f"({NUMBER}) +({NUMBER}){more}{{0,2}}"
        if axes == "z":
            reply = f"{NUMBER}{more} +({NUMBER}){more}?"
        return tuple(map(float, self._link.ask(f"{MICROMETRES[axes]}\r?pos", reply).groups()))

    def start_move(self, axes: Axes, target_um: Sequence[float], timeout_s: float) -> None:
        values = " ".join(f"{um:.3f}" for um in target_um)
        self._order(MICROMETRES[axes], f"!moa {values}" if axes == "xy" else f"!moa z {values}")

    def homing(self) -> Sequence[Start]:
        # Each names its axis, or the focus would run to its end stops too.
        runs = ("!cal x", "!cal y", "!rm x", "!rm y")
        return [*(partial(self._start, run) for run in runs), self._require_calibrated]

    def _start(self, command: str, timeout_s: float) -> None:
        self._order(command)

    def _require_calibrated(self, timeout_s: float) -> None:
        states = self._link.ask("?calst", "([0-9]) +([0-9])(?: +[0-9]){0,2}").groups()
        if any(~int(state) & CALIBRATED_AND_MEASURED for state in states):
            raise DeviceError(
                f"{self._link.name} did not find its end stops. Look for an obstruction."
            )

    def _order(self, *commands: str) -> None:
        """Instructions have no reply, so the error is asked for in the same write."""
        self._require_no_error(commands[-1], before=["!err", *commands])

    def _require_no_error(self, command: str, before: Sequence[str] = ()) -> None:
        if code := int(self._link.ask("\r".join([*before, "?err"]), "[0-9]{1,4}")[0]):
            raise self._link.refusal(command, code)
