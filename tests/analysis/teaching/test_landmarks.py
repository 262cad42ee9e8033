import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes

from kayser.analysis.teaching.landmarks import register
from kayser.protocol.teaching import Landmark

SPREAD = np.array([(100, 80), (900, 120), (860, 700), (140, 660), (500, 350), (300, 500)], float)


def registered(source, target, pixel_size_um=(5, 5)):
    pairs = zip(np.asarray(source).tolist(), np.asarray(target).tolist(), strict=True)
    landmarks = [Landmark(x=x, y=y, column=column, row=row) for (x, y), (column, row) in pairs]
    return register(landmarks, (1000, 800), (400, 500), pixel_size_um)


@given(st.floats(0, 360), st.floats(0.1, 20), st.booleans(), st.integers(4, 6))
def test_any_turn_scale_and_mirroring_is_found(degrees, scale, mirrored, count):
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    linear = scale * np.array([[cosine, -sine], [sine, cosine]]) * (-1 if mirrored else 1, 1)
    found = registered(SPREAD[:count], SPREAD[:count] @ linear.T + (30, -70))
    assert (found.problem, found.fit.mirrored, found.fit.affine) == ("", mirrored, False)
    np.testing.assert_allclose(found.fit.matrix, np.c_[linear, (30, -70)], atol=1e-6)
    assert (found.fit.turn_degrees - degrees + 180) % 360 == pytest.approx(180)


@given(st.integers(0, 1 << 30))
def test_the_residuals_are_those_of_procrustes(seed):
    source = SPREAD[:4]
    target = source[:, ::-1] / 2 + np.random.default_rng(seed).normal(0, 2, source.shape)
    before, after = source - source.mean(axis=0), target - target.mean(axis=0)
    turn, scale = orthogonal_procrustes(before, after)
    misses_um = 5 * np.linalg.norm(before @ turn * scale / (before**2).sum() - after, axis=1)
    fit = registered(source, target).fit
    np.testing.assert_allclose(fit.residuals, misses_um)
    assert (fit.residual, fit.unit) == (pytest.approx(np.sqrt(np.mean(misses_um**2))), "µm")


def test_oblong_pixels_are_no_stretch_and_a_shrunken_section_is():
    oblong = registered(SPREAD, SPREAD / (2, 4), pixel_size_um=(10, 5))
    assert (oblong.problem, oblong.fit.affine) == ("", False)
    shrunken = registered(SPREAD, SPREAD / (2, 2.4), pixel_size_um=None)
    assert (shrunken.problem, shrunken.fit.affine, shrunken.fit.unit) == ("", True, "pixels")
    np.testing.assert_allclose(shrunken.to_map(np.array([[240.0, 240]])), [[120, 100]])


@pytest.mark.parametrize("count", [4, 5, 6])
def test_a_wrong_landmark_is_named_and_not_hidden_by_a_stretch(count):
    target = SPREAD[:count] / 2
    target[2] += 60
    assert "Landmark 3 is furthest off" in registered(SPREAD[:count], target).problem


def test_too_little_to_go_by():
    assert registered(SPREAD[:2], SPREAD[:2]) is None
    assert registered(SPREAD[:4], np.ones((4, 2))) is None
    assert "Match 1 more" in registered(SPREAD[:3], SPREAD[:3] / 2).problem
    line = np.array([(0, 0), (300, 201), (600, 399), (900, 600)])
    assert "on one line" in registered(line, line / 2).problem


def test_the_expected_error_is_that_of_many_trials():
    random, far = np.random.default_rng(0), np.array([[3000.0, 2500]])
    trials = [
        registered(SPREAD[:4], SPREAD[:4] / 2 + random.normal(0, 3, (4, 2))) for _ in range(400)
    ]
    actual = np.mean([((5 * (each.to_map(far) - far / 2)) ** 2).sum() for each in trials])
    expected = np.mean([each.expected_error(far) ** 2 for each in trials])
    assert np.sqrt(expected) == pytest.approx(np.sqrt(actual), rel=0.1)
