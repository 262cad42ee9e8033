"""Choosing the pixels to fit on, by their coordinates alone.

Each pixel's priority is a hash of its row and column, and a sample is the pixels of lowest
priority. So it depends neither on how a region was tiled nor on the order of its tiles. Where
images share a sample, each has a hash of its own, or all would give the same few places.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.preprocessing.program import Program
from kayser.analysis.reasons import Reason
from kayser.image import Source
from kayser.tile import Tile, Window

Priorities = NDArray[np.uint64]
Spectra = NDArray[np.float32]
Pixels = NDArray[np.intp]
Mask = NDArray[np.bool_]
Reader = Callable[[Pixels], tuple[Spectra, Mask]]  # some pixels' spectra, and which are good

_BLANK_PIXELS = 2048
_PAIRS = 8192
_NO_LIMIT = (1 << 64) - 1
BLANK = (Reason.NO_TISSUE, Reason.THIN)  # the reasons of pixels that may be wax alone


class Reservoir:
    """The `size` spectra of lowest priority among all that were offered."""

    def __init__(self, size: int, bands: int) -> None:
        self.size = size
        self.limit = _NO_LIMIT  # no higher priority can still get in
        self._parts = [(np.empty(0, np.uint64), np.empty((0, bands), np.float32))]
        self._count = 0

    def offer(self, priorities: Priorities, spectra: Spectra) -> None:
        self._parts.append((priorities, spectra))
        self._count += len(priorities)
        if self._count > 1.5 * self.size:
            self.contents()

    def merge(self, priorities: Priorities, spectra: Spectra) -> None:
        """Offer another reservoir's contents. Doing so twice changes nothing."""
        held = np.concatenate([part[0] for part in self._parts])
        new = (priorities <= self.limit) & ~np.isin(priorities, held)
        self.offer(priorities[new], spectra if new.all() else spectra[new])

    def contents(self) -> tuple[Priorities, Spectra]:
        """In order of priority, which is a random order."""
        parts = [part for part in self._parts if len(part[0])] or self._parts[:1]
        priorities = np.concatenate([part[0] for part in parts])
        order = np.argsort(priorities, kind="stable")[: self.size]
        if len(parts) == 1 and np.array_equal(order, np.arange(len(priorities))):
            spectra = parts[0][1]
        else:
            spectra = _rows([part[1] for part in parts], order)
        self._parts, self._count = [(priorities[order], spectra)], len(order)
        if len(order) == self.size > 0:
            self.limit = int(priorities[order[-1]])
        return self._parts[0]

    def fill(self, candidates: Pixels, priorities: Priorities, read: Reader) -> None:
        """Offer the good ones among some pixels, reading only those that might get in."""
        candidates, found = candidates[priorities[candidates] <= self.limit], 0
        # A closer look rejects some candidates, so a second round may be needed.
        while candidates.size and found < self.size:
            count = min(candidates.size, max(self.size - found, self.size // 8, 64))
            order = np.argpartition(priorities[candidates], count - 1)
            chosen, candidates = np.sort(candidates[order[:count]]), candidates[order[count:]]
            spectra, good = read(chosen)
            self.offer(priorities[chosen[good]], spectra if good.all() else spectra[good])
            found += int(good.sum())


@dataclass(frozen=True)
class Sample:
    """Absorbance of kept pixels and, where they are wanted, of blank ones and of neighbours."""

    program: Program
    seed: int
    tissue: Reservoir
    blank: Reservoir
    pairs: Reservoir  # two spectra end to end

    @classmethod
    def empty(
        cls, program: Program, size: int, seed: int, blank_size: int = _BLANK_PIXELS
    ) -> "Sample":
        bands = program.wavenumber.size
        blank = Reservoir(blank_size if program.wants_blank else 0, bands)
        pairs = Reservoir(_PAIRS if program.wants_neighbours else 0, 2 * bands)
        return cls(program, seed, Reservoir(size, bands), blank, pairs)

    @property
    def reservoirs(self) -> tuple[Reservoir, ...]:
        return self.tissue, self.blank, self.pairs

    def needs(self, window: Window, rank: int) -> bool:
        """Whether any of a tile's pixels could get in. In a large cohort, few tiles' can."""
        limit = max(reservoir.limit for reservoir in self.reservoirs if reservoir.size)
        return limit == _NO_LIMIT or bool(pixel_priorities(window, self.seed, rank).min() <= limit)

    def fitted_program(self) -> Program:
        """The program with whatever it learns settled on this sample, which must hold tissue."""
        pairs = self.pairs.contents()[1].reshape(-1, 2, self.program.wavenumber.size)
        return self.program.fit(self.tissue.contents()[1], self.blank.contents()[1], None, pairs)

    def draw(self, tile: Tile, window: Window, among: Mask | None = None, rank: int = 0) -> None:
        """Offer a tile's pixels, or only those `among`. `rank` is its image's, from `ranks`.

        The tile holds the program's bands.
        """

        def read(chosen: Pixels, wanted: Sequence[int] = (0,)) -> tuple[Spectra, Mask]:
            spectra = np.empty((len(chosen), self.program.wavenumber.size), np.float32)
            return spectra, np.isin(self.program.test(tile, chosen, spectra), wanted)

        def read_pairs(starts: Pixels) -> tuple[Spectra, Mask]:
            spectra, good = read(np.column_stack([starts, starts + 1]).ravel())
            return spectra.reshape(len(starts), -1), good[::2] & good[1::2]

        gate = self.program.gate
        first_look = gate.test(tile.bands(gate.bands))
        priorities, passed = pixel_priorities(window, self.seed, rank), first_look == Reason.NONE
        if among is not None:
            passed &= among
        self.tissue.fill(np.flatnonzero(passed), priorities, read)
        if self.blank.size:
            # A tissue mask that comes later in the recipe is no part of the first look.
            masks = any(getattr(s, "reason", None) in BLANK for s in gate.stages)
            maybe = np.flatnonzero(np.isin(first_look, BLANK) if masks else passed)
            self.blank.fill(maybe, priorities, lambda chosen: read(chosen, BLANK))
        if self.pairs.size:
            starts = pair_starts(window)
            self.pairs.fill(starts[passed[starts] & passed[starts + 1]], priorities, read_pairs)


def _rows(parts: list[Spectra], order: Pixels) -> Spectra:
    """``np.concatenate(parts)[order]``, with one copy in place of two."""
    places = np.full(sum(map(len, parts)), len(order))  # those left out go to a spare last row
    places[order] = np.arange(len(order))
    rows, first = np.empty((len(order) + 1, parts[0].shape[1]), np.float32), 0
    for part in parts:
        rows[places[first : first + len(part)]] = part
        first += len(part)
    return rows[:-1]


def pair_starts(window: Window) -> Pixels:
    """The pixels that are paired with the next: those of the region's even columns.

    No pair spans two tiles, and tiles of even width lose none. A lone column pairs its rows.
    """
    pixels = np.arange(window.pixels).reshape(window.shape)
    if window.columns == 1:
        return pixels[window.top % 2 : -1 : 2].ravel()
    return pixels[:, window.left % 2 : -1 : 2].ravel()


def ranks(images: Sequence[tuple[str, Source | None]]) -> list[int]:
    """Each one's place by name and then path, so that the order given does not matter."""
    keys = [(name, source.path if source else "") for name, source in images]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return sorted(range(len(keys)), key=order.__getitem__)


def pixel_priorities(window: Window, seed: int, rank: int = 0) -> Priorities:
    """The SplitMix64 hash of each pixel's place. It is one-to-one, so no two pixels tie."""
    rows = np.arange(window.top, window.bottom, dtype=np.uint64)
    columns = np.arange(window.left, window.right, dtype=np.uint64)
    state = ((rows[:, None] << 32) | columns).ravel()
    state += ((seed + 1) * 0x9E3779B97F4A7C15 + rank * 0xD1B54A32D192ED03) % (1 << 64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> shift
        state *= multiplier
    state ^= state >> 31
    return state.astype(np.uint64, copy=False)
