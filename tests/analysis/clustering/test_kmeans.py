import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from kayser.analysis.clustering.kmeans import kmeans, quantise


@given(
    count=st.integers(20, 3000),
    dimensions=st.integers(1, 60),
    clusters=st.integers(1, 9),
    seed=st.integers(0, 99),
)
def test_weighted_kmeans_is_a_fixed_point_as_good_as_ten_starts(count, dimensions, clusters, seed):
    generator = np.random.default_rng(seed)
    truth = generator.normal(0, 3, (clusters, dimensions))
    points = (
        truth[generator.integers(clusters, size=count)] + generator.normal(size=(count, dimensions))
    ).astype(np.float32)
    weights = generator.uniform(0.5, 20, count)
    found = kmeans(points, weights, clusters, seed)

    distances = ((points[:, None].astype(np.float64) - found.centres) ** 2).sum(axis=2)
    np.testing.assert_allclose(
        distances[np.arange(count), found.labels], distances.min(axis=1), rtol=1e-4, atol=1e-6
    )
    np.testing.assert_allclose(found.inertia, weights @ distances.min(axis=1), rtol=1e-4)
    assert (np.diff(np.bincount(found.labels, weights)) <= 0).all()
    peer = KMeans(clusters, n_init=10, random_state=0).fit(points, sample_weight=weights)
    assert found.inertia <= 1.01 * peer.inertia_


def test_fewer_distinct_points_than_clusters_give_fewer_clusters():
    points = np.repeat(np.eye(3, 50, dtype=np.float32), [500, 300, 100], axis=0)
    found = kmeans(points, np.ones(900), 8, 0)
    assert np.bincount(found.labels).tolist() == [500, 300, 100]


def test_a_small_distant_group_gets_codes_of_its_own():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(3000, 4)).astype(np.float32)
    points[:3] += 100
    codes = quantise(points, np.ones(3000), 32, generator)
    assert set(codes[:3]).isdisjoint(codes[3:])
