"""Choosing the number of clusters by the index of Pakhira, Bandyopadhyay and Maulik (2004)."""

import math

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.kmeans import Labels, Points, Weights, kmeans, means

_BLOCK = 1024


def choose_clusters(
    points: Points, weights: Weights, largest: int, seed: int
) -> tuple[int, NDArray[np.intp], NDArray[np.float64]]:
    """The K at which k-means has the highest index, the Ks tried, and the index of each.

    K runs from 2 to `largest`, but not beyond the square root of the number of points: the index
    grows without bound as clusters shrink to single points. It is infinite where every cluster's
    points coincide. With nothing to try, K is 1.
    """
    spread = _spread(points, weights, np.zeros(len(points), np.intp))[0]
    candidates: list[int] = []
    indices: list[float] = []
    for clusters in range(2, min(largest, math.isqrt(len(points))) + 1):
        labels = kmeans(points, weights, clusters, seed).labels
        if labels.max() + 1 < clusters:
            break
        within, centres = _spread(points, weights, labels)
        widest = max(float(np.linalg.norm(centres - centre, axis=1).max()) for centre in centres)
        candidates.append(clusters)
        indices.append((spread / within * widest / clusters) ** 2 if within else math.inf)
    best = candidates[int(np.argmax(indices))] if candidates else 1
    return best, np.array(candidates, np.intp), np.array(indices, np.float64)


def split_again(
    points: Points, weights: Weights, labels: Labels, largest: int, seed: int
) -> Labels:
    """Split each cluster into as many as its own index asks for, numbered by falling weight."""
    parts = np.empty(len(points), np.intp)
    count = 0
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        own = points[members], weights[members]
        found = kmeans(*own, choose_clusters(*own, largest, seed)[0], seed)
        parts[members] = count + found.labels
        count += len(found.centres)
    return np.argsort(np.argsort(-np.bincount(parts, weights), kind="stable"))[parts]


def _spread(points: Points, weights: Weights, labels: Labels) -> tuple[float, Points]:
    """The weighted sum of the distances, not squared, to the clusters' means; and those means."""
    centres, _ = means(points, weights, labels)
    total = 0.0
    for start in range(0, len(points), _BLOCK):
        block = slice(start, start + _BLOCK)
        offsets = points[block] - centres[labels[block]]
        total += float(weights[block] @ np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))
    return total, centres
