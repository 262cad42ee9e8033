"""How the clusterers take the rows of NaN that the transformers give for rejected spectra."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data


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
