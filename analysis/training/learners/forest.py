"""A random forest on the leading principal components."""

from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.ensemble import RandomForestClassifier

from kayser.analysis.classifying.network import Floats
from kayser.analysis.compute.threads import thread_count
from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import Doubles, Lesson, Trained

COMPONENTS = 20
_ROWS_PER_TREE = 4000
_LEAVES = 256


def learn(lesson: Lesson) -> Trained:
    settings = lesson.settings
    components = Components.of(lesson.features, settings.components or COMPONENTS, lesson.weights)
    # scikit-learn takes values within 1e-7 for equal, as a derivative's scores may all be.
    scales = (components.variances**-0.5).astype(np.float32)

    def scores(features: Floats) -> Floats:
        return components.project(features).astype(np.float32) * scales

    model = RandomForestClassifier(
        settings.trees,
        max_leaf_nodes=_LEAVES,
        max_samples=min(len(lesson.labels), _ROWS_PER_TREE),
        n_jobs=thread_count(),
        random_state=settings.seed,
    ).fit(scores(lesson.features), lesson.labels, lesson.weights)
    model.set_params(n_jobs=1)  # or its sums would come in any order

    graph = Graph("pixels", lesson.features.shape[1])
    scaled = graph.add("Mul", _add_exact_scores(graph, components), scales)
    return Trained(
        graph.finish(probabilities=add_forest(graph, scaled, model)),
        lambda features: model.predict_proba(scores(features)),
        facts={"components": len(scales), "trees": settings.trees},
    )


def add_forest(graph: Graph, inputs: str, model: RandomForestClassifier) -> str:
    """Name the forest's `predict_proba` of `inputs`."""
    trees = [_attributes(number, each.tree_) for number, each in enumerate(model.estimators_)]
    # The classifier operator has rules of its own for two classes. This one only averages.
    return graph.add(
        "TreeEnsembleRegressor",
        inputs,
        domain="ai.onnx.ml",
        aggregate_function="AVERAGE",
        n_targets=len(model.classes_),
        **{name: np.concatenate([tree[name] for tree in trees]).tolist() for name in trees[0]},
    )


def _add_exact_scores(graph: Graph, components: Components) -> str:
    """In double precision, since the last bit of a score can send a pixel down another branch."""
    features, mean, basis = (
        graph.add("Cast", each, to=TensorProto.DOUBLE)
        for each in (INPUT, components.mean, components.basis.T)
    )
    scores = graph.add("MatMul", graph.add("Sub", features, mean), basis)
    return graph.add("Cast", scores, to=TensorProto.FLOAT)


def _attributes(number: int, tree: Any) -> dict[str, Any]:
    is_leaf = tree.children_left < 0
    shares = tree.value[:, 0]
    leaves, classes = np.nonzero(is_leaf[:, None] & (shares > 0))
    return {
        "nodes_treeids": np.full(tree.node_count, number),
        "nodes_nodeids": np.arange(tree.node_count),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": np.maximum(tree.feature, 0),
        "nodes_values": _rounded_down(tree.threshold),
        "nodes_truenodeids": np.maximum(tree.children_left, 0),
        "nodes_falsenodeids": np.maximum(tree.children_right, 0),
        "target_treeids": np.full(len(leaves), number),
        "target_nodeids": leaves,
        "target_ids": classes,
        "target_weights": shares[leaves, classes],
    }


def _rounded_down(thresholds: Doubles) -> Floats:
    """So that every float32 is on the same side as it is of scikit-learn's float64 threshold."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
