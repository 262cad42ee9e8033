"""The survey as a grey picture, in which a person can find A1 before any core is measured."""

import io
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kayser.drivers.planning.plan import Canvas
from kayser.files.durable import write_atomically

FILE_NAME = "survey.png"

_LONGEST_SIDE = 1024
_DARKEST_PERCENTILE = 99.5
_FAINTEST = 0.2  # absorbance, so that bare substrate is not stretched into tissue


class SurveyPicture:
    def __init__(self, canvas: Canvas, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._sides = np.array([canvas.rows, canvas.columns])
        self._step = step_for(canvas.rows, canvas.columns)
        self._heights = np.zeros(-(-self._sides // self._step), np.float32)

    def add(self, corner: NDArray[np.intp], heights: NDArray[np.float32], cell: int) -> None:
        """A field that is smaller than a `cell` stands for all of it. A later look prevails."""
        spare = np.maximum(cell - np.array(heights.shape), 0)
        first, end = corner - spare // 2, corner + heights.shape + (spare + 1) // 2
        down, across = (
            np.arange(max(0, -(-low // self._step)), min(count, -(-high // self._step)))
            for low, high, count in zip(first, end, self._heights.shape, strict=True)
        )
        rows, columns = (
            (lines * self._step - start).clip(0, side - 1)
            for lines, start, side in zip((down, across), corner, heights.shape, strict=True)
        )
        self._heights[np.ix_(down, across)] = np.nan_to_num(heights[np.ix_(rows, columns)])

    def save(self) -> None:
        darkest = max(float(np.percentile(self._heights, _DARKEST_PERCENTILE)), _FAINTEST)
        with suppress(OSError):  # a night does not fail for want of it
            write_atomically(self._path, as_png(self._heights / darkest))


def step_for(rows: int, columns: int) -> int:
    return math.ceil(max(rows, columns) / _LONGEST_SIDE)


def as_png(darkness: NDArray[np.floating]) -> bytes:
    grey = 255 - 200 * darkness.clip(0, 1)
    Image.fromarray(grey.astype(np.uint8)).save(content := io.BytesIO(), "png")
    return content.getvalue()
