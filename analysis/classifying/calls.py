"""From the pixels of a core to its percentages and its call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_CALL = -1
SCORE_RANGE = (0.0, 10.0)

_MOST_UNKNOWN = 0.5


def shares_of(pixels: NDArray[Any]) -> NDArray[np.float64]:
    """From counts whose last axis is each class and then "unknown". All zero without pixels."""
    return np.asarray(pixels / np.maximum(pixels.sum(axis=-1, keepdims=True), 1), np.float64)


def call(shares: NDArray[np.float64], call_share: float | None = None) -> int:
    """The class of a core or a patient, from the share of each class and then of "unknown".

    It is the class with the most pixels; or with `call_share`, class 0 if at least that share of
    the known pixels are of it, and else class 1. Tissue that is mostly unknown gets `NO_CALL`.
    """
    known = shares[:-1]
    if not known.any() or shares[-1] > _MOST_UNKNOWN:
        return NO_CALL
    if call_share is None:
        return int(known.argmax())
    return int(known[0] / known.sum() < call_share)
