"""What Kayser needs of each kind of device. A driver is any class with these methods.

Opening a device never moves it, arms it or makes it emit. Every failure is a `DeviceError` whose
message names the device, the cause and the remedy, and every call has a time limit.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis

Position = tuple[float, float]  # stage x and y in µm


class Device(Protocol):
    def identify(self) -> str:
        """Ask the device what it is and whether it is fit to run, without moving or emitting."""

    def close(self) -> None:
        """Make the device safe, then let go of it. It may be called twice."""


class Stage(Device, Protocol):
    def position_um(self) -> Position:
        """As the controller reports it now."""

    def move_to(self, target_um: Position) -> Position:
        """Return the position read back at rest, which is within tolerance of the target."""

    def require_reachable(self, target_um: Position) -> None:
        """Refuse a target beyond the soft limits, without talking to the device."""

    def focus_um(self) -> float: ...

    def focus_to(self, height_um: float) -> float: ...

    def stop(self) -> None:
        """Halt every axis. Any thread may call it; a move in progress then raises."""

    def home(self) -> None:
        """Run to the end stops. Only an operator's request leads here."""


@dataclass(slots=True)
class CameraFrame:
    values: NDArray[np.uint16]  # rows × columns; the caller's to keep
    number: int  # the camera's own count, unwrapped, so a gap is a lost or incomplete frame
    time_s: float  # on the camera's own clock; a free-running camera without one gives the host's


class Camera(Device, Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def full_scale(self) -> int: ...

    @property
    def noisy(self) -> bool:
        """Whether noise makes every exposure differ, so that an identical frame is a repeat."""

    def start(self, triggered: bool) -> None:
        """Stream freely, or take one frame for each pulse on the trigger input."""

    def flush(self) -> None:
        """Drop every frame taken before now, whether it has arrived or is still on its way."""

    def next_frame(self) -> CameraFrame:
        """The next frame that arrives complete."""

    def stop(self) -> None: ...

    def correct_offsets(self) -> None:
        """Run the shutter correction, if there is one, and return when it is over."""


class Laser(Device, Protocol):
    @property
    def chips_cm1(self) -> dict[int, tuple[float, float]]:
        """Each chip's lowest and highest wavenumber, by its number."""

    def arm(self) -> None:
        """Only an operator's explicit permission leads here."""

    def tune(self, wavenumber_cm1: float, chip: int) -> None:
        """Return once the laser is there and its temperatures are steady, lit or dark as before."""

    def emit(self) -> None:
        """Check key, interlock, faults and temperatures, then turn emission on."""

    def require_valid_light(self) -> None:
        """Raise unless the laser is emitting, safely, at the wavenumber last asked for."""

    def extinguish(self) -> None:
        """Turn emission off, and read that back."""

    def require_safe(self) -> None:
        """Raise for an open key or interlock, a fault, or light that is unbidden or overheats it.

        Any thread may call it, also during another call.
        """

    def disarm(self) -> None:
        """Turn emission off, disarm, and read both back.

        Any thread may call it; a call in progress then raises.
        """


class Spectrometer(Device, Protocol):
    """An FTIR with a single detector, which makes its own single-beam spectra."""

    def measure(self, background: bool) -> tuple[Axis, NDArray[np.float32]]:
        """Ascending wavenumbers, and the single beam where the stage stands."""
