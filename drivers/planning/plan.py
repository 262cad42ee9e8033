"""A plan is frozen data. With a detector's geometry it expands into tiles and stage positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from kayser.drivers.devices import Position
from kayser.drivers.planning.geometry import Area, Mounting, Points, cells_touched
from kayser.errors import ConfigError
from kayser.tile import Window

MAX_FIELDS = 1_000_000
# A raster line is cut into tiles of at most this many fields: it bounds what a crash can lose,
# and how long a pause takes to begin.
MAX_FIELDS_PER_TILE = 128


class Plan(msgspec.Struct, frozen=True):
    name: str
    area: Area
    background_um: Position  # a spot of bare substrate
    background_age_s: float = 20 * 60
    focus_um: float | None = None  # None leaves the focus where it is

    def __post_init__(self) -> None:
        if not self.background_age_s >= 0:
            raise ConfigError("A background's age must be a number of seconds, zero or more.")


@dataclass(frozen=True, eq=False)
class Step:
    """One tile: a single field of an array, or a stretch of a raster line."""

    window: Window
    centres_um: Points  # of its fields, from left to right
    backward: bool  # they are measured from right to left

    @property
    def route_um(self) -> list[Position]:
        return [(x, y) for x, y in self.centres_um[:: -1 if self.backward else 1].tolist()]


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    steps: list[Step]


@dataclass(frozen=True)
class Canvas:
    """A run's region, along the detector's own axes, and a whole number of fields each way.

    Following the detector rather than the stage makes fields meet edge to edge at any rotation.
    Pixels are (row, column), where pixel (0, 0) spans 0…1.
    """

    mounting: Mounting
    field: tuple[int, int]  # rows and columns
    origin_um: Position  # of the top left corner
    rows: int
    columns: int

    @classmethod
    def around(cls, area: Area, mounting: Mounting, field: tuple[int, int]) -> Self:
        """With half a field to spare on each side, so that one can be centred anywhere in it."""
        corner, extent = _bounds(area, mounting)
        size = (_fields_over(extent, field) + np.greater(field, 1)) * field
        x_um, y_um = (mounting.matrix @ (corner - (size - extent) / 2)[::-1]).tolist()
        return cls(mounting, field, (x_um, y_um), *map(int, size))

    def to_pixels(self, points_um: ArrayLike) -> Points:
        offsets_um = np.reshape(points_um, (-1, 2)) - self.origin_um
        return np.asarray(offsets_um @ np.linalg.inv(self.mounting.matrix).T)[:, ::-1]

    def to_stage(self, points: ArrayLike) -> Points:
        offsets_um = np.reshape(points, (-1, 2))[:, ::-1] @ self.mounting.matrix.T
        return np.asarray(offsets_um + self.origin_um)

    @property
    def fields_per_tile(self) -> int:
        return MAX_FIELDS_PER_TILE if self.field[1] == 1 else 1

    def steps(self, tops: ArrayLike, lefts: ArrayLike, fields: ArrayLike) -> list[Step]:
        """For each top left pixel, a tile of that many fields side by side, run forwards."""
        rows, columns = self.field
        tiles = np.column_stack(np.broadcast_arrays(tops, lefts, fields)).astype(np.intp)
        ends = np.cumsum(counts := tiles[:, 2])
        centres = np.repeat(tiles[:, :2] + np.divide(self.field, 2), counts, axis=0)
        centres[:, 1] += (np.arange(len(centres)) - np.repeat(ends - counts, counts)) * columns
        centres_um = self.to_stage(centres)
        return [
            Step(Window(top, left, rows, count * columns), centres_um[end - count : end], False)
            for (top, left, count), end in zip(tiles.tolist(), ends.tolist(), strict=True)
        ]


def lay_out(area: Area, mounting: Mounting, field_rows: int, field_columns: int) -> Layout:
    """Cover an area with fields, in a serpentine from its top left corner."""
    corner, extent = _bounds(area, mounting)
    field = (field_rows, field_columns)
    rows, columns = map(int, _fields_over(extent, field))
    if rows * columns > MAX_FIELDS:
        raise ConfigError(
            f"The area spans {rows:,} × {columns:,} fields, and the limit is {MAX_FIELDS:,}. "
            "Positions and sizes are in µm."
        )
    x_um, y_um = (mounting.matrix @ corner[::-1]).tolist()
    canvas = Canvas(mounting, field, (x_um, y_um), rows * field_rows, columns * field_columns)
    outline = (canvas.to_pixels(area.outline_um()) / field)[:, ::-1]
    steps = []
    for row in range(rows):
        runs = list(_runs(cells_touched(outline, row, columns), canvas.fields_per_tile))
        lefts = [cells.start * field_columns for cells in runs]
        line = canvas.steps(row * field_rows, lefts, [len(cells) for cells in runs])
        steps += [Step(s.window, s.centres_um, True) for s in line[::-1]] if row % 2 else line
    if not steps:
        raise ConfigError("The area is empty: give it a width and a height.")
    return Layout(canvas.rows, canvas.columns, steps)


def _bounds(area: Area, mounting: Mounting) -> tuple[Points, Points]:
    """The area's corner and extent, in rows and columns from the stage's origin."""
    outline_um = area.outline_um()
    if len(outline_um) < 3 or not np.isfinite(outline_um).all():
        raise ConfigError("An area needs at least three corners, all finite.")
    outline = (outline_um @ np.linalg.inv(mounting.matrix).T)[:, ::-1]
    return outline.min(axis=0), np.ptp(outline, axis=0)


def _fields_over(extent: Points, field: tuple[int, int]) -> Points:
    return np.maximum(1, np.ceil(np.round(extent / field, 6)))


def _runs(touched: np.typing.NDArray[np.bool_], longest: int) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(touched, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        for first in range(start, stop, longest):
            yield range(first, min(first + longest, stop))
