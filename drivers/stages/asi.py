"""The ASI MS-2000."""

from collections.abc import Sequence
from functools import partial

from kayser.drivers.stages.link import NUMBER, Link, RefusedError, Wire
from kayser.drivers.stages.settings import StageSettings
from kayser.drivers.stages.stage import Axes, SerialStage, Start

UNKNOWN_AXIS = 2
ERRORS = {
    1: "unknown command",
    UNKNOWN_AXIS: "no such axis",
    3: "missing argument",
    4: "value out of range",
    5: "operation failed",
    6: "undefined error",
    21: "halted",
}
UNITS_PER_UM = 10


class AsiSettings(StageSettings, frozen=True, kw_only=True):
    """An ASI MS-2000."""

    def open(self) -> SerialStage:
        return SerialStage(Asi, self)


class Asi:
    wire = Wire(
        name="ASI MS-2000",
        # FF 41 selects the text commands. Backspace drops half of one: "M X" means "go to 0".
        clearing="\xffA\b/",
        marker="V",
        marker_reply=r":A +Version: *([ -~]+)",
        halt="\\",
        error_reply=r":N-([0-9]{1,4})",
        errors=ERRORS,
    )

    def __init__(self, link: Link, settings: StageSettings) -> None:
        self._link = link
        self._joystick_axes = "XY" if settings.focus_limits_um is None else "XYZ"
        self.has_focus = False

    def identify(self) -> str:
        version = self._link.ask(self.wire.marker, self.wire.marker_reply)[1]
        return f"ASI MS-2000, firmware {version}"

    def prepare(self) -> None:
        try:
            self.has_focus = bool(self._link.ask("W Z", f":A( +{NUMBER})?")[1])
        except RefusedError as error:
            if error.code != UNKNOWN_AXIS:
                raise
        # Micro-Manager leaves x negative, which would mirror the map.
        axes = "XYZ" if self.has_focus else "XY"
        self._order("UM " + " ".join(f"{axis}={1000 * UNITS_PER_UM}" for axis in axes))

    def set_joystick(self, enabled: bool) -> None:
        self._order("J " + " ".join(axis + "-+"[enabled] for axis in self._joystick_axes))

    def busy(self) -> bool:
        return self._link.ask("/", "[BN]")[0] == "B"

    def position_um(self, axes: Axes) -> tuple[float, ...]:
        found = self._link.ask("W " + " ".join(axes.upper()), ":A" + f" +({NUMBER})" * len(axes))
        return tuple(float(units) / UNITS_PER_UM for units in found.groups())

    def start_move(self, axes: Axes, target_um: Sequence[float], timeout_s: float) -> None:
        pairs = zip(axes.upper(), target_um, strict=True)
        self._order("M " + " ".join(f"{axis}={round(um * UNITS_PER_UM)}" for axis, um in pairs))

    def homing(self) -> Sequence[Start]:
        return [partial(self._start, "! X Y"), partial(self._start, "H X=0 Y=0")]

    def _start(self, command: str, timeout_s: float) -> None:
        self._order(command)

    def _order(self, command: str) -> None:
        self._link.ask(command, ":A")
