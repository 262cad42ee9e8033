import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_regression
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from kayser.analysis import VectorNorm
from kayser.analysis.estimators.pls import PLS

SPECTRA, TARGET = make_regression(80, 40, effective_rank=4, noise=10, random_state=0)
PATIENTS = np.array(list("abcdefgh")).repeat(10)


def inapplicable(estimator):
    if estimator.n_components != "auto":
        return {}
    reason = "Repeating rows moves the runs of rows that are left out."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks([PLS(), PLS(2)], expected_failed_checks=inapplicable)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("groups", [PATIENTS[np.arange(80) * 7 % 80], None], ids=["groups", "runs"])
def test_auto_stops_at_the_first_minimum_of_scikit_learns_curve(groups):
    ours = PLS(max_components=8).fit(SPECTRA, TARGET, groups=groups)
    folds = KFold(10) if groups is None else LeaveOneGroupOut()
    peers = [PLSRegression(count, scale=False) for count in range(1, 9)]
    held_out = [cross_val_predict(peer, SPECTRA, TARGET, groups=groups, cv=folds) for peer in peers]
    curve = np.linalg.norm(np.array(held_out) - TARGET, axis=1) / np.sqrt(79)
    assert ours.rmse_ == pytest.approx(curve)
    assert 1 < ours.n_components_ == np.argmax(np.diff(curve) > 0) + 1
    peer = peers[ours.n_components_ - 1].fit(SPECTRA, TARGET)
    assert ours.predict(SPECTRA) == pytest.approx(peer.predict(SPECTRA))


def test_it_agrees_with_scikit_learn_on_measured_spectra(data):
    table = np.loadtxt(data / "labelled" / "collagen.csv", str, delimiter=",", skiprows=3)
    spectra, target = table[:, 1:].astype(np.float32), (table[:, 0] == "collagen").astype(float)
    peer = PLSRegression(20, scale=False).fit(spectra.astype(float), target)
    ours = PLS(20).fit(spectra, target)
    assert ours.coef_ == pytest.approx(peer.coef_[0], abs=1e-7)
    assert ours.predict(spectra) == pytest.approx(peer.predict(spectra.astype(float)), abs=1e-9)


def test_a_number_of_components_is_kept_and_validated_only_with_groups():
    assert PLS(12).fit(SPECTRA, TARGET).rmse_ is None
    validated = PLS(12).fit(SPECTRA, TARGET, groups=PATIENTS)
    assert validated.n_components_ == validated.rmse_.size == validated.x_loadings_.shape[1] == 12


def test_rejected_spectra_have_no_say_and_no_prediction():
    spectra = SPECTRA.copy()
    spectra[:12] = np.nan
    holed, clean = make_pipeline(VectorNorm(), PLS()), make_pipeline(VectorNorm(), PLS())
    holed.fit(spectra, TARGET, pls__groups=PATIENTS)
    clean.fit(SPECTRA[12:], TARGET[12:], pls__groups=PATIENTS[12:])
    assert holed[-1].rmse_ == pytest.approx(clean[-1].rmse_)
    assert holed.predict(spectra)[12:] == pytest.approx(clean.predict(SPECTRA[12:]))
    assert np.isnan(holed.predict(spectra)[:12]).all()


@pytest.mark.parametrize(
    ("estimator", "groups", "message"),
    [
        (PLS(), np.zeros(80), "two groups"),
        (PLS(), PATIENTS[1:], "inconsistent"),
        (PLS(0), None, "n_components"),
        (PLS("best"), None, "n_components"),
        (PLS(max_components=0), None, "max_components"),
    ],
)
def test_mistakes_are_named(estimator, groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(SPECTRA, TARGET, groups=groups)
