"""A tile: one rectangle of pixels in memory, with its signal as measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.errors import FormatError
from kayser.transform import Transform


class Signal(StrEnum):
    """What the numbers in a tile are."""

    ABSORBANCE = "absorbance"
    TRANSMITTANCE = "transmittance"
    PERCENT = "percent"
    COUNTS = "counts"
    SINGLE_BEAM = "single-beam"
    INTERFEROGRAM = "interferogram"


class Window(msgspec.Struct, frozen=True, gc=False):
    """A rectangle of a region's pixels. Row 0 is at the top."""

    top: int
    left: int
    rows: int
    columns: int

    @property
    def bottom(self) -> int:
        return self.top + self.rows

    @property
    def right(self) -> int:
        return self.left + self.columns

    @property
    def pixels(self) -> int:
        return self.rows * self.columns

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlaps(self, other: "Window") -> bool:
        rows_meet = self.top < other.bottom and other.top < self.bottom
        return rows_meet and self.left < other.right and other.left < self.right

    def grown(self, margin: int) -> "Window":
        """It may reach outside the region."""
        top, left = self.top - margin, self.left - margin
        return Window(top, left, self.rows + 2 * margin, self.columns + 2 * margin)

    def overlap(self, other: "Window") -> "Window":
        """What lies in both, which may be nothing."""
        if not self.overlaps(other):
            return Window(0, 0, 0, 0)
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, bottom - top, right - left)

    def part_in(self, other: "Window") -> tuple[slice, slice]:
        """Which of its own rows and columns lie in a window that overlaps it."""
        rows = slice(max(other.top - self.top, 0), other.bottom - self.top)
        return rows, slice(max(other.left - self.left, 0), other.right - self.left)

    def place(self, whole: NDArray[Any] | None, part: NDArray[Any] | None) -> None:
        """Copy values whose last axis is its pixels into a map of the region, if there are both."""
        if whole is not None and part is not None:
            whole[..., *self.slices] = part.reshape(*part.shape[:-1], *self.shape)


@dataclass(frozen=True)
class Calibration:
    """What turns counts I into transmittance: (I − dark) / (background − background_dark)."""

    dark: NDArray[np.float32]  # pixels
    background: NDArray[Any]  # bands × pixels
    background_dark: NDArray[np.float32]  # pixels
    full_scale: float  # counts at which the detector saturates


@dataclass(frozen=True)
class Tile:
    """Values are bands × pixels, bands ascending and pixels row by row, with any strides."""

    values: NDArray[Any]
    signal: Signal = Signal.ABSORBANCE
    calibration: Calibration | None = None  # present exactly when the signal is counts

    @property
    def pixels(self) -> int:
        return int(self.values.shape[1])

    def bands(self, bands: slice) -> "Tile":
        """A view of some of the bands."""
        if (held := self.calibration) is None:
            return Tile(self.values[bands], self.signal)
        cut = Calibration(held.dark, held.background[bands], held.background_dark, held.full_scale)
        return Tile(self.values[bands], self.signal, cut)

    def take(self, pixels: NDArray[np.intp]) -> "Tile":
        """A copy of some of the pixels."""
        if (held := self.calibration) is None:
            return Tile(_columns(self.values, pixels), self.signal)
        taken = Calibration(
            held.dark[pixels],
            _columns(held.background, pixels),
            held.background_dark[pixels],
            held.full_scale,
        )
        return Tile(_columns(self.values, pixels), self.signal, taken)


@dataclass(frozen=True, eq=False)
class Background:
    """The interferograms of a blank field. Tiles that share this object share its transform."""

    load: Callable[[], NDArray[Any]]  # points × pixels
    transform: Transform
    full_scale: float = math.inf


@dataclass(frozen=True)
class Interferograms:
    """A tile that is still to be transformed. Values are points × pixels, with any strides."""

    values: NDArray[Any]
    transform: Transform
    background: Background
    background_pixels: NDArray[np.intp]  # the one that serves each of the tile's pixels
    full_scale: float = math.inf


def serving_pixels(blank: tuple[int, ...], sample: tuple[int, ...]) -> NDArray[np.intp]:
    """Which pixel of a background or dark frame serves each pixel of a sample's rows × columns.

    A side of 1 is repeated, as for a line or a point detector that was moved along it.
    """
    if len(blank) != 2 or any(b not in (1, s) for b, s in zip(blank, sample, strict=True)):
        raise FormatError(
            f"A background of {' × '.join(map(str, blank))} pixels does not fit a sample of "
            f"{sample[0]} × {sample[1]}: each side must be the sample's, or 1."
        )
    return np.broadcast_to(np.arange(math.prod(blank)).reshape(blank), sample).ravel()


def _columns(values: NDArray[Any], pixels: NDArray[np.intp]) -> NDArray[Any]:
    # `take` is the quicker on frames, but first copies the whole of any other layout.
    if values.flags.c_contiguous:
        return values.take(pixels, axis=1)
    if values[::-1].flags.c_contiguous:
        return values[::-1].take(pixels, axis=1)[::-1]
    return values.T[pixels].T
