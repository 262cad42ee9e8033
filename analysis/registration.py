"""How far one picture has moved against another."""

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.float64]

_LEAST_OVERLAP = 0.3


def displacement(before: Picture, after: Picture) -> tuple[NDArray[np.float64], float]:
    """The (columns, rows) by which features moved, finer than a pixel, and the correlation.

    Correlation is taken over the overlap alone, and pixels that are not finite take no part.
    """
    size = tuple(2 * side for side in before.shape)

    def spectra(picture: Picture) -> list[NDArray[np.complex128]]:
        valid = np.isfinite(picture)
        values = np.where(valid, picture - picture[valid].mean(), 0) if valid.any() else valid
        return [np.fft.rfft2(part, size) for part in (valid, values, values**2)]

    first, second = spectra(before), spectra(after)

    def summed(power_before: int, power_after: int) -> Picture:
        product = first[power_before].conj() * second[power_after]
        return np.fft.fftshift(np.fft.irfft2(product, size))

    count = np.maximum(summed(0, 0), 1)
    sum_before, sum_after = summed(1, 0), summed(0, 1)
    spread = (summed(2, 0) - sum_before**2 / count) * (summed(0, 2) - sum_after**2 / count)
    correlation = (summed(1, 1) - sum_before * sum_after / count) / np.sqrt(
        np.maximum(spread, 1e-12)
    )
    correlation[count < _LEAST_OVERLAP * before.size] = 0
    row, column = np.unravel_index(correlation[1:-1, 1:-1].argmax(), (size[0] - 2, size[1] - 2))
    around = correlation[row : row + 3, column : column + 3]
    peak = np.array([column + _vertex(around[1]), row + _vertex(around[:, 1])]) + 1
    return peak - before.shape[::-1], float(around[1, 1])


def _vertex(three: NDArray[np.float64]) -> float:
    """Where the parabola through three values peaks, counted from the middle one."""
    curvature = three[0] - 2 * three[1] + three[2]
    return float((three[0] - three[2]) / (2 * curvature)) if curvature < 0 else 0.0
