"""Setting a GenICam camera up through its node map, so that its counts are linear in flux."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from msgspec import Meta

from kayser.drivers.registry import DriverSettings
from kayser.errors import DeviceError

Failures = tuple[type[Exception], ...]  # what the camera's library raises
FeatureValue = bool | int | float | str

# The command that latches the camera's clock, and where its value appears.
_LATCHES = {
    "TimestampLatch": "TimestampLatchValue",
    "GevTimestampControlLatch": "GevTimestampValue",
}
_AX5_BITS = 14  # in Mono16 a FLIR Ax5 sets the two bits above them


class CameraSettings(DriverSettings, frozen=True, kw_only=True):
    pixel_format: Annotated[
        Literal["Mono8", "Mono10", "Mono12", "Mono14", "Mono16"],
        Meta(description="The format to stream in"),
    ] = "Mono14"
    bits: Annotated[
        Annotated[int, Meta(ge=8, le=16)] | None,
        Meta(description="Keep only this many low bits of each pixel", examples=[14]),
    ] = None
    trigger_source: Annotated[
        str, Meta(description="The input that an interferometer's trigger is wired to")
    ] = "Line0"
    trigger_edge: Annotated[
        Literal["RisingEdge", "FallingEdge"], Meta(description="The edge that takes a frame")
    ] = "RisingEdge"
    timeout_s: Annotated[
        float, Meta(gt=0, le=600, description="How long to wait for one frame")
    ] = 3.0
    shutter_s: Annotated[
        float, Meta(ge=0, le=60, description="How long to allow for a shutter correction")
    ] = 1.0
    frames_in_transit: Annotated[
        int,
        Meta(
            ge=0,
            le=10_000,
            description="Frames to drop as late, only if the camera's clock cannot be read",
        ),
    ] = 3
    detect_repeats: Annotated[
        bool, Meta(description="Refuse a frame that equals the last; this needs sensor noise")
    ] = True
    features: Annotated[
        dict[str, FeatureValue],
        Meta(description="Further GenICam features, set in this order: { ExposureTime = 9.5 }"),
    ] = {}  # noqa: RUF012 (msgspec copies it)


def cause(error: Exception) -> str:
    """GenApi's message, without the place in its own source."""
    return str(error).split(" : " + type(error).__name__)[0].rstrip(". ")


class Features:
    def __init__(self, node_map: Any, failures: Failures) -> None:
        self._nodes = node_map
        self._failures = failures

    def has(self, name: str) -> bool:
        return hasattr(self._nodes, name)

    def read(self, name: str) -> Any:
        with self._node(name, f"read {name}") as node:
            return node.value

    def write(self, name: str, value: FeatureValue) -> None:
        with self._node(name, f"set {name} to {value!r}") as node:
            node.from_string(str(int(value) if isinstance(value, bool) else value))

    def execute(self, name: str) -> None:
        with self._node(name, f"run {name}") as node:
            node.execute()

    def require(self, name: str, value: FeatureValue) -> None:
        """Write only if need be, since a feature may be fixed, and read the value back."""
        if self.read(name) != value:
            self.write(name, value)
            if (found := self.read(name)) != value:
                raise DeviceError(
                    f"The camera keeps {name} at {found!r}, and Kayser needs {value!r}. "
                    "Look in its maker's viewer for what holds it there."
                )

    def require_if_present(self, name: str, value: FeatureValue) -> None:
        if self.has(name):
            self.require(name, value)

    def set_up(self, settings: CameraSettings) -> int:
        """Return how many bits of a pixel carry its counts."""
        is_ax5 = self.has("TemperatureLinearMode")
        if is_ax5:
            is_switch = isinstance(self.read("TemperatureLinearMode"), bool)
            self.require("TemperatureLinearMode", False if is_switch else "Off")
            self.require_if_present("CMOSBitDepth", "bit14bit")
        if "NUCMode" not in settings.features:
            self.require_if_present("NUCMode", "Manual")
        self.require_if_present("AcquisitionMode", "Continuous")
        self.require("PixelFormat", settings.pixel_format)
        for name, value in settings.features.items():
            self.write(name, value)
        if (found := self.read("PixelFormat")) != settings.pixel_format:
            raise DeviceError(
                f"The camera's `features` change its format to {found}. Use `pixel_format`."
            )
        format_bits = int(settings.pixel_format.removeprefix("Mono"))
        return min(format_bits, settings.bits or (_AX5_BITS if is_ax5 else format_bits))

    def set_trigger(self, settings: CameraSettings, triggered: bool) -> None:
        if triggered and not self.has("TriggerMode"):
            raise DeviceError(
                "The camera has no trigger input (no TriggerMode), so it cannot follow an "
                "interferometer. Check that the configuration names the right camera."
            )
        self.require_if_present("TriggerSelector", "FrameStart")
        self.require_if_present("TriggerMode", "Off")
        if triggered:
            self.require("TriggerSource", settings.trigger_source)
            self.require_if_present("TriggerActivation", settings.trigger_edge)
            self.require("TriggerMode", "On")

    def clock_ticks(self) -> int | None:
        """The camera's clock now, if it can be asked."""
        for latch, value in _LATCHES.items():
            if self.has(latch) and self.has(value):
                self.execute(latch)
                return int(self.read(value))
        return None

    def ticks_per_s(self) -> float:
        name = "GevTimestampTickFrequency"
        return float(self.has(name) and self.read(name)) or 1e9

    @contextmanager
    def _node(self, name: str, action: str) -> Iterator[Any]:
        node = getattr(self._nodes, name, None)
        try:
            yield node
        except AttributeError:
            raise DeviceError(
                f"Cannot {action}: the camera has no such feature. Its maker's viewer lists them."
            ) from None
        except self._failures as error:
            raise DeviceError(
                f"The camera failed to {action} ({cause(error)}). Check its cable and power, "
                "and the [camera] table."
            ) from None
