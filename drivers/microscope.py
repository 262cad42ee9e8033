"""What the daemon needs of a microscope, and the plan that tells it where to look."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.tile import Window

Position = tuple[float, float]  # stage x and y in µm; columns grow with x, and rows with y


@dataclass(frozen=True, eq=False)
class Optics:
    rows: int
    columns: int
    pixel_size_um: float
    wavenumber: Axis  # in the order of a sweep
    full_scale: int  # counts


class Microscope(Protocol):
    """A microscope that images one field at a time, one frame for each band."""

    @property
    def optics(self) -> Optics: ...

    def move_to(self, position_um: Position) -> None:
        """Return once this point is at the centre of the field."""

    def dark_frame(self) -> NDArray[np.float32]:
        """The mean of several frames with the source off."""

    def sweep(self) -> Iterator[NDArray[np.uint16]]:
        """Yield a frame for each wavenumber."""


@dataclass(frozen=True)
class Raster:
    """A grid of fields, edge to edge from the stage's origin, and a clean spot for backgrounds."""

    name: str
    tile_rows: int
    tile_columns: int
    background_um: Position
    background_age_s: float = 20 * 60

    def fields(self, optics: Optics) -> Iterator[tuple[Window, Position]]:
        """Each field's pixels and centre, in a serpentine."""
        for row in range(self.tile_rows):
            for column in range(self.tile_columns)[:: -1 if row % 2 else 1]:
                window = Window(
                    row * optics.rows, column * optics.columns, optics.rows, optics.columns
                )
                centre = (window.left + window.columns / 2, window.top + window.rows / 2)
                yield window, (centre[0] * optics.pixel_size_um, centre[1] * optics.pixel_size_um)


@dataclass(frozen=True)
class Scan:
    """A microscope with a slide on it, and the plan for that slide."""

    microscope: Microscope
    plan: Raster
    source: str  # names both; a run is resumed only by a scan with the same text
    notes: tuple[str, ...] = ()
