"""The method `pls`: select pixels, score them by PLS, and fix the rule that calls a patient."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from scipy.special import softmax

from kayser.analysis.classifying.network import Floats
from kayser.analysis.classifying.pls import CrossProducts, Doubles, PlsModel, first_minimum
from kayser.analysis.training.learners.graph import Graph
from kayser.analysis.training.learners.lesson import Lesson, Trained
from kayser.analysis.training.learners.pixel_selection import Selector, learn_selector
from kayser.analysis.training.learners.plsda import (
    add_prediction,
    calibrate,
    patient_groups,
)
from kayser.analysis.training.learners.rule_maps import SHARES, THRESHOLDS, rule_maps
from kayser.errors import TrainingError

_MOST_COMPONENTS = 20
_MOST_GROUPS = 50
_SIDES = np.array([-1.0, 1.0])  # how each class's logit moves with the score
_TIE_BREAK = 1e-6  # keeps probabilities apart in float32 where the score is at the threshold


def learn(lesson: Lesson) -> Trained:
    _check(lesson)
    selector, scored = _select(lesson)
    low, high = lesson.settings.targets
    targets = np.array([[low], [high]])[scored.labels]
    groups = patient_groups(scored, _MOST_GROUPS)
    products = CrossProducts(scored.features, targets, scored.weights, groups)
    most = min(max(lesson.settings.components, _MOST_COMPONENTS), lesson.features.shape[1])
    errors = products.held_out_rmse(most)
    components = min(lesson.settings.components, most) or first_minimum(errors)
    model, scores = products.fit(components), products.held_out_predictions(components)[:, 0]

    _, first, core = np.unique(2 * scored.cores + scored.labels, True, True)
    sensitivity, specificity = rule_maps(scores, core, scored.labels[first], scored.patients[first])
    threshold, share = choose_rule(sensitivity + specificity - 1, (low + high) / 2)
    sides = _SIDES / (high - low)
    slopes = sides * calibrate(np.outer(scores - threshold, sides), scored)

    def reference(features: Floats) -> Doubles:
        return np.asarray(softmax((model.predict(features) - threshold) * slopes, axis=1))

    return Trained(
        _graph(model, selector, threshold, slopes),
        reference,
        call_share=share,
        facts={
            "components": components,
            "rmse": float(errors[components - 1]),
            "rmse_of_mean": products.rmse_of_mean(),
            "score_threshold": threshold,
            "call_share": share,
            "selected_share": len(scored.labels) / len(lesson.labels),
        },
        details={
            "rmse": errors,
            "latent_variables": model.loadings,
            "coefficients": model.coefficients()[:, 0],
            "thresholds": THRESHOLDS,
            "shares": SHARES,
            "sensitivity": sensitivity,
            "specificity": specificity,
        },
    )


def choose_rule(youden: Doubles, halfway: float) -> tuple[float, float]:
    """The threshold and share with the highest index that lie deepest within their plateau.

    Further ties, and a map on which nothing beats chance, go to `halfway` and half of the pixels.
    """
    best: NDArray[np.bool_] = np.isclose(youden, youden.max())
    depth = distance_transform_edt(np.pad(best, 1))[1:-1, 1:-1]
    remoteness = np.hypot.outer((THRESHOLDS - halfway) / np.ptp(THRESHOLDS), SHARES - 0.5)
    if not np.isclose(max(youden.max(), 0), 0):
        remoteness[depth < depth.max()] = np.inf
    row, column = np.unravel_index(remoteness.argmin(), youden.shape)
    return float(THRESHOLDS[row]), float(SHARES[column])


def _check(lesson: Lesson) -> None:
    if lesson.classes != 2:
        raise TrainingError(
            f"The method pls scores between two classes, but there are {lesson.classes}. "
            "Use the method plsda, or keep two of the labels."
        )
    if not _two_patients_each(lesson):
        raise TrainingError(
            "The method pls leaves out one patient at a time, so it needs two patients of each "
            "class to learn from, besides those held out for validation. Add patients, or use the "
            "method plsda."
        )


def _two_patients_each(lesson: Lesson) -> bool:
    return all(len(np.unique(lesson.patients[lesson.labels == label])) > 1 for label in (0, 1))


def _select(lesson: Lesson) -> tuple[Selector | None, Lesson]:
    """A selector that would leave too few patients to learn from is not used."""
    if selector := learn_selector(lesson):
        scored = lesson.only(selector.select(lesson.features))
        if _two_patients_each(scored):
            return selector, scored
    return None, lesson


def _graph(model: PlsModel, selector: Selector | None, threshold: float, slopes: Doubles) -> bytes:
    graph = Graph("pixels", len(model.feature_mean))
    column = add_prediction(graph, model)
    score = graph.add("Gather", column, 0, axis=1)
    nudge = graph.add("Where", graph.add("Less", column, threshold), -_TIE_BREAK, _TIE_BREAK)
    logits = graph.add("Mul", graph.add("Sub", column, threshold), slopes)
    logits = graph.add("Add", logits, graph.add("Mul", nudge, _SIDES))
    if selector:
        keeping = graph.add("Gather", add_prediction(graph, selector.model), 1, axis=1)
        selected = graph.add("GreaterOrEqual", keeping, selector.least)
    else:
        selected = graph.add("GreaterOrEqual", score, -np.inf)
    probabilities = graph.add("Softmax", logits, axis=1)
    return graph.finish(probabilities=probabilities, score=score, selected=selected)
