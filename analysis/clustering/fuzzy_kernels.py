"""Kernels for fuzzy c-means on float32 clusters × pixels blocks. Inner loops run along pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.jit import inlined, kernel

Array = NDArray[Any]

_ZERO, _ONE = np.float32(0), np.float32(1)
_SQRT_HALF_BITS = 0x3F3504F3
# Smaller powers count as zero: their products would be subnormal, which is very slow.
_LEAST_LOG2 = np.float32(-60)
_ATANH = tuple(np.float32(2 / np.log(2) / n) for n in (1, 3, 5, 7))
_EXP2 = tuple(np.float32(t) for t in np.cumprod([1, *(np.log(2) / np.arange(1, 7))]))


@inlined
def _power(base: Any, exponent: Any) -> Any:
    """For results of at most 1. Series on the float's bits vectorise, and the library's do not."""
    bits: Any = np.float32(base).view(np.int32)
    octave = np.int32((bits - _SQRT_HALF_BITS) >> 23)
    mantissa: Any = np.int32(bits - (octave << 23)).view(np.float32)
    z = (mantissa - _ONE) / (mantissa + _ONE)
    z2 = z * z
    series = z * (_ATANH[0] + z2 * (_ATANH[1] + z2 * (_ATANH[2] + z2 * _ATANH[3])))
    log2 = max(exponent * (np.float32(octave) + series), _LEAST_LOG2)
    whole = np.floor(log2 + np.float32(0.5))
    f = log2 - whole
    tail = _EXP2[3] + f * (_EXP2[4] + f * (_EXP2[5] + f * _EXP2[6]))
    value = _ONE + f * (_EXP2[1] + f * (_EXP2[2] + f * tail))
    value *= np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return value if (log2 > _LEAST_LOG2) & (base > _ZERO) else _ZERO


@inlined
def _nearest(distances: Array) -> Array:
    """Each column's least value, NaN if it holds one, and zero if rounding made it negative."""
    nearest = np.full(distances.shape[1], np.inf, np.float32)
    for cluster in range(distances.shape[0]):
        row = distances[cluster]
        for pixel in range(row.size):
            value = _ZERO if row[pixel] < _ZERO else row[pixel]
            nearest[pixel] = value if (value < nearest[pixel]) | np.isnan(value) else nearest[pixel]
    return nearest


@inlined
def _closeness(distance: Any, nearest: Any) -> Any:
    return nearest / distance if distance > nearest else _ONE


@kernel
def memberships(distances: Array, m: float) -> None:
    """Replace squared distances by memberships."""
    exponent, nearest = np.float32(1 / (m - 1)), _nearest(distances)
    totals = nearest * _ZERO  # NaN where the column is
    for cluster in range(distances.shape[0]):
        row = distances[cluster]
        for pixel in range(row.size):
            share = _power(_closeness(row[pixel], nearest[pixel]), exponent)
            row[pixel] = share
            totals[pixel] += share
    for cluster in range(distances.shape[0]):
        row = distances[cluster]
        for pixel in range(row.size):
            row[pixel] /= totals[pixel]


@kernel
def pulls(distances: Array, weights: Array, m: float) -> float:
    """Replace squared distances by weight × membership^m, and return the objective.

    With c = nearest / distance and S = Σ c^(1/(m−1)), membership^m is c^(1/(m−1)) × c / S^m, so
    each element needs one power, not two.
    """
    exponent, nearest = np.float32(1 / (m - 1)), _nearest(distances)
    totals, factors = np.zeros_like(nearest), np.empty_like(nearest)
    for cluster in range(distances.shape[0]):
        row = distances[cluster]
        for pixel in range(row.size):
            closeness = _closeness(row[pixel], nearest[pixel])
            share = _power(closeness, exponent)
            row[pixel] = share * closeness
            totals[pixel] += share
    for pixel in range(totals.size):
        factors[pixel] = weights[pixel] * _power(totals[pixel], np.float32(-m))
    for cluster in range(distances.shape[0]):
        row = distances[cluster]
        for pixel in range(row.size):
            row[pixel] *= factors[pixel]
    objective = 0.0
    for pixel in range(totals.size):
        objective += factors[pixel] * totals[pixel] * nearest[pixel]
    return objective
