import errno

import numpy as np
import pytest
from support import AXIS, simulated_section, stored_labels

import kayser
from kayser.analysis import absorbance, analyze
from kayser.daemon import live_run
from kayser.errors import FormatError, KayserError, RunFolderError
from kayser.files.runs.writer import RunWriter
from kayser.simulators.optics import IDEAL, Bench, Geometry
from kayser.simulators.slides import Skin
from kayser.transform import Transform

CUBE = simulated_section(16, 32)[0]


def test_pushed_counts_grow_a_live_map_and_end_as_analyze_would(tmp_path):
    frames = np.rint(100 + 60_000 * 10**-CUBE).astype(np.uint16).transpose(2, 0, 1)[::-1]
    blank = np.full((AXIS.size, 1, 1), 60_100, np.uint16)
    with (
        live_run(tmp_path, 16, 32, AXIS[::-1], clusters=4) as run,
        kayser.Client(timeout_s=60) as client,
    ):
        run.push_background(blank, dark=100)
        run.push(frames[:, :, 16:], top=0, left=16, dark=100)
        half = next(live for live in client.subscribe() if live.lookups)
        run.push(frames[:, :, :16], top=0, left=0, dark=np.full((16, 16), 100))
    assert ((half.labels == -2) == (np.arange(32) < 16)).all()
    image = kayser.open(tmp_path)
    np.testing.assert_allclose(absorbance(image), CUBE, atol=1e-4)
    np.testing.assert_array_equal(
        stored_labels(run.results_path), analyze(image, clusters=4).labels
    )
    with pytest.raises(RunFolderError, match="already holds"), live_run(tmp_path, 16, 32, AXIS):
        pass


def test_pushed_interferograms_are_transformed(tmp_path):
    transform = Transform(
        step_cm=1.266e-4, points=256, fft_length=256, range_cm1=(900, 1900), zero_path=64
    )
    sample, blank = (
        Bench(Skin(), lambda at=at: (at, at, 0), Geometry(8, 8, 60), IDEAL).interferogram_sweep(
            1.266e-4, 256, 64
        )
        for at in (500, -5000)
    )
    with live_run(tmp_path, 8, 8, transform, recipe="plain") as run:
        run.push_background(blank)
        run.push(sample, top=0, left=0)
    expected = absorbance(kayser.Image.from_interferograms(sample, transform, background=blank))
    np.testing.assert_array_equal(absorbance(kayser.open(tmp_path)), expected)
    assert expected.max() > 0.2


def test_frames_that_do_not_fit_are_refused_and_nothing_is_stored(tmp_path):
    frames = np.moveaxis(1000 * 10**-CUBE, 2, 0)
    with live_run(tmp_path, 16, 32, AXIS) as run:
        with pytest.raises(FormatError, match="background before"):
            run.push(frames, top=0, left=0)
        run.push_background(np.full_like(frames, 1000))
        for values, left, message in [
            (CUBE, 0, "426 ×"),
            (frames, 1, "inside"),
            (frames[:, :5], 0, "does not fit"),
        ]:
            with pytest.raises(FormatError, match=message):
                run.push(values, top=0, left=left)
        with pytest.raises(FormatError, match="or with neither"):
            run.push(frames, top=0, left=0, dark=5)
        run.push(frames, top=0, left=0)
    assert len(list(tmp_path.glob("tiles/*"))) == 2


def test_a_tile_that_would_hide_part_of_another_is_refused(tmp_path):
    frames = np.moveaxis(CUBE, 2, 0)
    with live_run(tmp_path, 16, 62, AXIS, signal="absorbance") as run:
        run.push(frames, top=0, left=0)
        with pytest.raises(FormatError, match="edge to edge"):
            run.push(frames, top=0, left=30)


def test_a_run_that_a_full_disk_left_open_does_not_pass_for_finished(tmp_path, monkeypatch):
    def full(run, record):
        raise OSError(errno.ENOSPC, "No space left on device")

    def acquire():
        with live_run(tmp_path, 16, 32, AXIS, signal="absorbance") as run:
            run.push(np.moveaxis(CUBE, 2, 0), top=0, left=0)
            monkeypatch.setattr(RunWriter, "record", full)

    with pytest.raises(KayserError, match=r"tiles are kept.*disk is full"):
        acquire()
