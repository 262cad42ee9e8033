import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks
from support import AXIS, simulated_section

from kayser.analysis import VectorNorm
from kayser.analysis.estimators.learned import MNFDenoise, PCADenoise, VapourCorrection
from kayser.analysis.estimators.mie import MEEMSC
from kayser.analysis.estimators.steps import AlignPeak
from kayser.simulators.optics.vapour import air_absorbance

SPECTRA = simulated_section(32, 40)[0].reshape(-1, AXIS.size).astype(np.float64)
AIR = air_absorbance(AXIS)


@parametrize_with_checks([PCADenoise(1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("estimator", "refusal"),
    [
        (AlignPeak(None), "bands do not cover"),
        (MNFDenoise(5, 1), "not an image of|pairs of neighbours"),
        (MEEMSC(None), "takes 50 to 4,096 bands"),
        (VapourCorrection(None, (0, 1, 0)), "vapour is measured on|vapour must hold"),
    ],
)
def test_scikit_learns_checks_pass_unless_their_data_cannot_be_spectra(estimator, refusal):
    results = check_estimator(estimator, on_fail=None)
    assert sum(result["status"] == "passed" for result in results) >= 19
    for error in (result["exception"] for result in results if result["status"] == "failed"):
        assert re.search(refusal, str(error.__cause__ or error))


@given(order=st.sampled_from([1, -1]), scale=st.floats(1e-3, 0.4))
def test_vapour_is_the_least_squares_fit_of_second_differences(order, scale):
    spectra, window = SPECTRA[::40] + 0.02 * AIR, AXIS >= 1500
    lines, rough = np.diff(AIR[window], 2), np.diff(spectra[:, window], 2)
    expected = spectra - np.linalg.lstsq(lines[:, None], rough.T)[0].T * AIR
    correction = VapourCorrection(AXIS[::order], scale * AIR[::order])
    found = correction.fit_transform(spectra[:, ::order])
    np.testing.assert_allclose(found[:, ::order], expected, atol=1e-12)


def test_a_slope_on_an_uneven_axis_or_a_jump_in_a_gap_is_not_taken_for_vapour():
    axis = 1400 + np.cumsum(np.random.default_rng(0).uniform(1, 3, 250))
    axis = axis[abs(axis - 1650) > 20]
    clean, air = 1e-3 * axis + (axis > 1650), air_absorbance(axis)
    found = VapourCorrection(axis, air).fit_transform([clean + 0.1 * air])
    np.testing.assert_allclose(found[0], clean, atol=1e-12)


@pytest.mark.parametrize("count", [1, 8])
def test_pca_agrees_with_scikit_learn(count):
    fit, other = SPECTRA[::4, ::8], SPECTRA[1::16, ::8]
    pca = PCA(count, svd_solver="full").fit(fit)
    expected = pca.inverse_transform(pca.transform(other))
    np.testing.assert_allclose(PCADenoise(count).fit(fit).transform(other), expected, atol=1e-8)


def test_mnf_agrees_with_scipy_and_leaves_out_masked_pixels():
    spectra = SPECTRA[:, ::8].copy()
    spectra[::7] = np.nan
    kept, mnf = np.isfinite(spectra[:, 0]), MNFDenoise(40, 5).fit(spectra)
    noise, mean = mnf.noise_covariance_, spectra[kept].mean(axis=0)
    filters = eigh(np.cov(spectra[kept].T), noise)[1][:, -5:]
    expected = mean + (spectra - mean) @ filters @ (noise @ filters).T
    np.testing.assert_allclose(mnf.transform(spectra), expected, atol=1e-8)


def test_the_noise_estimate_is_the_noise_and_not_the_tissues_texture():
    clean = simulated_section(64, 64, noise=0)[0][..., ::4].reshape(64 * 64, -1)
    level = np.geomspace(0.01, 0.001, clean.shape[1])
    noisy = clean + level * np.random.default_rng(0).standard_normal(clean.shape)
    found = np.sqrt(MNFDenoise(64).fit(noisy).noise_covariance_.diagonal())
    assert np.median((noisy[::2] - noisy[1::2]).std(axis=0) / level) > 5
    np.testing.assert_allclose(found, level, rtol=0.5)  # the sharpest bands leak in a little


def test_mnf_leaves_an_image_without_noise_as_it_is():
    spectra = np.tile(SPECTRA[[100, 700], ::20].repeat(40, axis=0), (4, 1))
    np.testing.assert_allclose(MNFDenoise(40, 3).fit_transform(spectra), spectra, atol=1e-9)


def test_they_work_in_a_pipeline_and_keep_single_precision():
    bands = slice(300, 400)
    steps = VapourCorrection(AXIS[bands], AIR[bands]), MNFDenoise(40), PCADenoise(5), VectorNorm()
    pipeline = clone(make_pipeline(*steps))
    single, double = (pipeline.fit_transform(SPECTRA[:, bands].astype(t)) for t in "fd")
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, double, atol=1e-3)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (MNFDenoise(41), "not an image of 41 columns"),
        (MNFDenoise(40), "needs 1278 pairs"),
        (PCADenoise(0), "n_components must be"),
        (VapourCorrection(AXIS, AIR[1:]), "426 finite values"),
        (VapourCorrection(AXIS, 0 * AIR), "sharp lines"),
    ],
)
def test_wrong_settings_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(SPECTRA)
