"""Making a picture look as if it came from another patient, so that none can be memorised."""

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.lesson import HALO, Lesson, Numbers


class PatientOffsets:
    """Offsets to the components of all a picture's tissue, like those between patients."""

    def __init__(self, lesson: Lesson, patches: Numbers) -> None:
        picture, row, column = np.nonzero(patches >= 0)
        pixels = patches[picture, row, column]
        strata, stratum = np.unique(
            lesson.patients[pixels] * lesson.classes + lesson.labels[pixels], return_inverse=True
        )
        means = _means(lesson.features[picture, :-1, row + HALO, column + HALO], stratum)
        label = strata % lesson.classes
        residuals = means - _means(means, label)[label]
        freedom, components = max(1, len(means) - lesson.classes), means.shape[1]
        seen = residuals.T @ residuals / freedom
        # Few patients span few directions, and their classes differ by chance. So the fewer there
        # are, the more the offsets spread into the other directions, and the larger they are.
        doubt = components / (components + freedom)
        covariance = (1 - doubt) * seen + doubt * np.diag(np.diag(seen))
        variances, directions = np.linalg.eigh(covariance)
        self._axes = (1 + 2 * doubt) * (directions * np.sqrt(variances.clip(0))).T

    def added_to(self, pictures: Floats, random: np.random.Generator) -> Floats:
        offsets = np.zeros(pictures.shape[:2], np.float32)
        offsets[:, :-1] = random.normal(size=(len(pictures), len(self._axes))) @ self._axes
        return pictures + offsets[:, :, None, None] * pictures[:, -1:]


def _means(values: NDArray[np.floating], group: Numbers) -> NDArray[np.float64]:
    sums = np.stack([np.bincount(group, column) for column in values.T], axis=1)
    return np.asarray(sums / np.maximum(np.bincount(group), 1)[:, None])
