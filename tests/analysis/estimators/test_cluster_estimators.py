import tracemalloc
from contextlib import suppress
from unittest import SkipTest

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from kayser.analysis import VectorNorm
from kayser.analysis.clustering import hierarchy
from kayser.analysis.estimators import clusters as cluster_estimators
from kayser.analysis.estimators.clusters import AverageLinkage, HybridHCA, KMeans, Ward

ESTIMATORS = [Ward(4), AverageLinkage(4), HybridHCA(4, n_centres=30), KMeans(4), KMeans("auto", 6)]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def blobs(count, spread=0.5):
    return make_blobs(count, 12, centers=4, cluster_std=spread, random_state=1)


@each_estimator
def test_scikit_learns_own_checks(estimator):
    for instance, check in estimator_checks_generator(estimator):
        # Random starts draw differently from weighted and from repeated spectra.
        if "weight_equivalence" in check.func.__name__ and hasattr(estimator, "random_state"):
            continue
        with suppress(SkipTest):  # those that need pandas, or scipy in its array API mode
            check(instance)


@each_estimator
def test_in_a_pipeline_it_labels_new_spectra_like_those_it_was_fitted_on(estimator):
    spectra, truth = blobs(500)
    pipeline = make_pipeline(VectorNorm(), clone(estimator))
    labels = pipeline.fit_predict(spectra[:400])
    predicted = pipeline.predict(spectra)
    np.testing.assert_array_equal(predicted[:400], labels)
    assert adjusted_rand_score(predicted, truth) == 1
    assert pipeline[-1].n_clusters_ == 4


@each_estimator
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e10)])
def test_float64_beyond_the_reach_of_float32_is_clustered_right(estimator, scale, offset):
    spectra, truth = blobs(200)
    given = scale * spectra + offset
    assert adjusted_rand_score(clone(estimator).fit_predict(given), truth) == 1
    np.testing.assert_array_equal(given, scale * spectra + offset)


@each_estimator
def test_weights_order_the_clusters_and_zero_has_no_say(estimator):
    spectra, truth = blobs(200)
    weights = 4.0 - truth
    spectra[0], weights[0] = 1e4, 0
    labels = clone(estimator).fit_predict(spectra, sample_weight=weights)
    np.testing.assert_array_equal(labels[1:], truth[1:])


@pytest.mark.parametrize(
    ("ours", "options"),
    [
        (Ward(7), {"linkage": "ward"}),
        (HybridHCA(7), {"linkage": "ward"}),  # with a centre for every spectrum
        (AverageLinkage(7), {"linkage": "average"}),
        (AverageLinkage(7, "correlation"), {"linkage": "average", "metric": "correlation"}),
    ],
)
def test_trees_are_cut_as_scikit_learn_cuts_them(ours, options):
    spectra, _ = blobs(300, spread=6)
    theirs = AgglomerativeClustering(7, compute_distances=True, **options).fit(spectra)
    assert adjusted_rand_score(ours.fit_predict(spectra), theirs.labels_) == 1
    np.testing.assert_allclose(ours.linkage_[:, 2], theirs.distances_, rtol=1e-5)


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_correlation_ignores_each_spectrums_offset_and_gain(linkage):
    spectra, truth = blobs(400)
    gain, offset = np.random.default_rng(0).uniform(0.1, 50, (2, 400, 1))
    hybrid = HybridHCA(4, 40, linkage, "correlation").fit(spectra * gain + offset)
    assert adjusted_rand_score(hybrid.labels_, truth) == 1
    np.testing.assert_array_equal(hybrid.predict(spectra), hybrid.labels_)


def test_beyond_the_exact_limit_ward_is_hybrid_and_says_so():
    spectra, truth = blobs(hierarchy.MAX_EXACT_POINTS + 1)
    assert Ward(4).fit(spectra[:100]).exact_
    HybridHCA(4, 10).fit(spectra[:100])  # compiling is not to be counted
    tracemalloc.start()
    try:
        ward = Ward(4).fit(spectra)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert not ward.exact_
    assert len(ward.linkage_) < 1000
    assert peak_bytes < 100e6
    assert adjusted_rand_score(ward.labels_, truth) == 1


def test_of_very_many_spectra_a_sample_places_the_centres(monkeypatch):
    monkeypatch.setattr(cluster_estimators, "_MAX_HYBRID_SPECTRA", 500)
    spectra, truth = blobs(10_000)
    order = np.argsort(truth)
    assert adjusted_rand_score(HybridHCA(4, 50).fit_predict(spectra[order]), truth[order]) == 1


def test_kmeans_reports_in_the_units_of_the_spectra():
    spectra, _ = blobs(300)
    small, large = (KMeans("auto", 6).fit(scale * spectra) for scale in (1, 10))
    assert small.candidates_.tolist() == [2, 3, 4, 5, 6]
    assert large.pbm_index_.max() == pytest.approx(100 * small.pbm_index_.max(), 1e-4)
    residuals = spectra - small.cluster_centers_[small.labels_]
    assert small.inertia_ == pytest.approx((residuals**2).sum(), 1e-4)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Ward(0), "n_clusters must be a whole number"),
        (Ward(2, metric="cosine"), "euclidean or correlation"),
        (HybridHCA(8, n_centres=4), "n_centres must be a whole number of at least 8"),
        (HybridHCA(8, n_centres=10**6), "at most 12,000"),
        (HybridHCA(2, linkage="single"), "ward or average"),
        (KMeans("automatic"), 'unless "auto"'),
        (KMeans("auto", max_clusters=1), "max_clusters"),
    ],
)
def test_bad_settings_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(blobs(20)[0])
