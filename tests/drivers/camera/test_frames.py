from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.drivers.camera.frames import FreshFrames, coadded_interferograms
from kayser.drivers.registry import driver_settings
from kayser.errors import ConfigError, DeviceError
from kayser.simulators.camera import stand_in

POINTS = 40
# Neighbouring points differ by far more than the noise, so a shift cannot hide.
SWEEP = np.broadcast_to(100 * np.arange(POINTS, dtype=np.uint16)[:, None, None], (POINTS, 1, 16))
SPOILERS = ["incomplete", "lost", "garbage", "repeated"]


@contextmanager
def rig(triggered, noise_counts=2.0, prepare=lambda device: None, **changes):
    """A camera, its stand-in, and a light whose ``level`` the test sets."""
    light = SimpleNamespace(level=1000)

    def scene():
        return (SWEEP if triggered else np.zeros((1, 16), np.uint16)) + np.uint16(light.level)

    with stand_in(
        scene,
        shape=(1, 16),
        full_scale=16_383,
        frame_rate_hz=2500 if triggered else 30,
        time_scale=0,
        noise_counts=noise_counts,
    ) as device:
        prepare(device)
        with closing(driver_settings("camera", device.table | changes).open()) as camera:
            camera.start(triggered)
            yield camera, device, light


def assert_follows(camera, light, levels=(9000, 2000, 12_000)):
    for light.level in levels:
        np.testing.assert_allclose(FreshFrames(camera, 2).take(), light.level, atol=14)


def test_without_noise_each_change_of_light_is_followed_and_equal_frames_are_good():
    with rig(False, noise_counts=0) as (camera, _, light):
        for light.level in (3000, 3000, 500, 500):
            assert (FreshFrames(camera, 2).take() == light.level).all()


def test_not_waiting_gives_the_old_light_and_not_settling_some_of_it():
    with rig(False, noise_counts=0) as (camera, _, light):
        FreshFrames(camera, 2).take()
        light.level = 11_000
        assert (camera.next_frame().values == 1000).all()
        # One and a half frames at 30 Hz are five time constants.
        np.testing.assert_allclose(11_000 - FreshFrames(camera, 0).take(), 1e4 * np.exp(-5), atol=1)


@given(st.sampled_from([*SPOILERS, "shutter"]), st.integers(0, 12), st.integers(1, 3))
def test_no_fault_at_any_moment_spoils_a_fresh_frame(fault, after, frames):
    with rig(False) as (camera, device, light):
        device.inject(fault, after=after, frames=frames)
        assert_follows(camera, light)


@pytest.mark.parametrize("after", range(6))
def test_a_shutter_correction_at_each_step_of_settling(after):
    with rig(False) as (camera, device, light):
        assert_follows(camera, light)
        device.inject("shutter", after=after)
        assert_follows(camera, light)
        assert device.shutter_corrections == 1


def test_automatic_shutter_corrections_are_survived():
    with rig(False, features={"NUCMode": "Automatic"}) as (camera, device, light):
        assert_follows(camera, light, [1000, 15_000] * 60)
        assert device.shutter_corrections > 5


def test_the_cameras_clock_reveals_frames_however_late():
    with rig(False, prepare=lambda device: setattr(device, "in_transit", 25)) as (camera, _, light):
        assert_follows(camera, light)


def no_latch(device):
    del device.nodes.features["GevTimestampControlLatch"]


def latch_in_other_units(device):
    device.nodes.features["GevTimestampValue"] = SimpleNamespace(value=5)


@pytest.mark.parametrize("prepare", [no_latch, latch_in_other_units])
def test_without_a_usable_clock_late_frames_are_counted_off(prepare):
    with rig(False, prepare=prepare, frames_in_transit=6) as (camera, device, light):
        device.in_transit = 6
        assert_follows(camera, light, [1000])
        assert_follows(camera, light)


def test_a_mean_takes_no_repeat_and_averages_the_noise():
    with rig(False, noise_counts=8) as (camera, device, light):
        light.level = 300
        device.inject("shutter", after=20)
        mean = FreshFrames(camera, 2).mean(64)
    assert mean.dtype == np.float32
    assert 0.5 < np.sqrt(np.mean((mean - 300) ** 2)) < 1.5


@pytest.mark.parametrize(("fault", "message"), [("repeated", "repeating"), ("stall", "no usable")])
def test_a_frozen_or_stalled_camera_is_an_error(fault, message):
    with rig(False, timeout_s=0.5) as (camera, device, _):
        device.inject(fault, frames=None)
        with pytest.raises(DeviceError, match=message):
            FreshFrames(camera, 2).take()


@given(st.integers(0, 2 * POINTS), st.integers(1, 2 * POINTS), st.integers(1, 3))
def test_only_sweeps_that_began_after_the_call_count(taken, in_transit, coadds):
    with rig(True, noise_counts=0) as (camera, device, light):
        device.in_transit = in_transit
        for _ in range(1 + taken):
            camera.next_frame()
        light.level = 5000
        mean = coadded_interferograms(camera, POINTS, coadds)
    assert mean.dtype == np.float32
    assert np.array_equal(mean, SWEEP + 5000)


@pytest.mark.parametrize("fault", [*SPOILERS, "untriggered"])
def test_a_flaw_anywhere_drops_its_sweep_whole(fault):
    for after in (*range(POINTS - 4, POINTS + 3), 60, *range(2 * POINTS - 4, 2 * POINTS + 2)):
        with rig(True) as (camera, device, _):
            device.inject(fault, after=after)
            mean = coadded_interferograms(camera, POINTS, 2)
        np.testing.assert_allclose(mean, SWEEP + 1000, atol=10, err_msg=f"after {after}")


def test_a_loss_across_the_turnaround_does_not_join_two_sweeps():
    for frames in (2, POINTS, POINTS + 5):
        with rig(True) as (camera, device, _):
            device.inject("lost", after=2 * POINTS - 1, frames=frames)
            mean = coadded_interferograms(camera, POINTS, 3)
        np.testing.assert_allclose(mean, SWEEP + 1000, atol=10)


def test_jitter_in_the_timestamps_is_no_pause():
    random = np.random.default_rng(0)
    with rig(True, noise_counts=0) as (camera, _, _):
        exact = camera.next_frame
        camera.next_frame = lambda: replace(
            frame := exact(), time_s=frame.time_s + random.uniform(-0.2, 0.2) / 2500
        )
        assert np.array_equal(coadded_interferograms(camera, POINTS, 4), SWEEP + 1000)


def test_noise_falls_with_the_root_of_the_coadds():
    with rig(True, noise_counts=20) as (camera, _, _):
        error = coadded_interferograms(camera, POINTS, 16) - (SWEEP + 1000)
    assert error.std() == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize(
    ("points", "message"),
    [(POINTS + 1, "a sweep had 40 frames"), (POINTS - 1, "longer"), (POINTS // 2, "longer")],
)
def test_a_wrong_number_of_points_is_named(points, message):
    with rig(True) as (camera, _, _), pytest.raises(DeviceError, match=message):
        coadded_interferograms(camera, points, 3)


@pytest.mark.parametrize(("fault", "message"), [("lost", "were lost"), ("repeated", "repeated")])
def test_retries_are_bounded(fault, message):
    with rig(True) as (camera, device, _):
        for sweep in range(30):
            device.inject(fault, after=sweep * POINTS + 20)
        with pytest.raises(DeviceError, match=message):
            coadded_interferograms(camera, POINTS, 1)


def test_a_count_that_cannot_be_summed_is_refused():
    with rig(True) as (camera, _, _), pytest.raises(ConfigError, match="1 to 65,535"):
        coadded_interferograms(camera, POINTS, 0)


def test_sweeps_in_both_directions_are_not_averaged():
    sweeps = cycle([SWEEP, SWEEP[::-1]])
    with (
        stand_in(
            sweeps.__next__, shape=(1, 16), full_scale=16_383, frame_rate_hz=2500, time_scale=0
        ) as device,
        closing(driver_settings("camera", device.table).open()) as camera,
    ):
        camera.start(triggered=True)
        with pytest.raises(DeviceError, match="both directions"):
            coadded_interferograms(camera, POINTS, 4)
