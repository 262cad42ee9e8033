import numpy as np
import pytest
from sklearn.metrics import homogeneity_score

from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training.learners.pixel_selection import (
    cluster_core,
    clusters_to_keep,
    learn_selector,
)
from kayser.analysis.training_settings import Training

PLACES = 30 * np.eye(4, 40)


def cores(shares, count=6, pixels=200, seed=0, **settings):
    generator = np.random.default_rng(seed)
    core = np.arange(count).repeat(pixels)
    kind = generator.choice(len(shares), len(core), p=shares)
    features = generator.normal(PLACES[kind]).astype(np.float32)
    return Lesson(features, core % 2, core, core, Training(**settings)), kind


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, 4),
        ({"keep_share": 0.5}, 1),
        ({"keep_share": 0.8}, 2),
        ({"keep_share": 1}, 5),
        ({"keep_share": 1, "smallest_cluster": 0}, 6),
        ({"keep_clusters": 2}, 2),
        ({"keep_clusters": 6}, 5),
        ({"keep_clusters": 9, "smallest_cluster": 0}, 6),
        ({"smallest_cluster": 1}, 1),
    ],
)
def test_how_many_clusters_are_kept(settings, kept):
    assert clusters_to_keep(np.array([500, 300, 100, 60, 31, 9]), Training(**settings)) == kept


def test_no_cluster_mixes_two_tissues():
    lesson, kind = cores([0.5, 0.3, 0.17, 0.03], 1, 400)
    assert homogeneity_score(kind, cluster_core(lesson.features, 0)) == pytest.approx(1)


def test_a_rare_tissue_is_rejected_in_new_cores_and_little_else():
    shares = [0.6, 0.37, 0.03]
    selector, (new, kind) = learn_selector(cores(shares)[0]), cores(shares, seed=1)
    selected = selector.select(new.features)
    assert selected[kind == 2].mean() < 0.1
    assert selected[kind < 2].mean() > 0.97


def test_rejections_that_follow_no_pattern_cost_no_more_tissue():
    lesson, _ = cores([1.0], 4, keep_clusters=3)
    kept = np.mean([cluster_core(core, 0) < 3 for core in np.split(lesson.features, 4)])
    assert kept < 0.9
    assert learn_selector(lesson).select(lesson.features).mean() == pytest.approx(kept, abs=0.002)


def test_there_is_no_selector_when_nothing_is_rejected_or_cores_are_small():
    assert learn_selector(cores([0.9, 0.1], 2, keep_share=1, smallest_cluster=0)[0]) is None
    assert learn_selector(cores([0.97, 0.03], pixels=30)[0]) is None
