import numpy as np
import pytest
from brukeropus import read_opus
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from support import AXIS

import kayser
from kayser.analysis import Preprocessor, Reason, analyze
from kayser.analysis.estimators.steps import QualityTests
from kayser.analysis.preprocessing.quality import QuietWindow
from kayser.analysis.preprocessing.quality_steps import SignalToNoise, Thickness, VapourLimit
from kayser.analysis.preprocessing.steps import Cut, NormaliseStep
from kayser.analysis.recipe import Recipe
from kayser.drivers.laser.chips import chip_for
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.optics import Artefacts, Bench, Geometry
from kayser.simulators.optics.vapour import air_absorbance
from kayser.simulators.slides import Cervix, Skin

FTIR = np.arange(900.0, 2200.0, 1.929)
RANGES = pytest.mark.parametrize("axis", [AXIS, FTIR], ids=["qcl", "ftir"])


def protein(axis, height=0.4):
    return 0.2 + height * 2.0 ** -(((axis - 1654) / 28) ** 2)


def reasons(axis, spectra, *steps):
    return Preprocessor(axis, Recipe(steps=steps)).fit(spectra).reasons(spectra)


@given(seed=st.integers(0, 99))
def test_thickness_is_the_area_above_the_baseline_on_an_uneven_axis(seed):
    axis = 1500 + np.random.default_rng(seed).uniform(2, 4, 150).cumsum()
    spectrum = protein(axis)
    base = spectrum[(axis >= 1759.99) & (axis <= 1800.01)].mean()
    corners = axis[(axis > 1600) & (axis < 1700)]
    area = quad(lambda at: np.interp(at, axis, spectrum) - base, 1600, 1700, points=corners)[0]
    spectra = np.outer([0.998, 1, 1.002], spectrum)
    found = reasons(axis, spectra, Thickness(minimum=0.999 * area, maximum=1.001 * area))
    assert found.tolist() == [Reason.THIN, Reason.NONE, Reason.THICK]


@RANGES
def test_the_noise_estimate_is_the_standard_deviation_whatever_the_vapour(axis):
    clean = protein(axis) + 3e-7 * (axis - 1500) ** 2
    height = clean[abs(axis - 1650) <= 20].mean() - clean[abs(axis - 1780) <= 20].mean()
    spectra = clean + 0.01 * np.random.default_rng(0).standard_normal((2000, axis.size))
    for vapour in (0, 0.02):
        moist = spectra + vapour * air_absorbance(axis)
        found = reasons(axis, moist, SignalToNoise(minimum=height / 0.01))
        assert set(found) == {Reason.NONE, Reason.NOISY}
        assert np.mean(found == Reason.NOISY) == pytest.approx(0.5, abs=0.08)


@RANGES
def test_vapour_of_either_sign_is_rejected_and_noise_is_not_taken_for_it(axis):
    moist = protein(axis) + np.outer([0, 0.015, -0.015, 0.05, -0.05], air_absorbance(axis))
    assert reasons(axis, moist, VapourLimit()).tolist() == [0, 0, 0, Reason.VAPOUR, Reason.VAPOUR]
    noisy = protein(axis) + 0.02 * np.random.default_rng(0).standard_normal((2000, axis.size))
    assert np.mean(reasons(axis, noisy, VapourLimit()) != 0) < 0.005


@pytest.mark.parametrize("highest_cm1", [1800, 1900])
def test_the_defaults_keep_real_tissue_and_reject_wax_alone(section, highest_cm1):
    cube, axis = section
    bands = (axis >= 1500) & (axis <= highest_cm1)
    cube, axis = cube[..., bands], axis[bands]
    spectra = cube.reshape(-1, axis.size)
    found = QualityTests(axis).fit(spectra).reasons(spectra)
    amide, base = (spectra[:, abs(axis - at) <= 20].mean(axis=1) for at in (1650, 1780))
    assert (found[amide - base > 0.05] == 0).all()
    assert (found[amide - base < 0.02] == Reason.THIN).all()
    assert 6500 < np.count_nonzero(found == 0) < 6800


@pytest.mark.parametrize("slide", [Cervix, Skin])
@pytest.mark.parametrize(("background_s", "expected"), [(600, Reason.NONE), (0, Reason.VAPOUR)])
def test_the_defaults_keep_a_qcl_field_unless_its_background_was_unpurged(
    slide, background_s, expected
):
    position, now_s, axis = [-3000.0, -3000.0, 0.0], [0.0], np.arange(1590.0, 1801.0, 2.0)
    bench = Bench(
        slide(), lambda: tuple(position), Geometry(12, 16, 50.0), Artefacts(), lambda: now_s[0]
    )

    def sweep():
        frames = [bench.bolometer_frame((band, chip_for(band, CHIPS_CM1))) for band in axis]
        lit = np.array(frames, float) - bench.bolometer_frame(None)
        return lit[:, ~bench.dead_pixels].T

    now_s[0] = background_s
    background = sweep()
    position[:2], now_s[0] = (550.0, 500.0), 1200
    spectra = -np.log10(sweep() / background)
    assert np.mean(QualityTests(axis).fit(spectra).reasons(spectra) == expected) > 0.99


@pytest.mark.parametrize("name", ["ftir_ps.0", "test_spectra.0", "BF_lo_01_soil_cal.1"])
def test_real_vapour_is_found_alike_within_and_beyond_a_qcls_range(data, name):
    background = read_opus(data / "opus" / name).rf
    axis, air = background.x[::-1].astype(float), -np.log10(np.abs(background.y[::-1]))
    near = (axis > 1700) & (axis < 1950)
    axis, air = axis[near], air[near]
    windows = [QuietWindow.on(axis, each) for each in (None, (1760, 1800))]
    usual, in_range = (float(each.vapour[0] @ air[each.bands]) for each in windows)
    assert in_range == pytest.approx(usual, rel=0.12)
    spectra = np.outer([0.005, 0.02], air / usual)
    for window in (None, (1760, 1800)):
        assert reasons(axis, spectra, VapourLimit(window)).tolist() == [0, Reason.VAPOUR]


def test_a_map_names_each_pixels_first_failure():
    cube = protein(FTIR) + 1e-3 * np.random.default_rng(0).standard_normal((4, 8, FTIR.size))
    cube[0, 0], cube[0, 1] = protein(FTIR, 0.01), protein(FTIR, 2.5)
    cube[0, 2] += 0.1 * air_absorbance(FTIR)
    cube[0, 3] += 0.1 * (-1) ** np.arange(FTIR.size)
    cube[0, 4, -1] = np.nan  # in a band that nothing uses
    steps = Thickness(), VapourLimit(), SignalToNoise(), Cut((1000, 1700)), NormaliseStep()
    result = analyze(kayser.Image.from_array(cube, FTIR), recipe=Recipe(steps=steps), clusters=2)
    failures = [Reason.THIN, Reason.THICK, Reason.VAPOUR, Reason.NOISY]
    assert result.reasons.ravel().tolist() == failures + 28 * [Reason.NONE]
