import pickle
import subprocess
import sys

import numpy as np
import pytest
from biospectools.preprocessing import MeEMSC
from biospectools.preprocessing.criterions import TolStopCriterion
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from support import AXIS
from threadpoolctl import threadpool_limits

from kayser.analysis import EMSC, VectorNorm
from kayser.analysis.estimators.mie import MEEMSC
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learned_steps import for_restoring
from kayser.analysis.preprocessing.mie import Spheres, kramers_kronig
from kayser.analysis.preprocessing.mie_step import MeEmscStep
from kayser.analysis.preprocessing.quality_steps import TissueMask
from kayser.analysis.preprocessing.steps import Cut, Drop, SavitzkyGolayStep
from kayser.analysis.reasons import Reason
from kayser.analysis.recipe import Recipe
from kayser.errors import RecipeError
from kayser.simulators.slides import Cervix


def cervix(mie, axis=AXIS):
    x_um, y_um = np.linspace(200, 800, 12), np.linspace(300, 780, 20)
    return Cervix().view(x_um, y_um, mie=mie)(axis).reshape(axis.size, -1).T


SCATTERED = cervix(0.3)


def oracle(axis, reference, spectra, iterations=15, **options):
    peer = MeEMSC(reference.astype(float), axis, **options)
    peer.stop_criterion = TolStopCriterion(iterations, -np.inf, 1)  # runs them all
    with threadpool_limits(1):
        return peer.transform(spectra.astype(float)), peer.mie_decomposer.n_components


@pytest.fixture
def cell(data):
    raw, matrigel = (
        np.genfromtxt(data / f"emsc/MieStd{name}Spec.csv", delimiter=",")[:, 1:]
        for name in ("1_raw", "2_ref")
    )
    return raw[0], np.interp(raw[0], *matrigel), raw[1:]


@pytest.mark.parametrize("iterations", [1, 5, 15])
def test_a_real_cell_agrees_with_biospectools(cell, iterations):
    axis, reference, raw = cell
    ours = MEEMSC(axis, reference, iterations=iterations).fit(raw)
    expected, components = oracle(*cell, iterations)
    assert ours.n_components_ == components
    np.testing.assert_allclose(ours.transform(raw), expected, atol=5e-4)


def test_the_default_iterations_reach_what_biospectools_converges_to(cell):
    axis, reference, raw = cell
    with threadpool_limits(1):
        expected = MeEMSC(reference.copy(), axis).transform(raw)
    np.testing.assert_allclose(MEEMSC(axis, reference).fit_transform(raw), expected, atol=0.01)


def test_weights_and_other_spheres_agree_with_biospectools(cell):
    axis, reference, raw = cell
    weights = np.interp(axis, [1750, 1850, 2600, 2800], [1, 0, 0, 1])
    ours = MEEMSC(axis, reference, (1.2, 1.5), (3, 9), 9, 4, weights).fit_transform(raw)
    spheres = {"n0s": np.linspace(1.2, 1.5, 10), "radiuses": np.linspace(3, 9, 10)}
    expected, _ = oracle(*cell, 4, n_components=9, weights=weights, **spheres)
    np.testing.assert_allclose(ours, expected, atol=5e-4)


def test_real_tissue_agrees_with_biospectools(section):
    cube, axis = section
    bands = (axis >= 900) & (axis <= 1800)
    spectra = cube[27:70:12, 5::40][..., bands].reshape(-1, bands.sum())
    ours = MEEMSC(axis[bands]).fit(spectra)
    expected, _ = oracle(axis[bands], ours.reference_, spectra)
    np.testing.assert_allclose(ours.transform(spectra), expected, atol=5e-4)


@given(st.floats(1.01, 2), st.floats(0.5, 20), st.floats(0.01, 3), st.integers(1, 300))
def test_extinction_follows_van_de_hulsts_formula(index, radius_um, height, bands):
    generator = np.random.default_rng(bands)
    axis = np.linspace(900, 4000, bands + 1, dtype=np.float32)
    absorbance, dispersion = height * generator.uniform([[0], [-1]], 1, (2, axis.size))
    found = Spheres((index, index + 0.3), (radius_um, 2 * radius_um)).mix(
        np.float32([absorbance]), np.float32([dispersion]), axis, np.eye(100)
    )
    radii_cm = np.linspace(1, 2, 10) * radius_um * 1e-4
    contrasts = np.linspace(index, index + 0.3, 10) - 1
    alpha = (4 * np.pi * radii_cm * contrasts)[:, None]
    gamma = (0.25 * np.log(10) / (2 * np.pi**2 * radii_cm * contrasts))[:, None, None]
    rho = alpha * (axis + gamma * dispersion)
    beta = np.arctan(gamma * absorbance / (axis + gamma * dispersion))
    ratio, decay = np.cos(beta) / rho, np.exp(-rho * np.tan(beta))
    waves = ratio * np.sin(rho - beta) + ratio**2 * np.cos(rho - 2 * beta)
    curves = (2 - 4 * decay * waves + 4 * ratio**2 * np.cos(2 * beta)).reshape(100, -1)
    curves -= np.outer(curves @ absorbance, absorbance) / (absorbance @ absorbance)
    np.testing.assert_allclose(found[0], curves, atol=5e-4)


@pytest.mark.parametrize(
    "axis", [AXIS, 1e4 / np.linspace(10.5, 5.5, 400), np.arange(800.0, 2400, 4)]
)
def test_a_lorentzian_band_gives_its_known_dispersion(axis):
    index = 1 / (1400 - axis - 10j)
    real = (axis * index.imag) @ kramers_kronig(axis) / axis
    near = abs(axis - 1400) < 100
    np.testing.assert_allclose(real[near], index.real[near], atol=0.02 * index.real.max())


@pytest.mark.parametrize("pure_reference", [True, False])
def test_simulated_scatter_is_removed_better_than_by_a_polynomial(pure_reference):
    clean = cervix(0)
    reference = clean.mean(axis=0)

    def distortion(*steps):
        pipeline = clone(make_pipeline(*steps, VectorNorm()))
        change = pipeline.fit_transform(SCATTERED) - pipeline.transform(clean)
        return np.linalg.norm(change, axis=1).mean()

    left = distortion(MEEMSC(AXIS, reference if pure_reference else None))
    assert left < 0.2 * distortion()
    assert left < distortion(EMSC(AXIS, reference, order=4))


def test_an_uneven_axis_gives_the_even_ones_spectra():
    uneven = np.clip(1e7 / np.linspace(1e7 / 950, 1e7 / 1800, 500), 950, 1800)
    even, found = (
        MEEMSC(axis, cervix(0, axis).mean(axis=0), components=4, iterations=5)
        .fit_transform(cervix(0.3, axis)[::20])
        for axis in (AXIS, uneven)
    )  # fmt: skip
    resampled = np.array([np.interp(AXIS, uneven, spectrum) for spectrum in found])
    assert np.std(resampled - even) < 0.02 * even.max()


def test_a_descending_axis_gives_the_same_columns():
    reference, weights, spectra = SCATTERED[0], np.linspace(0.8, 1, AXIS.size), SCATTERED[::20]
    found = MEEMSC(AXIS[::-1], reference[::-1], weights=weights[::-1]).fit(spectra[:, ::-1])
    expected = MEEMSC(AXIS, reference, weights=weights).fit_transform(spectra)
    np.testing.assert_array_equal(found.transform(spectra[:, ::-1])[:, ::-1], expected)


def test_a_spectrum_does_not_depend_on_its_neighbours():
    fitted = MEEMSC(AXIS).fit(SCATTERED)
    together, order = fitted.transform(SCATTERED), np.random.default_rng(0).permutation(240)[:101]
    np.testing.assert_array_equal(fitted.transform(SCATTERED[order]), together[order])
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.transform(SCATTERED[[77]]), together[[77]])


@pytest.mark.parametrize("factor", [np.nan, np.inf, 0, -1, 1e30])
def test_a_bad_spectrum_affects_only_itself(factor):
    fitted, spoiled = MEEMSC(AXIS).fit(SCATTERED), SCATTERED[:50].copy()  # over one batch
    expected = fitted.transform(spoiled)
    spoiled[7] *= factor
    expected[7] = np.nan
    np.testing.assert_array_equal(fitted.transform(spoiled), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wavenumber": AXIS + 100 * (AXIS > 1400)}, "gap at 1400–1502"),
        ({"wavenumber": AXIS - 1000}, "above zero"),
        ({"reference": -SCATTERED[0]}, "absorbance of tissue"),
        ({"reference": 100 * SCATTERED[0]}, "absorbance of tissue"),
        ({"reference": SCATTERED[0, 1:]}, "reference must hold 426"),
        ({"index": (1.0, 1.4)}, "index"),
        ({"index": (1.3, 1.3), "radius_um": (4, 4)}, "span a range"),
        ({"iterations": 0}, "iterations"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MEEMSC(**{"wavenumber": AXIS} | options).fit(SCATTERED)


def compiled(*steps):
    return compile_recipe(Recipe(steps=steps), tuple(AXIS))


def test_a_recipe_matches_the_estimator_rejects_failures_and_is_restored():
    waiting = compiled(TissueMask(minimum=0.001), MeEmscStep())
    program, spectra = waiting.fit(SCATTERED, SCATTERED[:0]), SCATTERED.copy()
    spectra[0] = 0.1
    spectra[1] *= 0.02
    spectra[2] += 0.3 * (-1) ** np.arange(AXIS.size)
    features, reasons = program.transform(spectra)
    assert list(reasons[:3]) == [Reason.NO_TISSUE, Reason.MIE_FIT, Reason.EMSC_RESIDUAL]
    assert not reasons[3:].any()
    expected = MEEMSC(AXIS, program.stages[-1].model.reference).fit_transform(SCATTERED)
    np.testing.assert_allclose(program.stages[-1].model.reference, SCATTERED.mean(0), atol=1e-5)
    np.testing.assert_array_equal(features[3:], expected[3:])
    again, _ = waiting.restored(program.state()).transform(spectra)
    np.testing.assert_array_equal(again, features)


def test_a_recipe_takes_its_reference_from_a_file_and_a_model_keeps_it(tmp_path):
    path, reference = tmp_path / "pure.csv", cervix(0).mean(axis=0)
    np.savetxt(path, np.column_stack([AXIS, reference])[::-1], delimiter=",")
    step = MeEmscStep(reference_file=str(path))
    program = compiled(step).fit(SCATTERED, SCATTERED[:0])
    assert program.learned == {"mie_reference": path.name}
    path.unlink()
    restored = compiled(*for_restoring([step])).restored(program.state())
    expected = MEEMSC(AXIS, reference).fit_transform(SCATTERED[::20])
    np.testing.assert_array_equal(restored.transform(SCATTERED[::20])[0], expected)


def test_a_sample_with_no_tissue_keeps_its_reasons():
    program = compiled(TissueMask(minimum=5), MeEmscStep()).fit(SCATTERED, SCATTERED[:0])
    assert set(program.transform(SCATTERED)[1]) == {Reason.NO_TISSUE}


@pytest.mark.parametrize(
    ("before", "message"),
    [
        (Drop((1340, 1500)), "drop bands only after it"),
        (SavitzkyGolayStep(derivative=1), "move it above the derivative"),
        (Cut((1600, 1650)), "50 to 4,096 bands, not 26"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused_when_compiled(before, message):
    with pytest.raises(RecipeError, match=rf"step 2 \(me_emsc\).*{message}"):
        compiled(before, MeEmscStep())


def test_recipes_load_without_numba():
    code = "import sys, kayser.analysis.recipe; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_recipe_refuses_a_range_that_starts_inside_the_bands_of_glycogen():
    with pytest.raises(RecipeError, match="start below 960 or above 1090"):
        compiled(Cut((1000, 1800)), MeEmscStep())
