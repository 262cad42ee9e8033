from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from kayser.errors import ConfigError
from kayser.simulators.optics import IDEAL, Artefacts, Bench, Geometry, LineShape
from kayser.simulators.slides import Cervix, ImageSlide, Skin

CAMERA, LINE, POINT = Geometry(24, 32, 25.0), Geometry(16, 1, 50.0), Geometry(aperture_um=20.0)
BARE, TISSUE = (-3000.0, -3000.0, 0.0), (550.0, 500.0, 0.0)
STEP_CM = 4 / (2 * 15798)
FFT_AXIS = np.fft.rfftfreq(2048, STEP_CM)
FINGERPRINT = (FFT_AXIS >= 950) & (FFT_AXIS <= 1800)


class Rig:
    """A bench with only the named artefacts, and a stage and a clock to set by hand."""

    def __init__(self, geometry, slide=None, seed=0, low_pass_cm1=None, **artefacts):
        self.position, self.now_s = BARE, 5000.0
        self.bench = Bench(
            slide or Skin(), lambda: self.position, geometry, replace(IDEAL, **artefacts),
            lambda: self.now_s, seed, low_pass_cm1=low_pass_cm1,
        )  # fmt: skip

    def absorbance(self, measure, at=TISSUE, after_s=0):
        self.position = BARE
        background = measure(self)
        self.position, self.now_s = at, self.now_s + after_s
        return -np.log10(measure(self) / background)


def lit(wavenumber_cm1=1655.0, chip=3):
    def measure(rig):
        frame = rig.bench.bolometer_frame((wavenumber_cm1, chip))
        return frame.astype(float) - rig.bench.bolometer_frame(None)

    return measure


def transformed(rig, coadds=1, side=444, zero_path=444):
    """Complex spectra on `FFT_AXIS`, rows × columns × bands, under a Happ-Genzel window."""
    path = np.arange(-zero_path, side + 1)
    sweeps = [rig.bench.interferogram_sweep(STEP_CM, path.size, zero_path) for _ in range(coadds)]
    mean = np.moveaxis(np.mean(sweeps, axis=0), 0, 2)
    weights = 0.54 + 0.46 * np.cos(np.pi * path / side)
    if zero_path < side:
        weights *= np.clip(0.5 + path / (2 * zero_path), 0, 1)
    record = np.zeros((*mean.shape[:2], 2048))
    record[..., path] = (mean.mean(axis=2, keepdims=True) - mean) * weights
    return np.fft.rfft(record)


def swept(**settings):
    return lambda rig: transformed(rig, **settings).real[..., FINGERPRINT]


def pointed(low_cm1=950, high_cm1=1800, resolution_cm1=8, coadds=1):
    def measure(rig):
        axis, light = rig.bench.single_beam(resolution_cm1, coadds)
        return light[(axis >= low_cm1) & (axis <= high_cm1)]

    return measure


@pytest.mark.parametrize(("wavenumber_cm1", "chip"), [(950.0, 1), (1462.0, 3), (1655.0, 4)])
def test_an_ideal_bolometer_gives_back_the_slide(wavenumber_cm1, chip):
    x_um, y_um = 550 + 25 * (np.arange(32) - 15.5), 500 + 25 * (np.arange(24) - 11.5)
    (truth,) = Skin().absorbance(x_um, y_um, np.array([wavenumber_cm1]))
    rig = Rig(CAMERA)
    np.testing.assert_allclose(rig.absorbance(lit(wavenumber_cm1, chip)), truth, atol=3e-4)
    expected = rig.bench.expected_absorbance([wavenumber_cm1])
    np.testing.assert_allclose(expected[..., 0], truth, atol=1e-6)


@pytest.mark.parametrize(
    ("side", "zero_path", "coadds", "low_pass_cm1"),
    [(889, 889, 8, None), (889, 68, 16, None), (444, 444, 8, None), (444, 68, 1, 2000)],
)
def test_an_ideal_array_gives_back_the_slide(side, zero_path, coadds, low_pass_cm1):
    rig = Rig(Geometry(16, 6, 50.0, rotation_deg=10), low_pass_cm1=low_pass_cm1)
    seen = rig.absorbance(swept(coadds=coadds, side=side, zero_path=zero_path))
    expected = rig.bench.expected_absorbance(FFT_AXIS[FINGERPRINT], LineShape(side * STEP_CM))
    np.testing.assert_allclose(seen, expected, atol=1e-3)
    assert abs(expected - rig.bench.expected_absorbance(FFT_AXIS[FINGERPRINT])).max() > 0.02


@pytest.mark.parametrize("resolution_cm1", [4, 6, 16])
def test_an_ideal_point_detector_gives_back_the_slide(resolution_cm1):
    rig = Rig(POINT)
    axis, _ = rig.bench.single_beam(resolution_cm1, 1)
    seen = rig.absorbance(pointed(800, 3800, resolution_cm1))[::5]
    axis = axis[(axis >= 800) & (axis <= 3800)][::5]
    expected = rig.bench.expected_absorbance(axis, LineShape.at(resolution_cm1))
    np.testing.assert_allclose(seen, expected[0, 0], atol=3e-4)


def test_an_aperture_half_on_a_film_averages_the_light():
    film = ImageSlide(np.ones((1, 1, 1), np.float32), np.array([1000.0]), (500.0, 500.0))
    seen = Rig(POINT, film).absorbance(pointed(), at=(0, 100, 0))
    np.testing.assert_allclose(seen, -np.log10(0.55), atol=1e-5)


def test_the_detector_turns_from_x_towards_y():
    def picture(**mounting):
        return Rig(Geometry(24, 24, 25.0, **mounting)).absorbance(lit())

    np.testing.assert_allclose(picture(rotation_deg=90), np.rot90(picture()), atol=1e-3)
    np.testing.assert_array_equal(picture(mirrored=True), picture()[::-1])


@pytest.mark.parametrize(
    ("geometry", "measure", "noise"),
    [(LINE, swept, {"fpa_noise_counts": 12}), (POINT, pointed, {"point_noise": 5e-5})],
)
def test_noise_falls_with_the_root_of_the_coadds(geometry, measure, noise):
    rig = Rig(geometry, **noise)
    one, sixteen = (
        np.std([rig.absorbance(measure(coadds=n), at=BARE) for _ in range(8)]) for n in (1, 16)
    )
    assert one / sixteen == pytest.approx(4, rel=0.1)


def test_noise_is_fresh_in_each_frame_and_the_same_for_a_seed():
    def frames(seed):
        bench = Rig(CAMERA, seed=seed, bolometer_noise_counts=20).bench
        return np.array([bench.bolometer_frame(None) for _ in range(16)], float)

    assert frames(0).std() == pytest.approx(20, rel=0.03)
    assert frames(0).mean(axis=0).std() == pytest.approx(5, rel=0.1)
    assert np.array_equal(frames(0), frames(0))
    assert not np.array_equal(frames(0), frames(1))


def test_the_source_has_a_shape_which_the_background_removes():
    rig = Rig(POINT, source_contrast=1)
    assert pointed(1500, 1500)(rig) > 2 * pointed(3800, 3800)(rig)
    flat = Rig(POINT).absorbance(pointed())
    np.testing.assert_allclose(rig.absorbance(pointed()), flat, atol=1e-3)


def test_phase_error_turns_the_spectrum_and_keeps_its_size():
    true, turned = (transformed(Rig(LINE, phase_error_rad=p))[..., FINGERPRINT] for p in (0, 1))
    assert abs(np.angle(true)).max() < 1e-3
    assert np.ptp(np.angle(turned), axis=0).min() > 0.3
    np.testing.assert_allclose(abs(turned), abs(true), rtol=2e-3)


@pytest.mark.parametrize(
    ("geometry", "measure"),
    [(CAMERA, lit(1559.0)), (LINE, swept(coadds=16)), (POINT, pointed(2300, 2400))],
)
def test_vapour_decays_under_purge_and_returns_when_the_lid_is_lifted(geometry, measure):
    rig = Rig(geometry, vapour=0.05, purge_s=200)
    first, second = (-rig.absorbance(measure, BARE, after_s=200).min() for _ in range(2))
    assert second / first == pytest.approx(1 / np.e, rel=0.05)
    purged = measure(rig)
    rig.bench.restart_purge()
    assert np.log10(purged / measure(rig)).max() == pytest.approx(first + second, rel=0.01)


def test_an_old_background_leaves_a_sloping_baseline_and_an_old_dark_frame_an_offset():
    rig = Rig(CAMERA, drift_per_hour=0.02)
    dark = rig.bench.bolometer_frame(None)
    baseline = rig.absorbance(pointed(), BARE, after_s=3600)
    assert 0.005 < baseline[0] < baseline[-1] - 0.001 < 0.02
    assert (rig.bench.bolometer_frame(None) > dark + 10).all()


def test_dead_pixels_read_nothing_or_everything_and_the_others_differ():
    rig = Rig(CAMERA, dead_fraction=0.01, unevenness=1)
    dead, response = rig.bench.dead_pixels, lit()(rig)
    assert np.array_equal(response == 0, dead)
    assert (dead.sum(), (rig.bench.bolometer_frame(None) == 2**14 - 1).sum()) == (8, 4)
    assert np.array_equal(np.ptp(rig.bench.interferogram_sweep(STEP_CM, 99, 9), axis=0) == 0, dead)
    assert np.median(response[:3, :3]) < 0.75 * np.median(response[10:14, 14:18])


@pytest.mark.parametrize("geometry", [Geometry(40, 40, 5.0), Geometry(16, 1, 5.0)])
def test_blur_grows_with_the_distance_from_a_tilted_focal_plane(geometry):
    rig = Rig(geometry, defocus_blur=0.3, focus_um=7, focus_tilt_um_per_mm=(40, -10))
    in_focus = 7 + 40 * 0.55 - 10 * 0.5
    wide = Rig(Geometry(geometry.rows + 20, geometry.columns + 20, 5.0)).absorbance(lit())
    for off_um, sigma in [(0, 0), (25, 1.5), (-50, 3)]:
        seen = rig.absorbance(lit(), at=(550, 500, in_focus + off_um))
        np.testing.assert_allclose(seen, gaussian_filter(wide, sigma)[10:-10, 10:-10], atol=1e-3)


def test_chips_fade_at_their_limits_and_only_the_same_chip_cancels():
    rig = Rig(CAMERA, chip_contrast=1)
    assert lit(1660.0, 3)(rig).mean() < 0.4 * lit(1525.0, 3)(rig).mean()
    assert np.ptp(np.log10(lit(1640.0, 3)(rig) / lit(1640.0, 4)(rig))) > 0.01
    np.testing.assert_allclose(rig.absorbance(lit()), Rig(CAMERA).absorbance(lit()), atol=1e-3)


def test_a_changeover_leaves_a_step_that_varies_over_the_field():
    rig = Rig(CAMERA, chip_step=0.01)
    step = rig.absorbance(lit(1640.0, 3)) - rig.absorbance(lit(1640.0, 4))
    assert 0.01 < np.ptp(step) < 0.2


def test_mie_scatter_bends_the_baseline_and_lowers_amide_one_but_less_in_wax():
    def scatter(slide, *span):
        with_it, without = (Rig(POINT, slide, mie=m).absorbance(pointed(*span)) for m in (0.1, 0))
        return with_it - without

    assert np.ptp(scatter(Cervix(), 1800, 2800)) > 0.01
    assert scatter(Skin(), 1800, 2800).mean() < 0.25 * scatter(Cervix(), 1800, 2800).mean()
    around_amide = scatter(Cervix(), 1580, 1730)
    assert around_amide[:15].mean() > around_amide[-15:].mean() + 0.002


def test_a_dewar_holds_then_warms_until_it_is_refilled():
    rig = Rig(LINE, dewar_hold_s=3600)
    cold = swept()(rig).mean()
    for wait_s, response in [(3590, 1), (610, 0.5), (1200, 0.1)]:
        rig.now_s += wait_s
        assert swept()(rig).mean() / cold == pytest.approx(response, rel=0.01)
    rig.bench.refill_dewar()
    assert swept()(rig).mean() == pytest.approx(cold, rel=0.001)


def test_non_linearity_is_quadratic_and_shows_below_the_cut_on():
    linear, bent = (Rig(LINE, non_linearity=alpha) for alpha in (0, 0.1))
    x, y = (
        (rig.bench.interferogram_sweep(STEP_CM, 99, 49) - 1500.0) / 65535 for rig in (linear, bent)
    )
    np.testing.assert_allclose(y, x - 0.1 * x**2, atol=2e-5)
    linear, bent = (abs(pointed(600, 640)(Rig(POINT, non_linearity=a))) for a in (0, 0.1))
    assert bent.min() > 10 * linear.max()


def test_the_usual_artefacts_spoil_the_slide_only_a_little_and_saturate_nothing():
    rig = Rig(Geometry(8, 8, 25.0), **vars(Artefacts()))
    rig.now_s += 900
    assert rig.bench.bolometer_frame((1525.0, 3)).max() < 2**14 - 1
    assert rig.bench.interferogram_sweep(STEP_CM, 889, 444).max() < 2**16 - 1
    seen = rig.absorbance(lambda rig: abs(transformed(rig, coadds=16))[..., FINGERPRINT])
    expected = rig.bench.expected_absorbance(FFT_AXIS[FINGERPRINT], LineShape(444 * STEP_CM))
    assert 0.002 < abs(seen - expected).max() < 0.06


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Geometry(0, 4),
        lambda: Geometry(16, 1, aperture_um=20),
        lambda: Rig(LINE).bench.interferogram_sweep(STEP_CM, 100, 100),
        lambda: Rig(POINT).bench.single_beam(8, 0),
    ],
)
def test_impossible_settings_are_refused(mistake):
    with pytest.raises(ConfigError):
        mistake()
