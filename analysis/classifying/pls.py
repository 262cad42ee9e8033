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

from kayser.analysis.classifying import pls_kernels
from kayser.analysis.compute.threads import in_shares

Doubles = NDArray[np.float64]
Rows = NDArray[np.intp]

_BLOCK = 1024
_REAL_GAIN = 1e-9  # a smaller fall in the error is rounding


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
    """Of rows × features and rows × targets, summed for each group of rows and for all.

    Rows without weight are in no group. Leaving a group out takes at least two.
    """

    def __init__(
        self, features: NDArray[Any], targets: Doubles, weights: Doubles, groups: Rows
    ) -> None:
        self._features, self._targets = np.ascontiguousarray(features), targets
        self._weights = weights / weights.max()
        rows = np.flatnonzero(self._weights)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        self._groups = np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)
        # Any origin within the data prevents cancellation, and a row keeps constants at zero.
        self._origin = np.r_[features[weights.argmax()], targets[weights.argmax()]]
        self._kept: dict[int, Doubles] = {}
        self._total = np.sum(in_shares(self._add_up, range(len(self._groups))), axis=0)

    def fit(self, components: int) -> PlsModel:
        return self._solve(np.zeros_like(self._total), components)

    def held_out_rmse(self, most: int) -> Doubles:
        """For 1 to `most` components, with each row's group left out; over all targets."""

        def work(share: Sequence[int]) -> Doubles:
            squares = np.zeros(most)
            for own in map(self._own, share):
                squares += self._squared_errors(self._solve(own, most), own)
            return squares

        return self._rmse(np.sum(in_shares(work, range(len(self._groups))), axis=0))

    def rmse_of_mean(self) -> float:
        """Of predicting the targets' mean for every row."""
        offsets = self._targets - self.fit(0).target_mean
        return float(self._rmse(self._weights @ (offsets**2).sum(axis=1)))

    def held_out_predictions(self, components: int) -> Doubles:
        """Rows × targets, each by the model without its group. NaN for a row without weight."""
        predictions = np.full(self._targets.shape, np.nan)

        def work(share: Sequence[int]) -> None:
            for group in share:
                model = self._solve(self._own(group), components)
                for block in _blocks(self._groups[group]):
                    predictions[block] = model.predict(self._features[block])

        in_shares(work, range(len(self._groups)))
        return predictions

    def _add_up(self, share: Sequence[int]) -> Doubles:
        total = np.zeros((self._origin.size + 1,) * 2)
        for group in share:
            total += (own := self._own(group))
            if 2 * len(self._groups[group]) > len(own):  # a smaller group's would dwarf its rows
                self._kept[group] = own
        return total

    def _own(self, group: int) -> Doubles:
        if group in self._kept:
            return self._kept[group]
        parts = map(self._products, _blocks(self._groups[group]))
        return sum(parts, next(parts))

    def _products(self, rows: Rows) -> Doubles:
        table = np.empty((len(rows), self._origin.size + 1))
        pls_kernels.fill_table(
            self._features, self._targets, self._weights, self._origin, rows, table
        )
        return table.T @ table

    def _solve(self, left_out: Doubles, components: int) -> PlsModel:
        count = self._features.shape[1]
        rotations, loadings = np.zeros((2, components, count))
        target_loadings = np.zeros((components, self._targets.shape[1]))
        pls_kernels.decompose(self._total, left_out, rotations, loadings, target_loadings)
        sums = self._total[-1] - left_out[-1]
        means = self._origin + sums[:-1] / sums[-1]
        return PlsModel(means[:count], means[count:], rotations, loadings, target_loadings)

    def _squared_errors(self, model: PlsModel, own: Doubles) -> Doubles:
        """By components, from a group's cross-products alone: its rows are not read again."""
        components, count = model.rotations.shape
        # Each row of this makes a score, or a centred target, out of a row of the table.
        forms = np.zeros((components + len(model.target_mean), len(own)))
        forms[:components, :count] = model.rotations
        np.fill_diagonal(forms[components:, count:], 1)
        means = np.concatenate([model.feature_mean, model.target_mean])
        forms[:, -1] = forms[:, :-1] @ (self._origin - means)
        products = forms @ own @ forms.T
        loadings = model.target_loadings
        fitted = (products[:components, :components] * (loadings @ loadings.T)).cumsum(0).cumsum(1)
        shared = (products[:components, components:] * loadings).sum(axis=1).cumsum()
        spread = products[components:, components:].trace()
        return np.asarray(spread - 2 * shared + fitted.diagonal())

    def _rmse(self, squares: Doubles) -> Doubles:
        """With the divisor n − 1."""
        rows = np.count_nonzero(self._weights)
        mean = np.maximum(squares, 0) / self._weights.sum() / self._targets.shape[1]
        return np.asarray(np.sqrt(mean * rows / (rows - 1)))


def first_minimum(errors: Doubles) -> int:
    """The fewest components to which one more is no improvement."""
    return int(np.argmin(np.r_[errors[1:] < (1 - _REAL_GAIN) * errors[:-1], False])) + 1


def _blocks(rows: Rows) -> list[Rows]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
