"""Areas in stage coordinates, and how a detector's pixels lie on the stage."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.drivers.devices import Position
from kayser.errors import ConfigError

Points = NDArray[np.float64]  # n × 2

_CIRCLE_SIDES = 256
# In cells: an outline that only grazes a cell, as rounding makes it do, does not claim it.
_GRAZE = 1e-6


class Rectangle(msgspec.Struct, frozen=True, tag="rectangle", tag_field="shape"):
    corner_um: Position
    opposite_um: Position

    def outline_um(self) -> Points:
        (x0, y0), (x1, y1) = self.corner_um, self.opposite_um
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], np.float64)


class Circle(msgspec.Struct, frozen=True, tag="circle", tag_field="shape"):
    centre_um: Position
    diameter_um: float

    def outline_um(self) -> Points:
        """A polygon whose sides touch the circle from outside."""
        if not self.diameter_um > 0:
            raise ConfigError("A circle's diameter must be above zero.")
        angles = (np.arange(_CIRCLE_SIDES) + 0.5) * 2 * np.pi / _CIRCLE_SIDES
        reach_um = self.diameter_um / 2 / math.cos(np.pi / _CIRCLE_SIDES)
        around = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.asarray(self.centre_um + reach_um * around)


class Polygon(msgspec.Struct, frozen=True, tag="polygon", tag_field="shape"):
    vertices_um: tuple[Position, ...]

    def outline_um(self) -> Points:
        return np.array(self.vertices_um, np.float64).reshape(-1, 2)


Area = Rectangle | Circle | Polygon


@dataclass(frozen=True)
class Mounting:
    """Columns run at `rotation_deg` from the stage's x axis towards its y axis.

    Rows run a quarter turn further on, or a quarter turn back if `mirrored`.
    """

    pixel_size_um: float
    rotation_deg: float = 0.0
    mirrored: bool = False

    @property
    def matrix(self) -> Points:
        """From a step in (columns, rows) to one in stage (x, y)."""
        angle = math.radians(self.rotation_deg)
        cosine, sine, hand = math.cos(angle), math.sin(angle), -1 if self.mirrored else 1
        turn: Points = np.array([[cosine, -hand * sine], [sine, hand * cosine]])
        return self.pixel_size_um * turn

    @classmethod
    def nearest_to(cls, matrix: Points) -> "Mounting":
        """The scale, turn and mirror that come closest to a measured `matrix`."""
        mirrored = bool(np.linalg.det(matrix) < 0)
        (a, b), (c, d) = matrix * [1, -1 if mirrored else 1]
        return cls(math.hypot(a + d, c - b) / 2, math.degrees(math.atan2(c - b, a + d)), mirrored)


def cells_touched(outline: Points, row: int, columns: int) -> NDArray[np.bool_]:
    """Which unit cells of one row a polygon reaches into. Its points are (column, row)."""
    top, bottom, middle = row + _GRAZE, row + 1 - _GRAZE, row + 0.5
    (x0, y0), (x1, y1) = outline.T, np.roll(outline, -1, axis=0).T
    flat = y0 == y1
    slope = (x1 - x0) / np.where(flat, 1, y1 - y0)
    # A cell is reached if an edge passes through it, or else if its middle line is inside.
    near = (np.maximum(y0, y1) > top) & (np.minimum(y0, y1) < bottom)
    ends = [x + slope * (np.clip(y, top, bottom) - y) for x, y in ((x0, y0), (x1, y1))]
    crossings = np.sort((x0 + slope * (middle - y0))[(y0 <= middle) != (y1 <= middle)])
    spans = np.vstack([np.sort(np.column_stack(ends)[near]), crossings.reshape(-1, 2)])
    touched = np.zeros(columns, bool)
    for left, right in spans.tolist():
        touched[math.floor(left + _GRAZE) : math.ceil(right - _GRAZE)] = True
    return touched
