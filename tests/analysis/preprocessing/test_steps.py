import subprocess
import sys

import numpy as np
import pytest
from support import AXIS

from kayser.analysis import load_recipe
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.errors import RecipeError

DERIVATIVE = 'step = "savitzky_golay", derivative = 1'
GAP = 'step = "drop", range_cm1 = [1640, 1660]'


def compiled(tmp_path, steps, axis=AXIS):
    path = tmp_path / "mine.toml"
    path.write_text("steps = [" + ", ".join("{" + step + "}" for step in steps) + "]")
    return compile_recipe(load_recipe(path), tuple(axis))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([DERIVATIVE, 'step = "rubber_band"'], r"step 2 \(rubber_band\).*above the derivative"),
        ([DERIVATIVE, GAP, 'step = "polynomial_baseline"'], "step 3 .*above the derivative"),
        ([DERIVATIVE, 'step = "align"'], "step 2 .*above the derivative"),
        (['step = "normalise"', 'step = "thickness"'], "step 2 .*Move it to the top"),
        (['step = "savitzky_golay"', 'step = "signal_to_noise"'], "Move it to the top"),
        ([GAP, 'step = "thickness"'], "1600–1700 cm⁻¹ without a gap"),
        ([GAP, 'step = "align"'], "1620–1680 cm⁻¹ without a gap"),
        (['step = "thickness", band_cm1 = [1700, 1900]'], "do not cover"),
        (['step = "thickness", minimum = 200'], "step 1 .*below `maximum`"),
        (['step = "cut", range_cm1 = [950, 1700]', 'step = "vapour_limit"'], "set window_cm1"),
        (['step = "vapour_limit", window_cm1 = [1000, 1100]'], "water's lines"),
        (['step = "cut", range_cm1 = [[1000, 1200], [2800, 3000]]'], "no band lies in 2800"),
        (['step = "cut", range_cm1 = [1000, [1200, 1300]]'], "step 1 .*Expected a range"),
        (['step = "cut", range_cm1 = []'], "Expected a range"),
        (['step = "drop", range_cm1 = [1000, nan]'], "Expected a range"),
        (['step = "resample", range_cm1 = [900, 1800]'], "reaches beyond"),
        (['step = "resample", step_cm1 = 0.05'], "too many bands"),
        (['step = "polynomial_baseline", anchors_cm1 = [1790, 1800]'], "cannot fix"),
        (['step = "normalise", peak_cm1 = [1600, 1700]'], 'needs `by = "peak"`'),
        (['step = "align", target_cm1 = 1550'], "inside `band_cm1`"),
    ],
)
def test_a_step_that_cannot_be_right_is_refused(tmp_path, steps, message):
    with pytest.raises(RecipeError, match=message):
        compiled(tmp_path, steps)


@pytest.mark.parametrize("step", ["resample", "thickness", "signal_to_noise", "align"])
def test_a_few_laser_lines_are_not_taken_for_a_spectrum(tmp_path, step):
    with pytest.raises(RecipeError, match=rf"step 1 \({step}\)"):
        compiled(tmp_path, [f'step = "{step}"'], [1080.0, 1240.0, 1550.0, 1650.0, 1780.0])


def test_a_setting_can_turn_one_window_into_several():
    recipe = load_recipe("dewax", {"cut.range_cm1": [[1000, 1040], [1600, 1602]]})
    found = compile_recipe(recipe, tuple(AXIS)).feature_wavenumber
    assert found.tolist() == [*range(1000, 1041, 2), 1600, 1602]


def test_a_filter_after_resampling_works_on_the_new_grid(tmp_path):
    axis = 1e4 / np.linspace(10, 6, 500)
    program = compiled(tmp_path, ['step = "resample", range_cm1 = [1101, 1500]', DERIVATIVE], axis)
    np.testing.assert_array_equal(program.feature_wavenumber, np.arange(1101, 1500, 2))
    features, _ = program.transform(1e-3 * axis[None, program.bands], np.float64)
    np.testing.assert_allclose(features, 1e-3, rtol=2e-3)


def test_a_late_cut_keeps_earlier_filters_inside_the_bands_that_are_read(tmp_path):
    steps = [DERIVATIVE, DERIVATIVE, 'step = "cut", range_cm1 = [1200, 1300]']
    program = compiled(tmp_path, steps)
    taps = program.stages[1].taps
    assert (taps.bands.min(), taps.bands.max()) == (0, program.wavenumber.size - 1)
    features, _ = program.transform(program.wavenumber[None] ** 2, np.float64)
    np.testing.assert_allclose(features, 2)


def test_reading_a_recipe_loads_no_kernels():
    code = (
        "import sys, kayser.analysis.recipe as r; r.load_recipe(); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
