import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inquiry_support import cut, same_partition
from scipy.cluster import hierarchy as reference

from kayser.analysis.clustering.leaves import NO_LEAF, Leaves, apportion, crown, merges_within

seeds = st.integers(0, 1000)


def blobs(seed, count=40, clusters=4, apart=30):
    generator = np.random.default_rng(seed)
    labels = generator.permutation(np.arange(count) % clusters)
    points = generator.standard_normal((count, 6)) + apart * np.eye(6)[labels]
    return points.astype(np.float32), generator.integers(1, 5, count), labels


@given(seeds)
def test_over_distinct_clusters_it_is_scipys_ward_of_the_repeated_points(seed):
    points, weights, labels = blobs(seed)
    expected = reference.ward(np.repeat(points, weights, axis=0))
    merges = merges_within(points, weights.astype(float), labels)
    np.testing.assert_allclose([height for *_, height in merges], expected[-39:, 2], rtol=1e-5)
    for count in (2, 4, 9, 25):
        found = np.repeat(cut(merges, count), weights)
        assert same_partition(found, reference.fcluster(expected, count, "maxclust"))


@given(seeds, st.integers(1, 6), st.integers(6, 30))
def test_any_clusters_are_a_cut_of_their_tree_and_heights_never_fall(seed, clusters, count):
    points, weights, labels = blobs(seed, count, clusters, apart=0)
    merges = merges_within(points, weights.astype(float), 2 * labels)
    assert same_partition(cut(merges, clusters), labels)
    assert (np.diff([height for *_, height in merges]) >= 0).all()
    assert sorted(node for merge in merges for node in merge[:2]) == list(range(2 * count - 2))


def test_one_point_is_a_tree_of_one_leaf():
    points, weights, labels = np.ones((1, 3), np.float32), np.ones(1), np.array([2])
    leaves = Leaves.of(points, weights, labels, 250)
    assert leaves.labels.tolist() == [2]
    assert merges_within(points, weights, labels) == []


@given(seeds, st.sampled_from(["ward", "average"]), st.integers(2, 50))
def test_the_crown_of_a_hierarchy_cuts_as_the_whole_does(seed, method, most):
    linkage = reference.linkage(blobs(seed, apart=2)[0], method)
    leaf_of, merges = crown(linkage, np.ones(40), most)
    assert len(merges) + 1 == min(most, 40)
    assert [height for *_, height in merges] == linkage[-len(merges) :, 2].tolist()
    for count in range(1, len(merges) + 2):
        expected = reference.cut_tree(linkage, count) if count < 40 else np.arange(40)
        assert same_partition(cut(merges, count)[leaf_of], expected)


@pytest.mark.parametrize("most", [4, 20, 250])
def test_a_point_goes_to_the_nearest_leaf_of_its_own_cluster(most):
    points, weights, labels = blobs(0, 600, apart=1)
    leaves = Leaves.of(points, weights.astype(float), labels, most)
    assert 0.9 * most <= len(leaves.labels) <= most
    labels[:5] = -1
    found = leaves.of_points(points, labels)
    distances = ((points - leaves.subspace.mean)[:, None] - leaves.centres) ** 2
    distances = np.where(labels[:, None] == leaves.labels, distances.sum(axis=2), np.inf)
    np.testing.assert_array_equal(found[5:], distances[5:].argmin(axis=1))
    assert (found[:5] == NO_LEAF).all()


@given(st.integers(0, 10**9), st.lists(st.integers(0, 10**6), min_size=1).filter(any))
def test_shares_add_up_and_are_within_one_of_their_due(total, weights):
    shares = apportion(total, np.array(weights))
    assert shares.sum() == total
    assert (np.abs(shares - total * np.divide(weights, sum(weights))) <= 1 + 1e-6).all()
