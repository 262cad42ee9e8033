"""The redundancy search, which chooses the K and m of fuzzy c-means.

Two clusters are redundant when their membership images correlate above a threshold. For each
threshold, a curve gives the number of clusters without redundancy as m rises. Each curve picks
its last plateau, and the curves vote.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.fuzzy import (
    FuzzyPartition,
    FuzzyProblem,
    Spreads,
    membership_correlation,
)
from kayser.analysis.clustering.kmeans import Points, Weights
from kayser.analysis.compute.threads import single_threaded_blas

CEILING = 20
THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))
MS = tuple(tenths / 10 for tenths in range(14, 26))
_HEADROOM = 2  # the next m starts this far above the last K


@dataclass(frozen=True)
class Search:
    clusters: int
    m: float
    settled: bool  # whether any curve has a plateau
    threshold: float  # the lowest of `thresholds` above which no pair in `partition` correlates
    thresholds: NDArray[np.float64]
    ms: NDArray[np.float64]
    curves: NDArray[np.intp]  # K, thresholds × ms
    threshold_clusters: NDArray[np.intp]  # each curve's pick; 0 if it has no plateau
    threshold_ms: NDArray[np.float64]  # NaN if it has no plateau
    fits: int  # distinct pairs of K and m that the curves needed
    partition: FuzzyPartition


def redundancy_search(
    points: Points,
    weights: Weights,
    seed: int,
    progress: Callable[[float], object] = lambda fraction: None,
    spreads: Spreads = 0.0,
) -> Search:
    """Choose K and m, and fit them. `progress` hears the fraction done, and may raise to stop.

    The final fit is tested as well, at the highest threshold that voted for its K, and K is
    lowered until it passes. `spreads` are those of `fuzzy_cmeans`.
    """
    problem = FuzzyProblem(points, weights, seed, spreads)
    sketch = cache(problem.sketch)

    @cache
    def redundancy(clusters: int, m: float) -> float:
        fit = sketch(clusters, m)
        too_few_points = len(fit.centres) < clusters
        return 1.0 if too_few_points else _highest(problem.correlation(fit, m))

    with single_threaded_blas():
        curves = trace_curves(redundancy, progress)
    fits = sketch.cache_info().currsize
    picks = [last_plateau(curve) for curve in curves]
    threshold_clusters, threshold_ms = (np.array(column) for column in zip(*picks, strict=True))
    settled = bool(threshold_clusters.any())
    clusters, m, limit = vote(threshold_clusters, threshold_ms) if settled else fall_back(curves)
    while True:
        partition = problem.finish(sketch(clusters, m), m)
        highest = _highest(membership_correlation(partition.memberships, weights))
        if highest <= limit:
            break
        clusters -= 1
    progress(1.0)
    return Search(
        clusters=len(partition.centres),
        m=m,
        settled=settled,
        threshold=next(threshold for threshold in THRESHOLDS if threshold >= highest),
        thresholds=np.array(THRESHOLDS),
        ms=np.array(MS),
        curves=curves,
        threshold_clusters=threshold_clusters,
        threshold_ms=threshold_ms,
        fits=fits,
        partition=partition,
    )


def trace_curves(
    redundancy: Callable[[int, float], float], progress: Callable[[float], object]
) -> NDArray[np.intp]:
    """Lower K until `redundancy(K, m)` is within the threshold. One cluster always is."""
    curves = np.empty((len(THRESHOLDS), len(MS)), np.intp)
    for column, m in enumerate(MS):
        for row, threshold in enumerate(THRESHOLDS):
            progress((column * len(THRESHOLDS) + row) / curves.size)
            clusters = min(CEILING, int(curves[row, column - 1]) + _HEADROOM) if column else CEILING
            while clusters > 1 and redundancy(clusters, m) > threshold:
                clusters -= 1
            curves[row, column] = clusters
    return curves


def last_plateau(curve: NDArray[np.intp]) -> tuple[int, float]:
    """The K and first m of the last run of equal values below the ceiling, or 0 and NaN.

    A run of ones is no plateau: there, every membership has become constant.
    """
    starts = np.flatnonzero(np.diff(curve, prepend=-1))
    for start, length in zip(starts[::-1], np.diff(starts, append=curve.size)[::-1], strict=True):
        if length > 1 and 1 < curve[start] < CEILING:
            return int(curve[start]), MS[start]
    return 0, np.nan


def vote(picks: NDArray[np.intp], pick_ms: NDArray[np.float64]) -> tuple[int, float, float]:
    """The commonest K (the smaller in a tie), its voters' mean m, and their highest threshold."""
    clusters = int(np.bincount(picks[picks > 0]).argmax())
    voters = np.flatnonzero(picks == clusters)
    return clusters, round(float(pick_ms[voters].mean()), 2), THRESHOLDS[voters[-1]]


def fall_back(curves: NDArray[np.intp]) -> tuple[int, float, float]:
    """With no plateau: where the strictest curve first has its fewest clusters, short of one."""
    column = int(np.where(curves[0] > 1, curves[0], CEILING + 1).argmin())
    return int(curves[0, column]), MS[column], THRESHOLDS[0]


def _highest(correlation: NDArray[np.float64]) -> float:
    return float(correlation[np.triu_indices_from(correlation, 1)].max(initial=-1))
