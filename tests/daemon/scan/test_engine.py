import dataclasses
import errno
import os
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from msgspec.structs import replace
from support import SMALL_QCL, before_sweeps, running, scan_unanalysed, small_scan, stored_labels

import kayser
from kayser import KayserError
from kayser.analysis import absorbance
from kayser.daemon.scan.calibration import calibrate
from kayser.daemon.scan.control import Control
from kayser.daemon.scan.engine import Engine
from kayser.drivers.config import FpaSettings
from kayser.drivers.instrument import open_instrument
from kayser.drivers.planning.geometry import Circle, Mounting, Rectangle
from kayser.drivers.planning.plan import Plan
from kayser.errors import ConfigError, DeviceError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.tile_file import Role
from kayser.files.runs.writer import RunWriter
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.optics import IDEAL, Artefacts
from kayser.simulators.slides import BowelWall

FEW_BANDS = replace(SMALL_QCL, bands_cm1=(1656, 1080, 1780, 1240, 1546))
CLEAN_UM = (-3000, -3000)


def test_a_pause_takes_effect_between_tiles_in_the_dark_and_an_aged_background_is_renewed(tmp_path):
    def come_back():
        paused = live.follower.wait_for(lambda seen: seen.status.message == "Paused")
        during.update(tiles=paused.status.tiles_stored, lit=virtual.stand_ins["laser"].emitting)
        virtual.exposures.elapsed_s += 3600
        engine.control.resume()

    during = {}
    with small_scan(1, 3) as (engine, virtual), running(engine, tmp_path) as live:
        before_sweeps(engine, s2=engine.control.pause)
        threading.Thread(target=come_back).start()
        assert live.scan() == "complete"
    assert during == {"tiles": 2, "lit": False}
    backgrounds = [header.background for header in live.run.samples.values()]
    assert backgrounds[0] == backgrounds[1] != backgrounds[2]
    assert live.run.headers[backgrounds[2]].role is Role.BACKGROUND


def test_a_cancelled_scan_finishes_its_tile_and_maps_what_it_has(tmp_path):
    with small_scan(1, 3) as (engine, _), running(engine, tmp_path) as live:
        before_sweeps(engine, s1=engine.control.cancel)
        assert live.scan() == "cancelled"
    assert RunFolder(tmp_path).closed.ending == "cancelled"
    assert ((stored_labels(live.run.results_path) == -2) == (np.arange(120) >= 40)).all()


def test_requests_are_idempotent_and_a_cancel_is_final():
    control = Control()
    for request in (control.resume, control.pause, control.pause, control.cancel, control.cancel):
        request()
    assert not control.checkpoint(on_pause=pytest.fail)
    with pytest.raises(KayserError, match="cancelling cannot resume"):
        control.resume()


def test_the_stage_moves_on_while_a_tile_is_still_being_stored(tmp_path):
    with small_scan(1, 2) as (engine, _), RunWriter(tmp_path, engine.source) as run:
        stage, commit, arrived = engine.instrument.stage, run.commit, threading.Event()
        move, overlapped = stage.move_to, []

        def noting_move(target_um):
            found_um = move(target_um)
            if target_um[0] > 1000:
                arrived.set()
            return found_um

        def slow_commit(header, content):
            if header.role is Role.SAMPLE:
                overlapped.append(arrived.wait(30))
            return commit(header, content)

        stage.move_to, run.commit = noting_move, slow_commit
        engine.run(run, pipeline=Mock())
    assert overlapped == [True, True]


def test_a_tile_during_which_the_stage_was_bumped_is_not_stored(tmp_path):
    with small_scan(1, 2) as (engine, virtual):
        before_sweeps(engine, s2=lambda: virtual.stand_ins["stage"].place(1600, 400, 0))
        with pytest.raises(DeviceError, match="moved 100 µm"):
            scan_unanalysed(engine, tmp_path)
    assert len(RunFolder(tmp_path).samples) == 1


def test_a_full_disk_ends_the_scan_in_the_dark_with_its_tiles_kept(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with small_scan(1, 3) as (engine, virtual):
        before_sweeps(engine, s2=lambda: monkeypatch.setattr(os, "fsync", full))
        with pytest.raises(OSError, match="No space"):
            scan_unanalysed(engine, tmp_path)
        assert not virtual.stand_ins["laser"].armed
    assert len(RunFolder(tmp_path).samples) == 1


def test_a_plan_is_checked_before_anything_moves_or_is_armed():
    with small_scan() as (engine, virtual):
        instrument, plan = engine.instrument, engine.plan
        with pytest.raises(ConfigError, match="--arm"):
            Engine(instrument, plan)
        for wrong in (
            replace(plan, area=Circle((49_000, 0), 5000)),
            replace(plan, background_um=(0, 1e5)),
        ):
            with pytest.raises(DeviceError, match="limit"):
                Engine(instrument, wrong, arm=True)
        assert virtual.stand_ins["stage"].position_um() == (0, 0, 0)
        assert not virtual.stand_ins["laser"].calls["ArmLaser"]


def test_a_preview_of_the_field_is_published_during_its_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.daemon.scan.preview._EVERY_S", 0)
    with small_scan(1, 1) as (engine, virtual), running(engine, tmp_path) as live:
        previews, publish = [], live.pipeline.hub.publish
        live.pipeline.hub.publish = lambda update: (
            previews.append(update.preview),
            publish(update),
        )
        live.scan()
        truth = virtual.bench.expected_absorbance([1650])
    (amide,) = (preview for preview in previews if preview and preview.wavenumber_cm1 == 1650)
    assert np.corrcoef(np.frombuffer(amide.grey, np.uint8), truth.ravel())[0, 1] < -0.99
    assert live.follower.seen[-1].preview is None


def test_late_lost_and_repeated_frames_and_a_shutter_correction_leave_no_trace(tmp_path):
    def misbehave():
        camera = virtual.stand_ins["camera"]
        camera.in_transit = 3
        for number, fault in enumerate(["incomplete", "lost", "repeated", "shutter"] * 3):
            camera.inject(fault, after=20 + 41 * number)

    noisy = dataclasses.replace(IDEAL, bolometer_noise_counts=1)
    with small_scan(1, 1, artefacts=noisy) as (engine, virtual):
        before_sweeps(engine, s1=misbehave)
        scan_unanalysed(engine, tmp_path)
        image = kayser.open(tmp_path)
        np.testing.assert_allclose(
            absorbance(image), virtual.bench.expected_absorbance(image.wavenumber), atol=2e-3
        )
        assert virtual.stand_ins["camera"].shutter_corrections > 3


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_camera_scans_a_circle_without_seams(tmp_path, mirrored):
    settings, slide = replace(FEW_BANDS, rotation_deg=20, mirrored=mirrored), BowelWall(3000, 3000)
    with (
        virtual_instrument(settings, slide, (16, 20), artefacts=IDEAL) as virtual,
        open_instrument(virtual.config) as instrument,
    ):
        engine = Engine(instrument, Plan("core", Circle((1500, 1500), 2000), CLEAN_UM), arm=True)
        scan_unanalysed(engine, tmp_path)
    image, first = kayser.open(tmp_path), engine.layout.steps[0]
    rows, columns = np.indices(image.shape[:2]) + 0.5
    offsets = np.stack([columns - first.window.left - 10, rows - first.window.top - 8], axis=2)
    x_um, y_um = np.moveaxis(first.centres_um[0] + offsets @ settings.mounting.matrix.T, 2, 0)
    errors = np.abs(
        absorbance(image) - np.stack(list(slide.absorbance(x_um, y_um, image.wavenumber)), axis=2)
    )
    assert image.wavenumber.tolist() == sorted(FEW_BANDS.bands_cm1)
    assert np.isfinite(errors[np.hypot(x_um - 1500, y_um - 1500) < 1000]).all()
    assert np.isnan(errors[0, 0]).all() or np.isnan(errors[-1, -1]).all()
    assert np.nanpercentile(errors, 97) < 0.01  # the stage rounds to a micrometre


@pytest.mark.parametrize(
    ("settings", "truth"),
    [
        (replace(FEW_BANDS, pixel_size_um=5), Mounting(4.25, 1.5)),
        (replace(FEW_BANDS, pixel_size_um=5), Mounting(5.6, -92, mirrored=True)),
        (
            FpaSettings(pixel_size_um=11, points=128, zero_path=32, coadds=4, background_coadds=4),
            Mounting(10.6, 0.4),
        ),
    ],
)
def test_calibration_finds_how_the_camera_lies(settings, truth):
    shape = (64, 64) if isinstance(settings, FpaSettings) else (160, 200)
    with (
        virtual_instrument(
            settings, BowelWall(3000, 3000), shape, artefacts=Artefacts(), true_mounting=truth
        ) as virtual,
        open_instrument(virtual.config) as instrument,
    ):
        found = calibrate(instrument, (1500, 1100), CLEAN_UM, arm=True).mounting
        with pytest.raises(DeviceError, match="more structure"):
            calibrate(instrument, (-6000, -6000), CLEAN_UM, arm=True)
    assert found.mirrored == truth.mirrored
    assert found.pixel_size_um == pytest.approx(truth.pixel_size_um, rel=0.004)
    assert found.rotation_deg == pytest.approx(truth.rotation_deg, abs=0.2)


def test_other_settings_cannot_resume_a_run(tmp_path):
    with small_scan() as (engine, _):
        other = Engine(
            engine.instrument, replace(engine.plan, area=Rectangle((5, 0), (900, 700))), arm=True
        )
        with RunWriter(tmp_path, engine.source):
            pass
        with pytest.raises(KayserError, match="another run"):
            scan_unanalysed(other, tmp_path)


def test_a_table_that_the_microscope_does_not_use_cannot_hide_the_cameras_settings():
    with virtual_instrument(SMALL_QCL, BowelWall(900, 900)) as virtual:
        camera = virtual.config.camera | {"features": {"ExposureTime": 5.0}}
        config = replace(virtual.config, camera=camera, spectrometer={"driver": "opus"})
        with open_instrument(config) as instrument:
            plan = Plan("a", Rectangle((0, 0), (25, 25)), CLEAN_UM)
            assert "ExposureTime" in Engine(instrument, plan, arm=True).source
