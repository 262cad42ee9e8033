import numpy as np
import pytest
from chemotools.baseline import RubberbandCorrection
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist
from scipy.stats import zscore
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import AXIS, reference_features, simulated_section

from kayser.analysis import EMSC, Preprocessor, SavitzkyGolay, VectorNorm
from kayser.analysis.compute.transpose import copy_values
from kayser.analysis.estimators.steps import (
    SNV,
    AlignPeak,
    PeakNorm,
    PolynomialBaseline,
    QualityTests,
    Resample,
    RubberBand,
    Windows,
)
from kayser.analysis.preprocessing.steps import (
    Cut,
    NormaliseStep,
    RubberBandStep,
    SavitzkyGolayStep,
)
from kayser.analysis.recipe import Recipe

CUBE = simulated_section(16, 16)[0]
SPECTRA = CUBE[reference_features(CUBE)[0]].astype(np.float64)
UNEVEN = np.concatenate([1e4 / np.linspace(10, 8, 90), 1e4 / np.linspace(6.6, 5.6, 120)])


def band(axis, centre_cm1, width_cm1=40):
    return 2.0 ** -((2 * (axis - np.asarray(centre_cm1)[..., None]) / width_cm1) ** 2)


def lowest_chords(axis, spectrum):
    """The lower hull by its definition: at each band, the lowest chord that spans it."""
    hull = spectrum.copy()
    for left, right in zip(*np.triu_indices(axis.size, 2), strict=True):
        span = slice(left, right + 1)
        chord = np.interp(axis[span], axis[[left, right]], spectrum[[left, right]])
        hull[span] = np.minimum(hull[span], chord)
    return hull


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-12)])
def test_the_rubber_band_agrees_with_chemotools(dtype, tolerance):
    smooth = simulated_section(8, 8, noise=0)[0].reshape(-1, AXIS.size)
    spectra = np.vstack([SPECTRA, smooth]).astype(dtype)
    expected = RubberbandCorrection().fit_transform(spectra)
    np.testing.assert_allclose(RubberBand(AXIS).fit_transform(spectra), expected, atol=tolerance)


def test_the_rubber_band_agrees_with_chemotools_on_real_tissue(section):
    cube, axis = section
    spectra = cube.reshape(-1, axis.size)
    found = RubberBand(axis).fit_transform(spectra)[::16]
    finite = np.isfinite(spectra[::16]).all(axis=1)
    expected = RubberbandCorrection().fit_transform(spectra[::16][finite])
    np.testing.assert_allclose(found[finite], expected, atol=2e-6)


@given(data=st.data(), bands=st.integers(1, 40))
def test_the_rubber_band_is_the_lowest_chord_on_any_axis(data, bands):
    axis = 900 + data.draw(arrays(float, bands, elements=st.floats(0.5, 200))).cumsum()
    levels = st.floats(-3, 3) | st.integers(0, 2)  # whole numbers make ties
    spectrum = data.draw(arrays(float, bands, elements=levels, fill=st.nothing()))
    found = RubberBand(axis).fit_transform([spectrum])[0]
    np.testing.assert_allclose(found, spectrum - lowest_chords(axis, spectrum), atol=1e-11)


@given(order=st.integers(0, 6), iterations=st.integers(0, 30), single=st.booleans())
def test_the_polynomial_baseline_agrees_with_repeated_least_squares(order, iterations, single):
    spectrum = np.interp(UNEVEN, AXIS, SPECTRA[3]).astype(np.float32 if single else np.float64)
    clipped = spectrum.astype(np.float64)
    for _ in range(iterations + 1):
        baseline = np.polynomial.Polynomial.fit(UNEVEN, clipped, order)(UNEVEN)
        clipped = np.minimum(spectrum, baseline)
    found = PolynomialBaseline(UNEVEN, order, iterations=iterations).fit_transform(spectrum[None])
    np.testing.assert_allclose(found[0], spectrum - baseline, atol=1e-5 if single else 1e-11)


def test_anchors_give_back_a_band_from_under_a_parabola():
    peak, anchors = band(AXIS, 1650), np.array([[950, 1000], [1300, 1400], [1780, 1800]])
    bent = peak + 0.3 + 1e-4 * AXIS - 2e-7 * AXIS**2
    found = PolynomialBaseline(AXIS, anchors_cm1=anchors).fit_transform([bent])
    np.testing.assert_allclose(found[0], peak, atol=1e-9)


def test_snv_turns_euclidean_distance_into_correlation():
    found = SNV().fit_transform(SPECTRA)
    np.testing.assert_allclose(found, zscore(SPECTRA, axis=1), atol=1e-12)
    distances = pdist(found, "sqeuclidean") / (2 * AXIS.size)
    np.testing.assert_allclose(distances, pdist(SPECTRA, "correlation"), atol=1e-12)


@given(level=st.floats(-3, 3, width=32))
def test_a_constant_spectrum_has_no_snv(level):
    assert np.isnan(SNV().fit_transform(np.full((1, 426), level, np.float32))).all()


def test_the_peak_norm_divides_by_the_largest_magnitude_in_its_range():
    peaks = SPECTRA[:, (AXIS >= 1200) & (AXIS <= 1280)].max(axis=1, keepdims=True)
    found = PeakNorm(AXIS, [1200, 1280]).fit_transform(SPECTRA)
    np.testing.assert_allclose(found, SPECTRA / peaks)
    np.testing.assert_allclose(PeakNorm(AXIS).fit_transform(-SPECTRA).min(axis=1), -1)


def test_windows_may_overlap_and_come_in_any_order():
    windows = Windows(AXIS, [[1740, 1470], [1000, 1200], [1100, 1150]]).fit(SPECTRA)
    kept = ((AXIS >= 1000) & (AXIS <= 1200)) | ((AXIS >= 1470) & (AXIS <= 1740))
    np.testing.assert_array_equal(windows.transform(SPECTRA), SPECTRA[:, kept])
    np.testing.assert_array_equal(windows.get_feature_names_out().astype(float), AXIS[kept])


@given(step_cm1=st.integers(2, 120).map(lambda quarters: quarters / 4))
def test_resampling_interpolates_and_invents_nothing_in_a_gap(step_cm1):
    spectrum = np.interp(UNEVEN, AXIS, SPECTRA[3])
    resample = Resample(UNEVEN, step_cm1).fit([spectrum])
    grid = step_cm1 * np.arange(4000)
    runs = [
        (grid >= low - 0.01) & (grid <= high + 0.01) for low, high in UNEVEN[[[0, 89], [90, -1]],]
    ]
    np.testing.assert_allclose(resample.wavenumber_out_, grid[runs[0] | runs[1]])
    expected = np.interp(resample.wavenumber_out_, UNEVEN, spectrum)
    np.testing.assert_allclose(resample.transform([spectrum])[0], expected, atol=3e-4)


@pytest.mark.parametrize("axis", [AXIS, UNEVEN])
@given(centre_cm1=st.floats(1635, 1665))
def test_alignment_moves_amide_i_by_at_most_four_wavenumbers(axis, centre_cm1):
    spectrum = band(axis, centre_cm1) + 0.5 * band(axis, 1240)
    found = AlignPeak(axis).fit_transform([spectrum])[0]
    read_at = axis + np.clip(centre_cm1 - 1650, -4, 4)
    if axis is UNEVEN:  # beside the gap, the last value is held
        read_at = np.where(axis < 1400, read_at.clip(max=axis[89]), read_at.clip(min=axis[90]))
    np.testing.assert_allclose(found, np.interp(read_at, axis, spectrum), atol=1e-3)


def estimators(axis):
    return [
        QualityTests(axis), Windows(axis, (1000, 1700)), Resample(axis, 3), RubberBand(axis),
        PolynomialBaseline(axis), AlignPeak(axis), PeakNorm(axis), SNV(), Preprocessor(axis),
        Preprocessor(axis, "dewax"),
    ]  # fmt: skip


@pytest.mark.parametrize("estimator", estimators(AXIS), ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30])
def test_a_bad_spectrum_affects_only_itself(estimator, bad):
    spectra = np.tile(SPECTRA, (12, 1)).astype(np.float32)  # several blocks to each thread
    fitted = clone(estimator).fit(spectra)
    expected = fitted.transform(spectra)
    spectra[7, 350], expected[7] = bad, np.nan
    np.testing.assert_array_equal(fitted.transform(spectra), expected)
    # OpenBLAS's AVX2 kernel rounds the edges of a product in its own way.
    alone = fitted.transform(spectra[-len(SPECTRA) :])
    np.testing.assert_allclose(expected[-len(SPECTRA) :], alone, atol=1e-6, rtol=0)


def test_a_descending_axis_gives_the_same_columns():
    for up, down in zip(estimators(AXIS), estimators(AXIS[::-1]), strict=True):
        found = down.fit_transform(SPECTRA[:, ::-1].copy())
        np.testing.assert_allclose(found[:, ::-1], up.fit_transform(SPECTRA), atol=1e-12)


def test_a_pipeline_gives_what_the_recipe_gives():
    cut = AXIS[AXIS <= 1700]
    pipeline = make_pipeline(Windows(AXIS, (900, 1700)), SavitzkyGolay(cut), RubberBand(cut), SNV())
    steps = Cut((900, 1700)), SavitzkyGolayStep(), RubberBandStep(), NormaliseStep("snv")
    expected = Preprocessor(AXIS, Recipe(steps=steps)).fit_transform(SPECTRA)
    np.testing.assert_allclose(clone(pipeline).fit_transform(SPECTRA), expected, atol=1e-12)


def test_the_preprocessor_runs_the_default_recipe():
    kept, expected = reference_features(CUBE)
    found = Preprocessor(AXIS).fit_transform(CUBE.reshape(-1, AXIS.size))
    np.testing.assert_allclose(found[kept.ravel()], expected, atol=3e-6)
    assert np.isnan(found[~kept.ravel()]).all()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RubberBand(AXIS[1:]), "426 bands, but wavenumber has 425"),
        (SavitzkyGolay(AXIS, width_cm1=-1), "SavitzkyGolay.*width_cm1"),
        (Windows(AXIS, (1000, 1100, 1200)), "Expected a range"),
        (Preprocessor(AXIS, "dewax", {"tissue.minimum": 9}), "No spectrum passes"),
    ],
)
def test_a_wrong_parameter_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(SPECTRA)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        VectorNorm(), SNV(), PeakNorm(None), RubberBand(None), PolynomialBaseline(None, 1),
        Resample(None, 0.5), Windows(None, (0, 1)), SavitzkyGolay(None, 0.5, 0),
        EMSC(None, order=0), Preprocessor(None, "plain"), QualityTests(None, None, None, None, 1e3),
    ],
    ids=lambda each: type(each).__name__,
)  # fmt: skip
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@given(
    bands=st.integers(1, 50), pixels=st.integers(1, 50), dtype=st.sampled_from(["f4", "f8"]),
    steps=st.tuples(*[st.sampled_from([1, 1, -1, 2])] * 4), loading=st.booleans(),
)  # fmt: skip
def test_a_transposing_copy_writes_its_target_and_nothing_else(
    bands, pixels, dtype, steps, loading
):
    table, block = np.random.default_rng(0).random((2, 120, 120)).astype(dtype)

    def views(table, block):
        by_pixel = table.T[:: steps[0], :: steps[1]][3 : 3 + bands, 5 : 5 + pixels]
        by_band = block[:: steps[2], :: steps[3]][2 : 2 + bands, 1 : 1 + pixels]
        return (by_pixel, by_band) if loading else (by_band, by_pixel)

    expected = table.copy(), block.copy()
    np.copyto(*views(*expected)[::-1])
    copy_values(*views(table, block))
    np.testing.assert_array_equal((table, block), expected)
