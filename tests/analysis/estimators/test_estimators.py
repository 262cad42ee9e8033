import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from support import AXIS, reference_emsc, simulated_section

from kayser.analysis import EMSC, SavitzkyGolay, VectorNorm

SPECTRA = simulated_section(16, 16)[0][5:12, 3:13].reshape(-1, AXIS.size).astype(np.float64)


@pytest.mark.parametrize(("order", "weighted", "rows"), [(4, False, [4, 5]), (2, True, [8, 9])])
def test_emsc_gives_the_published_results(data, order, weighted, rows):
    table = np.load(data / "emsc/emsc_testdata.npy")
    emsc = EMSC(
        table[0], table[2:4].mean(axis=0), order=order, weights=table[1] if weighted else None
    )
    np.testing.assert_allclose(emsc.fit_transform(table[2:4]), table[rows], atol=1e-7)


@given(
    order=st.integers(0, 6), count=st.integers(0, 10), weighted=st.booleans(), single=st.booleans()
)
def test_emsc_agrees_with_least_squares(order, count, weighted, single):
    generator = np.random.default_rng([order, count])
    interferents = generator.normal(size=(count, AXIS.size))
    weights = generator.uniform(0, 1, AXIS.size) if weighted else np.ones(AXIS.size)
    spectra = SPECTRA.astype(np.float32 if single else np.float64)
    emsc = EMSC(AXIS, order=order, interferents=interferents if count else None, weights=weights)
    found = emsc.fit_transform(spectra)
    assert found.dtype == spectra.dtype
    expected = reference_emsc(SPECTRA, AXIS, SPECTRA.mean(axis=0), order, interferents, weights)
    np.testing.assert_allclose(found, expected, atol=1e-5 if single else 1e-10)


def test_emsc_removes_a_baseline_across_a_gap_in_the_axis():
    bands = (AXIS < 1300) | (AXIS > 1500)
    axis, target = AXIS[bands], SPECTRA[0, bands]
    distorted = 2.5 * target + 0.3 + 1e-4 * axis - 2e-7 * axis**2
    np.testing.assert_allclose(EMSC(axis, target).fit_transform([distorted])[0], target, atol=1e-9)


def test_emsc_accepts_repeated_interferents_but_not_the_target_among_them():
    twice = EMSC(AXIS, interferents=SPECTRA[[3, 3]]).fit_transform(SPECTRA[10:])
    np.testing.assert_allclose(
        twice, EMSC(AXIS, interferents=SPECTRA[3]).fit_transform(SPECTRA[10:]), atol=1e-9
    )
    with pytest.raises(ValueError, match="cannot tell the target"):
        EMSC(AXIS, SPECTRA[3], interferents=SPECTRA[3]).fit(SPECTRA)


def test_emsc_refuses_several_references_and_does_not_take_the_first():
    with pytest.raises(ValueError, match="reference must hold 426 finite values"):
        EMSC(AXIS, SPECTRA[:2]).fit(SPECTRA)


@given(half=st.integers(2, 12), order=st.integers(0, 4), derivative=st.integers(0, 2))
def test_savitzky_golay_agrees_with_scipy(half, order, derivative):
    derivative = min(derivative, order)
    found = SavitzkyGolay(AXIS, 4 * half, order, derivative).fit_transform(SPECTRA)
    expected = savgol_filter(SPECTRA, 2 * half + 1, order, deriv=derivative, delta=2)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_savitzky_golay_differentiates_per_wavenumber_on_an_uneven_gapped_axis():
    axis = np.concatenate([1e4 / np.linspace(10, 8, 90), np.arange(1500, 1600, 4.0)])
    step = np.where(axis > 1400, 7, 0)  # a filter that reached across the gap would see this
    found = SavitzkyGolay(axis, derivative=1).fit_transform([1e-3 * axis**2 + step])
    np.testing.assert_allclose(found[0], 2e-3 * axis, rtol=1e-8)


def pipeline(axis):
    return clone(make_pipeline(EMSC(axis), SavitzkyGolay(axis, derivative=1), VectorNorm()))


def test_a_descending_axis_gives_the_same_columns():
    found = pipeline(AXIS[::-1]).fit_transform(SPECTRA[:, ::-1])
    np.testing.assert_allclose(found[:, ::-1], pipeline(AXIS).fit_transform(SPECTRA), atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
def test_a_bad_spectrum_affects_only_itself(bad):
    fitted, spoiled = pipeline(AXIS).fit(SPECTRA), SPECTRA.copy()
    spoiled[7, slice(None) if bad == 0 else 100] = bad
    expected = fitted.transform(SPECTRA)
    expected[7] = np.nan
    np.testing.assert_array_equal(fitted.transform(spoiled), expected)
