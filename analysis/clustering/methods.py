"""Running a recipe's clustering method on weighted points: a sample's pixels, or the live codes.

The methods are imported as they are used, so that k-means loads no other's kernels.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.kmeans import Labels, Points, Weights, fine_partition, kmeans, means
from kayser.analysis.labelling import Rule
from kayser.analysis.recipe import Clustering

_MOST_BY_PBM = 10


@dataclass(frozen=True)
class Clusters:
    centres: Points
    labels: Labels  # of the points
    rule: Rule
    memberships: NDArray[Any] | None = None  # points × clusters
    tables: dict[str, NDArray[Any]] = field(default_factory=dict)  # for maps.h5
    facts: dict[str, Any] = field(default_factory=dict)  # for the summary


def cluster(
    points: Points,
    weights: Weights,
    settings: Clustering,
    *,
    whole: bool = True,
    previous: Points | None = None,
    spreads: Weights | float = 0.0,
    alive: Callable[[], None] = lambda: None,
) -> Clusters:
    """`whole` says that the points are all there are, and not a sample.

    Where points are means, `spreads` are their pixels' mean squared distances from them: without
    that noise, fuzzy clusters come out too sharp and too many. `alive` is called during long work.
    """
    if settings.method == "fcm":
        return _fuzzy(points, weights, settings, previous, spreads, alive)
    count, tables = settings.clusters, {}
    facts: dict[str, Any] = {}
    if count == "auto":
        from kayser.analysis.clustering.pbm import choose_clusters

        count, candidates, index = choose_clusters(points, weights, _MOST_BY_PBM, settings.seed)
        tables, facts = (
            {"pbm/clusters": candidates, "pbm/index": index},
            {"chosen_by": "the PBM index"},
        )
    if settings.method == "kmeans":
        found = kmeans(points, weights, count, settings.seed, previous)
        clusters = Clusters(found.centres, found.labels, Rule(found.centres))
        facts["inertia_per_pixel"] = found.inertia / float(weights.sum())
    else:
        clusters = _hierarchy(points, weights, settings, count, whole)
    clusters.tables.update(tables)
    clusters.facts.update(facts)
    return clusters


def _hierarchy(
    points: Points, weights: Weights, settings: Clustering, count: int, whole: bool
) -> Clusters:
    from kayser.analysis.clustering import hierarchy

    exact = settings.method == "hca" and whole and len(points) <= hierarchy.MAX_EXACT_POINTS
    leaves, leaf_of = points, np.arange(len(points))
    if not exact:
        fine = fine_partition(points, weights, settings.leaves, settings.seed)
        leaves, leaf_of = fine.centres, fine.labels
    leaf_weights = np.bincount(leaf_of, weights).astype(np.float64)
    # Under correlation the points are unit vectors, and Ward needs their means as they are.
    metric = "euclidean" if settings.linkage == "ward" else settings.metric
    tree = hierarchy.linkage(leaves, leaf_weights, settings.linkage, metric)
    leaf_labels = hierarchy.cut(tree, leaf_weights, count)
    facts: dict[str, Any] = {"exact": exact, "leaves": len(leaves)}
    if settings.method == "hca" and not exact:
        facts["note"] = (
            f"Exact HCA takes at most {min(hierarchy.MAX_EXACT_POINTS, settings.fit_pixels - 1):,} "
            f"pixels, so the hybrid form was used: k-means to {len(leaves):,} leaves, then HCA."
        )
    labels = leaf_labels[leaf_of]
    tables = {"linkage": tree, "leaf_labels": leaf_labels, "leaf_pixels": leaf_weights}
    rule = Rule(leaves, leaf_labels.astype(np.int16))
    return Clusters(means(points, weights, labels)[0], labels, rule, None, tables, facts)


def _fuzzy(
    points: Points,
    weights: Weights,
    settings: Clustering,
    previous: Points | None,
    spreads: Weights | float,
    alive: Callable[[], None],
) -> Clusters:
    from kayser.analysis.clustering.fuzzy import fuzzy_cmeans, membership_correlation
    from kayser.analysis.clustering.redundancy import redundancy_search

    tables: dict[str, NDArray[Any]] = {}
    facts: dict[str, Any] = {"m": settings.m}
    if settings.clusters == "auto":
        search = redundancy_search(points, weights, settings.seed, lambda _: alive(), spreads)
        found = search.partition
        names = ("thresholds", "ms", "curves", "threshold_clusters", "threshold_ms")
        tables = {f"search/{name}": np.asarray(getattr(search, name)) for name in names}
        facts = {
            "m": float(search.m),
            "chosen_by": "the redundancy search",
            "settled": bool(search.settled),
        }
        if not search.settled:
            facts["note"] = (
                "The redundancy search found no plateau, so K and m are only a fallback."
            )
    else:
        start = previous if previous is not None and len(previous) == settings.clusters else None
        found = fuzzy_cmeans(
            points, weights, settings.clusters, settings.m, settings.seed, start, spreads
        )
    tables["membership_correlation"] = membership_correlation(found.memberships, weights)
    rule = Rule(found.centres, m=facts["m"])
    return Clusters(
        found.centres, found.memberships.argmax(axis=1), rule, found.memberships, tables, facts
    )
