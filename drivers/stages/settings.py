"""The settings that every serial stage has."""

import math
from typing import Annotated

from msgspec import Meta

from kayser.drivers.registry import DriverSettings

Limits = tuple[float, float]
Baud = Annotated[int, Meta(gt=0, description="The serial speed that the controller is set to.")]


class StageSettings(DriverSettings, frozen=True, kw_only=True):
    port: Annotated[
        str,
        Meta(
            min_length=1,
            description="The serial port: COM3, /dev/ttyUSB0, or socket://HOST:PORT.",
            examples=["COM3"],
        ),
    ]
    baud: Baud = 9600
    x_limits_um: Annotated[
        Limits,
        Meta(
            description="The lowest and highest x that Kayser may move to, in the controller's "
            "coordinates. Keep them clear of the objective and the condenser.",
            examples=[[-10000.0, 10000.0]],
        ),
    ]
    y_limits_um: Annotated[
        Limits, Meta(description="The lowest and highest y.", examples=[[-10000.0, 10000.0]])
    ]
    focus_limits_um: Annotated[
        Limits | None,
        Meta(
            description="The lowest and highest focus. Without them, Kayser never moves it.",
            examples=[[-200.0, 200.0]],
        ),
    ] = None
    tolerance_um: Annotated[
        float, Meta(gt=0, le=1000, description="How far from its target a move may end.")
    ] = 1.0
    reply_timeout_s: Annotated[
        float, Meta(gt=0, le=60, description="How long the controller may take to answer.")
    ] = 1.0
    move_timeout_s: Annotated[
        float, Meta(gt=0, le=3600, description="A move that takes longer is stopped.")
    ] = 30.0
    home_timeout_s: Annotated[
        float, Meta(gt=0, le=3600, description="The time limit of each run to an end stop.")
    ] = 120.0
    lock_joystick: Annotated[
        bool, Meta(description="Turn the joystick off while Kayser has the stage.")
    ] = True

    def __post_init__(self) -> None:
        for name in ("x_limits_um", "y_limits_um", "focus_limits_um"):
            limits = getattr(self, name)
            if limits is not None and not -math.inf < limits[0] < limits[1] < math.inf:
                raise ValueError(f"`{name}` must be two finite numbers, the lower one first")
