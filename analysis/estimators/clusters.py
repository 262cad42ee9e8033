"""The hard clustering methods as scikit-learn estimators, on spectra × bands arrays.

They run the functions that recipes run. Clusters are numbered by falling weight, and there are
fewer than asked for if there are fewer distinct spectra. A spectrum's weight counts as that many
copies of it; one of weight zero is labelled, but has no say. A row of NaN is labelled −1.
"""

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from kayser.analysis.clustering import hierarchy, kmeans, pbm
from kayser.analysis.clustering.hierarchy import Method, Metric
from kayser.analysis.clustering.kmeans import Labels, Points, Weights
from kayser.analysis.estimators.inputs import for_fitting, with_stand_ins
from kayser.errors import KayserError

Array = NDArray[Any]
Seed = int | np.random.RandomState | None

_CENTRES = 1000
_MAX_HYBRID_SPECTRA = 100_000  # of more, a random sample places the centres
_BLOCK = 8192


class _Clusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        spectra, rejected, weights, seed = for_fitting(self, X, sample_weight)
        try:
            self.labels_ = np.where(rejected, -1, self._fit(spectra, weights, seed))
        except KayserError as error:
            raise ValueError(str(error)) from None
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self

    def predict(self, X: ArrayLike) -> Labels:
        check_is_fitted(self)
        spectra, rejected = with_stand_ins(self, X, reset=False)
        return np.where(rejected, -1, self._predict(spectra))

    def _fit(self, spectra: Array, weights: Weights, seed: int) -> Labels:
        raise NotImplementedError

    def _predict(self, spectra: Array) -> Labels:
        raise NotImplementedError


class KMeans(_Clusterer):
    """k-means, as good as the best of many starts.

    Parameters
    ----------
    n_clusters : a number, or "auto" to choose it by the PBM index.
    max_clusters : the most that "auto" tries.
    random_state : seeds the starts.

    Attributes
    ----------
    labels_, n_clusters_, cluster_centers_, inertia_ : as in scikit-learn.
    candidates_, pbm_index_ : the numbers of clusters that "auto" tried, and the index of each.
    """

    def __init__(
        self, n_clusters: int | Literal["auto"] = 8, max_clusters: int = 20, random_state: Seed = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.random_state = random_state

    def _fit(self, spectra: Array, weights: Weights, seed: int) -> Labels:
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
        points, origin, unit = _single_precision(spectra[rows])
        self.candidates_, self.pbm_index_ = np.empty(0, np.intp), np.empty(0)
        if self.n_clusters == "auto":
            largest = _whole("max_clusters", self.max_clusters, 2)
            clusters, self.candidates_, index = pbm.choose_clusters(
                points, weights[rows], largest, seed
            )
            self.pbm_index_ = index * unit**2
        else:
            clusters = min(_whole('n_clusters, unless "auto",', self.n_clusters, 1), len(rows))
        found = kmeans.kmeans(points, weights[rows], clusters, seed)
        self.cluster_centers_ = origin + unit * found.centres.astype(np.float64)
        self.inertia_ = found.inertia * unit**2
        return self._predict(spectra)

    def _predict(self, spectra: Array) -> Labels:
        return _nearest(spectra, self.cluster_centers_, "euclidean")


class _Tree(_Clusterer):
    n_clusters: int
    metric: Metric

    def _plan(self, spectra: int) -> tuple[Method, int | None]:
        """The linkage, and the number of centres unless the tree is to be exact."""
        raise NotImplementedError

    def _fit(self, spectra: Array, weights: Weights, seed: int) -> Labels:
        clusters = _whole("n_clusters", self.n_clusters, 1)
        rows = np.flatnonzero(weights)
        method, centres = self._plan(len(rows))
        hierarchy.check_names(method, self.metric)
        if centres is not None and len(rows) > _MAX_HYBRID_SPECTRA:
            rows = np.random.default_rng(seed).choice(rows, _MAX_HYBRID_SPECTRA, replace=False)
        self.exact_ = centres is None
        if centres is None:
            self.leaf_centres_ = _vectors(spectra[rows].astype(np.float64), self.metric)
            leaves = np.arange(len(rows))
        else:
            points, origin, unit = _single_precision(_vectors(spectra[rows], self.metric))
            fine = kmeans.fine_partition(points, weights[rows], centres, seed)
            self.leaf_centres_ = origin + unit * fine.centres.astype(np.float64)
            leaves = fine.labels
        self.leaves_ = np.full(len(spectra), -1, np.intp)
        self.leaves_[rows] = leaves
        if (others := np.flatnonzero(self.leaves_ < 0)).size:
            self.leaves_[others] = _nearest(spectra, self.leaf_centres_, self.metric, others)

        leaf_weights = np.asarray(np.bincount(self.leaves_, weights), np.float64)
        # Ward needs the true means of the unit vectors, which are shorter than 1.
        metric: Metric = "euclidean" if method == "ward" else self.metric
        self.linkage_ = hierarchy.linkage(self.leaf_centres_, leaf_weights, method, metric)
        labels = hierarchy.cut(self.linkage_, leaf_weights, clusters)
        # Clusters of equal weight go by their first band, not by the order of the rows.
        keys = [np.bincount(labels, leaf_weights * by) for by in (self.leaf_centres_[:, 0], -1)]
        self.leaf_labels_ = np.argsort(np.lexsort(keys))[labels]
        return self.leaf_labels_[self.leaves_]

    def _predict(self, spectra: Array) -> Labels:
        return self.leaf_labels_[_nearest(spectra, self.leaf_centres_, self.metric)]


class _ExactTree(_Tree):
    _method: Method

    def __init__(self, n_clusters: int = 8, metric: Metric = "euclidean") -> None:
        self.n_clusters = n_clusters
        self.metric = metric

    def _plan(self, spectra: int) -> tuple[Method, int | None]:
        if spectra <= hierarchy.MAX_EXACT_POINTS:
            return self._method, None
        return self._method, min(max(_CENTRES, self.n_clusters), hierarchy.MAX_EXACT_POINTS)


class Ward(_ExactTree):
    """Ward's hierarchical clustering: exact up to 12,000 spectra, and as `HybridHCA` beyond.

    `predict` gives a spectrum the cluster of the nearest leaf.

    Parameters
    ----------
    n_clusters : where the tree is cut.
    metric : "euclidean", or "correlation" to work on centred spectra of unit length.

    Attributes
    ----------
    labels_, n_clusters_ : each spectrum's cluster, and how many there are.
    exact_ : whether the leaves are the spectra themselves, rather than k-means centres.
    linkage_ : the tree, in the format of `scipy.cluster.hierarchy`.
    leaves_ : each spectrum's leaf.
    leaf_centres_, leaf_labels_ : each leaf's position and cluster.
    """

    _method = "ward"


class AverageLinkage(_ExactTree):
    """As `Ward`, but clusters lie as far apart as their spectra do on average.

    With the metric "correlation", the distance between two spectra is 1 − r.
    """

    _method = "average"


class HybridHCA(_Tree):
    """k-means to many centres, then a tree of the centres, each weighted by its spectra.

    Its attributes are those of `Ward`.

    Parameters
    ----------
    n_clusters : where the tree is cut.
    n_centres : the most leaves that the tree has.
    linkage : "ward" or "average".
    metric : "euclidean" or "correlation".
    random_state : seeds k-means.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        n_centres: int = _CENTRES,
        linkage: Method = "ward",
        metric: Metric = "euclidean",
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_centres = n_centres
        self.linkage = linkage
        self.metric = metric
        self.random_state = random_state

    def _plan(self, spectra: int) -> tuple[Method, int | None]:
        if _whole("n_centres", self.n_centres, self.n_clusters) > hierarchy.MAX_EXACT_POINTS:
            raise ValueError(f"n_centres can be at most {hierarchy.MAX_EXACT_POINTS:,}.")
        return self.linkage, self.n_centres


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _vectors(spectra: Array, metric: Metric) -> Array:
    return hierarchy.centred_unit(spectra) if metric == "correlation" else spectra


def _single_precision(spectra: Array) -> tuple[Points, Array, float]:
    """Points, an origin and a unit such that float32 loses nothing to offset or scale.

    `spectra` is used up.
    """
    origin = spectra.mean(axis=0)
    spectra -= origin
    unit = float(max(spectra.max(), -spectra.min())) or 1.0
    spectra /= unit
    return np.ascontiguousarray(spectra, np.float32), origin, unit


def _nearest(spectra: Array, centres: Array, metric: Metric, rows: Labels | None = None) -> Labels:
    """The nearest centre to all the spectra or to some `rows`, with no copy of them all."""
    rows = np.arange(len(spectra)) if rows is None else rows
    origin = centres.mean(axis=0)
    centres = centres - origin
    blocks = (spectra[rows[start : start + _BLOCK]] for start in range(0, len(rows), _BLOCK))
    return np.concatenate([kmeans.nearest(_vectors(b, metric) - origin, centres) for b in blocks])
