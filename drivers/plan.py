"""A plan is frozen data. With a detector's geometry it expands into tiles and stage positions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from kayser.drivers.devices import Position
from kayser.drivers.geometry import Area, Mounting, Points, cells_touched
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


def lay_out(area: Area, mounting: Mounting, field_rows: int, field_columns: int) -> Layout:
    """Cover an area with fields, in a serpentine along the detector's own axes.

    Following the detector rather than the stage makes fields meet edge to edge at any rotation.
    """
    outline_um = area.outline_um()
    if len(outline_um) < 3 or not np.isfinite(outline_um).all():
        raise ConfigError("An area needs at least three corners, all finite.")
    to_stage = mounting.matrix * [field_columns, field_rows]
    outline = outline_um @ np.linalg.inv(to_stage).T
    origin = outline.min(axis=0)
    outline -= origin
    columns, rows = (max(1, math.ceil(round(extent, 6))) for extent in outline.max(axis=0).tolist())
    if rows * columns > MAX_FIELDS:
        raise ConfigError(
            f"The area spans {rows:,} × {columns:,} fields, and the limit is {MAX_FIELDS:,}. "
            "Positions and sizes are in µm."
        )
    longest = MAX_FIELDS_PER_TILE if field_columns == 1 else 1
    steps = []
    for row in range(rows):
        backward = bool(row % 2)
        runs = list(_runs(cells_touched(outline, row, columns), longest))
        for cells in reversed(runs) if backward else runs:
            centres = np.column_stack([np.array(cells), np.full(len(cells), row)]) + 0.5 + origin
            window = Window(
                row * field_rows,
                cells.start * field_columns,
                field_rows,
                len(cells) * field_columns,
            )
            steps.append(Step(window, centres @ to_stage.T, backward))
    if not steps:
        raise ConfigError("The area is empty: give it a width and a height.")
    return Layout(rows * field_rows, columns * field_columns, steps)


def _runs(touched: np.typing.NDArray[np.bool_], longest: int) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(touched, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        for first in range(start, stop, longest):
            yield range(first, min(first + longest, stop))
