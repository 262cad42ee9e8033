"""Which pixels to score: those of each core's main clusters, as PLS-DA learns to tell them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.network import Floats
from kayser.analysis.classifying.pls import PlsModel
from kayser.analysis.clustering.kmeans import Labels, Subspace, kmeans
from kayser.analysis.clustering.pbm import choose_clusters, split_again
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training.learners.plsda import discriminate
from kayser.analysis.training_settings import Training

_FEWEST_PIXELS = 50  # in a core that is worth clustering
_COMPONENTS = 8
_MOST_CLUSTERS = 8  # in each of the two rounds


@dataclass(frozen=True, eq=False)
class Selector:
    model: PlsModel  # its second target is high for a pixel to keep
    least: float

    def select(self, features: Floats) -> NDArray[np.bool_]:
        return self.model.predict(features)[:, 1] >= self.least


def learn_selector(lesson: Lesson) -> Selector | None:
    """None if the clusters reject nothing. It rejects as many of these pixels as they did."""
    cores, sizes = np.unique(lesson.cores, return_counts=True)
    kept = np.full(len(lesson.cores), True)
    for core in (clustered := cores[sizes >= _FEWEST_PIXELS]):
        rows = lesson.cores == core
        clusters = cluster_core(lesson.features[rows], lesson.settings.seed)
        kept[rows] = clusters < clusters_to_keep(np.bincount(clusters), lesson.settings)
    if kept.all():
        return None
    judged = np.isin(lesson.cores, clustered)
    choice = replace(lesson, labels=kept.astype(np.intp)).only(judged)
    products, components = discriminate(choice)
    model = products.fit(components)
    # Halfway between the targets would reject much of the tissue, as both choices weigh the same.
    least = np.quantile(model.predict(choice.features)[:, 1], 1 - choice.labels.mean())
    return Selector(model, float(least))


def cluster_core(features: Floats, seed: int) -> Labels:
    """k-means with its own K, and again within each cluster. The largest cluster is 0."""
    with single_threaded_blas():
        reduced = Subspace.of(features, np.random.default_rng(seed)).project(features)
        axes = np.linalg.eigh(reduced.T @ reduced)[1][:, -_COMPONENTS:]
        points, weights = reduced @ axes, np.ones(len(features))
        count, _, _ = choose_clusters(points, weights, _MOST_CLUSTERS, seed)
        coarse = kmeans(points, weights, count, seed).labels
        return split_again(points, weights, coarse, _MOST_CLUSTERS, seed)


def clusters_to_keep(sizes: NDArray[np.intp], settings: Training) -> int:
    """From sizes in falling order. The largest cluster is always kept."""
    covered = sizes.cumsum() / sizes.sum()
    wanted = settings.keep_clusters or int(np.searchsorted(covered, settings.keep_share)) + 1
    large_enough = int(np.sum(sizes / sizes.sum() >= settings.smallest_cluster))
    return max(1, min(wanted, large_enough))
