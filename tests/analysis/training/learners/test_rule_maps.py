import numpy as np
import pytest

from kayser.analysis.classifying.calls import call
from kayser.analysis.training.learners.rule_maps import SHARES, THRESHOLDS, rule_maps


def test_the_maps_are_those_of_calling_each_patient():
    generator = np.random.default_rng(0)
    labels, patients = generator.integers(0, 2, 24), 7 * generator.integers(0, 9, 24)
    core = generator.integers(0, 23, 2000)  # the last core has no pixels
    scores = generator.normal(4 + 2 * labels[core] + generator.normal(size=24)[core], 3).round(1)
    maps = rule_maps(scores, core, labels, patients)
    assert maps[0].shape == maps[1].shape == (THRESHOLDS.size, SHARES.size)

    for row, column in generator.integers(0, SHARES.size, (60, 2)):
        below = np.array([np.mean(scores[core == each] < THRESHOLDS[row]) for each in range(23)])
        for label, found in zip((1, 0), maps, strict=True):
            own = np.where(labels == label, patients, -1)[:23]
            shares = [below[own == patient].mean() for patient in set(own) - {-1}]
            right = [call(np.array([s, 1 - s, 0]), SHARES[column]) == label for s in shares]
            assert found[row, column] == pytest.approx(np.mean(right))


def test_cores_count_alike_and_a_share_of_exactly_p_is_class_0():
    scores, core = np.array([1, 9, 9, 9, np.nan]), np.array([0, 1, 1, 1, 1])
    sensitivity, specificity = rule_maps(scores, core, np.array([0, 0]), np.array([3, 3]))
    assert (specificity[THRESHOLDS == 5] == (SHARES <= 0.5)).all()
    assert not specificity[THRESHOLDS == 1].any()
    assert np.isnan(sensitivity).all()


def test_without_scores_there_is_no_map():
    none = np.zeros(0, np.intp)
    assert np.isnan(rule_maps(np.zeros(0), none, np.array([0, 1]), np.array([0, 1]))).all()
