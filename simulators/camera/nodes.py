"""A stand-in camera's features, shaped like a GenApi node map."""

from collections.abc import Callable
from typing import Any

Value = int | float | str


class CameraError(Exception):
    """What GenApi or GenTL would raise."""


class Node:
    def __init__(self, nodes: "NodeMap", value: Value, choices: tuple[str, ...] | None) -> None:
        self._nodes = nodes
        self._choices = choices
        self.held = value  # the camera's own access, which needs no cable

    @property
    def value(self) -> Value:
        self._nodes.require_link()
        return self.held

    def from_string(self, text: str) -> None:
        self._nodes.require_link()
        if self._choices is None or self._nodes.locked:
            raise CameraError("Node is not writable")
        try:
            if self._choices and text not in self._choices:
                raise ValueError
            self.held = type(self.held)(text)
        except ValueError:
            raise CameraError(f"cannot convert value {text!r}, the value is invalid") from None


class Command:
    def __init__(self, nodes: "NodeMap", action: Callable[[], None]) -> None:
        self._nodes = nodes
        self._action = action

    def execute(self) -> None:
        self._nodes.require_link()
        self._action()


class NodeMap:
    """Its features are attributes. Each starts as a factory might leave it, which is unhelpful."""

    def __init__(self, shape: tuple[int, int], bits: int, ticks_per_s: int) -> None:
        self.unplugged = False
        self.locked = False  # while streaming
        self.features: dict[str, Any] = {}
        for name, value in (
            ("DeviceVendorName", "Kayser"),
            ("DeviceModelName", "stand-in camera"),
            ("Height", shape[0]),
            ("Width", shape[1]),
            ("PayloadSize", 2 * shape[0] * shape[1]),
            ("GevTimestampTickFrequency", ticks_per_s),
            ("GevTimestampValue", 0),
        ):
            self.features[name] = Node(self, value, None)
        self.features["ExposureTime"] = Node(self, 10.0, ())
        self._choice("PixelFormat", "Mono8", *({f"Mono{bits}", "Mono16"} & set(FORMATS)))
        self._choice("AcquisitionMode", "SingleFrame", "Continuous")
        self._choice("TriggerSelector", "AcquisitionStart", "FrameStart")
        self._choice("TriggerMode", "On", "Off")
        self._choice("TriggerSource", "Software", "Line0", "Line1")
        self._choice("TriggerActivation", "FallingEdge", "RisingEdge")
        self._choice("NUCMode", "Automatic", "Manual")
        if bits == 14:  # as a FLIR Ax5
            self._choice("TemperatureLinearMode", "On", "Off")

    def __getattr__(self, name: str) -> Any:
        if name not in self.features:
            raise AttributeError(name)
        return self.features[name]

    def holds(self, name: str, value: Value) -> bool:
        return name in self.features and bool(self.features[name].held == value)

    def require_link(self) -> None:
        if self.unplugged:
            raise CameraError("the device does not acknowledge")

    def _choice(self, name: str, *choices: str) -> None:
        self.features[name] = Node(self, choices[0], choices)


FORMATS = ("Mono8", "Mono10", "Mono12", "Mono14", "Mono16")
