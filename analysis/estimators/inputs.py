"""What the clusterers and PLS take: spectra, with NaN rows for rejected ones, and weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import validate_data

from kayser.analysis.clustering.kmeans import Weights


def for_fitting(
    estimator: BaseEstimator, given: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[np.bool_], Weights, int]:
    """As `with_stand_ins`, and then weights that give rejected rows no say, and a seed."""
    spectra, rejected = with_stand_ins(estimator, given, reset=True)
    weights = _weights(sample_weight, len(spectra)) * ~rejected
    seed = int(check_random_state(getattr(estimator, "random_state", 0)).randint(2**31 - 1))
    return spectra, rejected, weights, seed


def with_stand_ins(
    estimator: BaseEstimator, given: ArrayLike, reset: bool
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Checked spectra, in which a kept row stands in for each rejected one; and which those are."""
    spectra = validate_data(
        estimator, given, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False
    )
    rejected = np.isnan(spectra[:, 0])
    if rejected.any():
        rejected[rejected] = np.isnan(spectra[rejected]).all(axis=1)
        if reset and rejected.all():
            raise ValueError("Every spectrum is NaN: an earlier step has rejected them all.")
        stand_in = np.nan_to_num(spectra[rejected.argmin()])
        spectra = np.where(rejected[:, None], stand_in, spectra)
    assert_all_finite(spectra, input_name="X")
    return spectra, rejected


def _weights(given: ArrayLike | None, count: int) -> Weights:
    if given is None:
        return np.ones(count)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,) or weights.min() < 0 or not weights.any():
        raise ValueError(
            f"sample_weight must hold {count} weights, none negative and not all zero."
        )
    return np.asarray(weights)
