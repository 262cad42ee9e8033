"""Fuzzy c-means and the redundancy search as scikit-learn clusterers, on spectra × bands arrays.

They run the functions that recipes run. Memberships are good to float32, whatever the input.
A row of NaN has no say, NaN memberships and the label −1.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.validation import check_is_fitted

from kayser.analysis.clustering.fuzzy import (
    FuzzyPartition,
    fuzzy_cmeans,
    membership_correlation,
    to_memberships,
)
from kayser.analysis.clustering.kmeans import Points, Weights
from kayser.analysis.clustering.redundancy import redundancy_search
from kayser.analysis.estimators.inputs import for_fitting, with_stand_ins
from kayser.errors import KayserError


class _FuzzyClusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    random_state: int | np.random.RandomState | None
    m_: float

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        spectra, rejected, weights, seed = for_fitting(self, X, sample_weight)
        order = np.random.default_rng(seed).permutation(len(spectra))
        points = spectra[order]
        origin = points[weights[order].argmax()].copy()
        points -= origin  # before float32 can round away what differs between spectra
        try:
            partition = self._partition(points.astype(np.float32, copy=False), weights[order], seed)
        except KayserError as error:
            raise ValueError(str(error)) from None
        memberships = np.empty_like(partition.memberships)
        memberships[order] = partition.memberships
        self.cluster_centers_ = partition.centres + origin
        self.memberships_ = _summing_to_one(memberships, spectra.dtype)
        self.memberships_[rejected] = np.nan
        self.labels_ = _highest(self.memberships_)
        self.correlation_ = membership_correlation(memberships, weights)
        self.n_clusters_ = len(partition.centres)
        self.objective_, self.n_iter_ = partition.objective, partition.iterations
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The cluster in which each spectrum has its highest membership."""
        return _highest(self.predict_proba(X))

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Memberships, spectra × clusters. They sum to one, so cannot say "none of these"."""
        check_is_fitted(self)
        spectra, rejected = with_stand_ins(self, X, reset=False)
        origin = self.cluster_centers_.mean(axis=0)
        squared = euclidean_distances(
            self.cluster_centers_ - origin, spectra - origin, squared=True
        )
        furthest = squared.max(axis=0).clip(np.finfo(squared.dtype).tiny)
        memberships = np.ascontiguousarray(squared / furthest, np.float32)
        to_memberships(memberships, self.m_)
        memberships[:, rejected] = np.nan
        return _summing_to_one(memberships.T, spectra.dtype)

    def _partition(self, points: Points, weights: Weights, seed: int) -> FuzzyPartition:
        raise NotImplementedError


def _highest(memberships: NDArray[Any]) -> NDArray[np.intp]:
    return np.where(np.isnan(memberships[:, 0]), -1, memberships.argmax(axis=1))


def _summing_to_one(memberships: NDArray[np.float32], dtype: np.dtype[Any]) -> NDArray[Any]:
    widened: NDArray[Any] = memberships.astype(dtype, order="C")
    widened /= widened.sum(axis=1, keepdims=True)
    return widened


class FuzzyCMeans(_FuzzyClusterer):
    """Fuzzy c-means with Euclidean distances. Clusters are numbered by falling total membership.

    Parameters
    ----------
    n_clusters : how many clusters. There are fewer if there are fewer distinct spectra.
    m : the fuzziness, above 1. Near 1 the result is that of k-means.
    random_state : seeds the k-means that gives the start.

    Attributes
    ----------
    cluster_centers_ : (clusters, bands).
    memberships_ : (spectra, clusters).
    labels_ : (spectra,), the cluster of highest membership.
    correlation_ : (clusters, clusters), Pearson's, between memberships.
    objective_ : Σ weight × membership^m × squared distance.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float = 2.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.random_state = random_state

    def _partition(self, points: Points, weights: Weights, seed: int) -> FuzzyPartition:
        if not isinstance(self.n_clusters, Integral):
            raise ValueError(f"n_clusters must be a whole number, not {self.n_clusters!r}.")
        partition = fuzzy_cmeans(points, weights, int(self.n_clusters), self.m, seed)
        self.m_ = float(self.m)
        return partition


class RedundancySearch(_FuzzyClusterer):
    """Fuzzy c-means that chooses its own K and m, so that no two memberships are redundant.

    Parameters
    ----------
    random_state : seeds the k-means that gives the starts.

    Attributes
    ----------
    Those of `FuzzyCMeans`, for the final fit, and:

    n_clusters_, m_ : the choice.
    settled_ : whether any curve had a plateau. If none had, the choice is where the curve of
        threshold 0.5 first has its fewest clusters, short of one.
    threshold_ : no two memberships correlate above this.
    curves_ : (thresholds_, ms_), the number of clusters without redundancy.
    threshold_clusters_, threshold_ms_ : each curve's own pick; 0 and NaN where it has none.
    n_fits_ : how many fits the curves needed.
    """

    def __init__(self, *, random_state: int | np.random.RandomState | None = 0) -> None:
        self.random_state = random_state

    def _partition(self, points: Points, weights: Weights, seed: int) -> FuzzyPartition:
        search = redundancy_search(points, weights, seed)
        self.m_, self.settled_, self.threshold_ = search.m, search.settled, search.threshold
        self.thresholds_, self.ms_, self.curves_ = search.thresholds, search.ms, search.curves
        self.threshold_clusters_ = search.threshold_clusters
        self.threshold_ms_, self.n_fits_ = search.threshold_ms, search.fits
        return search.partition
