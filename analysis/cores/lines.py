"""The rows of a tissue microarray, or equally its columns.

Positions are n × (across, along): across the lines and along them, from the array's middle.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from kayser.files.runs.journal import Doubt

Values = NDArray[np.float64]

_NOUNS = ("row", "column")  # by axis

# In pitches.
_FARTHEST = 0.36  # a core from its line
_FARTHEST_LOCALLY = 0.4  # a core from where its neighbours put the line
_SURE_SCATTER = 0.15  # cores that stray by up to a fifth give 0.12
_CLOSEST = 0.6  # two lines
_SLACK = 0.2  # a gap with empty lines in it, from a whole number
_SLACK_WITH_ERROR = 0.28  # the same, and two standard errors
_PLAIN_GAPS = (0.75, 1.35)  # between two lines that surely follow each other


@dataclass(frozen=True)
class Lines:
    """Only lines that hold a core are listed."""

    numbers: NDArray[np.intp]
    offsets: Values
    cores: NDArray[np.intp]  # how many each holds
    pitch: float
    scatter: float  # of cores about their lines, as a standard deviation in pitches
    warp: Values  # the weights of `_warp_terms`
    extent: float

    @property
    def count(self) -> int:
        return int(self.numbers[-1]) + 1

    def offset(self, number: float) -> float:
        within = min(max(number, 0), self.count - 1)
        return float(np.interp(within, self.numbers, self.offsets) + (number - within) * self.pitch)

    def bend(self, at: Values) -> Values:
        return _warp_terms(np.clip(at / self.extent, -1.5, 1.5)) @ self.warp

    def is_marker(self, numbers: NDArray[np.intp], miss_along: Values) -> NDArray[np.bool_]:
        """Which cores are alone in an outer line, and out of step with the rest."""
        marker = np.zeros(len(numbers), bool)
        if len(self.numbers) > 1 and np.median(self.cores) > 1.5:
            for end in (0, -1):
                if self.cores[end] == 1:
                    uneven = self._uneven[end]
                    marker |= (numbers == self.numbers[end]) & (uneven | (miss_along > 1))
        return marker

    def uneven_gaps(self, axis: int) -> list[Doubt]:
        doubts, noun = [], _NOUNS[axis]
        for i in np.flatnonzero(self._uneven):
            text = (
                f"The gap after {noun} {self.numbers[i] + 1} is {self._gaps[i]:.1f} times the "
                f"pitch, so the {noun}s beyond it may be misnumbered."
            )
            doubts.append(Doubt(text, "gap", axis, int(self.numbers[i])))
        return doubts

    def doubts(self, axis: int, crossing: "Lines", diameter: float) -> list[Doubt]:
        """What else could make the numbers wrong, though every core lies in its place."""
        doubts, noun = [], _NOUNS[axis]
        steps = np.diff(self.numbers)
        if not steps.size:
            return []
        if self.scatter > _SURE_SCATTER:
            doubts.append(Doubt(f"The cores follow their {noun}s too loosely for sure numbers."))
        if self._may_skip(crossing) and self.pitch > 1.75 * diameter:
            text = f"There is room for empty {noun}s between those that were found."
            doubts.append(Doubt(text, "room", axis))
        of_gap = 1 / self.cores[1:] + 1 / self.cores[:-1]
        of_pitch = of_gap[steps == 1].mean() / np.sum(steps == 1) ** 1.5 if 1 in steps else np.inf
        error = self.scatter * np.sqrt(of_gap + steps**2 * of_pitch)
        unsure = (steps > 1) & (abs(self._gaps - steps) + 2 * error > _SLACK_WITH_ERROR)
        for number in self.numbers[:-1][unsure & ~self._uneven].tolist():
            text = f"Too few cores show how many {noun}s are empty after {noun} {number + 1}."
            doubts.append(Doubt(text, "gap", axis, number))
        for end in (0, -1):
            if self.cores[end] == 1 and (np.median(self.cores) >= 3 or steps[end] > 1):
                text = (
                    f"The only core in {noun} {self.numbers[end] + 1} may be an orientation mark."
                )
                doubts.append(Doubt(text, "lone", axis, int(self.numbers[end])))
        return doubts

    def _may_skip(self, crossing: "Lines") -> bool:
        """Whether so few lines are seen that every other one could be empty by chance."""
        cores, lines = self.cores.sum(), len(self.numbers)
        if len(crossing.numbers) > 1 and self.pitch > 1.6 * crossing.pitch:
            return lines < 6
        vouched_for = len(crossing.numbers) > 2 and self.pitch < 1.2 * crossing.pitch and cores > 5
        return not vouched_for and lines < (4 if cores >= 10 else 7)

    @property
    def _gaps(self) -> Values:
        return np.diff(self.offsets) / self.pitch

    @property
    def _uneven(self) -> NDArray[np.bool_]:
        steps = np.diff(self.numbers)
        plain = (self._gaps > _PLAIN_GAPS[0]) & (self._gaps < _PLAIN_GAPS[1])
        return np.where(steps == 1, ~plain, abs(self._gaps - steps) > _SLACK)


def find_lines(at: Values, rough_pitch: float) -> tuple[Lines, NDArray[np.intp], Values]:
    """The lines, each core's number, and its distance from its line, where 1 is too far."""
    extent = max(float(abs(at).max()), 4 * rough_pitch)
    terms = _warp_terms(at / extent)
    warp = np.zeros(terms.shape[1])
    # Lines are nearly straight over a short stretch, so follow them outwards from the middle.
    reach = max(3 * rough_pitch, float(np.quantile(abs(at[:, 1]), 0.2)))
    reaches = np.geomspace(reach, max(reach, extent), 4)
    for reach in (*reaches, np.inf):
        near = abs(at[:, 1]) <= reach
        straight = at[near, 0] - terms[near] @ warp
        line, offsets = _gather(straight, rough_pitch)
        fitted = abs(straight - offsets[line]) < _FARTHEST * rough_pitch
        warp = _fit_warp(at[near, 0][fitted], terms[near][fitted], line[fitted])
    straight = at[:, 0] - terms @ warp
    line, offsets = _gather(straight, rough_pitch)
    cores, gaps = np.bincount(line), np.diff(offsets)

    pitch = rough_pitch
    if gaps.size:
        single = gaps[gaps <= 1.4 * max(gaps.min(), 0.9 * rough_pitch)]
        pitch = float(
            np.mean(single[abs(single / np.median(single) - 1) < 0.25].tolist() or single)
        )
        if pitch > 1.6 * rough_pitch:
            pitch = max(rough_pitch, pitch / 2)
    # A sector's gap has no empty line in it unless there is nearly room for one.
    steps = np.maximum(np.floor(gaps / pitch + 0.3), 1).astype(np.intp)
    numbers = np.append(0, np.cumsum(steps))
    miss = abs(straight - offsets[line]) / pitch
    # A few cores may lie in line by chance, so they start from a usual scatter.
    scatter = np.sqrt((np.sum(miss**2) + 3 * 0.1**2) / (len(line) - len(offsets) + 3))
    lines = Lines(numbers, offsets, cores, pitch, float(scatter), warp, extent)
    # A warp can bend to take in a core at the array's edge, but the core's neighbours cannot.
    local_miss = _against_neighbours(at, at[:, 0] - offsets[line]) / pitch
    return lines, numbers[line], np.maximum(miss / _FARTHEST, local_miss / _FARTHEST_LOCALLY)


def _against_neighbours(at: Values, aside: Values) -> Values:
    """How much farther each core lies to one side of a straight line than those around it."""
    if len(at) < 7:
        return np.zeros(len(at))
    neighbours = KDTree(at).query(at, 7)[1][:, 1:]
    return np.asarray(abs(aside - aside[neighbours].mean(axis=1)), np.float64)


def _gather(across: Values, pitch: float) -> tuple[NDArray[np.intp], Values]:
    """Each core's line, and the lines' offsets in rising order."""
    distance = (across[:, None] - across) / pitch
    close = abs(distance) < 0.42
    modes = close @ across / close.sum(axis=1)
    density = np.maximum(1 - ((modes[:, None] - across) / (0.42 * pitch)) ** 2, 0).sum(axis=1)
    found = []
    while density.max() > 0:
        found.append(modes[density.argmax()])
        density[abs(modes - found[-1]) < _CLOSEST * pitch] = 0
    line = np.unique(abs(across[:, None] - np.sort(found)).argmin(axis=1), return_inverse=True)[1]
    return line, np.asarray(np.bincount(line, across) / np.bincount(line), np.float64)


def _warp_terms(at: Values) -> Values:
    """Tilt, fan, bow and twist, each scaled to how far it may be expected to go."""
    across, along = at.T
    terms = [along, along * across, along**2, along**2 * across, along**3, along * across**2]
    return np.asarray(np.column_stack(terms) * [2, 0.8, 0.8, 0.4, 0.4, 0.4], np.float64)


def _fit_warp(across: Values, terms: Values, line: NDArray[np.intp]) -> Values:
    """Ridge regression within lines, which leaves each line its own offset."""
    both = np.column_stack([terms, across])
    sums = np.zeros((line.max(initial=0) + 1, both.shape[1]))
    np.add.at(sums, line, both)
    both -= sums[line] / np.bincount(line)[line, None]
    terms, across = both[:, :-1], both[:, -1]
    return np.asarray(
        np.linalg.solve(terms.T @ terms + 0.3 * np.eye(terms.shape[1]), terms.T @ across),
        np.float64,
    )
