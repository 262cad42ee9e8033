import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from kayser.analysis.clustering.kmeans import kmeans
from kayser.analysis.clustering.pbm import choose_clusters, split_again


def around(centres, count, seed=0):
    generator = np.random.default_rng(seed)
    truth = generator.integers(len(centres), size=count)
    return generator.normal(centres[truth]).astype(np.float32), truth


@pytest.mark.parametrize("clusters", [2, 3, 5, 8])
def test_it_finds_the_number_of_separate_groups(clusters):
    points, _ = around(40 * np.eye(clusters, 10), 800)
    best, candidates, index = choose_clusters(points, np.ones(800), 12, 0)
    assert best == clusters == candidates[index.argmax()]
    assert candidates.tolist() == list(range(2, 13))


def test_the_index_is_the_published_formula_with_weights_as_copies():
    points, _ = around(6 * np.eye(4), 300)
    copies = np.random.default_rng(0).integers(1, 5, 300)
    _, candidates, index = choose_clusters(points, copies.astype(float), 6, 0)
    repeated = np.repeat(points, copies, axis=0).astype(np.float64)
    whole = np.linalg.norm(repeated - repeated.mean(axis=0), axis=1).sum()
    for clusters, ours in zip(candidates, index, strict=True):
        labels = np.repeat(kmeans(points, copies.astype(float), clusters, 0).labels, copies)
        centres = np.array([repeated[labels == label].mean(axis=0) for label in range(clusters)])
        within = np.linalg.norm(repeated - centres[labels], axis=1).sum()
        assert ours == pytest.approx((whole / within * pdist(centres).max() / clusters) ** 2, 1e-4)


@pytest.mark.parametrize("distinct", [1, 2, 3])
def test_coincident_points_give_a_cluster_for_each_place(distinct):
    points = np.tile(np.eye(distinct, 5, dtype=np.float32), (50, 1))
    assert choose_clusters(points, np.ones(len(points)), 10, 0)[0] == distinct


def test_few_points_are_not_given_a_cluster_each():
    points, _ = around(20 * np.eye(2), 10)
    assert choose_clusters(points, np.ones(10), 20, 0)[0] == 2
    assert choose_clusters(points[:3], np.ones(3), 20, 0)[0] == 1


def test_the_second_split_finds_groups_within_groups():
    centres = np.vstack([40 * np.eye(3, 6), 40 * np.eye(2, 6) + 500])
    points, truth = around(centres, 600)
    labels = split_again(points, np.ones(600), (truth >= 3).astype(np.intp), 6, 0)
    assert adjusted_rand_score(labels, truth) == 1
    assert (np.diff(np.bincount(labels)) <= 0).all()
