import numpy as np
import pytest
from gauge_support import BARE_UM, KINDS, SWEEP_CM1, Rig
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter1d, uniform_filter

from kayser.analysis.gauges.beams import (
    GAUGE_LINES_CM1,
    SURVEY_LINES_CM1,
    Look,
    dirt,
    drift,
    light_ratio,
    vapour_height,
)
from kayser.simulators.slides import ColonTma, ImageSlide, Soiled, TmaLayout

DEWAXED, WAXED = ColonTma(), ColonTma(waxed=True)
CORE_UM, WAX_UM = DEWAXED.cores[0].centre_um, (700.0, 700.0)
BESIDE_UM = (BARE_UM[0] - 2000, BARE_UM[1])
LINES = np.array(GAUGE_LINES_CM1)


@pytest.fixture(scope="module")
def water(data):
    """Real vapour on an axis, through a line shape of some width."""
    table, fine = loadmat(data / "reference/water.mat")["AB"][::-1], np.arange(900, 2300, 0.5)

    def seen(axis, width_cm1):
        broadened = gaussian_filter1d(np.interp(fine, *table.T), width_cm1 / 2.355 / 0.5)
        return np.interp(axis, fine, broadened)

    return seen


@pytest.mark.parametrize(
    "options",
    [{"kind": "qcl"}, {"kind": "qcl", "lines": SWEEP_CM1[:30]}, {"kind": "fpa"}]
    + [{"kind": kind, "resolution_cm1": r} for kind in ("line", "point") for r in (4, 8, 16)],
)
def test_vapour_follows_the_purge(options):
    rig, heights = Rig(slide=DEWAXED, **options), []
    for rig.time_s in (0, 240, 1800):
        heights.append(vapour_height((look := rig.look()).beam, look.axis))
    # The simulated line starts 0.042 high, and is 3 cm⁻¹ wide.
    assert heights[0] == pytest.approx(0.042 * 3 / 4, rel=0.4)
    assert heights[1] == pytest.approx(heights[0] / np.e, rel=0.1, abs=0.0025)
    assert abs(heights[2]) < 0.0025


@pytest.mark.parametrize(("step_cm1", "width_cm1"), [(2, 0.1), (4, 6), (2, 6), (8, 15), (2, 15)])
def test_real_vapour_reads_alike_at_any_resolution(water, step_cm1, width_cm1):
    axis = np.arange(950.0, 2200, step_cm1)
    globar = axis**2 * np.exp(-axis / 750)
    beam = globar * 10 ** -water(axis, width_cm1)
    near = np.arange(1766, 1777.0)
    height = water(near, 0.1).sum() / (1.064 * 4)  # of a Gaussian of that area, 4 cm⁻¹ wide
    assert vapour_height(beam, axis) == pytest.approx(height, rel=0.4)
    assert abs(vapour_height(globar, axis)) < 0.0002
    assert drift(beam, globar, axis) < 0.1 * height


@pytest.mark.parametrize("axis", [LINES, SWEEP_CM1[::-1], np.arange(900.0, 2200, 8)])
@pytest.mark.parametrize("amount", [0.3, 1, 4])
def test_real_vapour_is_not_dirt(water, axis, amount):
    damp = 10 ** (-amount * water(axis, 15 if axis[-1] > 2000 else 0.1))
    spot, dry = (Look(beam.astype("f4")[:, None, None], axis) for beam in (damp, damp**0.9))
    assert dirt(spot, dry) == dirt(dry, spot) == ""


@pytest.mark.parametrize("kind", KINDS)
def test_a_lost_purge_is_not_drift_nor_lost_light_nor_dirt(kind):
    rig = Rig(kind, DEWAXED)
    before = rig.look()
    rig.bench.restart_purge()
    after, beside = rig.look(), rig.look(BESIDE_UM)
    assert light_ratio(after.beam, before.beam) == pytest.approx(1, abs=0.002)
    assert drift(after.beam, before.beam, after.axis) < 0.002
    assert dirt(beside, before) == dirt(before, beside) == ""


@pytest.mark.parametrize("kind", KINDS)
def test_drift_is_the_fading_of_the_source(kind):
    rig = Rig(kind, DEWAXED)
    before = rig.look()
    rig.time_s += 3600
    highest_cm1 = 1786 if kind == "qcl" else 2900
    faded = 0.02 * (0.5 + highest_cm1 / 3000) / np.log(10)
    assert drift(rig.look().beam, before.beam, before.axis) == pytest.approx(faded, rel=0.15)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_warm_detector_loses_light(kind):
    rig = Rig(kind, DEWAXED, dewar_hold_s=1800)
    cold = rig.look()
    rig.time_s += 600
    assert light_ratio(rig.look().beam, cold.beam) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_tissue_and_wax_are_named_even_if_they_lie_under_both(kind):
    rig = Rig(kind, WAXED)
    bare, tissue, wax = rig.look(), rig.look(CORE_UM), rig.look(WAX_UM)
    assert dirt(tissue, tissue) == dirt(tissue, bare) == "tissue"
    assert dirt(wax, wax) == dirt(wax, bare) == "wax"
    assert dirt(bare, tissue) == dirt(bare, wax) == ""


@pytest.mark.parametrize("kind", ["qcl", "point"])
def test_real_tissue_and_wax_are_named(section, kind):
    cube, axis = section
    rig = Rig(kind, ImageSlide(np.moveaxis(cube, 2, 0), axis, (50.0, 50.0)))
    tissue, wax = rig.look((2000, 1500)), rig.look((2000, 4100))
    assert (dirt(tissue, tissue), dirt(wax, wax)) == ("tissue", "wax")


@pytest.mark.parametrize("kind", ["qcl", "fpa"])
def test_grains_of_dust_are_seen(kind):
    empty = ColonTma(TmaLayout(missing_fraction=1))
    slide = Soiled(empty, (5000, 5000), (6000, 3000), (6000, 4000))
    rig, along_um = Rig(kind, slide), np.arange(500.0, 1500, 5)
    grains = uniform_filter(1.0 * (slide.truth(along_um, along_um) > 0), 5)
    row, column = np.unravel_index(grains.argmax(), grains.shape)
    assert dirt(rig.look((along_um[column], along_um[row])), rig.look()) == "dust or an edge"


def test_a_point_sees_what_only_dims_it():
    clean = Rig("point", DEWAXED).look()
    assert dirt(Look(0.9 * clean.frames, clean.wavenumber), clean) == "dust or an edge"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fill", [0, np.nan])
def test_no_light(kind, fill):
    lit = Rig(kind, DEWAXED).look()
    dark = Look(np.full_like(lit.frames, fill), lit.wavenumber, lit.transform)
    assert not dark.beam.any()
    assert vapour_height(dark.beam, dark.axis) is None
    assert light_ratio(dark.beam, lit.beam) == light_ratio(lit.beam, dark.beam) == 0
    assert drift(dark.beam, lit.beam, lit.axis) > 1
    assert dirt(dark, lit)
    assert not dirt(lit, dark)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_bad_pixels_take_no_part(kind):
    look = Rig(kind, DEWAXED).look()
    frames = look.frames.copy()
    frames[3, 2], frames[:, 5, 0] = np.nan, 0
    spoiled = Look(frames, look.wavenumber, look.transform)
    assert light_ratio(spoiled.beam, look.beam) == pytest.approx(1, abs=0.03)
    assert not dirt(spoiled, look)


def test_a_sparse_axis_shows_light_and_drift_but_no_vapour():
    rig = Rig("qcl", DEWAXED, lines=SURVEY_LINES_CM1[::-1])
    look = rig.look()
    assert look.axis.tolist() == list(SURVEY_LINES_CM1)
    assert vapour_height(look.beam, look.axis) is None
    assert drift(0.9 * look.beam, look.beam, look.axis) == pytest.approx(-np.log10(0.9))
    assert dirt(rig.look(CORE_UM), look)
