"""Discs of one size in a tissue mask.

A core is a disc that holds tissue inside a ring that holds little. Unlike a connected component,
that stays true when it is lacy, in pieces, or touches its neighbours.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

Cover = NDArray[np.float32]  # the share of each square cell that is tissue
Points = NDArray[np.float64]  # n × (row, column)

_OCTAVE = 2.8 * 2 ** (np.arange(4) / 4)  # the radii tried on each halving of the picture
_SMALLEST_RADIUS = 2.35
_WORKING_RADIUS = 6.0  # discs are placed on a picture halved until they are below twice this
_CLOSEST = 1.65  # radii between the centres of two cores
_LEAST_TISSUE = 0.27  # of a typical core's: less is debris
_FEW_DISCS = 12
_MOST_SPILT = 0.085  # tissue just outside a typical disc, against that inside


@dataclass(frozen=True)
class Discs:
    centres: Points  # cell (0, 0) spans 0…1
    radius: float


def block_means(picture: NDArray[np.bool_] | Cover, block: tuple[int, int]) -> Cover:
    """Blocks that overhang the bottom or the right are empty there."""
    values: NDArray[Any] = picture
    for size, kind in zip(block, (np.uint16, np.float32), strict=True):
        shape = (-(-len(values) // size), values.shape[1])
        sums = np.zeros_like(values, np.result_type(kind, values), shape=shape)
        for offset in range(size):
            part = values[offset::size]
            sums[: len(part)] += part
        values = sums.T
    return np.ascontiguousarray(values / (block[0] * block[1]), np.float32)


def likely_radii(cover: Cover, least: float = 0.0, most: float = math.inf) -> list[float]:
    """The radii in cells at which discs that stand apart explain the tissue, smallest first."""
    radii, merits = [], [0.0]
    scale, total = 1, float(cover.sum())
    while min(cover.shape) >= 2 * _SMALLEST_RADIUS:
        octave = np.append(_SMALLEST_RADIUS, _OCTAVE) if scale == 1 else _OCTAVE
        if wanted := [radius for radius in octave.tolist() if least <= radius * scale <= most]:
            picture = _Picture(cover, wanted[-1])
            radii += [radius * scale for radius in wanted]
            merits += [picture.merit(radius) * scale**2 / total for radius in wanted]
        cover, scale = block_means(cover, (2, 2)), 2 * scale
    floor = max(0.04, 0.3 * max(merits))
    merits.append(0.0)
    return [r for i, r in enumerate(radii) if merits[i + 1] >= max(floor, *merits[i : i + 3])]


def find_discs(cover: Cover, radius: float) -> Discs | None:
    """Discs of about that radius, or None if they are no fair account of the tissue."""
    scale = max(1, int(radius / _WORKING_RADIUS))
    picture = _Picture(block_means(cover, (scale, scale)), 1.3 * radius / scale)
    radius = picture.refined(radius / scale)
    centres = picture.centres(radius)
    if len(centres) < 2 or radius < _SMALLEST_RADIUS or not picture.consists_of(centres, radius):
        return None
    return Discs((centres - picture.margin + 0.5) * scale, radius * scale)


class _Picture:
    """A cover with an empty margin, so that a core cut by the edge may be centred beyond it."""

    def __init__(self, cover: Cover, largest_radius: float) -> None:
        self.margin = math.ceil(largest_radius) + 2
        ends = [
            (self.margin, _quick_size(n + 2 * self.margin) - n - self.margin) for n in cover.shape
        ]
        self._cover = np.pad(cover, ends)
        self._spectrum = np.fft.rfft2(self._cover)
        self._offsets = np.arange(-2 * self.margin, 2 * self.margin + 1)
        self._distance = np.hypot(*np.meshgrid(self._offsets, self._offsets))
        # A small, even kernel's transform is two products with cosines.
        rows, columns = self._cover.shape
        self._waves = [
            np.cos(2 * np.pi * np.outer(frequencies, self._offsets)).astype(np.float32)
            for frequencies in (np.fft.fftfreq(rows), np.fft.rfftfreq(columns))
        ]

    def merit(self, radius: float) -> float:
        """The tissue in discs that stand apart, but for the best, as one disc is no array."""
        contrast = self._filtered(self._ring(0, radius) - self._around(radius))
        peaks = _peaks(contrast, 0.12, radius)
        inside = self._at(peaks, self._ring(0, radius))
        merits = np.pi * radius**2 * contrast[tuple(peaks.T)] ** 2 / np.sqrt(inside)
        return float(merits.sum() - merits.max(initial=0))

    def refined(self, radius: float) -> float:
        """The radius nearby at which the outlines are sharpest."""
        radii = radius * np.geomspace(0.8, 1.3, 7)
        count = max(2, len(self.centres(radius)) * 3 // 4)
        sharpness = []
        for trial in radii:
            score = self._filtered(self._outline(trial))
            sharpness.append(score[tuple(_peaks(score, 0.1, trial)[:count].T)].sum())
        weights = np.maximum(np.array(sharpness) - 0.93 * max(sharpness), 1e-9)
        return float(np.average(radii, weights=weights))

    def centres(self, radius: float) -> Points:
        score = self._filtered(self._outline(radius))
        peaks = _peaks(score, 0.1, radius)
        if not len(peaks):
            return np.zeros((0, 2))
        inside = self._at(peaks, self._ring(0, radius))
        order = np.sort(inside)
        typical = order[np.searchsorted(np.cumsum(order**2), np.sum(order**2) / 2)]
        peaks = peaks[(inside >= _LEAST_TISSUE * typical) & ~self._is_hair(peaks, radius)]
        shifts = []
        for step in np.eye(2, dtype=int):
            before, at, after = (
                score[tuple(((peaks + k * step) % score.shape).T)] for k in (-1, 0, 1)
            )
            shifts.append((after - before) / np.maximum(2 * (2 * at - before - after), 1e-6))
        return np.asarray(peaks + np.transpose(shifts), np.float64)

    def consists_of(self, centres: Points, radius: float) -> bool:
        """Whether most tissue is in the discs, and they are round and do not overlap."""
        tree = KDTree(centres)
        spacing, neighbour = (part[:, 1] for part in tree.query(centres, 2))
        if np.median(spacing) < 1.88 * radius or self._merge(centres, centres[neighbour], radius):
            return False
        cells = np.argwhere(self._cover > 0.01)
        tissue = self._cover[tuple(cells.T)]
        distance, nearest = tree.query(cells)
        # Just outside a core lies only speckle, but a disc laid on other shapes leaves corners.
        inside, rim, spilt = (
            np.bincount(nearest, tissue * ((distance >= inner) & (distance < outer)), len(centres))
            for inner, outer in (
                (0, 1.05 * radius + 0.4),
                (0.7 * radius, 1.05 * radius + 0.4),
                (1.05 * radius + 0.4, 2 * radius),
            )
        )
        inside = np.maximum(inside, 1e-6)
        # A few fragments may pass for discs by chance, so more is asked of a few.
        full = np.quantile(inside, 0.75) > 0.5 * np.pi * radius**2
        if len(centres) < _FEW_DISCS and not (full and spilt.sum() < _MOST_SPILT * inside.sum()):
            return False
        is_round = np.median(rim / inside) > 0.37 and np.median(spilt / inside) < _MOST_SPILT
        return bool(is_round and inside.sum() > 0.55 * tissue.sum())

    def _merge(self, centres: Points, neighbours: Points, radius: float) -> bool:
        """Whether neighbours are joined without a waist, as discs laid along a strip are."""
        aside = (neighbours - centres)[:, ::-1] * [1, -1]
        aside *= radius / np.linalg.norm(aside, axis=1, keepdims=True)
        across = np.linspace(-1, 1, 15)[:, None, None] * aside
        waist, girth = (
            ndimage.map_coordinates(self._cover, (middles + across).T, order=1).mean(axis=1)
            for middles in ((centres + neighbours) / 2, centres)
        )
        return bool(np.median(waist - 0.65 * girth) > 0)

    def _is_hair(self, peaks: NDArray[np.intp], radius: float) -> NDArray[np.bool_]:
        """Whether the tissue in each disc lies along a line."""
        down, across = np.meshgrid(self._offsets, self._offsets, indexing="ij")
        disc = self._ring(0, radius)
        mass, y, x, yy, xx, xy = (
            self._at(peaks, disc * term)
            for term in (1, down, across, down**2, across**2, down * across)
        )
        yy, xx, xy = (
            (yy - y * y / mass) / mass,
            (xx - x * x / mass) / mass,
            (xy - x * y / mass) / mass,
        )
        thinnest = (yy + xx) / 2 - np.hypot((yy - xx) / 2, xy)
        return np.asarray(thinnest < (0.17 * radius) ** 2)

    def _ring(self, inner: float, outer: float) -> Cover:
        """The kernel of the mean between two radii."""
        ring = np.clip(outer + 0.5 - self._distance, 0, 1)
        if inner:
            ring -= np.clip(inner + 0.5 - self._distance, 0, 1)
        return np.asarray(ring / ring.sum(), np.float32)

    def _around(self, radius: float) -> Cover:
        return self._ring(radius, radius + max(1.0, 0.2 * radius))

    def _outline(self, radius: float) -> Cover:
        """The rim counts most, as what is left of it shows where a torn core's centre was."""
        inside = 0.6 * self._ring(0, radius) + 0.4 * self._ring(0.7 * radius, radius)
        return np.asarray(inside - 0.8 * self._around(radius), np.float32)

    def _filtered(self, kernel: Cover) -> Cover:
        response = self._waves[0] @ kernel @ self._waves[1].T
        return np.asarray(np.fft.irfft2(self._spectrum * response, self._cover.shape), np.float32)

    def _at(self, peaks: NDArray[np.intp], kernel: Cover) -> Cover:
        """What `_filtered` gives at a few cells."""
        down, across = np.nonzero(kernel)
        rows = (peaks[:, :1] + self._offsets[down]) % self._cover.shape[0]
        columns = (peaks[:, 1:] + self._offsets[across]) % self._cover.shape[1]
        return np.asarray(self._cover[rows, columns] @ kernel[down, across], np.float32)


def _peaks(score: Cover, least: float, radius: float) -> NDArray[np.intp]:
    """Local maxima, best first, without those whose disc would overlap a better one's."""
    peaks = np.argwhere((score > least) & (score == ndimage.maximum_filter(score, 3)))
    peaks = peaks[np.argsort(-score[tuple(peaks.T)], kind="stable")]
    pairs = KDTree(peaks).query_pairs(_CLOSEST * radius, output_type="ndarray")
    kept = [True] * len(peaks)
    for better, worse in pairs[np.argsort(pairs[:, 0])].tolist():
        if kept[better]:
            kept[worse] = False
    return np.asarray(peaks[np.array(kept, bool)], np.intp)


def _quick_size(least: int) -> int:
    """A length at which Fourier transforms are fast."""
    return min(odd << max(0, math.ceil(math.log2(least / odd))) for odd in (1, 3, 5, 9, 15, 25, 45))
