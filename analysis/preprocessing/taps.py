"""Sparse linear maps between bands: selections, areas, interpolation and Savitzky-Golay filters."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kayser.axis import TOLERANCE_CM1, Axis
from kayser.errors import RecipeError

# A step this many times its neighbours' is a gap, which no filter reaches across.
_GAP_RATIO = 2.5
# Bands of tissue are about this wide, so a straight line over a longer step invents a spectrum.
_LONGEST_STEP_CM1 = 20.0


@dataclass(frozen=True)
class Taps:
    """The matrix whose row i has `weights[i, t]` in column `bands[i, t]`."""

    bands: NDArray[np.intp]
    weights: NDArray[np.float64]

    @classmethod
    def selecting(cls, bands: NDArray[np.intp]) -> "Taps":
        return cls(bands[:, None], np.ones((len(bands), 1)))

    @classmethod
    def summing(cls, weights: NDArray[np.float64]) -> "Taps":
        """One value from a weight for each band. It reads only the bands that count."""
        bands = np.flatnonzero(weights) if weights.any() else np.zeros(1, np.intp)
        return cls(bands[None], weights[None, bands])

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


def measured(axis: Axis, wavenumber: Axis) -> NDArray[np.bool_]:
    """Which wavenumbers lie on a band, or between two that are close enough to interpolate."""
    joined = np.concatenate([[False], np.diff(axis) <= _LONGEST_STEP_CM1 + TOLERANCE_CM1, [False]])
    joined[segment_edges(axis)] = False
    before, after = (np.searchsorted(axis, wavenumber + s * TOLERANCE_CM1) for s in (-1, 1))
    covered: NDArray[np.bool_] = joined[before] | (after > before)
    return covered


def interpolation(axis: Axis, wavenumber: Axis) -> Taps:
    """Straight lines between bands, read at wavenumbers that were `measured`."""
    places = np.interp(wavenumber, axis, np.arange(axis.size))
    nearest = np.rint(places).astype(np.intp)
    # A wavenumber on a band reads that band alone, and so nothing across a gap.
    places = np.where(np.abs(axis[nearest] - wavenumber) <= TOLERANCE_CM1, nearest, places)
    bands = np.column_stack([np.floor(places), np.ceil(places)]).astype(np.intp)
    share = places - bands[:, 0]
    return Taps(bands, np.column_stack([1 - share, share]))


def area_weights(axis: Axis, range_cm1: tuple[float, float]) -> NDArray[np.float64]:
    """Each band's weight in the trapezoid rule over exactly this range."""
    low, high = sorted(range_cm1)
    points = np.concatenate([[low], axis[(axis > low) & (axis < high)], [high]])
    middles = np.concatenate([[low], (points[1:] + points[:-1]) / 2, [high]])
    if low == high or not measured(axis, middles).all():
        raise RecipeError(f"the bands do not cover {low:g}–{high:g} cm⁻¹ without a gap")
    taps = interpolation(axis, points)
    weights = taps.weights * np.diff(middles)[:, None]
    return np.bincount(taps.bands.ravel(), weights.ravel(), axis.size).astype(np.float64)


def polynomials(axis: Axis, order: int) -> NDArray[np.float64]:
    """Bands × terms: Legendre's, on the axis scaled to −1…1."""
    scaled = 2 * (axis - axis[0]) / (np.ptp(axis) or 1) - 1
    return np.asarray(np.polynomial.legendre.legvander(scaled, order), np.float64)


def savitzky_golay(axis: Axis, width_cm1: float, order: int, derivative: int) -> Taps:
    """Least-squares polynomials on the true wavenumbers, so the axis may be uneven or gapped.

    Derivatives are per cm⁻¹. At the ends, and beside a gap, the nearest full window is used.
    """
    if derivative > order:
        raise RecipeError(f"a derivative of order {derivative} needs a polynomial of that order")
    parts = [
        _fit_segment(axis, start, stop, width_cm1, order, derivative)
        for start, stop in pairwise(segment_edges(axis))
    ]
    width = max(part.width for part in parts)
    padding = [((0, 0), (0, width - part.width)) for part in parts]
    return Taps(
        np.vstack([np.pad(p.bands, pad, "edge") for p, pad in zip(parts, padding, strict=True)]),
        np.vstack([np.pad(p.weights, pad) for p, pad in zip(parts, padding, strict=True)]),
    )


def segment_edges(axis: Axis) -> list[int]:
    """Where each run of bands between gaps starts, and where the last one stops."""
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
