import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy as reference
from scipy.signal import savgol_filter
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from kayser.analysis.clustering.hierarchy import (
    MAX_EXACT_POINTS,
    centred_unit,
    cut,
    linkage,
)
from kayser.analysis.clustering.kmeans import fine_partition
from kayser.axis import within
from kayser.errors import KayserError

every_kind = pytest.mark.parametrize(
    ("method", "metric"),
    [(method, metric) for method in ("ward", "average") for metric in ("euclidean", "correlation")],
)


def blobs(count, dimensions, seed, spread=1.0):
    generator = np.random.default_rng(seed)
    centres = generator.normal(0, 3, (5, dimensions))[generator.integers(5, size=count)]
    return generator.normal(centres, spread).astype(np.float32)


def by_scipy(points, method, metric):
    points = points.astype(np.float64)
    if (method, metric) == ("ward", "correlation"):
        return reference.linkage(zscore(points, axis=1) / np.sqrt(points.shape[1]), "ward")
    return reference.linkage(points, method, metric)


def assert_same_tree(ours, theirs):
    np.testing.assert_array_equal(ours[:, [0, 1, 3]], theirs[:, [0, 1, 3]])
    np.testing.assert_allclose(ours[:, 2], theirs[:, 2], rtol=1e-7, atol=1e-14)


@pytest.fixture(scope="module")
def tissue(section):
    """Normalised spectra, which nearly coincide, and their normalised derivatives."""
    cube, axis = section
    pixels = cube.reshape(-1, axis.size)
    amide, base = (pixels[:, within(axis, r)].mean(axis=1) for r in ((1630, 1670), (1760, 1800)))
    spectra = pixels[amide - base > 0.05][:, within(axis, (950, 1800))]
    spectra = np.random.default_rng(0).permutation(spectra[np.isfinite(spectra).all(axis=1)])
    kinds = spectra, savgol_filter(spectra, 9, 2, deriv=1)
    return [(k / np.linalg.norm(k, axis=1, keepdims=True)).astype(np.float32) for k in kinds]


@every_kind
@given(count=st.integers(2, 700), dimensions=st.integers(4, 40), seed=st.integers(0, 99))
def test_the_tree_and_its_cuts_are_scipys(method, metric, count, dimensions, seed):
    points, weights = blobs(count, dimensions, seed), np.ones(count)
    ours, theirs = linkage(points, weights, method, metric), by_scipy(points, method, metric)
    assert_same_tree(ours, theirs)
    clusters = min(1 + seed % 12, count // 2)
    labels = cut(ours, weights, clusters)
    assert adjusted_rand_score(labels, reference.fcluster(theirs, clusters, "maxclust")) == 1


@every_kind
def test_real_spectra_give_scipys_tree_merge_for_merge(tissue, method, metric):
    for spectra in tissue:
        points = spectra[:1500]
        ours = linkage(points, np.ones(len(points)), method, metric)
        assert_same_tree(ours, by_scipy(points, method, metric))


@pytest.mark.parametrize("method", ["ward", "average"])
def test_tight_groups_beside_a_wild_outlier_lose_nothing_to_cancellation(method):
    points = blobs(600, 30, 0, spread=1e-4)
    points[7] = 1e9
    ours = linkage(points, np.ones(600), method, "euclidean")
    assert_same_tree(ours, by_scipy(points, method, "euclidean"))


@every_kind
@given(count=st.integers(2, 60), seed=st.integers(0, 99))
def test_a_weight_is_that_many_coincident_points(method, metric, count, seed):
    points, copies = blobs(count, 6, seed), np.random.default_rng(seed).integers(1, 6, count)
    weights, repeated = copies.astype(float), np.repeat(points, copies, axis=0)
    ours = linkage(points, weights, method, metric)
    np.testing.assert_allclose(ours[:, 2], by_scipy(repeated, method, metric)[1 - count :, 2], 1e-7)
    assert ours[-1, 3] == count

    ones = np.ones(len(repeated))
    labels = cut(ours, weights, 4)
    same = cut(linkage(repeated, ones, method, metric), ones, 4)
    np.testing.assert_array_equal(np.repeat(labels, copies), same)
    assert (np.diff(np.bincount(labels, weights)) <= 0).all()


@every_kind
@given(count=st.integers(2, 200), seed=st.integers(0, 99))
def test_ties_give_a_valid_tree_that_never_parts_coincident_points(method, metric, count, seed):
    points = np.random.default_rng(seed).integers(3, size=(count, 3)).astype(np.float32)
    table = linkage(points, np.ones(count), method, metric)
    assert reference.is_valid_linkage(table)
    assert (np.diff(table[:, 2]) >= 0).all()
    labels = cut(table, np.ones(count), count)
    together, coincident = labels[:, None] == labels, cdist(points, points) == 0
    assert together[coincident].all()
    assert metric == "correlation" or not together[~coincident].any()


def test_one_point_has_an_empty_tree_and_one_cluster():
    table = linkage(np.ones((1, 5), np.float32), np.ones(1), "ward", "correlation")
    assert table.shape == (0, 4)
    assert cut(table, np.ones(1), 3).tolist() == [0]


def test_products_of_centred_unit_vectors_are_correlations():
    points = blobs(20, 30, 0)
    points[0] = 0.1
    vectors = centred_unit(points)
    assert vectors.dtype == np.float32
    assert not vectors[0].any()
    np.testing.assert_allclose(vectors[1:] @ vectors[1:].T, np.corrcoef(points[1:]), atol=1e-6)


@pytest.mark.parametrize(
    ("points", "weight", "method", "message"),
    [
        (np.zeros((MAX_EXACT_POINTS + 1, 2)), 1.0, "ward", "hybrid"),
        (np.zeros((0, 2)), 1.0, "ward", "not 0"),
        (np.full((3, 2), np.nan), 1.0, "ward", "NaN"),
        (np.eye(3), 0.0, "ward", "above zero"),
        (np.eye(3), 1.0, "single", "ward or average"),
    ],
)
def test_what_cannot_be_clustered_is_refused(points, weight, method, message):
    with pytest.raises(KayserError, match=message):
        linkage(points, np.full(len(points), weight), method, "euclidean")


@given(
    count=st.integers(1, 2000),
    dimensions=st.integers(1, 60),
    centres=st.integers(1, 200),
    seed=st.integers(0, 99),
)
def test_a_fine_partition_labels_by_the_nearest_centre(count, dimensions, centres, seed):
    points = blobs(count, dimensions, seed) + 100
    weights = np.random.default_rng(seed).uniform(0.5, 20, count)
    found = fine_partition(points, weights, centres, seed)
    assert 0.9 * min(centres, count) <= len(found.centres) <= centres
    assert np.bincount(found.labels, minlength=len(found.centres)).all()
    distances = cdist(points, found.centres, "sqeuclidean")
    own = distances[np.arange(count), found.labels]
    np.testing.assert_allclose(own, distances.min(axis=1), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(found.inertia, weights @ own, rtol=1e-3)


def test_a_fine_partition_of_real_spectra_is_as_tight_as_scikit_learns(tissue):
    for spectra in tissue:
        found = fine_partition(spectra, np.ones(len(spectra)), 200, 0)
        peer = KMeans(200, init="random", n_init=1, random_state=0).fit(spectra)
        assert found.inertia <= 1.01 * peer.inertia_


def test_a_few_outliers_among_many_points_get_centres_of_their_own():
    points = blobs(40_000, 40, 0)
    points[-2:] += 100
    labels = fine_partition(points, np.ones(40_000), 50, 0).labels
    assert set(labels[-2:]).isdisjoint(labels[:-2])


@pytest.mark.parametrize("distinct", [1, 7])
def test_a_fine_partition_has_no_more_centres_than_distinct_points(distinct):
    points = np.tile(blobs(distinct, 50, 0), (301, 1))
    found = fine_partition(points, np.ones(len(points)), 100, 0)
    assert np.bincount(found.labels).tolist() == [301] * distinct
