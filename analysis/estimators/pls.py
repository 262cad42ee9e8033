"""Partial least squares as a scikit-learn regressor, on spectra × bands arrays.

A row of NaN, which is how the transformers reject a spectrum, has no say and is predicted as NaN.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted

from kayser.analysis.classifying.pls import CrossProducts, Doubles, Rows, first_minimum
from kayser.analysis.estimators.inputs import for_fitting, with_stand_ins

_RUNS = 10


class PLS(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """PLS regression on centred, unscaled bands, validated by leaving out one group at a time.

    Parameters
    ----------
    n_components : a number, or "auto" for the first minimum of `rmse_`.
    max_components : how far "auto" looks.

    Attributes
    ----------
    rmse_ : (components,), held out, for 1, 2, … components, with the divisor n − 1. It is None if
        `n_components` is a number and `fit` has no `groups`.
    n_components_ : how many the model has.
    coef_, intercept_ : as in `LinearRegression`.
    x_loadings_ : (bands, `n_components_`), the latent variables. Those beyond the rank are zero.
    """

    def __init__(self, n_components: int | str = "auto", max_components: int = 20) -> None:
        self.n_components = n_components
        self.max_components = max_components

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`groups` names each row's patient. Without it, "auto" leaves out ten runs of rows."""
        if y is None:
            raise ValueError("PLS requires y to be passed, but the target y is None.")
        spectra, _, weights, _ = for_fitting(self, X, sample_weight)
        given = check_array(y, ensure_2d=False, dtype=np.float64, order="C", input_name="y")
        check_consistent_length(spectra, given, groups)
        automatic = self.n_components == "auto"
        name = "max_components" if automatic else "n_components"
        count = min(check_scalar(getattr(self, name), name, Integral, min_val=1), spectra.shape[1])

        validated = automatic or groups is not None
        numbers = _numbered(groups, weights, validated)
        products = CrossProducts(spectra, given.reshape(len(given), -1), weights, numbers)
        self.rmse_ = products.held_out_rmse(count) if validated else None
        self.n_components_ = count
        if automatic and self.rmse_ is not None:
            self.n_components_ = first_minimum(self.rmse_)

        model = products.fit(self.n_components_)
        shape = slice(None) if given.ndim > 1 else 0
        self.coef_ = model.coefficients().T[shape]
        self.intercept_ = model.target_mean[shape] - self.coef_ @ model.feature_mean
        self.x_loadings_ = model.loadings.T
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        spectra, rejected = with_stand_ins(self, X, reset=False)
        predictions = np.asarray(spectra @ self.coef_.T + self.intercept_)
        predictions[rejected] = np.nan
        return predictions


def _numbered(groups: ArrayLike | None, weights: Doubles, validated: bool) -> Rows:
    if groups is None:
        numbers = np.arange(len(weights)) * _RUNS // len(weights)
    else:
        numbers = np.unique(column_or_1d(groups), return_inverse=True)[1]
    if validated and np.count_nonzero(np.bincount(numbers, weights)) < 2:
        raise ValueError(
            f"Leaving a group out takes two groups with some weight (n_samples={len(weights)}). "
            "To fit without validating, give a number as n_components, and no groups."
        )
    return numbers
