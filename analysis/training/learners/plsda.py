"""PLS discriminant analysis: PLS on one-hot labels, and a softmax of what it predicts."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from kayser.analysis.classifying.pls import CrossProducts, Doubles, PlsModel
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import Lesson, Numbers, Trained

_MOST_COMPONENTS = 30
_MOST_GROUPS = 10
_AS_GOOD = 1.01  # fewer components are preferred while their error is within this of the least
_SHARPNESS_RANGE = (0.1, 30.0)


def learn(lesson: Lesson) -> Trained:
    products, components = discriminate(lesson, lesson.settings.components)
    model = products.fit(components)
    sharpness = calibrate(products.held_out_predictions(components), lesson)
    graph = Graph("pixels", lesson.features.shape[1])
    logits = graph.add("Mul", add_prediction(graph, model), sharpness)
    return Trained(
        graph.finish(probabilities=graph.add("Softmax", logits, axis=1)),
        lambda features: softmax(sharpness * model.predict(features), axis=1),
        facts={"components": components},
    )


def discriminate(lesson: Lesson, components: int = 0) -> tuple[CrossProducts, int]:
    """What to fit, and with how many components: as given, or by leaving out patients."""
    targets = np.eye(lesson.classes)[lesson.labels]
    groups = patient_groups(lesson, _MOST_GROUPS)
    products = CrossProducts(lesson.features, targets, lesson.weights, groups)
    if not components:
        # Further components would be fitted to rounding errors, until those underflow.
        most = min(max(_MOST_COMPONENTS, 2 * lesson.classes), lesson.features.shape[1])
        errors = products.held_out_rmse(most)
        components = int(np.argmax(errors <= _AS_GOOD * errors.min())) + 1
    return products, min(components, lesson.features.shape[1])


def patient_groups(lesson: Lesson, most: int) -> Numbers:
    """Each pixel's group, of at most `most`: whole patients, with each class spread over them.

    A class with one patient would vanish along with that patient, so its pixels are dealt out.
    """
    generator = np.random.default_rng(lesson.settings.seed)
    _, first, patient = np.unique(lesson.patients, return_index=True, return_inverse=True)
    order = np.lexsort((generator.random(len(first)), lesson.labels[first]))
    groups = np.argsort(order)[patient] % most
    for label in range(lesson.classes):
        members = np.flatnonzero(lesson.labels == label)
        if np.ptp(groups[members]) == 0:
            dealt = groups[members] + generator.permutation(len(members))
            groups[members] = dealt % min(most, max(len(first), 2))
    return groups


def add_prediction(graph: Graph, model: PlsModel) -> str:
    """Pixels × targets."""
    centre = model.feature_mean.astype(np.float32)
    centred = graph.add("Sub", INPUT, centre)  # first, or float32 would round the answer away
    return graph.add("Gemm", centred, model.coefficients(), model.predict(centre))


def calibrate(held_out: Doubles, lesson: Lesson) -> float:
    """The factor on predictions under which the held-out labels are likeliest."""

    def surprise(sharpness: float) -> float:
        logarithms = log_softmax(sharpness * held_out, axis=1)
        return float(-lesson.weights @ logarithms[np.arange(len(held_out)), lesson.labels])

    return float(minimize_scalar(surprise, bounds=_SHARPNESS_RANGE, options={"xatol": 0.01}).x)
