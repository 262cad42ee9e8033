"""Rows and columns for the centres of a tissue microarray's cores.

The centres are gathered into rows and into columns, each a gently bent line with an offset of its
own, so that a wide gap between sectors disturbs nothing. The gaps then number the lines.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from kayser.analysis.cores.lines import Lines, Values, find_lines
from kayser.analysis.cores.rivals import rival_doubts
from kayser.errors import ConfigError
from kayser.files.runs.journal import Doubt

_MOST_SHEAR_DEG = 10
_SURE_ROTATION_DEG = 38
_STRICTER_AT_ENDS = 1.25
_MOST_SCATTER = 0.22  # in pitches; cores that stray by up to a fifth along both axes give 0.16


@dataclass(frozen=True)
class Grid:
    """Call it with a row and a column for the centre of that place, be it empty or outside."""

    lines: tuple[Lines, Lines]  # rows, then columns
    axes: Values  # its columns are the directions in which row and column numbers rise
    origin: Values

    @property
    def pitches(self) -> tuple[float, float]:
        """From row to row, and from column to column."""
        return self.lines[0].pitch, self.lines[1].pitch

    def __call__(self, row: float, column: float) -> tuple[float, float]:
        rows, columns = self.lines
        straight = np.array([rows.offset(row), columns.offset(column)])
        at = straight
        for _ in range(4):
            at = straight + np.concatenate([rows.bend(at[None]), columns.bend(at[None, ::-1])])
        down, across = self.origin + self.axes @ at
        return float(down), float(across)


@dataclass(frozen=True)
class Numbering:
    places: dict[int, tuple[int, int]]  # by index of the centre, row by row; doubtful ones lack
    rows: int
    columns: int
    grid: Grid
    doubts: tuple[Doubt, ...]


def fit_grid(centres: ArrayLike, diameter: float | None = None) -> Numbering | None:
    """Number n × (down, right) positions, or give None if they form no grid.

    Both axes and `diameter` share one unit. The diameter shows whether unseen rows would fit
    between those seen; without it, cores are taken to be two thirds of their spacing across.
    """
    points = np.asarray(centres, np.float64)
    if points.size and (points.shape[1:] != (2,) or not np.isfinite(points).all()):
        raise ConfigError("Each core's position must be two finite numbers. Check the positions.")
    distinct = np.unique(points, axis=0)
    if len(distinct) < 2:
        return None
    spacing = float(np.median(KDTree(distinct).query(distinct, 2)[0][:, 1]))
    diameter = diameter or spacing / 1.5
    steps = _steps(distinct)
    axes, aslope = _directions(steps, min(spacing, 2.5 * diameter))
    origin = np.median(points, axis=0)
    onto_axes = np.linalg.inv(axes).T.astype(np.float64)
    at = (points - origin) @ onto_axes
    pitches = _pitches(steps @ onto_axes, spacing)

    # A lone core beside the grid and out of step with it marks the block's orientation.
    inside = np.arange(len(points))
    while True:
        rows, row, row_miss = find_lines(at[inside], pitches[0])
        columns, column, column_miss = find_lines(at[inside, ::-1], pitches[1])
        marker = rows.is_marker(row, column_miss) | columns.is_marker(column, row_miss)
        if not marker.any() or len(inside) - marker.sum() < 5:
            break
        inside = inside[~marker]

    # Lines are least certain at their ends, so less is forgiven there.
    miss = np.maximum(
        row_miss * np.where(np.isin(column, (0, columns.count - 1)), _STRICTER_AT_ENDS, 1),
        column_miss * np.where(np.isin(row, (0, rows.count - 1)), _STRICTER_AT_ENDS, 1),
    )
    places, left_out = _claims(np.column_stack([row, column]), miss)
    uneven = rows.uneven_gaps(0) + columns.uneven_gaps(1)
    if not _is_grid(rows, columns, len(places), len(points), len(uneven)):
        return None
    doubts = [*map(Doubt, aslope + left_out), *uneven]
    doubts += rows.doubts(0, columns, diameter) + columns.doubts(1, rows, diameter)
    grid = Grid((rows, columns), axes, origin)
    aslant = abs(axes[0, 1]) + abs(axes[1, 0]) > 2 * np.sin(np.radians(4)) or miss.max() > 0.6
    rivals = rival_doubts(
        at[inside[list(places)]],
        np.array(list(places.values())),
        np.array(grid.pitches),
        diameter,
        bool(aslant),
    )
    numbered = {int(inside[index]): place for index, place in places.items()}
    return Numbering(numbered, rows.count, columns.count, grid, (*doubts, *map(Doubt, rivals)))


def _steps(points: Values) -> Values:
    """Points × neighbours × (down, right)."""
    neighbours = KDTree(points).query(points, min(len(points), 21))[1][:, 1:]
    return np.asarray(points[neighbours] - points[:, None])


def _directions(steps: Values, spacing: float) -> tuple[Values, list[str]]:
    """The two directions, nearly square to each other, along which most near neighbours lie."""
    down, right = steps[:: len(steps) // 150 + 1].reshape(-1, 2).T
    angles = np.radians(np.arange(-55, 56))
    sine, cosine = np.sin(angles)[:, None], np.cos(angles)[:, None]
    weights = spacing / np.maximum(np.hypot(down, right), spacing)
    along_rows, along_columns = (
        np.exp(-0.5 * (aside / (0.2 * spacing)) ** 2) @ weights
        for aside in (down * cosine - right * sine, right * cosine + down * sine)
    )
    shear = np.degrees(angles[:, None] - angles)
    rotation = np.degrees(angles[:, None] + angles) / 2
    allowed = (abs(shear) <= _MOST_SHEAR_DEG) & (abs(rotation) <= 45)
    support = (along_rows[:, None] + along_columns) * allowed * (1 - (shear / 40) ** 2)
    best = np.unravel_index(support.argmax(), support.shape)
    turned = abs(rotation - rotation[best])
    rival = support[(turned > 22) & (abs(rotation) < _SURE_ROTATION_DEG)].max()
    doubts = []
    if abs(rotation[best]) > _SURE_ROTATION_DEG:
        doubts.append(
            f"The grid is turned by {abs(rotation[best]):.0f}°, so rows may be taken for columns."
        )
    elif rival > 0.75 * support[best]:
        doubts.append("The cores line up in several directions, so rows may be diagonals.")
    of_rows, of_columns = angles[list(best)]
    axes = [[np.cos(of_columns), np.sin(of_rows)], [-np.sin(of_columns), np.cos(of_rows)]]
    return np.array(axes), doubts


def _pitches(steps: Values, spacing: float) -> Values:
    """Roughly, from each core's next neighbour in its column and in its row."""
    pitches = []
    for along, aside in (steps.T, steps.T[::-1]):
        nearest = np.where(
            (abs(aside) < 0.5 * spacing) & (along > 0.5 * spacing), along, np.inf
        ).min(0)
        nearest = nearest[np.isfinite(nearest)]
        if not nearest.size:
            nearest = np.array([spacing])
        pitches.append(nearest[nearest <= 1.45 * np.quantile(nearest, 0.25)].mean())
    return np.asarray(np.minimum(pitches, 1.6 * min(pitches)), np.float64)


def _claims(places: NDArray[np.intp], miss: Values) -> tuple[dict[int, tuple[int, int]], list[str]]:
    """The places that one core claims beyond doubt, and what is wrong with the others."""
    claims: dict[tuple[int, int], list[int]] = {}
    for index, (row, column) in enumerate(places.tolist()):
        claims.setdefault((row, column), []).append(index)
    sure, doubts = {}, []
    for (row, column), claimants in sorted(claims.items()):
        name = f"r{row + 1}c{column + 1}"
        near = [index for index in claimants if miss[index] <= 1]
        if len(near) < len(claimants):
            doubts.append(f"A core near {name} lies between places, and is left out.")
        if len(near) > 1:
            doubts.append(f"{len(near)} cores claim {name}, and are left out.")
        elif near:
            sure[near[0]] = (row, column)
    return sure, doubts


def _is_grid(rows: Lines, columns: Lines, placed: int, found: int, uneven_gaps: int) -> bool:
    """Any scatter of points falls into lines, but loosely, unevenly and with most places empty."""
    filled = placed / (len(rows.numbers) * len(columns.numbers))
    faults = found - placed + uneven_gaps
    if placed < 12:
        least_filled = 0.6 if uneven_gaps else 0.4
    else:
        least_filled = 0.4 if faults > 1 + 0.03 * placed else 0.2
    return (
        placed >= max(2, 0.6 * found)
        and np.hypot(rows.scatter, columns.scatter) < _MOST_SCATTER
        and faults <= 1.5 + (0.25 if filled > 0.7 else 0.15) * placed
        and filled >= least_filled
    )
