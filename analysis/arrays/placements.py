"""Every way to lay a sheet over the places at which cores were found."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Place = tuple[int, int]

OUTSIDE, EMPTY, UNSURE = -3, -2, -1  # in a laid-out sheet; entries count from 0
_MOST_SPACINGS = 256


@dataclass(frozen=True)
class Lines:
    """The rows in which cores were found, or equally the columns."""

    numbers: Indices
    of_core: Indices  # indices into `numbers`
    steps: tuple[range, ...]  # how far each line may be from the next, on the sheet

    @classmethod
    def of(cls, numbers: Indices, uneven_after: Collection[int]) -> "Lines":
        """A line without cores may be lost from the section, or be a gap between sectors."""
        lines, of_core = np.unique(numbers, return_inverse=True)
        pairs = itertools.pairwise(lines.tolist())
        steps = tuple(range(1, b - a + 1 + (a in uneven_after)) for a, b in pairs)
        return cls(lines, of_core, steps)

    @property
    def is_too_open(self) -> bool:
        return math.prod(map(len, self.steps)) > _MOST_SPACINGS

    def maps(self, size: int, pins: Mapping[int, int], slack: int) -> Indices:
        """Ways × lines: the sheet's line for each, or −1 outside it. `pins` fix some, by core.

        Ways that leave over `slack` more cores outside than they must are dropped.
        """
        spaced = np.array([np.cumsum((0, *steps)) for steps in itertools.product(*self.steps)])
        offsets = np.arange(-spaced.max(), size)
        maps = (spaced + offsets[:, None, None]).reshape(-1, len(self.numbers))
        maps[(maps < 0) | (maps >= size)] = -1
        for core, line in pins.items():
            maps = maps[maps[:, self.of_core[core]] == line]
        outside = (maps < 0) @ np.bincount(self.of_core)
        return np.unique(maps[outside <= outside.min(initial=len(self.of_core)) + slack], axis=0)


class Placements:
    """Those of one orientation. A misfit is a core where the sheet has none."""

    def __init__(
        self, laid: Indices, axes: tuple[Lines, Lines], pins: Mapping[int, Place], slack: int
    ) -> None:
        self._axes = rows, columns = axes
        self._laid = np.pad(laid, (0, 1), constant_values=OUTSIDE)
        self._down, self._across = (
            axis.maps(laid.shape[i], {core: place[i] for core, place in pins.items()}, slack)
            for i, axis in enumerate(axes)
        )
        found = np.zeros((len(columns.numbers), len(rows.numbers)), np.float32)
        found[columns.of_core, rows.of_core] = 1
        bare, each = (self._laid < UNSURE).astype(np.float32), np.arange(len(found))
        misfits = [(found @ bare[down])[each, self._across].sum(axis=1) for down in self._down]
        self._misfits = np.reshape(misfits, (len(self._down), len(self._across)))

    @property
    def fewest(self) -> float:
        return float(self._misfits.min(initial=math.inf))

    def within(self, misfits: float) -> Iterator[Indices]:
        """For each placement with at most so many, what lies under every core."""
        rows, columns = self._axes
        for down, across in np.argwhere(self._misfits <= misfits):
            yield self._laid[self._down[down][rows.of_core], self._across[across][columns.of_core]]
