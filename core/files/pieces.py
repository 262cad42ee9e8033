"""The pieces of a vendor's image: rows of a raw cube, or whatever a reader decodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from kayser.errors import FormatError
from kayser.files.raw import RawCube, Stamp, require_narrow
from kayser.files.turning import AS_STORED, Turn
from kayser.tile import Background, Interferograms, Signal, Tile, Window
from kayser.transform import Transform


@dataclass(frozen=True)
class FileBackground:
    """A cube of interferograms, which serves each cube of its shape pixel for pixel."""

    cube: RawCube
    transform: Transform

    @cached_property
    def shared(self) -> Background:
        load = partial(self.cube.read_pixels, 0, self.cube.rows, slice(None))
        return Background(load, self.transform)


@dataclass(frozen=True, slots=True)
class FilePiece:
    """The rows of a raw cube from `first_row` on, turned, and placed at `window`."""

    window: Window
    cube: RawCube
    signal: Signal
    first_row: int = 0
    background: FileBackground | None = None  # present exactly when the signal is interferograms
    turn: Turn = AS_STORED

    @property
    def stamps(self) -> dict[Path, Stamp]:
        return {Path(self.cube.path): self.cube.stamp}

    def load(self, bands: slice) -> Tile | Interferograms:
        return self.turn.pixels(self._stored(bands), self.window)

    def _stored(self, bands: slice) -> Tile | Interferograms:
        rows, _ = self.turn.sides(self.window.shape)
        if self.background is None:
            return Tile(self.cube.read_pixels(self.first_row, rows, bands), self.signal)
        values = self.cube.read_pixels(self.first_row, rows, slice(None))
        served = self.first_row * self.cube.columns + np.arange(self.window.pixels)
        return Interferograms(values, self.background.transform, self.background.shared, served)


def pieces_of(
    cube: RawCube,
    signal: Signal,
    top: int = 0,
    left: int = 0,
    background: FileBackground | None = None,
) -> list[FilePiece]:
    """A cube as pieces, with its top left pixel at (`top`, `left`)."""
    require_narrow(cube)
    return [
        FilePiece(Window(top + strip.top, left, *strip.shape), cube, signal, strip.top, background)
        for strip in cube.strips()
    ]


@dataclass(frozen=True)
class DecodedPiece:
    """Spectra that are not one cube of numbers in one file, so that a run keeps a copy of them."""

    window: Window
    read: Callable[[slice], Tile | Interferograms]
    stamps: Mapping[Path, Stamp]
    turn: Turn = AS_STORED
    growing: bool = False  # files that are still to come would make it larger

    def load(self, bands: slice) -> Tile | Interferograms:
        stored = self.read(bands)
        for path, stamp in self.stamps.items():
            if Stamp.of(path.stat()) != stamp:
                raise FormatError(f"{path} has changed since it was opened.")
        return self.turn.pixels(stored, self.window)
