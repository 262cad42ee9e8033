from dataclasses import replace

import numpy as np
import pytest
from support import envi_files, running, scan_unanalysed, simulated_section, write_files

import kayser
from kayser.analysis import absorbance
from kayser.daemon.scan.engine import Engine
from kayser.drivers.instrument import open_instrument
from kayser.simulators.demo import fpa_demo, line_demo, point_demo, qcl_demo
from kayser.simulators.optics import LineShape


def blackman_harris(distance):
    return 0.42323 + 0.49755 * np.cos(np.pi * distance) + 0.07922 * np.cos(2 * np.pi * distance)


def line_shape(settings):
    if hasattr(settings, "points"):
        path_cm = (settings.points - 1 - settings.zero_path) * settings.transform.step_cm
        return LineShape(path_cm, blackman_harris)
    return LineShape.at(4) if hasattr(settings, "aperture_um") else None


@pytest.mark.parametrize(
    ("demo", "tiles"),
    [
        (replace(point_demo, fields_per_line=4), 3),
        (replace(line_demo, fields_per_line=12), 2),
        (replace(fpa_demo, shape=(24, 24)), 2),
        (replace(qcl_demo, shape=(64, 80)), 1),  # a centre on whole µm, to which the stage rounds
    ],
    ids=["point", "line", "fpa", "qcl"],
)
def test_without_noise_each_instrument_recovers_the_slide_through_its_drivers(
    tmp_path, demo, tiles
):
    with (
        demo(tiles, None, fast=True, ideal=True) as scene,
        open_instrument(scene.config) as instrument,
    ):
        engine = Engine(instrument, scene.plan, arm=True, notes=scene.notes)
        with running(engine, tmp_path) as live:
            live.scan()
        image = kayser.open(tmp_path)
        cube, bands = absorbance(image), (image.wavenumber >= 950) & (image.wavenumber <= 1800)
        shape, width = line_shape(demo.settings), demo.shape[1]
        for step in engine.layout.steps:
            for field, centre_um in enumerate(step.centres_um.tolist()):
                found = cube[step.window.slices][:, field * width : (field + 1) * width, bands]
                expected = scene.instrument.bench.expected_absorbance(
                    image.wavenumber[bands], shape, tuple(centre_um)
                )
                assert np.abs(found - expected).max() < 1e-3
    assert np.nanmax(cube[..., bands]) > 0.3
    assert live.follower.seen[-1].status.tiles_mapped == tiles
    assert "Simulated" in image.region.notes[0]


def test_a_sample_is_laid_on_the_stage_at_its_true_size_the_right_way_up(tmp_path):
    cube = simulated_section(12, 24)[0][..., 340:360]
    write_files(
        tmp_path, envi_files(cube, np.arange(1630.0, 1670.0, 2.0), pixel_size="{1e-5, 1e-5}")
    )
    with (
        qcl_demo(1, tmp_path / "cube.hdr", fast=True, ideal=True) as scene,
        open_instrument(scene.config) as instrument,
    ):
        engine = Engine(instrument, scene.plan, arm=True)
        scan_unanalysed(engine, tmp_path / "run")
    image = kayser.open(tmp_path / "run")
    assert image.pixel_size_um == pytest.approx((0.5, 0.5))
    np.testing.assert_allclose(
        absorbance(image)[10::20, 10::20], np.pad(cube, [(0, 12), (0, 0), (0, 0)]), atol=1e-3
    )
