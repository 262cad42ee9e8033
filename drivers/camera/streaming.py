"""Streaming from a GenICam camera, given something shaped like harvesters' ``ImageAcquirer``."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.drivers.camera.features import CameraSettings, Failures, Features, cause
from kayser.drivers.devices import CameraFrame
from kayser.errors import DeviceError

_FEW_BUFFERS = 8
# Triggers cannot wait for the host, so their frames get buffers for a second or more.
_TRIGGERED_BUFFERS = 4096
_TRIGGERED_BYTES = 128 << 20


def frames_between(earlier_id: int, later_id: int) -> int:
    """16-bit ids wrap from 65,535 to 1 in GigE Vision, and to 0 in some cameras."""
    if later_id >= earlier_id:
        return later_id - earlier_id
    return (later_id - earlier_id) % 0xFFFF + (later_id == 0)


@dataclass
class _Stream:
    """What is known of one run of frames, from start to stop."""

    triggered: bool
    started_ticks: int | None
    last_id: int | None = None
    number: int = 0
    offset_bytes: int = 0
    row_bytes: int = 0
    stamped: bool = False
    clock_agrees: bool = False  # the stamps of frames and the latched clock count alike
    late_before_ticks: int = 0
    late_frames: int = 0


class GenicamCamera:
    def __init__(
        self,
        acquirer: Any,
        settings: CameraSettings,
        failures: Failures,
        release: Callable[[], None],
    ) -> None:
        self._acquirer = acquirer
        self._settings = settings
        self._failures = failures
        self._release = release
        self._closed = False
        self._stream: _Stream | None = None
        self._features = Features(acquirer.remote_device.node_map, failures)
        bits = self._features.set_up(settings)
        self._pixel = np.dtype("u1" if settings.pixel_format == "Mono8" else "<u2")
        self._masked = bits < int(settings.pixel_format.removeprefix("Mono"))
        self._ticks_per_s = self._features.ticks_per_s()
        self.shape = (int(self._features.read("Height")), int(self._features.read("Width")))
        self.full_scale = (1 << bits) - 1
        self.noisy = settings.detect_repeats

    def identify(self) -> str:
        self._require_open()
        names = ("DeviceVendorName", "DeviceModelName")
        name = " ".join(self._features.read(n) for n in names if self._features.has(n))
        # Unlike most features, the clock is never answered from the library's cache.
        clock = "" if self._features.clock_ticks() is not None else "; late frames are counted off"
        return (
            f"{name or 'GenICam camera'}, {self.shape[1]} × {self._features.read('Height')} "
            f"pixels of {self.full_scale.bit_length()} bits{clock}"
        )

    def start(self, triggered: bool) -> None:
        self._require_open()
        self.stop()
        self._features.set_trigger(self._settings, triggered)
        buffers = _FEW_BUFFERS
        if triggered:
            fitting = _TRIGGERED_BYTES // max(self._features.read("PayloadSize"), 1)
            buffers = max(buffers, min(fitting, _TRIGGERED_BUFFERS))
        stream = _Stream(triggered, self._features.clock_ticks())
        try:
            self._acquirer.num_buffers = max(buffers, self._acquirer.min_num_buffers)
            self._acquirer.start()
        except self._failures as error:
            with suppress(*self._failures):
                self._acquirer.stop()
            raise _failed("start", error) from None
        self._stream = stream

    def flush(self) -> None:
        stream = self._running()
        stream.late_before_ticks = self._features.clock_ticks() or 0
        if stream.clock_agrees:
            return
        try:
            waiting = self._acquirer.data_streams[0].num_awaiting_delivery
        except self._failures as error:
            raise _failed("count its frames", error) from None
        stream.late_frames = waiting + self._settings.frames_in_transit

    def next_frame(self) -> CameraFrame:
        stream = self._running()
        left_s = self._settings.timeout_s
        deadline = time.monotonic() + left_s
        damaged = 0
        try:
            while left_s > 0:
                # harvesters discards an incomplete frame, and then returns None ahead of time.
                buffer = self._acquirer.try_fetch(timeout=left_s, is_raw=True)
                if buffer is not None:
                    try:
                        time_s = self._time_unless_late(buffer, stream)
                        if time_s is not None:
                            if (values := self._copy(buffer, stream)) is not None:
                                return CameraFrame(values, stream.number, time_s)
                            damaged += 1
                    finally:
                        buffer.parent.queue_buffer(buffer)
                left_s = deadline - time.monotonic()
                damaged += buffer is None and left_s > 0.1 * self._settings.timeout_s
        except self._failures as error:
            raise _failed("deliver a frame", error) from None
        raise self._starved(stream, damaged)

    def stop(self) -> None:
        if self._stream is not None:
            self._stream = None
            try:
                self._acquirer.stop()
            except self._failures as error:
                raise _failed("stop", error) from None

    def correct_offsets(self) -> None:
        self._require_open()
        if not self._features.has("NUCAction"):
            return
        if was_stopped := self._stream is None:
            self.start(triggered=False)
        self._features.execute("NUCAction")
        self.flush()
        over_s = self.next_frame().time_s + self._settings.shutter_s
        deadline = time.monotonic() + self._settings.shutter_s + self._settings.timeout_s
        while self.next_frame().time_s < over_s and time.monotonic() < deadline:
            pass
        if was_stopped:
            self.stop()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with suppress(DeviceError):
                self.stop()
            with suppress(*self._failures):
                self._release()

    def _time_unless_late(self, buffer: Any, stream: _Stream) -> float | None:
        frame_id = buffer.frame_id
        if stream.last_id is None:
            self._learn(buffer, stream)
        else:
            stream.number += frames_between(stream.last_id, frame_id)
        stream.last_id = frame_id
        if stream.late_frames:
            stream.late_frames -= 1
            return None
        if not stream.stamped:
            return time.monotonic()
        ticks: int = buffer.timestamp
        if stream.clock_agrees:
            if ticks < stream.late_before_ticks:
                return None
            stream.late_before_ticks = ticks  # so that one which was overtaken is late too
        return ticks / self._ticks_per_s

    def _learn(self, first: Any, stream: _Stream) -> None:
        """Producers differ in what they tell of a buffer, so find out once."""
        stream.offset_bytes = self._optional(first, "image_offset")
        stream.row_bytes = self.shape[1] * self._pixel.itemsize + self._optional(first, "padding_x")
        ticks = self._optional(first, "timestamp")
        now_ticks = self._features.clock_ticks()
        stream.stamped = ticks > 0
        if stream.stamped and stream.started_ticks is not None and now_ticks is not None:
            stream.clock_agrees = stream.started_ticks <= ticks <= now_ticks
        if stream.triggered and not stream.stamped:
            raise DeviceError(
                "The camera's frames carry no timestamps, so the mirror's sweeps cannot be told "
                "apart. Turn timestamps on in `features`, or use its maker's own producer."
            )

    def _optional(self, buffer: Any, name: str) -> int:
        try:
            return int(getattr(buffer, name))
        except self._failures:
            return 0

    def _copy(self, buffer: Any, stream: _Stream) -> NDArray[np.uint16] | None:
        """None for a frame that is short, or that holds counts which its format cannot."""
        if buffer.size_filled < stream.offset_bytes + self.shape[0] * stream.row_bytes:
            return None
        strides = (stream.row_bytes, self._pixel.itemsize)
        values = np.ndarray(
            self.shape, self._pixel, buffer.raw_buffer, stream.offset_bytes, strides
        ).astype(np.uint16)
        if self._masked:
            values &= self.full_scale
        elif values.item(values.argmax()) > self.full_scale:  # quicker than max on a small frame
            return None
        return values

    def _starved(self, stream: _Stream, damaged: int) -> DeviceError:
        waited = f"The camera sent no usable frame for {self._settings.timeout_s:g} s"
        if damaged:
            return DeviceError(
                f"{waited}: {damaged:,} came incomplete or damaged. Check `pixel_format`, the "
                "cable, and the network card's packet size and receive buffers."
            )
        if stream.triggered:
            return DeviceError(
                f"{waited}. Check that the interferometer is scanning, and that its trigger "
                f"reaches {self._settings.trigger_source}."
            )
        return DeviceError(f"{waited}. Check its cable and power, and the firewall.")

    def _running(self) -> _Stream:
        if self._stream is None:
            raise DeviceError("The camera is not streaming. Start it before asking for frames.")
        return self._stream

    def _require_open(self) -> None:
        if self._closed:
            raise DeviceError("The camera has been closed. Open it again.")


def _failed(action: str, error: Exception) -> DeviceError:
    return DeviceError(
        f"The camera failed to {action} ({cause(error)}). Check its cable and power."
    )
