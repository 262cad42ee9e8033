"""A support vector machine with a Gaussian kernel, on the leading principal components.

Each pair of classes fights a duel, and the class that wins most is given. The probabilities are
the softmax of each class's margin in its worst duel: a measure of confidence, not a calibrated one.
"""

from copy import copy

import numpy as np
from scipy.special import softmax
from sklearn.svm import SVC

from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.graph import Graph
from kayser.analysis.training.learners.lesson import Doubles, Lesson, Numbers, Trained

COMPONENTS = 10
MAX_ROWS = 6000  # fitting takes the square of this, and classifying grows with it
_GROUP = 256  # so many vectors' kernels, for a block of pixels, stay in the processor's cache
_LEAD = 1e-4  # keeps the winner's probability the largest after rounding


def learn(lesson: Lesson) -> Trained:
    components, scale, model = fit(lesson)
    graph = Graph("pixels", lesson.features.shape[1])
    points = components.add_to(graph, scale * np.eye(len(components.basis)))
    logits = graph.add("Transpose", _add_logits(graph, _add_margins(graph, points, model), model))
    return Trained(
        graph.finish(probabilities=graph.add("Softmax", logits)),
        lambda features: _probabilities(model, scale * components.project(features)),
        facts={"components": len(components.basis), "support_vectors": len(model.support_)},
    )


def fit(lesson: Lesson) -> tuple[Components, float, SVC]:
    """The machine takes the scores times a scale, which stands for a `gamma` of "scale"."""
    count = lesson.settings.components or COMPONENTS
    components = Components.of(lesson.features, count, lesson.weights)
    sample = _even_sample(lesson)
    scores = components.project(sample.features)
    scale = float(scores.shape[1] * scores.var() or 1) ** -0.5
    model = SVC(C=lesson.settings.svm_c, gamma=1.0, break_ties=True)
    return components, scale, model.fit(scale * scores, sample.labels, sample.weights)


def _even_sample(lesson: Lesson) -> Lesson:
    """Each row's chance follows its weight, so small classes and patients are kept whole."""
    luck = np.random.default_rng(lesson.settings.seed).random(len(lesson.labels))
    return lesson.only(np.sort(np.argsort(luck / lesson.weights)[:MAX_ROWS]))


def _add_margins(graph: Graph, points: str, model: SVC) -> str:
    """Classes × rivals × pixels. With pixels last, onnxruntime's products fill their registers."""
    # −|p − v|² is the product of (2v, −1, −|v|²) and (p, |p|², 1).
    vectors = model.support_vectors_
    exponents = np.column_stack([2 * vectors, -np.ones(len(vectors)), -(vectors**2).sum(axis=1)])
    columns = graph.add("Transpose", points)
    squares = graph.add(
        "MatMul", np.ones((1, vectors.shape[1])), graph.add("Mul", columns, columns)
    )
    ones = graph.add("Expand", 1.0, graph.add("Shape", squares))
    extended = graph.add("Concat", columns, squares, ones, axis=0)

    def add_pull(group: Numbers) -> str:
        kernels = graph.add("Exp", graph.add("MatMul", exponents[group], extended))
        return graph.add("MatMul", np.abs(model.dual_coef_[:, group]), kernels)

    # A vector pulls for its own class against each rival, and has no say in other duels.
    by_class = np.split(np.arange(len(vectors)), np.cumsum(model.n_support_)[:-1])
    groups = [np.array_split(own, -(-len(own) // _GROUP)) for own in by_class]
    pulls = graph.add("Concat", *(graph.add("Sum", *map(add_pull, own)) for own in groups), axis=0)

    duels, signs = _duels(model)
    sides = np.argsort(duels, axis=None).reshape(-1, 2)  # each duel's two rows of `pulls`
    opposite = np.empty(duels.size, np.intp)
    opposite[sides] = sides[:, ::-1]
    against = graph.add("Gather", pulls, opposite)
    offsets = (signs * model.intercept_[duels]).reshape(-1, 1)
    margins = graph.add("Add", graph.add("Sub", pulls, against), offsets)
    return graph.add("Reshape", margins, [*duels.shape, -1])


def _add_logits(graph: Graph, margins: str, model: SVC) -> str:
    """Classes × pixels. Where none wins every duel, the one that `predict` gives is put first."""
    if len(model.classes_) == 2:
        return graph.add("Squeeze", margins, [1])
    worst = graph.add("ReduceMin", margins, axes=[1], keepdims=0)
    # Wins less losses go in steps of two, so a term between −1 and 1 only breaks their ties.
    wins = graph.add("ReduceSum", graph.add("Sign", margins), [1], keepdims=0)
    totals = graph.add("ReduceSum", margins, [1], keepdims=0)
    ranks = graph.add("Add", wins, graph.add("Softsign", totals))
    winner = graph.add("Equal", graph.add("ArgMax", ranks, axis=0), model.classes_[:, None])
    return graph.add("Where", winner, graph.add("Max", worst, _LEAD), worst)


def _probabilities(model: SVC, points: Doubles) -> Doubles:
    duels, signs = _duels(model)
    by_duel = copy(model).set_params(decision_function_shape="ovo").decision_function(points)
    worst = (signs * by_duel.reshape(len(points), -1)[:, duels]).min(axis=2)
    winner = model.predict(points)[:, None] == model.classes_
    return np.asarray(softmax(np.where(winner, np.maximum(worst, _LEAD), worst), axis=1))


def _duels(model: SVC) -> tuple[Numbers, Numbers]:
    """Classes × rivals: scikit-learn's number for the duel, and the sign that favours the class."""
    classes = len(model.classes_)
    pairs, numbers = np.triu_indices(classes, 1), np.zeros((classes, classes), np.intp)
    numbers[pairs] = 1 + np.arange(len(pairs[0]))
    signed = (numbers - numbers.T)[~np.eye(classes, dtype=bool)].reshape(classes, -1)
    # It favours the earlier class of a pair, unless there are only two.
    return np.abs(signed) - 1, np.sign(-signed if classes == 2 else signed)
