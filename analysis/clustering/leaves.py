"""A tree over a map's clusters, which gives any K by a lookup table.

Each leaf lies within one cluster, and a cluster's leaves are joined before any two clusters are. So
the tree cut at the map's own K is that map, one more splits a cluster, and one fewer joins two.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering import hierarchy
from kayser.analysis.clustering.kmeans import (
    Labels,
    Points,
    Subspace,
    Weights,
    fine_partition,
    means,
)
from kayser.analysis.clustering.kmeans_kernels import nearest_in_span
from kayser.analysis.compute.blocks import Block, over_blocks
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.compute.transpose import copy_values
from kayser.analysis.labelling import LabelMap
from kayser.analysis.preprocessing.program import Program
from kayser.tile import Tile

NO_LEAF = 255

Merges = list[tuple[int, int, float]]  # two nodes and their height; merge i makes leaves + i
LeafMap = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Leaves:
    """A point belongs to the nearest leaf of its own cluster, in the leading components."""

    subspace: Subspace
    centres: Points
    labels: Labels  # the cluster of each, ascending

    @classmethod
    def of(cls, points: Points, weights: Weights, labels: Labels, most: int) -> "Leaves":
        """A cluster gets the more leaves the more it scatters."""
        with single_threaded_blas():
            subspace = Subspace.of(points, np.random.default_rng(0))
            reduced = subspace.project(points)
        clusters, members = np.unique(labels, return_inverse=True)
        residuals = reduced - means(reduced, weights, members)[0][members]
        scatters = np.bincount(members, weights * np.square(residuals).sum(axis=1))
        counts = 1 + apportion(most - len(clusters), np.sqrt(scatters))
        centres = [
            fine_partition(reduced[members == k], weights[members == k], count, 0).centres
            for k, count in enumerate(counts.tolist())
        ]
        return cls(subspace, np.concatenate(centres), np.repeat(clusters, list(map(len, centres))))

    def of_points(self, points: Points, labels: NDArray[np.integer]) -> LeafMap:
        """A negative label gives `NO_LEAF`. A cluster that has no leaves may use any."""
        with single_threaded_blas():
            return self._nearest(self.subspace.project(points), labels)

    def of_tile(self, tile: Tile, program: Program, labels: LabelMap) -> LeafMap:
        basis, leaves = self.subspace.basis, np.empty(tile.pixels, np.uint8)

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                along = block.product(basis, program.run(block), self)[:, : block.count]
                reduced = np.empty(along.shape[::-1], np.float32)
                copy_values(along, reduced.T)
                reduced -= basis @ self.subspace.mean
                leaves[block.pixels] = self._nearest(reduced, labels[block.pixels])

        over_blocks(work, tile)
        return leaves

    def _nearest(self, reduced: Points, labels: NDArray[np.integer]) -> LeafMap:
        leaves = np.full(len(labels), NO_LEAF, np.uint8)
        nearest_in_span(reduced, labels.astype(np.intp), self.centres, self._spans, leaves)
        return leaves

    @cached_property
    def _spans(self) -> NDArray[np.intp]:
        """For any label that a byte can hold, where its leaves start and end."""
        ends = np.searchsorted(self.labels, np.arange(257))
        spans = np.column_stack([ends[:-1], ends[1:]])
        spans[spans[:, 0] == spans[:, 1]] = 0, len(self.labels)
        return spans


def apportion(total: int, weights: NDArray[np.floating | np.integer]) -> NDArray[np.int64]:
    """Whole numbers in proportion to the weights, whose sum is `total` unless those are all 0."""
    steps = np.rint(np.cumsum(weights) / (weights.sum() or 1) * total)
    return np.diff(steps, prepend=0).astype(np.int64)


def merges_within(points: Points, weights: Weights, labels: Labels) -> Merges:
    """Ward's linkage of each cluster's leaves, and then of the clusters.

    Two clusters may be closer than the halves of a third. Their merge is then drawn at the height
    of the one before it, so that heights never fall.
    """
    _, members = np.unique(labels, return_inverse=True)
    groups = [np.flatnonzero(members == k).tolist() for k in range(members.max() + 1)]
    steps = [
        (height, k, int(one), int(other))
        for k, own in enumerate(groups)
        for one, other, height, _ in _ward(points[own], weights[own])
    ]
    merges: Merges = []
    for height, k, one, other in sorted(steps, key=lambda step: step[0]):
        _join(merges, len(points), groups[k], one, other, height)
    tops = [nodes[-1] for nodes in groups]
    for first, second, height, _ in _ward(*means(points, weights, members)):
        highest = merges[-1][2] if merges else 0
        _join(merges, len(points), tops, int(first), int(second), max(height, highest))
    return merges


def crown(linkage: hierarchy.Linkage, weights: Weights, most: int) -> tuple[Labels, Merges]:
    """The top of a hierarchy as a tree of at most `most` leaves, and where each old leaf went."""
    leaf_of = hierarchy.cut(linkage, weights, most)
    count, nodes = int(leaf_of.max()) + 1, leaf_of.tolist()
    merges: Merges = []
    for one, other, height, _ in linkage.tolist():
        if nodes[int(one)] == nodes[int(other)]:  # within a new leaf
            nodes.append(nodes[int(one)])
        else:
            _join(merges, count, nodes, int(one), int(other), height)
    return leaf_of, merges


def _ward(points: Points, weights: Weights) -> list[list[float]]:
    rows: list[list[float]] = hierarchy.linkage(points, weights, "ward", "euclidean").tolist()
    return rows


def _join(merges: Merges, leaves: int, nodes: list[int], one: int, other: int, at: float) -> None:
    """`nodes` gives the tree's number for each node of a linkage, and gains the new one's."""
    merges.append((nodes[one], nodes[other], at))
    nodes.append(leaves + len(merges) - 1)
