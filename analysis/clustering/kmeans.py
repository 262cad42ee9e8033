"""Weighted k-means that finds what many starts would, for about the cost of one.

The starts run on a few hundred weighted codes in the leading components. The best of them are
refined on all points, and the winner is refined again in the full space.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering import kmeans_kernels
from kayser.analysis.compute.threads import in_shares, single_threaded_blas

Points = NDArray[np.float32]  # points × dimensions
Weights = NDArray[np.float64]
Labels = NDArray[np.intp]

COMPONENTS = 32
_CODES = 384
_SEEDING_POINTS = 4096
_STARTS = 32
_FINALISTS = 4
_MAX_ITERATIONS = 300
# A new optimum must win by this much before a live map is allowed to jump to it.
_LOYALTY = 0.005
_FINE_TRIALS = 3
_FINE_ROUGH_ITERATIONS = 8
_FINE_GAIN = 0.01  # a full-space iteration is dear, so one that gains less is the last


@dataclass(frozen=True)
class Partition:
    centres: Points
    labels: Labels
    inertia: float


@dataclass(frozen=True)
class Subspace:
    """The directions in which a set of points varies most, about their mean."""

    mean: NDArray[np.float32]
    basis: NDArray[np.float32]  # components × dimensions, orthonormal

    @classmethod
    def of(cls, points: Points, generator: np.random.Generator) -> "Subspace":
        """By subspace iteration, which is far cheaper than the full decomposition."""
        mean = np.full(len(points), 1 / len(points), np.float32) @ points
        if points.shape[1] <= COMPONENTS:
            return cls(mean, np.eye(points.shape[1], dtype=np.float32))
        sketch = generator.standard_normal((len(points), COMPONENTS), np.float32)
        for last in (False, True):
            spanned = sketch.T @ points - np.outer(sketch.sum(axis=0), mean)
            subspace = cls(mean, np.ascontiguousarray(np.linalg.qr(spanned.T)[0].T))
            if not last:
                sketch = subspace.project(points)
        return subspace

    def project(self, points: Points) -> Points:
        return points @ self.basis.T - self.basis @ self.mean


def kmeans(
    points: Points, weights: Weights, clusters: int, seed: int, previous: Points | None = None
) -> Partition:
    """Cluster points that come in no particular order. Clusters are numbered by falling weight.

    There are fewer than `clusters` if there are fewer distinct points. `previous` centres are
    tried too, and kept unless another start is clearly better.
    """
    generator = np.random.default_rng(seed)
    subspace = Subspace.of(points, generator)
    reduced = subspace.project(points)
    codes, code_weights = reduced, weights
    if len(points) > 2 * (budget := max(_CODES, 12 * clusters)):
        codes, code_weights = means(reduced, weights, quantise(reduced, weights, budget, generator))

    trials = 2 + int(math.log(clusters))
    starts = [_seeds(codes, code_weights, d) for d in generator.random((_STARTS, clusters, trials))]
    rough = sorted(_refine_each(codes, code_weights, starts), key=lambda p: p.inertia)
    distinct = {f"{partition.inertia:.5e}": partition.centres for partition in rough}
    finalists = list(distinct.values())[:_FINALISTS]
    loyal = previous is not None and len(previous) == len(finalists[0])
    if previous is not None and loyal:
        finalists.append(subspace.project(previous))
    refined = _refine_each(reduced, weights, finalists)
    best = min(refined, key=lambda partition: partition.inertia)
    if loyal and refined[-1].inertia <= (1 + _LOYALTY) * best.inertia:
        best = refined[-1]

    final = _refine(points, weights, means(points, weights, _compact(best.labels))[0])
    totals = np.bincount(final.labels, weights, len(final.centres))
    order = np.argsort(-totals, kind="stable")
    kept = order[totals[order] > 0]
    return Partition(final.centres[kept], np.argsort(order)[final.labels], final.inertia)


def fine_partition(points: Points, weights: Weights, count: int, seed: int) -> Partition:
    """k-means with hundreds of centres: at most `count`, none empty, in no particular order.

    One start is enough for so many. It settles in the leading components, and then in full.
    Each point is labelled with its nearest centre.
    """
    if len(points) <= count:
        distinct, labels = np.unique(points, axis=0, return_inverse=True)
        return Partition(distinct, labels.ravel(), 0.0)
    generator = np.random.default_rng(seed)
    with single_threaded_blas():  # BLAS's idle threads would spin on the cores that ours need
        subspace = Subspace.of(points, generator)
        reduced = subspace.project(points)
    centred = points - subspace.mean  # or `nearest` would lose small distances to cancellation
    costs = weights * np.einsum("ij,ij->i", centred, centred)

    # Seed on a sample that favours outlying points, so that a small distant group is in it.
    shares = (weights / weights.sum() + costs / (costs.sum() or 1)) / 2
    chances = np.minimum(max(_SEEDING_POINTS, 4 * count) * shares, 1)
    drawn = generator.random(len(points)) < chances
    draws = generator.random((count, _FINE_TRIALS))
    centres = _seeds(reduced[drawn], weights[drawn] / chances[drawn], draws)
    for _ in range(_FINE_ROUGH_ITERATIONS):
        labels = _compact(nearest(reduced, centres))
        centres, _ = means(reduced, weights, labels)

    for _ in range(_MAX_ITERATIONS):
        centres, _ = means(centred, weights, labels)
        before = kmeans_kernels.inertia(centred, weights, centres, labels)
        centres = _distinct(centres)  # or rounding would deal coincident points out among twins
        labels = nearest(centred, centres)
        inertia = kmeans_kernels.inertia(centred, weights, centres, labels)
        centres, labels = centres[np.unique(labels)], _compact(labels)
        if inertia >= (1 - _FINE_GAIN) * before:
            break
    return Partition(centres + subspace.mean, labels, inertia)


def quantise(
    points: Points, weights: Weights, codes: int, generator: np.random.Generator
) -> Labels:
    """Label points with at most `codes` codes, none empty. Outlying groups get their own."""
    head = slice(max(_SEEDING_POINTS, 4 * codes))
    centres = _seeds(points[head], weights[head], generator.random((codes, 1)))
    for last in (False, True):
        labels = _compact(nearest(points, centres))
        if not last:
            centres, _ = means(points, weights, labels)
    return labels


def nearest(points: Points, centres: Points) -> Labels:
    labels = np.empty(len(points), np.intp)
    bias = -0.5 * (centres**2).sum(axis=1)

    def work(starts: Sequence[int]) -> None:
        for start in starts:
            scores = points[start : start + 256] @ centres.T
            scores += bias
            labels[start : start + 256] = scores.argmax(axis=1)

    in_shares(work, range(0, len(points), 256))
    return labels


def means(points: Points, weights: Weights, labels: Labels) -> tuple[Points, Weights]:
    """The weighted mean and the total weight of each label, of which none may be empty."""
    totals = np.zeros(labels.max() + 1)
    sums = np.zeros((totals.size, points.shape[1]))
    kmeans_kernels.add_points(points, weights, labels, sums, totals)
    return (sums / totals[:, None]).astype(np.float32), totals


def _compact(labels: Labels) -> Labels:
    """The same partition, numbered without gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def _distinct(centres: Points) -> Points:
    return np.array(list({centre.tobytes(): centre for centre in centres}.values()))


def _seeds(points: Points, weights: Weights, draws: NDArray[np.float64]) -> Points:
    chosen = np.zeros(len(draws), np.intp)
    count = kmeans_kernels.seed_centres(np.ascontiguousarray(points.T), weights, draws, chosen)
    return points[chosen[:count]]


def _refine(points: Points, weights: Weights, start: Points) -> Partition:
    centres, labels = start.copy(), np.empty(len(points), np.intp)
    inertia = kmeans_kernels.lloyd(points, weights, centres, labels, _MAX_ITERATIONS)
    return Partition(centres, labels, inertia)


def _refine_each(points: Points, weights: Weights, starts: list[Points]) -> list[Partition]:
    def work(share: Sequence[int]) -> dict[int, Partition]:
        return {index: _refine(points, weights, starts[index]) for index in share}

    done = {i: p for share in in_shares(work, range(len(starts))) for i, p in share.items()}
    return [done[index] for index in range(len(starts))]
