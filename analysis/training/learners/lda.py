"""Linear discriminant analysis of the leading principal components."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.graph import Graph
from kayser.analysis.training.learners.lesson import Doubles, Lesson, Numbers, Trained

COMPONENTS = 20
_REPEATED_ROWS = 100_000
_RIDGE = 1e-4  # of each component's variance


def learn(lesson: Lesson) -> Trained:
    count = lesson.settings.components or COMPONENTS
    components = Components.of(lesson.features, count, lesson.weights)
    spreads = np.sqrt(components.variances)
    rows = _repeated_by_weight(lesson)
    model = LinearDiscriminantAnalysis(
        "lsqr", priors=np.full(lesson.classes, 1 / lesson.classes), covariance_estimator=_Ridged()
    ).fit((components.project(lesson.features) / spreads)[rows], lesson.labels[rows])

    slopes, offsets = model.coef_.T / spreads[:, None], model.intercept_
    if lesson.classes == 2:  # scikit-learn keeps only the second class's lead over the first
        slopes, offsets = slopes * [0, 1], offsets * [0, 1]
    graph = Graph("pixels", lesson.features.shape[1])
    logits = graph.add("Add", components.add_to(graph, slopes), offsets)
    return Trained(
        graph.finish(probabilities=graph.add("Softmax", logits)),
        lambda features: model.predict_proba(components.project(features) / spreads),
        facts={"components": len(spreads)},
    )


def _repeated_by_weight(lesson: Lesson) -> Numbers:
    """scikit-learn's LDA takes no weights, so each row is given as often as it weighs."""
    order = np.lexsort((lesson.patients, lesson.labels))  # so that rounding slights no patient
    reached = np.cumsum(lesson.weights[order])
    count = max(_REPEATED_ROWS, len(order))
    marks = (np.arange(count) + 0.5) * reached[-1] / count
    return np.asarray(order[np.searchsorted(reached, marks)])


class _Ridged:
    """A class's covariance. Without the ridge, a direction that parts the classes perfectly would
    be a singular one, and ignored.
    """

    def fit(self, scores: Doubles) -> None:
        self.covariance_ = np.cov(scores.T, bias=True) + _RIDGE * np.eye(scores.shape[1])
