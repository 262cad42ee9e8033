import numpy as np
import pytest
from scipy.signal import savgol_filter
from support import AXIS, reference_emsc, reference_features, simulated_section

from kayser.analysis import load_recipe
from kayser.analysis.final_pass import choose_method
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.recipe import built_in_recipes, without_files
from kayser.errors import KayserError, RecipeError
from kayser.files.toml import toml_text

CUBE = simulated_section(24, 24)[0]


def recipe_from(tmp_path, *steps):
    path = tmp_path / "mine.toml"
    path.write_text("steps = [" + ", ".join("{" + step + "}" for step in steps) + "]")
    return load_recipe(path)


def test_the_default_recipe_agrees_with_scipy():
    kept, expected = reference_features(CUBE)
    program = compile_recipe(load_recipe(), tuple(AXIS))
    features, reasons = program.transform(CUBE.reshape(-1, AXIS.size))
    np.testing.assert_array_equal(reasons == 0, kept.ravel())
    np.testing.assert_allclose(features[reasons == 0], expected, atol=3e-6)


def test_folded_steps_equal_the_steps_one_by_one(tmp_path):
    recipe = recipe_from(
        tmp_path,
        'step = "savitzky_golay", width_cm1 = 8',
        'step = "cut", range_cm1 = [1700, 1000]',
        'step = "emsc", order = 3',
        'step = "savitzky_golay", derivative = 2',
        'step = "drop", range_cm1 = [1340, 1500]',
    )
    spectra = CUBE[reference_features(CUBE)[0]]
    program = compile_recipe(recipe, tuple(AXIS))
    assert program.wavenumber[[0, -1]].tolist() == [996, 1704]  # the filter's reach, and no more
    assert len(program.stages) == 3
    read = spectra[:, program.bands]
    features, reasons = program.fit(read, read[:0]).transform(read)

    cut = (AXIS >= 1000) & (AXIS <= 1700)
    expected = savgol_filter(spectra.astype(np.float64), 5, 2)[:, cut]
    expected = reference_emsc(expected, AXIS[cut], expected.mean(axis=0), 3)
    expected = savgol_filter(expected, 9, 2, deriv=2, delta=2)[
        :, (AXIS[cut] < 1340) | (AXIS[cut] > 1500)
    ]
    assert (reasons == 0).mean() > 0.9
    np.testing.assert_allclose(features[reasons == 0], expected[reasons == 0], atol=1e-7)


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_printed_recipe_is_the_built_in_one_however_it_is_saved(tmp_path, name):
    (tmp_path / "copy.toml").write_text(built_in_recipes()[name], "utf-8-sig", newline="\r\n")
    assert load_recipe(tmp_path / "copy.toml") == load_recipe(name)


def test_settings_change_a_recipe():
    recipe = load_recipe("tissue", {"tissue.minimum": 0.2, "seed": 3}, clusters=np.int64(5))
    assert (recipe.steps[0].minimum, recipe.clustering.seed, recipe.clustering.clusters) == (
        0.2,
        3,
        5,
    )


def test_a_recipe_whose_method_was_changed_can_be_saved_and_loaded(tmp_path):
    fuzzy = load_recipe("tissue", {"m": 3, "method": "fcm"})
    changed = load_recipe(fuzzy, {"method": "hca"})
    (path := tmp_path / "saved.toml").write_text(toml_text(changed), "utf-8")
    assert (fuzzy.clustering.m, load_recipe(path)) == (3, changed)


def test_a_models_recipe_names_no_wax_file_but_says_that_wax_was_modelled(tmp_path):
    (step,) = without_files(recipe_from(tmp_path, 'step = "emsc", wax_file = "w.fsm"')).steps
    assert (step.wax, step.wax_file) == (True, "")


def test_a_named_file_must_exist_before_any_data_is_seen(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    with pytest.raises(RecipeError, match=r"wax\.hdr, which does not exist"):
        choose_method("skin-fcm", {"wax_file": "~/wax.hdr"}, None, None)
    (tmp_path / "wax.hdr").touch()
    assert choose_method("skin-fcm", {"wax_file": "~/wax.hdr"}, None, None).name == "skin-fcm"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tissue.minimun": 1}, "no setting tissue.minimun.*tissue.minimum"),
        ({"range_cm1": [1, 2]}, "several settings"),
        ({"clusters": 0}, "clusters=0"),
        ({"tissue.minimum": "0,05"}, "Expected `float`"),
        ({"tissue.minimum": float("nan")}, "minimum"),
        ({"m": 3}, "kmeans has no use for `m`.*fcm"),
        ({"linkage": "ward", "method": "fcm"}, "no use for `linkage`.*hca or hhac"),
        ({"m": 3, "method": "fcm", "clusters": "auto"}, "search chooses `m`"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(RecipeError, match=message):
        load_recipe("tissue", settings)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('step = "smooth"', r"in step 1: .*savitzky_golay"),
        ('step = "cut", range = [1, 2]', r"in step 1 \(cut\): .*unknown field `range`"),
        ("step = cut", "not valid TOML"),
        ('step = "cut", range_cm1 = [2800, 3000]', r"step 1 \(cut\), no band"),
        ('step = "cut", range_cm1 = [1700, 3000]', "less than half"),
        ('step = "drop", range_cm1 = [0, 4000]', "no band is left"),
        ('step = "savitzky_golay", derivative = 3', "polynomial of that order"),
    ],
)
def test_a_wrong_step_is_refused_with_its_place(tmp_path, step, message):
    with pytest.raises(KayserError, match=message):
        compile_recipe(recipe_from(tmp_path, step), tuple(AXIS))


def test_a_few_laser_lines_cannot_be_differentiated():
    with pytest.raises(RecipeError, match=r"savitzky_golay.*--recipe plain"):
        compile_recipe(load_recipe(), (1000.0, 1080.0, 1240.0, 1450.0, 1550.0, 1650.0, 1780.0))


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('steps = []\n[clustering]\nmethod = "ward"', "choices are fcm, hca, hhac, kmeans"),
        ("steps = []\n[clustering]\nclusers = 3", "keys there are method, clusters"),
        ('[[steps]]\nstep = "cut"\nrange = [900, 1800]', "keys there are range_cm1"),
        ('stpes = []\nname = "x"', "keys there are name"),
        ('steps = []\nmaps = [{name = "A b", height_cm1 = 1}]', "small letters"),
        ('steps = []\nmaps = [{name = "a", area_cm1 = [9, 9]}]', "two different ends"),
        ("steps = []\n[clustering]\nleaves = 500", "no use for `leaves`"),
        ('[[steps]]\nstep = "normalise"\nby = "sum"', "choices are .*snv"),
        ("steps = [3]", "prints a recipe"),
    ],
)
def test_a_mistake_is_answered_with_what_may_stand_there(tmp_path, text, remedy):
    (path := tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(RecipeError, match=remedy):
        load_recipe(path)
