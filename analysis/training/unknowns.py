"""Learning how far from the training data a pixel may lie before it is "unknown"."""

from dataclasses import replace

import numpy as np

from kayser.analysis.classifying.novelty import Floats, Novelty
from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.lesson import Numbers

_COMPONENTS = 20
_FOLDS = 5


def fit_novelty(features: Floats, patients: Numbers, unknown_share: float) -> Novelty:
    """Its limits come from patients that the components were not fitted on."""
    _, fold = np.unique(patients, return_inverse=True)
    fold = (fold if fold.any() else np.arange(len(features))) % _FOLDS
    distances = np.vstack([
        unlimited_novelty(features[fold != each]).distances(features[fold == each])
        for each in np.unique(fold)
    ])  # fmt: skip
    novelty = unlimited_novelty(features)
    limits = np.quantile(distances, 1 - unknown_share / 2, axis=0, method="higher")
    rounding = 1e-5 * float(novelty.spreads @ novelty.spreads)  # where nothing is left over
    return replace(novelty, limits=np.maximum(limits, [0, rounding]).astype(np.float32))


def unlimited_novelty(features: Floats) -> Novelty:
    found = Components.of(features, min(_COMPONENTS, max(2, len(features) // 4)))
    spreads = np.sqrt(found.variances).astype(np.float32)
    return Novelty(found.mean, found.basis, spreads, np.full(2, np.inf, np.float32))
