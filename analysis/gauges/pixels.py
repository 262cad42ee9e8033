"""Choosing a few pixels and bands of a tile, and telling tissue by them."""

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Array
from kayser.analysis.cubes import piece_absorbance
from kayser.analysis.preprocessing.quality_steps import TissueMask
from kayser.axis import Axis, within
from kayser.image import Image

TISSUE = TissueMask()


def spread(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` indices, evenly over `count`."""
    taken = min(count, most)
    return ((np.arange(taken) + 0.5) * count / taken).astype(np.intp)


def run_of(axis: Axis, range_cm1: tuple[float, float]) -> slice:
    """The bands in a range. It may be empty."""
    inside = np.flatnonzero(within(axis, range_cm1))
    return slice(int(inside[0]), int(inside[-1]) + 1) if inside.size else slice(0, 0)


def amide_of(spectra: Array, axis: Axis) -> Array:
    """The tissue test's measure, along the last axis. NaN if the axis lacks its bands."""
    band, baseline = within(axis, TISSUE.band_cm1), within(axis, TISSUE.baseline_cm1)
    if not (band.any() and baseline.any()):
        return np.full(spectra.shape[:-1], np.nan, np.float32)
    return np.asarray(spectra[..., band].mean(axis=-1) - spectra[..., baseline].mean(axis=-1))


def amide_heights(image: Image) -> NDArray[np.float32]:
    """Rows × columns of amide I over its baseline. NaN where that was not measured."""
    heights, axis = np.full(image.shape[:2], np.nan, np.float32), image.wavenumber
    bands = run_of(axis, (TISSUE.band_cm1[0], TISSUE.baseline_cm1[1]))
    for piece in image.pieces if bands.stop else ():
        heights[piece.window.slices] = amide_of(piece_absorbance(piece, bands=bands), axis[bands])
    return heights
