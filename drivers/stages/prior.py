"""The Prior ProScan III."""

import math
import re
from collections.abc import Sequence
from functools import partial

from kayser.drivers.stages.link import NUMBER, Link, Wire
from kayser.drivers.stages.settings import StageSettings
from kayser.drivers.stages.stage import Axes, SerialStage, Start
from kayser.errors import DeviceError

ERRORS = {
    1: "no stage",
    2: "not idle",
    3: "no drive",
    4: "command not understood",
    5: "unknown command",
    8: "value out of range",
    **{9 + n: f"argument {n} out of range" for n in range(1, 7)},
    16: "wrong state",
    18: "queue full",
    19: "compatibility mode",
    44: "not homed",
}
XYZ_MOVING = 0b111  # the higher bits are filter wheels
MOST_LINES = 100


class PriorSettings(StageSettings, frozen=True, kw_only=True):
    """A Prior ProScan III."""

    def open(self) -> SerialStage:
        return SerialStage(Prior, self)


class Prior:
    wire = Wire(
        name="Prior ProScan",
        clearing="VERSION",
        marker="STAGE",
        marker_reply="END",
        halt="I",
        error_reply=r"E,?([0-9]{1,4})",
        errors=ERRORS,
        unasked_reply="R",  # the end of an earlier move
        advice="After a reset it is silent for about 20 s.",
    )

    def __init__(self, link: Link, settings: StageSettings) -> None:
        self._link = link
        self._tolerance_um = settings.tolerance_um
        self._unit_um: dict[Axes, float] = {}
        self.has_focus = False

    def identify(self) -> str:
        stage = self._stage()["STAGE"]
        version = int(self._link.ask("VERSION", "[0-9]{1,4}")[0])
        return f"Prior ProScan, firmware {version / 100:.2f}, stage {stage}"

    def prepare(self) -> None:
        self._link.ask("ERROR,0", "0")
        self._link.ask("COMP,0", "0")
        self._link.ask("COMP", "0")  # a setter may answer 0 without acting
        unit_um, microsteps = self._number("RES,S"), self._number("SS")
        per_um = self._stage().get("MICROSTEPS/MICRON", "")
        if unit_um <= 0 or (
            re.fullmatch(NUMBER, per_um)
            and not math.isclose(unit_um * float(per_um), microsteps, rel_tol=1e-3)
        ):
            raise DeviceError(
                f"{self._link.name} contradicts itself: its unit is {unit_um:g} µm, but also "
                f"{microsteps:g} microsteps at {per_um} to the µm. Switch it off and on."
            )
        if unit_um / 2 > self._tolerance_um:
            raise DeviceError(
                f"{self._link.name} moves in steps of {unit_um:g} µm. Set a finer step at the "
                f"controller, or raise `tolerance_um` to {unit_um / 2:g}."
            )
        self._unit_um = {"xy": unit_um, "z": self._number("RES,Z")}
        self.has_focus = self._unit_um["z"] > 0

    def set_joystick(self, enabled: bool) -> None:
        self._link.ask("J" if enabled else "H,1", "0")

    def busy(self) -> bool:
        return bool(int(self._link.ask("$", "[0-9]{1,4}")[0]) & XYZ_MOVING)

    def position_um(self, axes: Axes) -> tuple[float, ...]:
        x, y, z = self._link.ask("P", ",".join([f"({NUMBER})"] * 3)).groups()
        return tuple(float(n) * self._unit_um[axes] for n in ((x, y) if axes == "xy" else (z,)))

    def start_move(self, axes: Axes, target_um: Sequence[float], timeout_s: float) -> None:
        units = ",".join(str(round(um / self._unit_um[axes])) for um in target_um)
        self._start(f"G,{units}" if axes == "xy" else f"GZ,{units}", timeout_s)

    def homing(self) -> Sequence[Start]:
        return [partial(self._start, "SIS"), self._require_origin]

    def _start(self, command: str, timeout_s: float) -> None:
        # R comes at once or on arrival, by firmware. Only the polling that follows is believed.
        self._link.send(command)
        self._link.expect_within(command, "R", timeout_s)

    def _require_origin(self, timeout_s: float) -> None:
        if max(map(abs, self.position_um("xy"))) > self._tolerance_um:
            raise DeviceError(
                f"{self._link.name} did not find its end stops. Look for an obstruction."
            )

    def _number(self, query: str) -> float:
        return float(self._link.ask(query, NUMBER)[0])

    def _stage(self) -> dict[str, str]:
        fields = {"STAGE": self._link.ask("STAGE", r"STAGE *= *([ -~]+)")[1]}
        for _ in range(MOST_LINES):
            line = self._link.expect("STAGE", "[ -~]+")[0]
            if line == "END":
                break
            name, _equals, value = line.partition("=")
            fields[name.strip()] = value.strip()
        if fields["STAGE"] == "NONE":
            raise DeviceError(
                f"{self._link.name} has no stage. Switch it off, connect the stage, and switch it "
                "on: it looks for one only then."
            )
        return fields
