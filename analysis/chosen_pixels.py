"""The spectra of a few pixels of a tile, and means that pass over values that are missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering import kmeans_kernels
from kayser.analysis.compute.blocks import Block, over_blocks
from kayser.analysis.cubes import piece_absorbance
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.sampling import Pixels, Spectra
from kayser.analysis.spectra import load_spectra
from kayser.axis import TOLERANCE_CM1, Axis, span_text
from kayser.errors import KayserError
from kayser.image import Piece
from kayser.tile import Interferograms, Tile, Window

_NEAREST_BAND_CM1 = 10.0


@dataclass(frozen=True)
class _Chosen:
    """Some pixels of a piece as a piece of one row, so that only their interferograms are used."""

    piece: Piece
    pixels: Pixels

    @property
    def window(self) -> Window:
        return Window(0, 0, 1, len(self.pixels))

    def load(self, bands: slice) -> Tile | Interferograms:
        if isinstance(whole := self.piece.load(bands), Tile):
            return whole.take(self.pixels)
        values, served = Tile(whole.values).take(self.pixels).values, whole.background_pixels
        return replace(whole, values=values, background_pixels=served[self.pixels])


def absorbance_at(piece: Piece, pixels: Pixels, bands: slice = slice(None)) -> Spectra:
    """Pixels × bands, as `absorbance` gives them."""
    spectra: Spectra = piece_absorbance(_Chosen(piece, pixels), bands=bands)[0]
    return spectra


def corrected(program: Program, spectra: Spectra) -> Spectra:
    """The features of absorbance on the program's bands; NaN for a spectrum that it rejects."""
    features, reasons = program.transform(spectra)
    features[reasons != 0] = np.nan
    return features


def bands_within(range_cm1: tuple[float, float], axis: Axis) -> slice:
    """The bands of a range, its ends included; or if it is too narrow to hold one, the nearest."""
    low, high = sorted(range_cm1)
    distances_cm1 = np.maximum(low - axis, axis - high)
    if (inside := np.flatnonzero(distances_cm1 <= TOLERANCE_CM1)).size:
        return slice(int(inside[0]), int(inside[-1]) + 1)
    if not distances_cm1.min() <= _NEAREST_BAND_CM1:
        raise KayserError(
            f"Nothing was measured at {low:g}–{high:g} cm⁻¹. Choose a range of the spectrum, "
            f"which spans {span_text(axis)}."
        )
    return slice(nearest := int(distances_cm1.argmin()), nearest + 1)


def band_mean(piece: Piece, bands: slice) -> NDArray[np.float32]:
    """Each pixel's mean absorbance over some bands; NaN if one of them has no finite value."""
    values = np.empty(piece.window.pixels, np.float32)

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            values[block.pixels] = block.absorbance[:, : block.count].mean(axis=0)

    over_blocks(work, load_spectra(piece, bands))
    values[np.isinf(values)] = np.nan
    return values


class GroupMeans:
    """Weighted means of spectra by group. Each band's is over the spectra that have a value."""

    def __init__(self, groups: int, bands: int) -> None:
        self._sums, self._weights = np.zeros((2, groups, bands))

    def add(
        self, spectra: Spectra, weights: NDArray[Any], groups: NDArray[np.integer]
    ) -> "GroupMeans":
        known, unused = np.isfinite(spectra), np.zeros(len(self._sums))
        for values, sums in ((np.where(known, spectra, 0), self._sums), (known, self._weights)):
            points = np.ascontiguousarray(values, np.float32)
            kmeans_kernels.add_points(
                points, weights.astype(np.float64), groups.astype(np.intp), sums, unused
            )
        return self

    def means(self) -> Spectra:
        """NaN where a group has no value."""
        with np.errstate(invalid="ignore"):
            return (self._sums / self._weights).astype(np.float32)


def mean_and_spread(spectra: Spectra) -> tuple[Spectra, Spectra]:
    """Of each band: the mean and the standard deviation of the spectra that have a value."""

    def mean(values: Spectra) -> Spectra:
        ones, group = np.ones(len(values)), np.zeros(len(values), np.intp)
        found: Spectra = GroupMeans(1, values.shape[1]).add(values, ones, group).means()[0]
        return found

    middle = mean(spectra)
    return middle, np.sqrt(mean(np.square(spectra - middle)))
