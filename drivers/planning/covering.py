"""Few fields, none overlapping, that hold the cores of a tissue microarray.

Each core has a grid of fields to itself, until its fields collide with another's. Then the two
share a grid, and so on. The result stands only if one grid for all cores would not do better.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from kayser.drivers.planning.geometry import Points
from kayser.drivers.planning.plan import Canvas, Step
from kayser.errors import ConfigError

__all__ = ["SCANNED_RADIUS", "Canvas", "Patch", "cover"]

# In core diameters. The margin allows for a core that is not round, or not quite where it was seen.
SCANNED_RADIUS = 0.54

_Integers = NDArray[np.int64]
_SHIFTS = (0, 1, -1, 2, -2, 3, -3, 4)  # of a grid from the centred one, in eighths of a field
_ROUNDS = 8  # of merging; cores that still collide by then are as well off on one grid


@dataclass(frozen=True)
class Patch:
    step: Step
    cores: frozenset[int]  # the discs that it reaches


class _Chords(NamedTuple):
    """Each is the fields of one row of a grid that one disc reaches. They are in pixels."""

    disc: _Integers
    top: _Integers
    left: _Integers
    right: _Integers


def cover(canvas: Canvas, centres_um: ArrayLike, radius_um: float) -> list[Patch]:
    """Tiles inside the canvas that hold every one of its pixels that a disc touches."""
    centres = canvas.to_pixels(centres_um)
    if not (np.isfinite(centres).all() and 0 < radius_um < np.inf):
        raise ConfigError("Cores need finite centres, and a finite radius above zero.")
    if not len(centres):
        return []
    discs = _Discs(canvas, centres, radius_um / canvas.mounting.pixel_size_um)
    groups = np.zeros(len(centres), np.int64)
    chords, fewest = discs.best_grids(groups)
    apart = np.arange(len(centres))
    for _ in range(_ROUNDS):
        candidate, fields = discs.best_grids(apart)
        merged = discs.merged(apart, candidate)
        if merged.max() == apart.max():
            if fields <= fewest:
                groups, chords = apart, candidate
            break
        if not (apart := merged).any():
            break
    return discs.patches(groups, chords)


@dataclass(frozen=True, eq=False)
class _Discs:
    """In pixels. `groups` numbers them from 0, and those of one number share a grid."""

    canvas: Canvas
    centres: Points
    radius: float

    def best_grids(self, groups: _Integers) -> tuple[_Chords, int]:
        """On each group's best grid, which is the centred one unless another takes fewer fields."""
        canvas, count = self.canvas, int(groups.max()) + 1
        fewest, best = np.full(count, np.inf), np.zeros((count, 2), np.int64)
        for offsets in map(np.column_stack, product(*(self._offsets(groups, a) for a in (0, 1)))):
            chords = self._chords(offsets[groups])
            order, added = self._added(groups, chords)
            fields = np.bincount(groups[chords.disc[order]], added, count)
            outside = (chords.top < 0) | (chords.top + canvas.field[0] > canvas.rows)
            outside |= (chords.left < 0) | (chords.right > canvas.columns)
            better = fields < fewest
            better[groups[chords.disc[outside]]] = False
            fewest[better], best[better] = fields[better], offsets[better]
        return self._chords(best[groups]), int(fewest.sum())

    def merged(self, groups: _Integers, chords: _Chords) -> _Integers:
        """The groups, with those joined in which two discs' blocks of fields overlap."""
        field, count = self.canvas.field, int(groups.max()) + 1
        low, high = _spans(chords.disc, np.column_stack([chords.top, chords.left]), len(groups))
        high[:, 0] += field[0]
        np.maximum.at(high[:, 1], chords.disc, chords.right)
        reach = 2 * (self.radius + max(field))
        a, b = KDTree(self.centres).query_pairs(reach, np.inf, output_type="ndarray").T
        meet = ((low[a] < high[b]) & (low[b] < high[a])).all(axis=1)
        links = coo_array((np.ones(meet.sum()), (groups[a[meet]], groups[b[meet]])), (count, count))
        return np.asarray(connected_components(links, directed=False)[1][groups], np.int64)

    def patches(self, groups: _Integers, chords: _Chords) -> list[Patch]:
        width = self.canvas.field[1]
        longest = width * self.canvas.fields_per_tile
        tiles: list[list[int]] = []  # group, top, left and right
        reached: list[set[int]] = []
        order = self._added(groups, chords)[0]
        rows = np.column_stack([groups[chords.disc], *chords])[order].tolist()
        for group, disc, top, left, right in rows:
            line, index = [group, top], len(tiles)
            while index and tiles[index - 1][:2] == line and tiles[index - 1][3] > left:
                index -= 1  # back to the first tile that an earlier chord has laid under this one
            while left < right:
                if index == len(tiles):
                    tiles.append([*line, left, left])
                    reached.append(set())
                tile = tiles[index]
                left = tile[3] = max(tile[3], min(right, tile[2] + longest))
                reached[index].add(disc)
                index += 1
        _, tops, lefts, rights = np.reshape(tiles, (-1, 4)).T
        steps = self.canvas.steps(tops, lefts, (rights - lefts) // width)
        return [Patch(step, frozenset(cores)) for step, cores in zip(steps, reached, strict=True)]

    def _offsets(self, groups: _Integers, axis: int) -> list[_Integers]:
        """For each group, where a grid line might lie. The canvas's own, the last, always fits."""
        size = self.canvas.field[axis]
        low, high = _spans(groups, self.centres[:, [axis]], int(groups.max()) + 1)
        first, last = np.floor(low[:, 0] - self.radius), np.ceil(high[:, 0] + self.radius)
        centred = (first - (first - last) % size // 2).astype(np.int64)
        shifts = dict.fromkeys(shift * size // 8 % size for shift in _SHIFTS)
        return [centred + shift for shift in shifts] + [0 * centred] * (size > 1)

    def _chords(self, offsets: _Integers) -> _Chords:
        canvas, (height, width) = self.canvas, self.canvas.field
        down, across = self.centres.T[..., None]
        first = np.floor(down - self.radius).astype(np.int64)
        first -= (first - offsets[:, :1]) % height
        tops = first + height * np.arange(int(2 * self.radius / height) + 2)
        top, bottom = np.maximum(tops, 0), np.minimum(tops + height, canvas.rows)
        half = np.sqrt(np.maximum(self.radius**2 - (np.clip(down, top, bottom) - down) ** 2, 0))
        left = np.maximum(np.floor(across - half), 0).astype(np.int64)
        right = np.minimum(np.ceil(across + half), canvas.columns).astype(np.int64)
        real = (top < bottom) & (half > 0) & (left < right)
        left -= (left - offsets[:, 1:]) % width
        right += (offsets[:, 1:] - right) % width
        return _Chords(real.nonzero()[0], tops[real], left[real], right[real])

    def _added(self, groups: _Integers, chords: _Chords) -> tuple[_Integers, _Integers]:
        """The chords in reading order, and how many fields each adds to those before it."""
        canvas, (height, width) = self.canvas, self.canvas.field
        line = groups[chords.disc] * (canvas.rows + 2 * height) + chords.top
        start = line * (canvas.columns + 2 * width)
        order = np.argsort(start + chords.left, kind="stable")
        left, right = (start + chords.left)[order], (start + chords.right)[order]
        right = np.maximum.accumulate(right)
        left[1:] = np.maximum(left[1:], right[:-1])
        return order, (right - left) // width


def _spans(labels: _Integers, values: ArrayLike, count: int) -> tuple[Points, Points]:
    """The least and the greatest of each column, for each label."""
    shape = (count, np.shape(values)[1])
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.minimum.at(low, labels, values)
    np.maximum.at(high, labels, values)
    return low, high
