"""Whether the slide, or the day, gives the class away."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.validation.metrics import Json, count_pairs

_SIGNIFICANCE = 0.05
_LEAST_GAIN = 0.2  # of the way from chance to certainty


def confounding(batches: Sequence[str], patient: Numbers, truth: Numbers) -> Json | None:
    """From each labelled core's batch (its slide or day; empty if unknown), patient and class.

    A patient counts once for each class in each batch, however many cores or pixels they have.
    The `verdict` is "full", "partial", "none", or "own" where no two patients share a batch.
    """
    numbers = {name: number for number, name in enumerate(dict.fromkeys(batches)) if name}
    if not numbers:
        return None
    batch = np.array([numbers.get(name, -1) for name in batches])
    shape = (batch.max() + 1, patient.max() + 1, truth.max() + 1)
    named = batch >= 0
    cases = np.unique(np.ravel_multi_index((batch[named], patient[named], truth[named]), shape))
    batch, _, truth = np.unravel_index(cases, shape)
    table = count_pairs(batch, truth, (shape[0], shape[2]))
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    sharing = np.bincount(np.unique(cases // shape[2]) // shape[1])  # patients in each batch

    found: Json = {"verdict": "none", "count": len(table)}
    if min(table.shape) < 2:
        return found
    if sharing.max() == 1:
        return found | {"verdict": "own"}
    chance, guessed, p = 1 / table.shape[1], _guessed_from_batch(table), _independence_p(table)
    # A batch of one patient is bound to hold one class, which shows nothing.
    if np.count_nonzero(table) == len(table) and 2 * (sharing == 1).sum() <= sharing.sum():
        found["verdict"] = "full"
    elif p < _SIGNIFICANCE and guessed >= chance + _LEAST_GAIN * (1 - chance):
        found["verdict"] = "partial"
    return found | {"balanced_accuracy": guessed, "chance": chance, "p": p}


def _guessed_from_batch(table: Numbers) -> float:
    """The balanced accuracy of guessing each case's class from the other cases in its batch."""
    totals, recalls = table.sum(axis=0), []
    for label, total in enumerate(totals):
        others = table / totals
        others[:, label] = (table[:, label] - 1) / max(total - 1, 1)
        best = others == others.max(axis=1, keepdims=True)
        recalls.append(table[:, label] @ (best[:, label] / best.sum(axis=1)) / total)
    return float(np.mean(recalls))


def _independence_p(table: Numbers) -> float:
    """Pearson's χ² test."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return float(chdtrc(freedom, ((table - expected) ** 2 / expected).sum()))
