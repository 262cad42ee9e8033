"""How well each rule calls patients: class 0 if a share p of the pixels score below t."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.calls import SCORE_RANGE
from kayser.analysis.training.learners.lesson import Doubles, Numbers

THRESHOLDS = np.linspace(*SCORE_RANGE, 101).round(1)
SHARES = np.arange(1, 100) / 100


def rule_maps(
    scores: NDArray[Any], core: Numbers, core_labels: Numbers, core_patients: Numbers
) -> tuple[Doubles, Doubles]:
    """Sensitivity (of class 1) and specificity by patient, each `THRESHOLDS` × `SHARES`.

    `scores` and `core` are for each pixel; NaN scores do not count. A class without patients has a
    map of NaN.
    """
    below, labels = patient_shares(scores, core, core_labels, core_patients)
    return _called_positive(below[labels == 1]), 1 - _called_positive(below[labels == 0])


def patient_shares(
    scores: NDArray[Any], core: Numbers, core_labels: Numbers, core_patients: Numbers
) -> tuple[Doubles, Numbers]:
    """Patients × `THRESHOLDS`: the share of pixels below, averaged over cores; and their labels.

    A patient with cores of both labels is listed once for each. Cores without scores are left out.
    """
    scored = ~np.isnan(scores)
    cores, core = np.unique(core[scored], return_inverse=True)
    counts = np.zeros((len(cores), THRESHOLDS.size + 1))
    np.add.at(counts, (core, np.searchsorted(THRESHOLDS, scores[scored], side="right")), 1)
    below = counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)

    cases, case = np.unique((2 * core_patients + core_labels)[cores], return_inverse=True)
    sums = np.zeros((len(cases), THRESHOLDS.size))
    np.add.at(sums, case, below)
    return sums / np.bincount(case)[:, None], cases % 2


def _called_positive(below: Doubles) -> Doubles:
    counts = np.array([np.searchsorted(shares, SHARES) for shares in np.sort(below.T)])
    return counts / (len(below) or np.nan)
