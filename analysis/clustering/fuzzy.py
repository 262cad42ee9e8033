"""Weighted fuzzy c-means: every point belongs to every cluster, by memberships that sum to one.

A fit tries two starts in the leading components, and ends the better one in the full space.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering import fuzzy_kernels
from kayser.analysis.clustering.fuzzy_descent import Centres, Cloud, Optimum
from kayser.analysis.clustering.kmeans import Points, Subspace, Weights, kmeans
from kayser.errors import KayserError

Spreads = float | NDArray[np.float64]  # one for all points, or one for each

# A new optimum must win by this much before a live map is allowed to jump to it.
_LOYALTY = 0.001
# A membership that varies by less is constant, and what varies is rounding or a last iteration.
_LEAST_DEVIATION = 1e-3
_HUDDLE = 0.01
_BLOCK_POINTS = 16384


@dataclass(frozen=True)
class FuzzyPartition:
    centres: Points
    memberships: NDArray[np.float32]  # points × clusters
    objective: float  # Σ weight × membership^m × squared distance
    iterations: int  # in the full space


def fuzzy_cmeans(
    points: Points,
    weights: Weights,
    clusters: int,
    m: float,
    seed: int,
    previous: Points | None = None,
    spreads: Spreads = 0.0,
) -> FuzzyPartition:
    """Cluster points that come in no particular order. Clusters are numbered by falling weight.

    There are fewer than `clusters` if there are fewer distinct points. `previous` centres are
    tried too, and kept unless a fresh start is clearly better.

    Points that are the means of groups need `spreads`, each group's mean squared distance from
    its mean. Averaging removes noise, and without it the groups seem far less fuzzy than they are.
    """
    if not 1 < m < math.inf:
        raise KayserError(f"The fuzziness m must be above 1, and is {m}. The usual value is 2.")
    if clusters < 1:
        raise KayserError(f"There must be at least one cluster, not {clusters}.")
    problem = FuzzyProblem(points, weights, seed, spreads)
    best = problem.sketch(clusters, m)
    if previous is not None and previous.shape == (len(best.centres), points.shape[1]):
        continued = problem.resume(previous, m)
        if continued.objective <= (1 + _LOYALTY) * best.objective:
            best = continued
    return problem.finish(best, m)


def to_memberships(squared_distances: NDArray[np.float32], m: float) -> None:
    """Turn clusters × pixels of squared distances into memberships, in place.

    A distance of zero, or one rounded below it, gives membership 1, shared if there are several.
    A column that holds a NaN becomes all NaN.
    """
    fuzzy_kernels.memberships(squared_distances, float(m))


def membership_correlation(
    memberships: NDArray[np.float32], weights: Weights
) -> NDArray[np.float64]:
    """Pearson's signed correlation between the columns of points × clusters.

    A constant membership tells nothing that another does not, so its correlations are given as 1.
    """
    clusters, shares = memberships.shape[1], weights / weights.sum()
    mean, products = np.zeros(clusters), np.zeros((clusters, clusters))
    for start in range(0, len(shares), _BLOCK_POINTS):
        block = memberships[start : start + _BLOCK_POINTS].astype(np.float64)
        mean += shares[start : start + _BLOCK_POINTS] @ block
        products += (block.T * shares[start : start + _BLOCK_POINTS]) @ block
    covariance = (products + products.T) / 2 - np.outer(mean, mean)
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 0))
    varies = deviation > _LEAST_DEVIATION * mean
    defined = np.outer(varies, varies) & ~np.eye(clusters, dtype=bool)
    correlation = np.ones_like(covariance)
    np.divide(covariance, np.outer(deviation, deviation), out=correlation, where=defined)
    return np.clip(correlation, -1, 1)


class FuzzyProblem:
    """Points made ready for any number of fits: centred, scaled, and in leading components.

    A sketch is an optimum in those components, where what a point has beyond them still counts
    in its distances, as a spread does.
    """

    def __init__(self, points: Points, weights: Weights, seed: int, spreads: Spreads) -> None:
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise KayserError("Every weight must be finite and at least zero, and one above zero.")
        if not np.isfinite(points).all():
            raise KayserError("Some points are not finite. Leave them out before clustering.")
        self._seed, self._mean_weight = seed, float(weights.mean())
        self._weights = weights / self._mean_weight
        self._origin = (weights / weights.sum()).astype(np.float32) @ points
        centred = points - self._origin
        self._scale = float(max(centred.max(), -centred.min())) or 1.0
        centred /= self._scale
        squared_lengths = np.einsum("ij,ij->i", centred, centred)
        squared_lengths += spreads / self._scale**2
        counted = slice(None) if weights.all() else weights > 0
        self._basis = Subspace.of(centred[counted], np.random.default_rng(seed)).basis
        reduced = centred @ self._basis.T
        self._full = Cloud(centred, squared_lengths, self._weights)
        self._reduced = Cloud(reduced, squared_lengths, self._weights)
        self._counted = reduced[counted], self._weights[counted]
        self._starts: dict[int, list[Centres]] = {}

    def sketch(self, clusters: int, m: float) -> Optimum:
        if clusters not in self._starts:
            possible = _count_distinct(self._full.points, self._weights, clusters)
            hard = kmeans(*self._counted, possible, self._seed)
            centres = hard.centres.astype(np.float64)
            # The study's random memberships put all centres near the mean, from where they part.
            # That often ends better than k-means, which gives outliers centres of their own.
            self._starts[clusters] = [centres, _HUDDLE * centres]
        return self._reduced.best_of(self._starts[clusters], float(m))

    def resume(self, centres: Points, m: float) -> Optimum:
        """A sketch that starts from centres in the points' own space."""
        start = (centres - self._origin).astype(np.float64) / self._scale @ self._basis.T
        return self._reduced.descend(start, float(m))

    def correlation(self, sketch: Optimum, m: float) -> NDArray[np.float64]:
        memberships = self._reduced.memberships(sketch.centres, float(m))
        return membership_correlation(memberships, self._weights)

    def finish(self, sketch: Optimum, m: float) -> FuzzyPartition:
        optimum = self._full.descend(sketch.centres @ self._basis, float(m))
        memberships = self._full.memberships(optimum.centres, float(m))
        order = np.argsort(-(self._weights.astype(np.float32) @ memberships), kind="stable")
        return FuzzyPartition(
            (optimum.centres[order] * self._scale + self._origin).astype(np.float32),
            memberships.take(order, axis=1),
            optimum.objective * self._scale**2 * self._mean_weight,
            optimum.iterations,
        )


def _count_distinct(points: Points, weights: Weights, enough: int) -> int:
    """Counted before any projection, whose rounding can tell copies of one point apart."""
    seen: set[bytes] = set()
    for index in np.flatnonzero(weights):
        seen.add(points[index].tobytes())
        if len(seen) == enough:
            break
    return len(seen)
