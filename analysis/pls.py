"""Weighted partial least squares, from cross-products (Dayal and MacGregor, 1997).

The cross-products of all rows but a group are the total less the group's own, so leaving out every
group in turn costs little more than one fit (Engstrøm and Jensen, 2025). Features are centred and
not scaled. Sums are in float64, as cross-products square the condition number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.threads import in_shares

Doubles = NDArray[np.float64]
Rows = NDArray[np.intp]

_BLOCK = 1024
_ROUNDING = 1e-14  # of a sum of products, as a share of the sum of their sizes


@dataclass(frozen=True, eq=False)
class PlsModel:
    """Components beyond the rank of the data are zero, and change nothing."""

    feature_mean: Doubles
    target_mean: Doubles
    rotations: Doubles  # components × features: from centred features to scores
    loadings: Doubles  # components × features
    target_loadings: Doubles  # components × targets

    def coefficients(self) -> Doubles:
        """Features × targets, for centred features."""
        return self.rotations.T @ self.target_loadings

    def predict(self, features: NDArray[Any]) -> Doubles:
        return np.asarray((features - self.feature_mean) @ self.coefficients() + self.target_mean)


class CrossProducts:
    """Of rows × features and rows × targets, summed for each group of rows and for all."""

    def __init__(
        self, features: NDArray[Any], targets: NDArray[Any], weights: Doubles, groups: Rows
    ) -> None:
        self._features, self._targets, self._roots = features, targets, np.sqrt(weights)
        order = np.argsort(groups, kind="stable")
        self._groups = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        # Any origin within the data prevents cancellation, and a row keeps constants at zero.
        self._origin = np.r_[features[weights.argmax()], targets[weights.argmax()]].astype(float)
        self._kept: dict[int, Doubles] = {}
        self._total = sum(in_shares(self._add_up, range(len(self._groups))), np.zeros((1, 1)))

    def fit(self, components: int) -> PlsModel:
        return self._solve(self._total, components)

    def held_out(self, components: int) -> Doubles:
        """Rows × components × targets: by models of 1, 2, … components without the row's group."""
        predictions = np.empty((len(self._targets), components, self._targets.shape[1]))

        def work(share: Sequence[int]) -> None:
            for group in share:
                rows = self._groups[group]
                own = self._kept[group] if group in self._kept else self._products(rows)
                model = self._solve(self._total - own, components)
                for start in range(0, len(rows), _BLOCK):
                    block = rows[start : start + _BLOCK]
                    scores = (self._features[block] - model.feature_mean) @ model.rotations.T
                    steps = scores[:, :, None] * model.target_loadings
                    predictions[block] = model.target_mean + steps.cumsum(axis=1)

        in_shares(work, range(len(self._groups)))
        return predictions

    def _add_up(self, share: Sequence[int]) -> Doubles:
        total = np.zeros((self._origin.size + 1,) * 2)
        for group in share:
            total += (own := self._products(self._groups[group]))
            if 2 * len(self._groups[group]) > len(own):  # a smaller group's would dwarf its rows
                self._kept[group] = own
        return total

    def _products(self, rows: Rows) -> Doubles:
        """Of the columns: features, targets, and then ones."""
        products = np.zeros((self._origin.size + 1,) * 2)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            table = np.c_[self._features[block], self._targets[block], np.ones(len(block))]
            table[:, :-1] -= self._origin
            table *= self._roots[block, None]
            products += table.T @ table
        return products

    def _solve(self, products: Doubles, components: int) -> PlsModel:
        count = self._features.shape[1]
        means = products[-1, :-1] / products[-1, -1]
        centred = products[:count, :-1] - np.outer(products[-1, :count], means)
        scatter, covariance = centred[:, :count], centred[:, count:]
        sizes = np.sqrt(self._total.diagonal()[:count])
        rotations, loadings = np.zeros((2, components, count))
        target_loadings = np.zeros((components, covariance.shape[1]))
        for index in range(components):
            direction = covariance @ np.linalg.eigh(covariance.T @ covariance)[1][:, -1]
            direction /= np.linalg.norm(direction) or 1
            rotation = direction - (loadings @ direction) @ rotations
            product = scatter @ rotation
            variance = rotation @ product
            if variance <= _ROUNDING * (np.abs(rotation) @ sizes) ** 2:
                break
            rotations[index], loadings[index] = rotation, product / variance
            target_loadings[index] = rotation @ covariance / variance
            covariance = covariance - np.outer(product, target_loadings[index])
        means += self._origin
        return PlsModel(means[:count], means[count:], rotations, loadings, target_loadings)


def rmse(predictions: Doubles, targets: NDArray[Any], weights: Doubles) -> Doubles:
    """For each number of components, over all targets, with the divisor n − 1."""
    squares = ((predictions - targets[:, None]) ** 2).mean(axis=2)
    rows = np.count_nonzero(weights)
    return np.asarray(np.sqrt(weights @ squares / weights.sum() * rows / (rows - 1)))


def first_minimum(errors: Doubles) -> int:
    """The fewest components to which one more is no improvement."""
    return int(np.argmin(np.r_[errors[1:] < errors[:-1], False])) + 1
