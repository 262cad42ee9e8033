import numpy as np
import pytest
from support import AXIS, simulated_section

from kayser import Image
from kayser.analysis import analyze
from kayser.analysis.preprocessing.band_settings import PRESETS
from kayser.errors import RecipeError
from kayser.simulators.slides import Tissue

CUBE, TRUTH = simulated_section(32, 40)


def maps_of(cube, axis, *maps):
    return analyze(Image.from_array(cube, axis), settings={"maps": list(maps)}).bands


def test_height_area_and_ratio_agree_with_numpy_on_an_uneven_axis():
    kept = np.sort(np.random.default_rng(0).choice(AXIS.size, 380, replace=False))
    axis, cube = AXIS[kept], CUBE[..., kept]
    height = {"height_cm1": 1655.3, "baseline_cm1": [1761.1, 1500.7]}
    found = analyze(
        Image.from_array(cube, axis),
        recipe="plain",
        settings={
            "maps": [
                {"name": "h", **height},
                {"name": "a", "area_cm1": [1001, 1139.5]},
                {"name": "r", "height_cm1": 1545, "over": height},
            ]
        },
    ).bands
    for pixel in [(10, 12), (20, 30)]:

        def at(wavenumber, pixel=pixel):
            return np.interp(wavenumber, axis, cube[pixel])

        fine = np.linspace(1001, 1139.5, 100_001)
        peak = at(1655.3) - np.interp(1655.3, [1500.7, 1761.1], at([1500.7, 1761.1]))
        area = np.trapezoid(at(fine), fine) - 138.5 * at([1001, 1139.5]).mean()
        np.testing.assert_allclose(
            [found[name][pixel] for name in "har"], [peak, area, at(1545) / peak], rtol=1e-4
        )


@pytest.mark.parametrize(
    ("preset", "richest"),
    [
        ("glycogen", Tissue.EPITHELIUM),
        ("collagen", Tissue.SUBMUCOSA),
        ("lipid", Tissue.FAT),
        ("phosphate", Tissue.LYMPHOID),
    ],
)
def test_a_preset_picks_out_its_tissue(preset, richest):
    values = maps_of(CUBE, AXIS, preset)[preset]
    means = {
        tissue: values[tissue == TRUTH].mean()
        for tissue in Tissue
        if tissue not in (Tissue.NONE, Tissue.MUCUS)
    }
    assert max(means, key=means.get) == richest
    np.testing.assert_array_equal(np.isnan(values), TRUTH == Tissue.NONE)


def test_a_sloping_baseline_changes_no_preset():
    plain, sloped = (
        maps_of(cube, AXIS, *PRESETS) for cube in (CUBE, CUBE + (0.2 + 1e-4 * AXIS).astype("f4"))
    )
    for name in PRESETS:
        np.testing.assert_allclose(sloped[name], plain[name], atol=1e-4)


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (["glucose"], "no preset 'glucose'.*glycogen"),
        (["lipid", "lipid"], "name of its own"),
        ([{"name": "ch", "height_cm1": 2850}], "map ch .*2850 cm⁻¹ is not measured"),
        ([{"name": "gap", "area_cm1": [1100, 1200]}], "not measured throughout"),
        ([{"name": "both", "height_cm1": 1650, "area_cm1": [1600, 1700]}], "either"),
        ([{"name": "../up", "height_cm1": 1650}], "in map 1: .*`name`"),
    ],
)
def test_a_wrong_map_is_refused(maps, message):
    kept = (AXIS < 1130) | (AXIS > 1170)
    with pytest.raises(RecipeError, match=message):
        maps_of(CUBE[..., kept], AXIS[kept], *maps)
