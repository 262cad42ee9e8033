"""Linear discriminant analysis of the leading principal components.

It is written out because scikit-learn's takes no weights.
"""

import numpy as np
from scipy.special import softmax

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.graph import Graph
from kayser.analysis.training.learners.lesson import Doubles, Lesson, Trained

COMPONENTS = 20
# Of each component's variance. Without it, a direction that parts the classes perfectly would be
# a singular one.
_RIDGE = 1e-4


def learn(lesson: Lesson) -> Trained:
    count = lesson.settings.components or COMPONENTS
    components = Components.of(lesson.features, count, lesson.weights)
    scores, shares = components.project(lesson.features), lesson.weights / lesson.weights.sum()
    members = (lesson.labels == label for label in range(lesson.classes))
    means = np.array([np.average(scores[own], 0, shares[own]) for own in members])
    residuals = scores - means[lesson.labels]
    within = (residuals.T * shares) @ residuals + _RIDGE * np.diag(components.variances)
    slopes = np.linalg.solve(within, means.T)
    offsets = -0.5 * (means.T * slopes).sum(axis=0)

    def reference(features: Floats) -> Doubles:
        return np.asarray(softmax(components.project(features) @ slopes + offsets, axis=1))

    graph = Graph("pixels", lesson.features.shape[1])
    logits = graph.add("Add", components.add_to(graph, slopes), offsets)
    return Trained(
        graph.finish(probabilities=graph.add("Softmax", logits)),
        reference,
        facts={"components": len(components.basis)},
    )
