"""A small picture of the field at the laser's present wavenumber, while the sweep goes on."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.protocol.messages import Preview
from kayser.tile import Window

Frame = NDArray[Any]

_LONGEST_SIDE = 160
_EVERY_S = 0.25
_LEAST_CONTRAST = 0.2  # absorbance; so that a bare field does not show its noise as structure


class Previewer:
    """Passes frames through, keeping a thinned background and publishing the sample against it."""

    def __init__(self, wavenumber: Axis, publish: Callable[[Preview], None]) -> None:
        self._wavenumber, self._publish = wavenumber, publish
        self._background: list[Frame] = []

    def background(self, frames: Iterable[Frame], dark: Frame) -> Iterator[Frame]:
        self._background = []
        for frame in frames:
            self._background.append(_light(frame, dark).astype(np.float16))
            yield frame

    def sample(self, frames: Iterable[Frame], dark: Frame, window: Window) -> Iterator[Frame]:
        due_s = 0.0
        for band, frame in enumerate(frames):
            yield frame
            if time.monotonic() >= due_s:
                due_s = time.monotonic() + _EVERY_S
                absorbance = np.log10(self._background[band] / _light(frame, dark))
                low, high = np.percentile(absorbance, [1, 99])
                grey = 255 * (
                    1 - np.clip((absorbance - low) / max(high - low, _LEAST_CONTRAST), 0, 1)
                )
                wavenumber_cm1 = float(self._wavenumber[band])
                self._publish(
                    Preview(window, wavenumber_cm1, grey.shape[1], grey.astype(np.uint8).tobytes())
                )


def _light(frame: Frame, dark: Frame) -> Frame:
    step = math.ceil(max(frame.shape) / _LONGEST_SIDE)
    return np.asarray(np.clip(frame[::step, ::step] - dark[::step, ::step], 1, 65_000))
