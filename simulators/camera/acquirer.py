"""A stand-in GigE Vision camera, shaped like harvesters' ``ImageAcquirer``, for the real driver.

Its clock runs only while the host waits for a frame, so a busy computer changes nothing. Yet some
frames are always already taken, waiting or in transit, and those show the light as it was.
"""

import itertools
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from kayser.drivers.camera.features import CameraSettings
from kayser.drivers.camera.streaming import GenicamCamera
from kayser.errors import DeviceError
from kayser.simulators.camera.nodes import FORMATS, CameraError, Command, NodeMap
from kayser.simulators.camera.sensors import (
    LaggingBolometer,
    Picture,
    Readout,
    Scene,
    TriggeredArray,
)

Fault = Literal["incomplete", "lost", "garbage", "stall", "repeated", "shutter", "untriggered"]

TICKS_PER_S = 125_000_000
SHUTTER_S = 0.5
AUTOMATIC_SHUTTER_FRAMES = 100
_IN_THE_SENSOR = ("repeated", "shutter", "untriggered")

_CAMERAS: dict[str, "StandInCamera"] = {}
_names = (f"camera-{number}" for number in itertools.count(1))


class StandInSettings(CameraSettings, frozen=True, kw_only=True):
    name: Annotated[
        str, Meta(description="A stand-in that runs in this process", examples=["camera-1"])
    ]

    def open(self) -> GenicamCamera:
        if (camera := _CAMERAS.get(self.name)) is None:
            raise DeviceError(
                f"No stand-in camera {self.name!r} runs in this process. "
                'A real camera needs driver = "genicam".'
            )
        return GenicamCamera(camera, self, (CameraError,), release=camera.stop)


@dataclass(slots=True)
class _Buffer:
    parent: "StandInCamera"
    index: int
    frame_id: int
    timestamp: int
    size_filled: int
    picture: Picture
    image_offset = 0
    padding_x = 0

    @property
    def raw_buffer(self) -> bytes:
        return self.parent.encode(self.picture)


class StandInCamera:
    min_num_buffers = 1
    num_awaiting_delivery = 1

    def __init__(
        self,
        scene: Scene,
        shape: tuple[int, int],
        readout: Readout,
        period_s: float,
        lag_s: float,
        time_scale: float,
    ) -> None:
        self.table: dict[str, object] = {}
        self.in_transit = 1  # raise it to make frames late
        self.shutter_corrections = 0
        self.num_buffers = 3
        self._bits = readout.full_scale.bit_length()
        self.nodes = NodeMap(shape, self._bits, TICKS_PER_S)
        self.nodes.features["GevTimestampControlLatch"] = Command(self.nodes, self._latch)
        self.nodes.features["NUCAction"] = Command(self.nodes, lambda: self.inject("shutter"))
        self.remote_device = SimpleNamespace(node_map=self.nodes)
        self._scene, self._shape, self._readout = scene, shape, readout
        self._period_s, self._lag_s, self._time_scale = period_s, lag_s, time_scale
        self._frame_bytes = self._top_bits = 0
        self._narrow = self._in_kelvin = self._automatic = False
        self._sensor: LaggingBolometer | TriggeredArray | None = None
        self._ahead: deque[_Buffer] = deque()
        self._faults: list[tuple[range, Fault]] = []
        self._taken = self._delivered = self._lent = 0
        self._id_offset = 65_500  # so that every stream soon meets the wrap
        self._clock_s = 1.0
        self._shutter_until_s = self._due_s = 0.0
        self._last: Picture | None = None

    def inject(self, fault: Fault, *, after: int = 0, frames: int | None = 1) -> None:
        """Spoil some frames, or with None all, after letting ``after`` good ones through.

        A shutter correction lasts half a second, and a stall for ever.
        """
        first = after + (self._taken if fault in _IN_THE_SENSOR else self._delivered)
        self._faults.append((range(first, 1 << 62 if frames is None else first + frames), fault))

    @property
    def exposed_s(self) -> float:
        """So far, in real time."""
        return self._clock_s

    def unplug(self) -> None:
        self.nodes.unplugged = True

    @property
    def data_streams(self) -> list["StandInCamera"]:
        self._look_again()
        return [self]

    def start(self) -> None:
        self.nodes.require_link()
        holds = self.nodes.holds
        self.nodes.locked = True
        self._narrow = holds("PixelFormat", "Mono8")
        self._in_kelvin = holds("TemperatureLinearMode", "On")
        self._top_bits = 0xC000 if self._bits == 14 and holds("PixelFormat", "Mono16") else 0
        self._automatic = holds("NUCMode", "Automatic")
        self._frame_bytes = self._shape[0] * self._shape[1] * (1 if self._narrow else 2)
        if not holds("AcquisitionMode", "Continuous"):
            self.inject("stall", after=1)
        if holds("TriggerMode", "Off"):
            self._sensor = LaggingBolometer(self._scene, self._readout, self._period_s, self._lag_s)
        elif holds("TriggerSource", "Line0") and holds("TriggerSelector", "FrameStart"):
            self._sensor = TriggeredArray(self._scene, self._readout, self._period_s)
        self._run_ahead()

    def stop(self) -> None:
        self._sensor = None
        self._ahead.clear()
        self._delivered, self._lent = self._taken, 0
        self.nodes.locked = False
        self.nodes.require_link()

    def try_fetch(self, *, timeout: float, is_raw: bool) -> _Buffer | None:
        """As in harvesters, None means a timeout, or at once an incomplete frame."""
        deadline = time.monotonic() + timeout
        while self._ahead and self._lent < self.num_buffers and not self.nodes.unplugged:
            fault = self._faults and self._fault(self._ahead[0].index, in_sensor=False)
            if fault == "stall" or (fault == "lost" and time.monotonic() > deadline):
                break
            buffer = self._ahead.popleft()
            self._delivered = buffer.index + 1
            self._run_ahead()
            if fault == "incomplete":
                return None
            if fault == "garbage":
                self._garble(buffer)
            if fault != "lost":
                self._lent += 1
                return buffer
        time.sleep(max(deadline - time.monotonic(), 0))
        return None

    def queue_buffer(self, buffer: _Buffer) -> None:
        self._lent -= 1

    def encode(self, picture: Picture) -> bytes:
        counts = picture()
        if counts.shape != self._shape:
            raise ValueError(f"The scene gives frames of {counts.shape}, not {self._shape}.")
        if self._in_kelvin:
            counts = (7000 * (0.5 + counts / 16_383) ** 0.25).astype(np.uint16)
        if self._narrow:
            return (counts >> (self._bits - 8)).astype(np.uint8).tobytes()
        return (counts | self._top_bits if self._top_bits else counts).tobytes()

    def _run_ahead(self) -> None:
        while self._sensor and len(self._ahead) < self.num_awaiting_delivery + self.in_transit:
            gap_s, picture = self._sensor.expose()
            self._clock_s += gap_s
            if self._time_scale:
                self._pace(gap_s * self._time_scale)
            index = self._taken
            self._taken += 1
            fault = self._faults and self._fault(index, in_sensor=True)
            if fault == "untriggered":
                self._id_offset -= 1
                continue
            if fault == "shutter" or (
                self._automatic and self._taken % AUTOMATIC_SHUTTER_FRAMES == 0
            ):
                self._shutter_until_s = self._clock_s + SHUTTER_S
                self.shutter_corrections += 1
            if shut := self._clock_s < self._shutter_until_s:
                self._sensor.see_shutter()
            if self._last is None or not (shut or fault == "repeated"):
                self._last = picture
            frame_id = (index + self._id_offset) % 0xFFFF + 1
            ticks = round(self._clock_s * TICKS_PER_S)
            self._ahead.append(_Buffer(self, index, frame_id, ticks, self._frame_bytes, self._last))

    def _fault(self, index: int, in_sensor: bool) -> Fault | None:
        for frames, fault in self._faults:
            due = index >= frames.start if fault == "stall" else index in frames
            if due and (fault in _IN_THE_SENSOR) == in_sensor:
                return fault
        return None

    def _garble(self, buffer: _Buffer) -> None:
        """Random bytes, and every other time too few of them."""
        noise = np.random.default_rng(buffer.index).integers(0, 1 << 16, self._shape, np.uint16)
        buffer.picture = lambda: noise
        if buffer.index % 2 or self._narrow or self.nodes.holds("PixelFormat", "Mono16"):
            buffer.size_filled //= 2

    def _pace(self, wait_s: float) -> None:
        """Sleeps are too coarse for single frames, so waits add up until one is worth it."""
        now_s = time.monotonic()
        self._due_s = max(self._due_s, now_s - 0.02) + wait_s
        if self._due_s - now_s > 0.002:
            time.sleep(self._due_s - now_s)

    def _latch(self) -> None:
        self.nodes.GevTimestampValue.held = round(self._clock_s * TICKS_PER_S) + 1
        self._look_again()

    def _look_again(self) -> None:
        if self._sensor:
            self._sensor.look_again()


@contextmanager
def stand_in(
    scene: Scene,
    *,
    shape: tuple[int, int],
    full_scale: int,
    frame_rate_hz: float,
    time_scale: float = 1.0,
    noise_counts: float = 0.0,
    lag_s: float = 0.01,
    seed: int = 0,
    name: str = "",
) -> Iterator[StandInCamera]:
    """A camera whose ``table`` is a configuration's ``[camera]``.

    Running freely it is a bolometer, and ``scene`` gives what it sees now. Triggered, ``scene``
    gives a whole sweep as that begins. A ``time_scale`` of 0 never waits. Without
    ``noise_counts`` good frames can be identical, so the table then turns ``detect_repeats`` off.
    """
    bits = full_scale.bit_length()
    if full_scale != (1 << bits) - 1 or not 8 <= bits <= 16:
        raise ValueError(f"A full scale of {full_scale} is not that of 8 to 16 bits.")
    readout = Readout(full_scale, noise_counts, seed)
    camera = StandInCamera(scene, shape, readout, 1 / frame_rate_hz, lag_s, time_scale)
    name = name or next(_names)
    camera.table = {"driver": "genicam-stand-in", "name": name, "detect_repeats": noise_counts > 0}
    if f"Mono{bits}" in FORMATS:
        camera.table["pixel_format"] = f"Mono{bits}"
    else:
        camera.table |= {"pixel_format": "Mono16", "bits": bits}
    _CAMERAS[name] = camera
    try:
        yield camera
    finally:
        del _CAMERAS[name]
