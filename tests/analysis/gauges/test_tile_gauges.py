import numpy as np
import pytest
from gauge_support import BARE_UM, KINDS, SWEEP_CM1, Rig, gauges_of
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter

from kayser import Image
from kayser.analysis.gauges.beams import SURVEY_LINES_CM1
from kayser.analysis.gauges.pixels import amide_heights
from kayser.analysis.gauges.tiles import TileGauges, Trend, blurred
from kayser.simulators.slides import ColonTma
from kayser.simulators.slides.spectra import COMPONENTS, component_spectra

SLIDE = ColonTma()
CORES_UM = [core.centre_um for core in SLIDE.cores]
AXIS = np.arange(1600.0, 2000, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_vapour_since_the_background_shows_through_tissue_and_wax(kind):
    rig = Rig(kind, ColonTma(waxed=True), resolution_cm1=8)
    assert abs(rig.gauges(CORES_UM[0], steps=4).vapour) < 0.0012
    rig.bench.restart_purge()
    assert rig.gauges(CORES_UM[0], steps=4).vapour == pytest.approx(0.0315, rel=0.4)
    rig.background = rig.look()
    rig.time_s += 1800
    assert rig.gauges(CORES_UM[0], steps=4).vapour == pytest.approx(-0.0315, rel=0.4)


@pytest.mark.parametrize("axis", [AXIS, AXIS[::4], SWEEP_CM1])
def test_fat_is_not_vapour(axis):
    fat = component_spectra(axis)[:, COMPONENTS.index("lipid")]
    assert abs(gauges_of(Image.from_array(fat[None, None], axis)).vapour) < 0.001


def test_real_vapour_on_the_real_section(section, data):
    cube, axis = section
    water = np.interp(axis, *loadmat(data / "reference/water.mat")["AB"][::-1].T)
    own, more = (gauges_of(Image.from_array(cube + k * water, axis)).vapour for k in (0, 0.1))
    assert 0.0005 < own < 0.002  # it shows water's lines, about a fiftieth of the reference's
    assert more - own == pytest.approx(0.1 * water[np.abs(axis - 1772) < 3].max(), rel=0.25)


@pytest.mark.parametrize("shape", [(1, 60), (16, 1), (40, 30)])
def test_noise_baseline_and_share(shape):
    cube = np.random.default_rng(0).normal(0.2, 0.002, (*shape, AXIS.size))
    spectra = cube.reshape(-1, AXIS.size)
    spectra[::4] += 0.1 + component_spectra(AXIS)[:, 0]
    spectra[1] = np.nan
    gauges = gauges_of(Image.from_array(cube, AXIS))
    assert gauges.noise == pytest.approx(0.002, rel=0.1)
    assert gauges.baseline == pytest.approx(0.2, abs=0.002)
    assert gauges.tissue_share == pytest.approx(0.25, abs=0.02)
    assert gauges.sharpness is None


def test_sharpness_falls_with_blur_but_not_with_noise_or_less_tissue(section):
    cube, axis = section
    kept = (axis > 1600) & (axis < 1900)
    tissue = cube[:60][..., kept]

    def sharpness(values):
        return gauges_of(Image.from_array(values, axis[kept])).sharpness

    sharp, noise = sharpness(tissue), np.random.default_rng(0).normal(0, 0.05, tissue.shape)
    assert sharpness(tissue + noise) == pytest.approx(sharp, rel=0.1)
    assert sharpness(0.5 * tissue) == pytest.approx(sharp, rel=0.05)
    assert sharpness(tissue * (np.arange(93) < 50)[:, None]) == pytest.approx(sharp, rel=0.2)
    assert sharpness(gaussian_filter(tissue, (2, 2, 0))) < 0.5 * sharp
    assert sharpness(noise) is None


def test_only_a_core_far_out_of_focus_is_called_blurred():
    rig = Rig("qcl", SLIDE, lines=SURVEY_LINES_CM1)
    sharpness = {str(n): rig.gauges(at_um).sharpness for n, at_um in enumerate(CORES_UM)}
    assert not blurred(sharpness)
    assert blurred(sharpness | {"3": rig.gauges(CORES_UM[3], 100).sharpness}) == {"3"}
    assert not blurred({"a": 1.0, "b": 1.0, "c": 0.1})


def test_what_cannot_be_measured_is_none():
    assert gauges_of(Image.from_array(np.full((4, 4, AXIS.size), np.nan), AXIS)) == TileGauges()
    low = Image.from_array(np.ones((2, 2, 2)), [1000, 1100])
    assert gauges_of(low) == TileGauges()
    assert np.isnan(amide_heights(low)).all()
    assert gauges_of(Image.from_array([[[0.5, 0.125]]], SURVEY_LINES_CM1)) == TileGauges(
        baseline=0.125, tissue_share=1
    )


def test_amide_heights_show_a_core_on_two_lines():
    at_um = (CORES_UM[0][0] + 480, CORES_UM[0][1])
    rig = Rig("qcl", SLIDE, lines=SURVEY_LINES_CM1)
    heights, across_um = amide_heights(rig.tile(at_um)), (np.arange(64) - 31.5) * 4.25
    truth = SLIDE.truth(at_um[0] + across_um, at_um[1] + across_um) > 0
    assert 0.2 < truth.mean() < 0.8
    assert np.mean((heights > 0.05) == truth) > 0.98
    np.testing.assert_array_equal(np.isnan(heights), rig.bench.dead_pixels)


def test_a_trend_tells_of_each_fault_once_until_it_has_passed():
    rig, trend = Rig("line", SLIDE, dewar_hold_s=3600), Trend()

    def alerts(places_um):
        return [kind for at_um in places_um for kind, _ in trend.add(rig.gauges(at_um, steps=3))]

    assert alerts([BARE_UM] * 4 + CORES_UM[:6] + [BARE_UM]) == []
    for _ in range(2):
        rig.bench.restart_purge()
        assert alerts(CORES_UM[:4]) == ["purge"]
        rig.time_s += 1700
        assert alerts(CORES_UM[:4]) == []
        rig.time_s += 3000
        assert alerts([BARE_UM, BARE_UM, *CORES_UM[:2], BARE_UM, BARE_UM]) == ["detector"]
        rig.bench.refill_dewar()
        assert alerts([BARE_UM] * 2) == []


def test_real_dense_tissue_after_blank_tiles_is_no_fault(section):
    (cube, axis), trend = section, Trend()
    for top in [80] * 4 + list(range(70, -1, -7)):
        assert not trend.add(gauges_of(Image.from_array(cube[top : top + 6], axis)))
    assert not trend.add(TileGauges())
