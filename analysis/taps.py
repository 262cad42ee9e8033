"""Sparse linear maps between bands: selections, band means and Savitzky-Golay filters."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.errors import RecipeError

# A step this many times its neighbours' is a gap, which no filter reaches across.
_GAP_RATIO = 2.5


@dataclass(frozen=True)
class Taps:
    """The matrix whose row i has `weights[i, t]` in column `bands[i, t]`."""

    bands: NDArray[np.intp]
    weights: NDArray[np.float64]

    @classmethod
    def selecting(cls, bands: NDArray[np.intp]) -> "Taps":
        return cls(bands[:, None], np.ones((len(bands), 1)))

    @classmethod
    def identity(cls, count: int) -> "Taps":
        return cls.selecting(np.arange(count))

    @property
    def width(self) -> int:
        return int(self.bands.shape[1])

    def is_identity(self, inputs: int) -> bool:
        same_bands = np.array_equal(self.bands, np.arange(inputs)[:, None])
        return same_bands and bool((self.weights == 1).all())

    def then(self, later: "Taps") -> "Taps":
        """The one map that does this and then `later`."""
        weights = later.weights[..., None] * self.weights[later.bands]
        rows = len(later.bands)
        return Taps(self.bands[later.bands].reshape(rows, -1), weights.reshape(rows, -1))

    def shifted(self, first_band: int) -> "Taps":
        return Taps(self.bands - first_band, self.weights)

    def __matmul__(self, columns: NDArray[np.float64]) -> NDArray[np.float64]:
        product: NDArray[np.float64] = np.einsum("it,itc->ic", self.weights, columns[self.bands])
        return product


def savitzky_golay(axis: Axis, width_cm1: float, order: int, derivative: int) -> Taps:
    """Least-squares polynomials on the true wavenumbers, so the axis may be uneven or gapped.

    Derivatives are per cm⁻¹. At the ends, and beside a gap, the nearest full window is used.
    """
    if derivative > order:
        raise RecipeError(f"a derivative of order {derivative} needs a polynomial of that order")
    parts = [
        _fit_segment(axis, start, stop, width_cm1, order, derivative)
        for start, stop in pairwise(_segment_edges(axis))
    ]
    width = max(part.width for part in parts)
    padding = [((0, 0), (0, width - part.width)) for part in parts]
    return Taps(
        np.vstack([np.pad(p.bands, pad, "edge") for p, pad in zip(parts, padding, strict=True)]),
        np.vstack([np.pad(p.weights, pad) for p, pad in zip(parts, padding, strict=True)]),
    )


def _segment_edges(axis: Axis) -> list[int]:
    steps = np.diff(axis)
    if steps.size < 2:
        return [0, axis.size]
    beside = np.pad(steps, 1, "reflect")
    gaps = np.flatnonzero(steps > _GAP_RATIO * np.minimum(beside[:-2], beside[2:]))
    # The first long step after a change to coarser sampling is a gap too, and harms nothing.
    return [0, *(gaps + 1).tolist(), axis.size]


def _fit_segment(
    axis: Axis, start: int, stop: int, width_cm1: float, order: int, derivative: int
) -> Taps:
    count = stop - start
    spacing_cm1 = float(np.median(np.diff(axis[start:stop]))) if count > 1 else width_cm1
    # The nudge keeps rounding in a file's axis from choosing between two window lengths.
    half = max(math.floor(width_cm1 / spacing_cm1 / 2 + 0.501), (order + 1) // 2)
    if 2 * half + 1 > count or spacing_cm1 > 2 * width_cm1:
        raise RecipeError(
            f"a filter {width_cm1:g} cm⁻¹ wide does not fit the {count} band(s) from "
            f"{axis[start]:.0f} to {axis[stop - 1]:.0f} cm⁻¹"
        )
    centres = np.arange(start, stop)
    bands = np.clip(centres, start + half, stop - half - 1)[:, None] + np.arange(-half, half + 1)
    reach_cm1 = spacing_cm1 * max(half, 1)
    offsets = (axis[bands] - axis[centres, None]) / reach_cm1
    basis, triangle = np.linalg.qr(offsets[..., None] ** np.arange(order + 1))
    fit = np.linalg.solve(triangle, basis.transpose(0, 2, 1))[:, derivative]
    return Taps(bands, fit * math.factorial(derivative) / reach_cm1**derivative)
