"""Exact hierarchical clustering of weighted points. Its hybrid form starts from `fine_partition`.

Distances are float64 throughout: in float32, near ties fall the other way and change the tree.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering import hierarchy_kernels
from kayser.analysis.clustering.kmeans import Labels, Weights
from kayser.analysis.compute.threads import in_shares
from kayser.errors import KayserError

Method = Literal["ward", "average"]
Metric = Literal["euclidean", "correlation"]
Linkage = NDArray[np.float64]  # merges × (node, node, height, leaves), as in scipy

MAX_EXACT_POINTS = 12_000  # their distances take 1.15 GB
_TILE = 504


def linkage(points: NDArray[Any], weights: Weights, method: Method, metric: Metric) -> Linkage:
    """The whole tree. A weight counts as that many coincident points.

    The correlation distance is 1 − r. Ward with it is Ward on `centred_unit` vectors.
    """
    check_names(method, metric)
    _check(points, weights)
    vectors = points.astype(np.float64, order="C")
    if metric == "correlation":
        vectors = centred_unit(vectors)
    ward = method == "ward"
    distances = _distances(vectors, root=not ward and metric == "euclidean")
    pairs, costs = np.empty((len(points) - 1, 2), np.uint32), np.empty(len(points) - 1)
    hierarchy_kernels.merge_all(distances, weights.astype(np.float64), ward, pairs, costs)

    order = np.argsort(costs, kind="stable")
    table = np.empty((len(order), 4))
    hierarchy_kernels.number_merges(pairs[order].astype(np.intp), table)
    if ward:
        table[:, 2] = np.sqrt(costs[order])
    else:  # between centred unit vectors, the squared distance is 2 (1 − r)
        table[:, 2] = costs[order] / (2 if metric == "correlation" else 1)
    return table


def centred_unit(points: NDArray[Any]) -> NDArray[Any]:
    """Each point less its own mean, at length 1: their products are Pearson's r.

    A constant point correlates with nothing, and becomes zero.
    """
    centred: NDArray[Any] = points - points[:, :1]  # so that a constant point is exactly zero
    centred -= centred.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred, dtype=np.float64))
    centred /= np.where(lengths > 0, lengths, 1).astype(centred.dtype)[:, None]
    return centred


def cut(linkage: Linkage, weights: Weights, clusters: int) -> Labels:
    """Label the leaves, by falling weight. Coincident leaves are never parted."""
    count = len(linkage) + 1
    merges = max(count - clusters, int(np.count_nonzero(linkage[:, 2] == 0)))
    tops = np.arange(count + merges)
    tops[linkage[:merges, :2].astype(np.intp)] = tops[count:, None].copy()
    while not np.array_equal(higher := tops[tops], tops):
        tops = higher
    _, firsts, labels = np.unique(tops[:count], return_index=True, return_inverse=True)
    return np.argsort(np.lexsort((firsts, -np.bincount(labels, weights))))[labels]


def check_names(method: str, metric: str) -> None:
    for name, value, known in (("linkage", method, Method), ("metric", metric, Metric)):
        if value not in get_args(known):
            raise KayserError(f"There is no {name} {value!r}. Use {' or '.join(get_args(known))}.")


def _check(points: NDArray[Any], weights: Weights) -> None:
    if not 1 <= len(points) <= MAX_EXACT_POINTS:
        raise KayserError(
            f"Exact hierarchical clustering takes 1 to {MAX_EXACT_POINTS:,} spectra, not "
            f"{len(points):,}. For more, use its hybrid form."
        )
    if not np.isfinite(points).all():
        raise KayserError("Some spectra hold NaN or infinity. Leave them out of the clustering.")
    if weights.shape != (len(points),) or not (np.isfinite(weights) & (weights > 0)).all():
        raise KayserError("Give each spectrum one finite weight above zero, or leave it out.")


def _distances(vectors: NDArray[np.float64], root: bool) -> NDArray[np.float64]:
    """All squared distances, or with `root` all distances. Centres `vectors` in place."""
    vectors -= vectors.mean(axis=0)
    norms = np.einsum("ij,ij->i", vectors, vectors)
    distances = np.empty((len(vectors), len(vectors)))

    def work(corners: Sequence[tuple[int, int]]) -> None:
        for top, left in corners:
            products = vectors[top : top + _TILE] @ vectors[left : left + _TILE].T
            hierarchy_kernels.store_distances(products, vectors, norms, top, left, root, distances)

    starts = range(0, len(vectors), _TILE)
    in_shares(work, [(top, left) for top in starts for left in starts if left >= top])
    return distances
