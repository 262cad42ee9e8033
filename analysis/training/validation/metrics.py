"""Accuracy, its interval, and ROC curves, as plain JSON values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from kayser.analysis.training.learners.lesson import Doubles, Numbers

Json = dict[str, Any]

RESAMPLES = 2000
FEWEST_PATIENTS = 5  # for an interval
FEWEST_OF_A_CLASS = 3  # with 2, simulated intervals held the truth only 85 % of the time

_MOST_KINDS = 500  # of patient, past which resampled sums are drawn from their normal limit
_ROC_STEPS = 100
_Z = 1.959964


def count_pairs(rows: Numbers, columns: Numbers, shape: tuple[int, int]) -> Numbers:
    cells = rows.astype(np.intp, copy=False) * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def distinct_rows(counts: NDArray[Any]) -> tuple[Numbers, Numbers]:
    """The first row of each kind, and each row's kind. `np.unique(axis=0)` is far slower."""
    bits = np.ascontiguousarray(counts, np.float64).view(np.uint64)  # so that NaN equals NaN
    order = np.lexsort(bits.T)
    starts = np.append(True, np.diff(bits[order], axis=0).any(axis=1))
    kind = np.empty_like(order)
    kind[order] = starts.cumsum() - 1
    return order[starts], kind


def results(
    truth: Numbers, given: Numbers, patient: Numbers, classes: int, *, calls: bool, seed: int
) -> Json:
    """How well `given` matches `truth`. With `calls`, the value `classes` stands for no call.

    `patient` numbers, from 0, what is resampled. Lists are by class, and None is "not defined".
    """
    confusion = count_pairs(truth, given, (classes, classes + calls))
    shape, hit = (int(patient.max()) + 1, classes + 1), truth == given
    # No figure needs more of a patient's confusion matrix than its diagonal and its margins.
    counts = np.hstack(
        [count_pairs(patient, each, shape)[:, :-1] for each in (truth, given)]
        + [count_pairs(patient[hit], truth[hit], shape)[:, :-1]]
    )
    counts = counts[counts.any(axis=1)]
    totals, figures = confusion.sum(axis=1), _figures(counts.sum(axis=0, keepdims=True))[0]
    patients = np.count_nonzero(counts[:, :classes], axis=0)
    values, intervals = plain(figures), _intervals(counts, figures, calls, seed)
    return {
        "count": len(truth),
        "balanced_accuracy": values[0],
        "interval": intervals[0],
        "accuracy": values[1],
        "accuracy_interval": intervals[1],
        "baseline": {
            "class": int(totals.argmax()),
            "balanced_accuracy": 1 / int(np.count_nonzero(totals)),
            "accuracy": float(totals.max() / totals.sum()),
        },
        "class_counts": totals.tolist(),
        "class_patients": patients.tolist(),
        "recall": values[2 : 2 + classes],
        "recall_interval": intervals[2 : 2 + classes],
        "precision": values[2 + classes :],
        "precision_interval": intervals[2 + classes :],
        "confusion": confusion.tolist(),
    }


def roc(positive: NDArray[np.bool_], values: NDArray[Any]) -> Json | None:
    """The area under the whole curve, and at most some 200 of its points."""
    hits, others = np.sort(values[positive]), np.sort(values[~positive])
    if not (len(hits) and len(others)):
        return None
    below = others.searchsorted(hits, "left").sum() + others.searchsorted(hits, "right").sum()
    steps = np.linspace(0, 1, _ROC_STEPS + 1)
    picked = [each[np.rint(steps * (len(each) - 1)).astype(np.intp)] for each in (hits, others)]
    thresholds = np.append(np.unique(np.concatenate(picked)), np.inf)[::-1]
    return {
        "auc": float(below / (2 * len(hits) * len(others))),
        "false_positive_rate": plain(1 - others.searchsorted(thresholds) / len(others)),
        "true_positive_rate": plain(1 - hits.searchsorted(thresholds) / len(hits)),
    }


def plain(value: Any) -> Any:
    """As JSON can hold it: arrays become lists, and what is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f":
            return np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return plain(np.float64(value)) if isinstance(value, float) else value


def _figures(sums: NDArray[Any]) -> Doubles:
    """For each row of sums: balanced accuracy, accuracy, the recalls and the precisions."""
    totals, given, right = np.split(sums, 3, axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        recall = np.where(totals > 0, right / totals, np.nan).clip(0, 1)
        precision = np.where(given > 0, right / given, np.nan).clip(0, 1)
    accuracy = (right.sum(axis=1) / totals.sum(axis=1)).clip(0, 1)
    return np.column_stack([np.nanmean(recall, axis=1), accuracy, recall, precision])


def _intervals(
    counts: Numbers, figures: Doubles, calls: bool, seed: int
) -> list[list[float] | None]:
    """A 95 % interval for each of `figures`, or None where too few patients bear on it."""
    if len(counts) < FEWEST_PATIENTS:
        return [None] * len(figures)
    of_class, given_class, _ = np.split(np.count_nonzero(counts, axis=0), 3)
    present = of_class[of_class > 0]
    # The mean of the recalls varies as one share of so many patients would.
    effective = min(len(present) ** 2 / (1 / present).sum(), len(counts))
    patients = np.array([effective, len(counts), *of_class, *np.minimum(of_class, given_class)])
    enough = patients >= FEWEST_PATIENTS
    enough[0] = present.min() >= FEWEST_OF_A_CLASS
    resampled = _figures(_resampled_sums(counts, np.random.default_rng(seed)))
    return [
        _interval(draws[np.isfinite(draws)], value, count, calls) if given else None
        for draws, value, count, given in zip(resampled.T, figures, patients, enough, strict=True)
    ]


def _resampled_sums(counts: Numbers, random: np.random.Generator) -> Doubles:
    first, kind = distinct_rows(counts)
    patients = len(counts)
    if len(first) > _MOST_KINDS:
        spread = patients * np.cov(counts, rowvar=False, bias=True)
        sums = random.multivariate_normal(
            counts.sum(axis=0), spread, RESAMPLES, "ignore", method="eigh"
        )
        return np.asarray(sums.round())
    drawn = random.multinomial(patients, np.bincount(kind) / patients, RESAMPLES)
    return np.asarray(drawn @ counts[first].astype(np.float64), np.float64)


def _interval(draws: Doubles, value: float, patients: float, calls: bool) -> list[float]:
    # Plain percentiles are too narrow for few patients: this is Hesterberg's expanded interval.
    tail = ndtr(np.sqrt(patients / (patients - 1)) * stdtrit(patients - 1, 0.025))
    low, high = np.quantile(draws, [tail, 1 - tail])
    if calls or low == high:
        # No resample of ten right calls holds a wrong one. Wilson's interval allows for it.
        weight = _Z**2 / patients
        centre, reach = value + weight / 2, np.sqrt(weight * (value * (1 - value) + weight / 4))
        low = min(low, (centre - reach) / (1 + weight))
        high = max(high, (centre + reach) / (1 + weight))
    return [float(np.clip(low, 0, value)), float(np.clip(high, value, 1))]
