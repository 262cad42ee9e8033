"""Choosing a few laser lines that keep what tells the classes apart."""

import numpy as np

from kayser.analysis.classifying.network import Floats
from kayser.analysis.preprocessing.quality_steps import TissueMask
from kayser.analysis.recipe import Recipe
from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.lesson import Lesson, Numbers
from kayser.axis import Axis, within

_COMPONENTS = 8
# The classes' means are all that a linear method needs. Others also need the kinds of tissue
# within a class, and so does the test for "unknown": hence the leading components count too.
_COMPONENTS_WEIGHT = 0.5


def choose_lines(lesson: Lesson, axis: Axis, recipe: Recipe, count: int) -> Numbers:
    """Indices into `axis`, rising. The lesson's features are absorbance as measured.

    The lines of the recipe's tissue test come first, as they also serve as baseline and scale.
    Each further one is that which most improves a least-squares fit of classes and components.
    """
    mask = next((step for step in recipe.steps if isinstance(step, TissueMask)), None)
    chosen = [_middle(axis, each) for each in (mask.band_cm1, mask.baseline_cm1)] if mask else []
    spectra, shares = _scaled(lesson.features, chosen), lesson.weights / len(lesson.weights)
    leading = Components.of(spectra, _COMPONENTS, shares)
    targets = np.hstack([
        np.eye(lesson.classes)[lesson.labels] * np.sqrt(lesson.classes / (lesson.classes - 1)),
        leading.project(spectra) * np.sqrt(_COMPONENTS_WEIGHT / _COMPONENTS / leading.variances),
    ])  # fmt: skip
    centred = spectra - shares @ spectra
    weighted = centred.T * shares
    covariance, cross = weighted @ centred, weighted @ targets
    floor = 1e-9 * covariance.diagonal().max() + np.finfo(np.float64).tiny
    while len(chosen) < count:
        gains = (cross**2).sum(axis=1) / (covariance.diagonal() + floor)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        explained = covariance[:, [best]] / (covariance[best, best] + floor)
        cross -= explained * cross[best]
        covariance -= explained * covariance[best]
    return np.sort(chosen)


def _middle(axis: Axis, range_cm1: tuple[float, float]) -> int:
    bands = np.flatnonzero(within(axis, range_cm1))
    return int(bands[len(bands) // 2])


def _scaled(absorbance: Floats, anchors: list[int]) -> Floats:
    if not anchors:
        return np.asarray(absorbance / np.linalg.norm(absorbance, axis=1, keepdims=True))
    peak, baseline = (absorbance[:, [band]] for band in anchors)
    return np.asarray((absorbance - baseline) / np.maximum(peak - baseline, 0.01))
