"""Cores and patients with their calls. One that holds several true classes is a unit for each."""

from dataclasses import dataclass

import numpy as np

from kayser.analysis.classifying.calls import NO_CALL, call, shares_of
from kayser.analysis.training.learners.lesson import Doubles, Numbers
from kayser.analysis.training.validation.metrics import count_pairs, distinct_rows
from kayser.analysis.training.validation.outcome import Outcome


@dataclass(frozen=True, eq=False)
class Units:
    core: Numbers  # of a patient, the first
    patient: Numbers  # from 0
    truth: Numbers
    pixels: Numbers
    shares: Doubles  # of each class, and then of "unknown"
    members: Numbers  # the unit of each pixel, or for patients, of each core's unit

    def __len__(self) -> int:
        return len(self.truth)

    def calls(self, outcome: Outcome) -> Numbers:
        rules = np.array(outcome.call_shares, np.float64)[self.core]  # None becomes NaN
        first, kind = distinct_rows(np.column_stack([self.shares, rules]))
        made = [call(self.shares[unit], outcome.call_shares[self.core[unit]]) for unit in first]
        return np.array(made, np.intp)[kind]


def core_units(outcome: Outcome, given: Numbers) -> Units:
    classes = len(outcome.classes)
    present = count_pairs(outcome.core, outcome.truth, (len(outcome.origins), classes)) > 0
    core, truth = np.nonzero(present)
    members = (present.cumsum() - 1).reshape(present.shape)[outcome.core, outcome.truth]
    shown = np.where(outcome.unknown, classes, given)
    pixels = count_pairs(members, shown, (len(core), classes + 1))
    mapped = pixels.astype(np.float64)
    mapped[:, -1] += outcome.foreign[core, truth]
    _, patient = np.unique(outcome.patient[core], return_inverse=True)
    return Units(core, patient, truth, pixels.sum(axis=1), shares_of(mapped), members)


def patient_units(cores: Units) -> Units:
    """Each of a patient's cores weighs the same, whatever its size."""
    keys = cores.patient * cores.shares.shape[1] + cores.truth
    _, first, members = np.unique(keys, return_index=True, return_inverse=True)
    sums = np.column_stack([np.bincount(members, column) for column in cores.shares.T])
    pixels = np.bincount(members, cores.pixels).astype(np.intp)
    shares = sums / np.bincount(members)[:, None]
    return Units(
        cores.core[first], cores.patient[first], cores.truth[first], pixels, shares, members
    )


def call_columns(calls: Numbers, classes: int) -> Numbers:
    """Calls as columns of a confusion matrix, whose last is for no call."""
    return np.where(calls == NO_CALL, classes, calls)


def core_name(outcome: Outcome, core: int) -> str:
    return outcome.origins[core].core or f"no. {core + 1}"
