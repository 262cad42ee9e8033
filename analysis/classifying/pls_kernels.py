"""Kernels for PLS. A table's columns, and so its cross-products', are features, targets, ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.jit import reducing_kernel

Array = NDArray[Any]

_ROUNDING = 1e-14  # of a sum of products, as a share of the sum of their sizes


@reducing_kernel
def fill_table(
    features: Array, targets: Array, weights: Array, origin: Array, rows: Array, table: Array
) -> None:
    """With those rows, taken from `origin` and times the roots of their weights."""
    count = features.shape[1]
    for place, row in enumerate(rows):
        root = np.sqrt(weights[row])
        for column in range(count):
            table[place, column] = root * (features[row, column] - origin[column])
        for column in range(targets.shape[1]):
            table[place, count + column] = root * (targets[row, column] - origin[count + column])
        table[place, -1] = root


@reducing_kernel
def decompose(
    total: Array, left_out: Array, rotations: Array, loadings: Array, target_loadings: Array
) -> None:
    """Fill in components, which start as zeros, from the cross-products `total` − `left_out`."""
    (components, count), targets = rotations.shape, target_loadings.shape[1]
    scatter, covariance = _centred(total, left_out, count, targets)
    sizes = np.empty(count)
    for column in range(count):
        sizes[column] = np.sqrt(total[column, column])

    for index in range(min(components, count)):
        direction, rotation, loading = _leading(covariance), rotations[index], loadings[index]
        _add(rotation, 1 / (np.sqrt(_dot(direction, direction)) or 1.0), direction)
        for earlier in range(index):
            _add(rotation, -_dot(loadings[earlier], rotation), rotations[earlier])
        product = _symmetric_product(scatter, rotation)
        variance = _dot(rotation, product)
        if variance <= _ROUNDING * _dot(np.abs(rotation), sizes) ** 2:
            rotation[:] = 0
            return
        _add(loading, 1 / variance, product)
        for target in range(targets):
            target_loadings[index, target] = _dot(rotation, covariance[target]) / variance
            _add(covariance[target], -target_loadings[index, target], product)


@reducing_kernel
def _centred(total: Array, left_out: Array, count: int, targets: int) -> tuple[Array, Array]:
    """The lower triangle of features × features, and targets × features."""
    sums = total[-1] - left_out[-1]
    centred = np.empty((count + targets, count))
    for row in range(count + targets):
        mean = sums[row] / sums[-1]
        for column in range(min(row + 1, count)):
            centred[row, column] = total[row, column] - left_out[row, column] - mean * sums[column]
    return centred[:count], centred[count:]


@reducing_kernel
def _leading(covariance: Array) -> Array:
    """The direction in feature space that covaries most with the targets, of any length."""
    targets, count = covariance.shape
    if targets == 1:
        return np.asarray(covariance[0])
    overlaps, direction = np.empty((targets, targets)), np.zeros(count)
    for row in range(targets):
        for column in range(targets):
            overlaps[row, column] = _dot(covariance[row], covariance[column])
    for target, share in enumerate(np.linalg.eigh(overlaps)[1][:, -1]):
        _add(direction, share, covariance[target])
    return direction


@reducing_kernel
def _symmetric_product(lower: Array, vector: Array) -> Array:
    """Reading one triangle only, which stays in the cache from one component to the next."""
    product = np.zeros(len(vector))
    for row in range(len(vector)):
        factor = vector[row]
        total = lower[row, row] * factor
        for column in range(row):
            total += lower[row, column] * vector[column]
            product[column] += lower[row, column] * factor
        product[row] = total
    return product


@reducing_kernel
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@reducing_kernel
def _add(vector: Array, factor: float, other: Array) -> None:
    for index in range(len(vector)):
        vector[index] += factor * other[index]
