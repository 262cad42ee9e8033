"""Drawing pixels from groups of any size, within a fixed time and memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.chosen_pixels import absorbance_at
from kayser.analysis.clustering.kmeans import Labels, Weights
from kayser.analysis.clustering.leaves import apportion
from kayser.analysis.sampling import Spectra, pixel_priorities
from kayser.daemon.inquiry.subject import Subject

_MOST_PIXELS = 1 << 15
_MOST_VALUES = 1 << 24
_MOST_VALUES_READ = 2_000_000_000  # twenty fields of a QCL camera
_FEWEST_OF_A_GROUP = 64

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Drawn:
    """In a random order, which depends on the pixels' places alone."""

    spectra: Spectra
    places: NDArray[np.intp]  # a row and a column for each
    groups: Labels
    totals: Counts  # the pixels of each group, drawn or not

    @property
    def whole(self) -> bool:
        return len(self.groups) == int(self.totals.sum())

    @property
    def weights(self) -> Weights:
        """How many pixels each stands for."""
        weights: Weights = self.totals[self.groups] / np.bincount(self.groups)[self.groups]
        return weights


def draw(
    subject: Subject,
    tiles: Sequence[int],
    groups_in: Callable[[int], NDArray[Any]],
    count: int,
    bands: slice = slice(None),
) -> Drawn | None:
    """`groups_in` gives each pixel of a tile its group below `count`, or any other number for none.

    Groups are drawn from in proportion, but for the small ones. None if they are all empty.
    """
    counts = np.array([tally(groups_in(tile), count) for tile in tiles]).reshape(len(tiles), count)
    if not (totals := counts.sum(axis=0)).any():
        return None
    pieces, every_band = subject.pieces, subject.image.shape[2]
    values = np.array([pieces[tile].window.pixels * every_band for tile in tiles])
    counts[~_tiles_to_read(counts, values)] = 0
    most = min(_MOST_PIXELS, _MOST_VALUES // len(range(every_band)[bands]))
    quotas = np.maximum(np.ceil(totals * (most / totals.sum())), _FEWEST_OF_A_GROUP)
    wanted = np.column_stack(
        [apportion(min(quota, own.sum()), own) for quota, own in zip(quotas, counts.T, strict=True)]
    )
    parts = []
    for index in np.flatnonzero(wanted.any(axis=1)).tolist():
        piece, groups = pieces[tiles[index]], groups_in(tiles[index])
        window, priorities = piece.window, pixel_priorities(piece.window, 0)
        chosen = np.sort(_lowest(groups, priorities, wanted[index]))
        places = np.add(
            np.column_stack(np.divmod(chosen, window.columns)), (window.top, window.left)
        )
        spectra = absorbance_at(piece, chosen, bands)
        parts.append((priorities[chosen], spectra, places, groups[chosen].astype(np.intp)))
    priorities, spectra, places, groups = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(priorities)
    return Drawn(spectra[order], places[order], groups[order], totals)


def tally(groups: NDArray[Any], count: int) -> Counts:
    return np.bincount(groups.astype(np.uint8), minlength=256)[:count]  # −1 wraps round to 255


def _tiles_to_read(counts: Counts, values: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Evenly spaced ones, and for a group that those miss, the one that has most of it."""
    useful = np.flatnonzero(counts.any(axis=1))
    read = np.zeros(len(counts), bool)
    number = max(1, round(len(useful) * min(1, _MOST_VALUES_READ / values[useful].sum())))
    read[useful[(2 * np.arange(number) + 1) * len(useful) // (2 * number)]] = True
    for own in counts.T:
        if own[read].sum() < min(own.max(), _FEWEST_OF_A_GROUP):
            read[own.argmax()] = True
    return read


def _lowest(groups: NDArray[Any], priorities: NDArray[np.uint64], wanted: Counts) -> Labels:
    """So many pixels of each group, of the lowest priorities."""
    order = np.argsort(groups.astype(np.uint8), kind="stable")
    members = np.split(order, np.cumsum(tally(groups, len(wanted))))
    return np.concatenate(
        [
            own[np.argpartition(priorities[own], number - 1)[:number]]
            for own, number in zip(members, wanted.tolist(), strict=False)
            if number
        ]
    )
