"""From a method's name to its learner, whose framework is imported only then."""

from importlib import import_module

from kayser.analysis.training.learners.lesson import HALO, Learner
from kayser.errors import TrainingError
from kayser.extras import require_extra

_MODULES = {
    "pls": "pls_scoring",
    "cnn": "cnn_study",
    "cnn1d": "cnn_1d",
    "cnn-spatial": "cnn_spatial",
}


def learner_of(method: str) -> Learner:
    if method.startswith("cnn"):
        require_extra("train", f"Training {method}, unlike using it,", TrainingError)
    learner: Learner = import_module(f"{__package__}.{_MODULES.get(method, method)}").learn
    return learner


def halo_of(method: str) -> int:
    return HALO if method == "cnn-spatial" else 0
