import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from kayser.analysis import VectorNorm
from kayser.analysis.estimators.fuzzy import FuzzyCMeans, RedundancySearch

SPECTRA, TRUTH = make_blobs([60, 120, 180, 240], 60, cluster_std=1, random_state=0)


def inapplicable(estimator):
    checks = {
        "check_sample_weight_equivalence_on_dense_data": (
            "It wants 1e-7, beyond float32, and tied clusters in one order. See the test below."
        )
    }
    if isinstance(estimator, RedundancySearch):
        checks["check_clustering"] = "It sets K to 3, and in two dimensions nothing is redundant."
    return checks


@parametrize_with_checks([FuzzyCMeans(3), RedundancySearch()], expected_failed_checks=inapplicable)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    if "check_clustering" not in repr(check):  # the rest test the API, so a short search will do
        monkeypatch.setattr("kayser.analysis.clustering.redundancy.CEILING", 4)
    check(estimator)


@pytest.mark.parametrize("estimator", [FuzzyCMeans(4, m=1.8), RedundancySearch()], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_in_a_pipeline(estimator, dtype):
    spectra = SPECTRA.astype(dtype)
    pipeline = make_pipeline(VectorNorm(), estimator)
    labels = pipeline.fit_predict(spectra)
    assert adjusted_rand_score(labels, TRUTH) == 1
    assert (pipeline.predict(spectra) == labels).all()
    assert pipeline.predict_proba(spectra) == pytest.approx(estimator.memberships_, abs=1e-5)
    assert estimator.memberships_.dtype == estimator.cluster_centers_.dtype == dtype
    assert estimator.n_clusters_ == 4


@pytest.mark.parametrize("make", [lambda: FuzzyCMeans(4), RedundancySearch])
def test_sample_weight_counts_as_copies(make):
    copies = np.random.default_rng(0).integers(0, 4, len(SPECTRA))
    weighted = make().fit(SPECTRA, sample_weight=copies)
    repeated = make().fit(SPECTRA.repeat(copies, axis=0))
    assert weighted.memberships_ == pytest.approx(repeated.predict_proba(SPECTRA), abs=1e-4)


def test_float64_keeps_differences_that_float32_would_round_away():
    plain, far = FuzzyCMeans(4).fit(SPECTRA), FuzzyCMeans(4).fit(SPECTRA + 1e9)
    assert far.predict_proba(SPECTRA + 1e9) == pytest.approx(plain.memberships_, abs=1e-4)


def test_the_search_shows_its_curves():
    search = RedundancySearch().fit(SPECTRA)
    assert search.settled_
    assert search.curves_.shape == (search.thresholds_.size, search.ms_.size) == (10, 12)
    assert search.m_ == pytest.approx(search.threshold_ms_[search.threshold_clusters_ == 4].mean())
    assert np.triu(search.correlation_, 1).max() <= search.threshold_


@pytest.mark.parametrize("options", [{"m": 1}, {"n_clusters": 0}, {"n_clusters": 2.5}])
def test_bad_parameters_are_value_errors(options):
    with pytest.raises(ValueError, match="must be"):
        FuzzyCMeans(**options).fit(SPECTRA)
