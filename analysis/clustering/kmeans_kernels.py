"""Kernels for weighted k-means on points × dimensions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.jit import inlined, reducing_kernel

Array = NDArray[Any]


@inlined
def _squared_distance(points: Array, point: int, centres: Array, centre: int) -> Any:
    total = np.float32(0)
    for dimension in range(points.shape[1]):
        difference = points[point, dimension] - centres[centre, dimension]
        total += difference * difference
    return total


@inlined
def _add(points: Array, point: int, weight: float, label: int, sums: Array, totals: Array) -> None:
    totals[label] += weight
    for dimension in range(points.shape[1]):
        sums[label, dimension] += weight * points[point, dimension]


@reducing_kernel
def seed_centres(columns: Array, weights: Array, draws: Array, chosen: Array) -> int:
    """Greedy k-means++ on dimensions × points, with centres × trials of uniform `draws`.

    Fills `chosen` with point numbers and returns how many: fewer if the distinct points run out.
    """
    dimensions, count = columns.shape
    nearest, cumulative = np.ones(count, np.float32), np.empty(count)
    trial_nearest, best_nearest = np.empty(count, np.float32), np.empty(count, np.float32)
    for centre in range(draws.shape[0]):
        total = 0.0
        for point in range(count):
            total += weights[point] * nearest[point]
            cumulative[point] = total
        if total <= 0:
            return centre
        best_cost = np.inf
        for draw in draws[centre]:
            low, high = 0, count - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (
                    (low, middle) if cumulative[middle] > draw * total else (middle + 1, high)
                )
            trial_nearest[:] = 0
            for dimension in range(dimensions):
                row = columns[dimension]
                own = row[low]
                for point in range(count):
                    trial_nearest[point] += (row[point] - own) * (row[point] - own)
            cost = 0.0
            for point in range(count):
                if centre and nearest[point] < trial_nearest[point]:
                    trial_nearest[point] = nearest[point]
                cost += weights[point] * trial_nearest[point]
            if cost < best_cost:
                best_cost, chosen[centre] = cost, low
                best_nearest, trial_nearest = trial_nearest, best_nearest
        nearest, best_nearest = best_nearest, nearest
    return int(draws.shape[0])


@reducing_kernel
def add_points(points: Array, weights: Array, labels: Array, sums: Array, totals: Array) -> None:
    for point in range(points.shape[0]):
        _add(points, point, weights[point], labels[point], sums, totals)


@reducing_kernel
def nearest_in_span(points: Array, groups: Array, centres: Array, spans: Array, out: Array) -> None:
    """Each point's nearest among the centres of its group's span. A negative group is skipped."""
    for point in range(points.shape[0]):
        if groups[point] < 0:
            continue
        first, end = spans[groups[point], 0], spans[groups[point], 1]
        best, least = first, np.float32(np.inf)
        for centre in range(first, end):
            distance = _squared_distance(points, point, centres, centre)
            if distance < least:
                best, least = centre, distance
        out[point] = best


@reducing_kernel
def inertia(points: Array, weights: Array, centres: Array, labels: Array) -> float:
    total = 0.0
    for point in range(points.shape[0]):
        total += weights[point] * _squared_distance(points, point, centres, labels[point])
    return total


@reducing_kernel
def lloyd(
    points: Array, weights: Array, centres: Array, labels: Array, max_iterations: int
) -> float:
    """Move `centres` to a local optimum, fill `labels`, and return the weighted inertia.

    Hamerly's bounds skip the points whose nearest centre cannot have changed. A centre that
    loses all its points stays where it is.
    """
    count, clusters = points.shape[0], centres.shape[0]
    sums, totals = np.zeros(centres.shape), np.zeros(clusters)
    members, moved = np.zeros(clusters, np.int64), np.zeros(clusters, np.float32)
    slack = np.zeros(count, np.float32)  # second-nearest minus nearest distance, at least
    labels[:] = -1
    for _ in range(max_iterations):
        changes, furthest = 0, moved.max()
        for point in range(count):
            old = labels[point]
            if old >= 0:
                slack[point] -= moved[old] + furthest
                if slack[point] > 0:
                    continue
            new, first, second = 0, np.float32(np.inf), np.float32(np.inf)
            for centre in range(clusters):
                distance = _squared_distance(points, point, centres, centre)
                second = min(second, max(first, distance))
                new = centre if distance < first else new
                first = min(first, distance)
            slack[point] = np.sqrt(second) - np.sqrt(first)
            if new != old:
                changes += 1
                labels[point] = new
                members[new] += 1
                _add(points, point, weights[point], new, sums, totals)
                if old >= 0:
                    members[old] -= 1
                    _add(points, point, -weights[point], old, sums, totals)
        if not changes:
            break
        for centre in range(clusters):
            step = 0.0
            for dimension in range(centres.shape[1] if members[centre] else 0):
                mean = sums[centre, dimension] / totals[centre]
                step += (mean - centres[centre, dimension]) ** 2
                centres[centre, dimension] = mean
            moved[centre] = np.sqrt(step)
    return inertia(points, weights, centres, labels)
