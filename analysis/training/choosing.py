"""The method `auto`: choosing a recipe and a method by validation within the training part."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from kayser.analysis.recipe import Recipe
from kayser.analysis.training.course import Course, examine, thinned
from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.learners.methods import learner_of
from kayser.analysis.training.sampling.folds import Splitter
from kayser.analysis.training_settings import Training
from kayser.errors import RecipeError, TrainingError

METHODS = ("lda", "plsda", "svm", "forest")  # from the least flexible on

_FOLDS = 4
_EXAMPLES = 3000
_TREES = 30  # enough to rank a forest
# With few patients the best of many scores is mostly luck, so a later one must win by this much.
_MARGIN = 0.02


def choose(
    splitter: Splitter, among: Numbers, recipes: Sequence[Recipe], settings: Training, lines: int
) -> tuple[Recipe, str]:
    """Where too few patients are left for a split within a split, the first of each."""
    examples, among = splitter.examples, thinned(among, _EXAMPLES)
    try:
        folds = splitter.folds(among, _FOLDS, settings.seed)
    except TrainingError:
        return recipes[0], METHODS[0]
    settings = replace(settings, trees=min(settings.trees, _TREES))
    right = np.zeros((len(METHODS), len(recipes), len(examples.labels)), bool)
    for column, recipe in enumerate(recipes):
        for train, test in folds:
            try:
                course = Course.of(splitter, train, recipe, settings, lines)
            except (RecipeError, TrainingError):  # it scores nothing, and its rivals may do
                continue
            for row, method in enumerate(METHODS):
                classifier, _ = course.train(learner_of(method), guarded=False)
                found = examine(classifier, examples, test)
                right[row, column, test] = found.classes == examples.labels[test]
    labels = examples.labels[among]
    scores = right[..., among] @ (1 / np.bincount(labels)[labels]) / len(examples.classes)
    row, column = np.argwhere(scores >= scores.max() - _MARGIN)[0]
    return recipes[column], METHODS[row]
