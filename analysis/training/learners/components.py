"""Principal components of weighted rows: exact, and the same in every run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import Doubles

_BLOCK_ROWS = 2048
_ROUNDING = float(np.finfo(np.float32).eps)
# Beside the largest component, float32 arithmetic cannot measure one with less of its variance.
_LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class Components:
    mean: Floats
    basis: Floats  # components × features, orthonormal
    variances: Doubles  # falling, and all positive

    @classmethod
    def of(cls, rows: Floats, count: int, weights: Doubles | None = None) -> "Components":
        """At most `count`: a direction that holds only rounding error is left out.

        There is always one. If the rows are all alike, it is arbitrary and its variance is 1.
        """
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        mean = np.sum([shares[block] @ rows[block] for block in _blocks(rows)], axis=0)
        variances, basis = _decompose(rows, shares, mean, min(count, *rows.shape))

        real = variances > max(_LEAST_SHARE * variances[0], (_ROUNDING * np.abs(mean).max()) ** 2)
        variances, basis = (variances[real], basis[real]) if real[0] else (np.ones(1), basis[:1])
        largest = np.take_along_axis(basis, np.abs(basis).argmax(axis=1, keepdims=True), axis=1)
        basis = basis * np.sign(largest)  # LAPACK's choice of sign differs between machines
        return cls(mean.astype(np.float32), np.ascontiguousarray(basis, np.float32), variances)

    def project(self, rows: Floats) -> Doubles:
        """The scores, rows × components."""
        mean, scores = self.mean.astype(np.float64), np.empty((len(rows), len(self.basis)))
        for block in _blocks(rows):
            scores[block] = (rows[block] - mean) @ self.basis.T
        return scores

    def add_to(self, graph: Graph, mixing: Doubles | None = None) -> str:
        """Name the scores of the graph's input, or their product with the matrix `mixing`."""
        # Spectra differ little beside their mean. Taken off after the product, it would cancel.
        centred = graph.add("Sub", INPUT, self.mean)
        return graph.add(
            "MatMul", centred, self.basis.T if mixing is None else self.basis.T @ mixing
        )


def _decompose(rows: Floats, shares: Doubles, mean: Doubles, count: int) -> tuple[Doubles, Doubles]:
    """The leading variances and directions, by whichever side of `rows` is the shorter."""
    width = rows.shape[1]
    parts = ((rows[block] - mean) * np.sqrt(shares[block, None]) for block in _blocks(rows))
    if len(rows) < width:
        _, spreads, directions = np.linalg.svd(np.vstack(list(parts)), full_matrices=False)
        return spreads[:count] ** 2, directions[:count]
    covariance = sum(part.T @ part for part in parts)
    variances, directions = scipy.linalg.eigh(
        covariance, subset_by_index=(width - count, width - 1)
    )
    return variances[::-1], directions.T[::-1]


def _blocks(rows: Floats) -> Iterator[slice]:
    """A million spectra are never all in double precision at once."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, len(rows), _BLOCK_ROWS))
