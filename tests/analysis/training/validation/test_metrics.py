import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from kayser.analysis.training.validation.metrics import distinct_rows, plain, results, roc


def by_pixel(truth, answers, patient, classes=2, calls=False, seed=0):
    columns = (np.array(each, np.intp) for each in (truth, answers, patient))
    return results(*columns, classes, calls=calls, seed=seed)


def noisy_patients(random, patients, pixels, classes=2):
    """Each patient's pixels are right at a rate of their own, whose mean is 0.75."""
    patient = np.repeat(np.arange(patients), pixels)
    right = random.random(len(patient)) < random.beta(3, 1, patients)[patient]
    return patient % classes, (patient + ~right) % classes, patient


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 9)), min_size=1))
def test_the_figures_are_scikit_learns(rows):
    truth, answers, patient = np.array(rows).T
    found = by_pixel(truth, answers, patient, 4, calls=True)

    options = {"labels": range(4), "average": None, "zero_division": np.nan}
    recall = sk.recall_score(truth, answers, **options)
    assert found["confusion"] == sk.confusion_matrix(truth, answers, labels=range(5))[:4].tolist()
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(truth, answers))
    assert found["balanced_accuracy"] == pytest.approx(np.nanmean(recall))
    np.testing.assert_allclose(np.array(found["recall"], float), recall)
    np.testing.assert_allclose(
        np.array(found["precision"], float), sk.precision_score(truth, answers, **options)
    )
    if found["interval"]:
        assert 0 <= found["interval"][0] <= found["balanced_accuracy"] <= found["interval"][1] <= 1
    json.dumps(found, allow_nan=False)


def test_the_baseline_is_what_the_commonest_class_scores():
    truth = [0, 2, 2, 2, 3]
    assert by_pixel(truth, truth, range(5), 4)["baseline"] == {
        "class": 2,
        "balanced_accuracy": pytest.approx(sk.balanced_accuracy_score(truth, [2] * 5)),
        "accuracy": 0.6,
    }


@pytest.mark.parametrize(("patients", "pixels"), [(80, 30), (900, 1), (1200, 400)])
def test_with_many_patients_the_interval_is_scipys_bootstrap(patients, pixels):
    truth, answers, patient = noisy_patients(np.random.default_rng(0), patients, pixels, 4)
    rates = (truth == answers).reshape(patients, pixels).mean(axis=1)
    expected = stats.bootstrap(
        [rates], np.mean, n_resamples=2000, method="percentile", random_state=1
    ).confidence_interval
    found = by_pixel(truth, answers, patient, 4)["accuracy_interval"]
    assert found == pytest.approx(expected, abs=0.08 * (expected.high - expected.low))


@pytest.mark.parametrize(("patients", "classes"), [(8, 2), (21, 7)])
def test_with_few_patients_the_interval_still_covers_the_truth(patients, classes):
    random = np.random.default_rng(0)
    intervals = [
        by_pixel(*noisy_patients(random, patients, 100, classes), classes)["interval"]
        for _ in range(80)
    ]
    assert np.mean([low <= 0.75 <= high for low, high in intervals]) >= 0.9


def test_more_pixels_of_the_same_patients_do_not_narrow_the_interval():
    columns = noisy_patients(np.random.default_rng(0), 12, 40)
    few = by_pixel(*columns)["interval"]
    assert by_pixel(*(np.tile(each, 50) for each in columns))["interval"] == pytest.approx(
        few, abs=0.02
    )
    assert by_pixel(*columns)["interval"] == few != by_pixel(*columns, seed=1)["interval"]


@pytest.mark.parametrize("calls", [False, True])
def test_ten_right_answers_do_not_claim_certainty(calls):
    truth = [0, 1] * 5
    wilson = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert by_pixel(truth, truth, range(10), calls=calls)["interval"] == pytest.approx(wilson)


@pytest.mark.parametrize("classes_of_patients", [[0, 0, 1, 1], [0] * 9 + [1, 1]])
def test_too_few_patients_give_no_interval(classes_of_patients):
    truth = np.repeat(classes_of_patients, 100)
    found = by_pixel(truth, truth, np.arange(len(truth)) // 100)
    assert found["interval"] is found["recall_interval"][1] is None


@pytest.mark.parametrize("decimals", [0, 6])
def test_the_curve_and_its_area_are_scikit_learns(decimals):
    random = np.random.default_rng(0)
    positive = random.random(5000) < 0.2
    values = (random.normal(size=5000) + positive).round(decimals).astype(np.float32)
    found = roc(positive, values)

    assert found["auc"] == pytest.approx(sk.roc_auc_score(positive, values), abs=1e-12)
    rates = found["false_positive_rate"], found["true_positive_rate"]
    whole = np.column_stack(sk.roc_curve(positive, values, drop_intermediate=False)[:2])
    assert all(np.isclose(whole, point).all(axis=1).any() for point in zip(*rates, strict=True))
    assert sk.auc(*rates) == pytest.approx(found["auc"], abs=1e-3)
    assert roc(np.ones(3, bool), np.arange(3)) is None


def test_rows_of_a_kind_are_numpys():
    rows = np.random.default_rng(0).integers(0, 4, (20_000, 6))
    first, kind = distinct_rows(rows)
    assert np.array_equal(rows[first][kind], rows)
    assert len(first) == len(np.unique(rows, axis=0))


def test_plain_values_hold_no_nan_and_nothing_of_numpy():
    value = {1: (np.float32(0.5), np.int64(2), float("inf")), "a": np.array([[np.nan, 1]])}
    assert json.dumps(plain(value)) == '{"1": [0.5, 2, null], "a": [[null, 1.0]]}'
