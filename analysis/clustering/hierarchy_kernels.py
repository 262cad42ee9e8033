"""Kernels for agglomerative clustering on a full, symmetric matrix of distances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.jit import inlined, kernel, reducing_kernel

Array = NDArray[Any]

# A squared distance below this share of the squared norms has lost too many digits to cancellation.
_CANCELLED = 1e-7
_SCAN = 64
_CACHE_LINE = 8  # in float64
_LONG_REPLAY = 200


@reducing_kernel
def store_distances(
    products: Array, points: Array, norms: Array, top: int, left: int, root: bool, distances: Array
) -> None:
    """Turn a tile of the Gram matrix into distances, squared unless `root`, and mirror it."""
    rows, columns = products.shape
    others = norms[left : left + columns]
    for row in range(rows):
        values, own, doubtful = products[row], norms[top + row], 0
        for column in range(columns):
            values[column] = own + others[column] - 2 * values[column]
            doubtful += values[column] <= _CANCELLED * (own + others[column])
        for column in range(columns if doubtful else 0):
            if values[column] <= _CANCELLED * (own + others[column]):
                first, second, total = points[top + row], points[left + column], 0.0
                for dimension in range(first.size):
                    total += (first[dimension] - second[dimension]) ** 2
                values[column] = total
        stored = distances[top + row, left : left + columns]
        for column in range(columns):
            if root:
                values[column] = np.sqrt(values[column])
            stored[column] = values[column]
    for column in range(columns if top != left else 0):
        stored = distances[left + column, top : top + rows]
        for row in range(rows):
            stored[row] = products[row, column]


@inlined
def _catch_up(row: Array, pairs: Array, terms: Array, start: int, stop: int) -> None:
    if stop - start > _LONG_REPLAY:
        # Fetching the row in order, before it is read at random, halves the chain's time.
        total = 0.0
        for column in range(0, row.size, _CACHE_LINE):
            total += row[column]
        terms[-1, 0] = total  # no merge has this row; it keeps the loop from being optimised away
    for merge in range(start, stop):
        kept, gone = pairs[merge, 0], pairs[merge, 1]
        row[kept] = terms[merge, 0] * row[kept] + terms[merge, 1] * row[gone] - terms[merge, 2]


@inlined
def _cheapest(row: Array, divisors: Array, own: float, cost: float) -> tuple[int, float]:
    """The column with the least row / (own + divisor) below `cost`, or −1."""
    found = -1
    for start in range(0, row.size, _SCAN):
        values, others, below = row[start : start + _SCAN], divisors[start : start + _SCAN], 0
        for column in range(values.size):
            below += values[column] < cost * (own + others[column])
        for column in range(values.size if below else 0):
            if values[column] < cost * (own + others[column]):
                found, cost = start + column, values[column] / (own + others[column])
    return found, cost


@kernel
def merge_all(distances: Array, weights: Array, ward: bool, pairs: Array, costs: Array) -> None:
    """The nearest-neighbour chain. Fills in a leaf of each side of every merge, and its cost.

    For Ward, `distances` are squared, and stay those between centroids. Writing a merged
    cluster's column would miss the cache at every row, so instead a row replays the merges that
    it has missed when it is next read. `distances` and `weights` are used up.
    """
    count = weights.size
    terms, replayed = np.empty((count, 3)), np.zeros(count, np.int64)
    # A pair costs its distance over the sum of its divisors. NaN hides a column from the search:
    # one that is merged away, or on the chain, so that rounding can never close a loop.
    divisors = 0.5 / weights if ward else np.full(count, 0.5)
    chain, links = np.empty(count, np.int64), np.empty(count)
    reached = np.zeros(count)
    length = first = 0
    for merge in range(count - 1):
        if not length:
            while np.isnan(divisors[first]):
                first += 1
            chain[0], links[0], length = first, np.inf, 1
            divisors[first] = np.nan
        while True:
            tip = chain[length - 1]
            _catch_up(distances[tip], pairs, terms, replayed[tip], merge)
            replayed[tip] = merge
            own = 0.5 / weights[tip] if ward else 0.5
            found, cost = _cheapest(distances[tip], divisors, own, links[length - 1])
            if found < 0:
                break
            chain[length], links[length], divisors[found] = found, cost, np.nan
            length += 1
        length -= 2
        other = chain[length]
        _catch_up(distances[other], pairs, terms, replayed[other], merge)
        kept, gone = min(tip, other), max(tip, other)
        total = weights[kept] + weights[gone]
        kept_share, gone_share = weights[kept] / total, weights[gone] / total
        row, gone_row = distances[kept], distances[gone]
        inward = kept_share * gone_share * row[gone] if ward else 0.0
        for column in range(count):
            row[column] = kept_share * row[column] + gone_share * gone_row[column] - inward
        pairs[merge, 0], pairs[merge, 1] = kept, gone
        terms[merge, 0], terms[merge, 1], terms[merge, 2] = kept_share, gone_share, inward
        weights[kept], replayed[kept] = total, merge + 1
        divisors[kept] = 0.5 / total if ward else 0.5
        # Rounding must not put a merge below one of its parts.
        costs[merge] = reached[kept] = max(cost, reached[kept], reached[gone])


@kernel
def number_merges(pairs: Array, table: Array) -> None:
    """Fill in the two nodes and the count of leaves for merges that come in order of height."""
    count = len(pairs) + 1
    parents, leaves = np.arange(2 * count - 1), np.ones(2 * count - 1)
    for merge in range(count - 1):
        for side in range(2):
            node = pairs[merge, side]
            while parents[node] != node:
                parents[node] = parents[parents[node]]
                node = parents[node]
            table[merge, side], parents[node] = node, count + merge
        low, high = min(table[merge, 0], table[merge, 1]), max(table[merge, 0], table[merge, 1])
        table[merge, 0], table[merge, 1] = low, high
        table[merge, 3] = leaves[count + merge] = leaves[int(low)] + leaves[int(high)]
