import os
import signal
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from class_support import (
    ARRAY_AXIS,
    ARRAY_PIXEL_UM,
    array_cube,
    pixel_classifier,
    scoring_classifier,
    spatial_classifier,
)
from support import followed, mosaic_files, stored_labels, write_files

import kayser
from kayser.analysis import analyze
from kayser.analysis.classifying.provenance import Provenance
from kayser.analysis.classifying.tile_classifier import TileClassifier
from kayser.analysis.final_pass import choose_method
from kayser.daemon.live import classes as live_classes
from kayser.daemon.live.agenda import Agenda
from kayser.daemon.live.classes import LiveClasses
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.live.push import LiveRun
from kayser.daemon.live.tasks import MapTile
from kayser.daemon.live.worker import Worker
from kayser.daemon.watching.watch import Watch
from kayser.drivers.folder import WatchSettings
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.records import TileSetAside
from kayser.files.runs.tile_store import TileStore
from kayser.files.runs.writer import RunWriter
from kayser.protocol.live_map import apply_update
from kayser.protocol.messages import MAX_LISTED_CORES, CoreResult, MapUpdate
from kayser.tile import Tile, Window

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
WORKER_THAT_CANNOT_TRAIN = """
import sys
sys.modules.update(dict.fromkeys(["torch", "sklearn", "onnx", "kayser.analysis.training"]))
from kayser.daemon.live import worker
worker.main()
"""
CUBE = array_cube()
IMAGE = kayser.Image.from_array(CUBE, ARRAY_AXIS, pixel_size_um=ARRAY_PIXEL_UM)
# Their edges cut through cores.
WINDOWS = [Window(top, left, 36, 32) for top in (0, 36) for left in (0, 32, 64)]


def method_of(classifier):
    return choose_method(None, None, None, classifier)


def push(run, window, cube=CUBE):
    run.push(np.moveaxis(cube[window.slices], 2, 0), top=window.top, left=window.left)


def spectra(window):
    return Tile(CUBE[window.slices].reshape(window.pixels, -1).T)


@contextmanager
def in_one_process(folder, classifier):
    """A run whose tiles are mapped as they are pushed, with its map as a subscriber would hold."""
    maps = {}
    worker = Worker(method_of(classifier), lambda w: w.update and apply_update(maps, w.update))

    def work(_=None):
        agenda.refresh()
        while agenda.state != "finished" and (task := agenda.next_task()):
            done = worker.perform(task)
            assert done.error is None
            apply_update(maps, agenda.done(task, done))
        return maps[str(run.path)]

    def finish():
        agenda.finish("complete")
        return work()

    with RunWriter(folder, "test") as run:
        run.declare(IMAGE.region)
        agenda = Agenda(run, IMAGE.region)
        apply_update(maps, MapUpdate(str(run.path), status=agenda.status()))
        pushing = LiveRun(run, SimpleNamespace(announce=work), IMAGE.region, ARRAY_AXIS, None)
        yield SimpleNamespace(push=pushing.push, map=work, finish=finish, worker=worker, run=run)
        worker._drop(str(run.path))


def assert_shows(live, expected):
    np.testing.assert_array_equal(live.classes, expected.classes)
    np.testing.assert_allclose(live.layer("confidence"), expected.confidence, atol=0.002)
    assert live.class_summary.pixels == expected.pixels
    assert live.class_summary.cores == expected.cores


@pytest.mark.parametrize("make", [pixel_classifier, spatial_classifier, scoring_classifier])
@pytest.mark.parametrize("seed", [0, 1])
def test_tiles_in_any_order_and_one_superseded_give_the_whole_images_classes(tmp_path, make, seed):
    expected = make().predict(IMAGE)
    assert set(np.unique(expected.classes)) == {-3, -1, 0, 1}
    assert len(expected.cores) == 12
    with in_one_process(tmp_path, make()) as scan:
        push(scan, WINDOWS[1], CUBE[::-1, ::-1])
        assert (scan.map().classes[:, :32] == -2).all()
        for index in np.random.default_rng(seed).permutation(6):
            push(scan, WINDOWS[index])
        maps = scan.map(), scan.finish()
    assert [live.final for live in maps] == [False, True]
    for live in maps:
        assert_shows(live, expected)
        assert ("score" in live.layer_units) == (make is scoring_classifier)
        if make is scoring_classifier:
            assert np.nanmin(expected.scores) < 0 or np.nanmax(expected.scores) > 10
            np.testing.assert_allclose(live.layer("score"), expected.scores.clip(0, 10), atol=0.02)


def test_the_neighbours_of_a_tile_that_is_set_aside_no_longer_see_it(tmp_path):
    with in_one_process(tmp_path, spatial_classifier()) as scan:
        for window in WINDOWS:
            push(scan, window)
        before = scan.map()
        scan.run.record(TileSetAside(2, "was spoiled"))
        after = scan.map()
    assert (after.classes[WINDOWS[1].slices] == -2).all()
    assert (after.classes != before.classes)[36:].any()
    assert_shows(after, spatial_classifier().predict(kayser.open(tmp_path)))


def test_a_tile_is_read_once_and_scratch_files_close_with_their_run(tmp_path, monkeypatch):
    loads, closed, load, close = [], [], TileStore.load, TileClassifier.close
    monkeypatch.setattr(TileStore, "load", lambda *given: loads.append(given[1]) or load(*given))
    monkeypatch.setattr(TileClassifier, "close", lambda self: closed.append(self) or close(self))
    with in_one_process(tmp_path, spatial_classifier()) as scan:
        push(scan, WINDOWS[0])
        assert loads == [1]
        shifted = msgspec.structs.replace(IMAGE.region, wavenumber=tuple(ARRAY_AXIS + 2000))
        done = scan.worker.perform(MapTile(str(scan.run.path), shifted, 1, (), True))
        assert "lacks" in done.error
        assert len(closed) == 1


def test_a_killed_analysis_that_cannot_import_the_trainer_still_ends_exact(tmp_path, monkeypatch):
    command = (sys.executable, "-c", WORKER_THAT_CANNOT_TRAIN)
    monkeypatch.setattr("kayser.daemon.live.worker_link.WORKER_COMMAND", command)
    classifier = replace(spatial_classifier(), provenance=Provenance(instruments=("Old one",)))
    region = msgspec.structs.replace(IMAGE.region, instrument="New one")
    expected = analyze(IMAGE, model=classifier)
    with (
        RunWriter(tmp_path, "test") as run,
        followed(pipeline := Pipeline(method_of(classifier))) as follower,
    ):
        run.declare(region)
        scan = LiveRun(run, pipeline, region, ARRAY_AXIS, None)
        for window in WINDOWS[:4]:
            push(scan, window)
        follower.wait_for(lambda live: live.status.tiles_mapped == 4)
        os.kill(pipeline.worker_process_id, KILL)
        for window in WINDOWS[4:]:
            push(scan, window)
        last_live = follower.wait_for(lambda live: live.status.tiles_mapped == 6)
        with kayser.Client(timeout_s=60) as client:
            (snapshot,) = client.maps()
        pipeline.announce(run, "", "complete")
        pipeline.wait()
    assert follower.seen[-1].final
    for live in (last_live, snapshot, follower.seen[-1]):
        assert_shows(live, expected.classified)
        assert live.class_summary.marks == (
            "Another instrument: this is New one, and the model was trained on Old one.",
        )
    np.testing.assert_array_equal(stored_labels(run.results_path), expected.labels)


def test_a_watched_run_that_lacks_the_models_bands_fails_and_keeps_its_tiles(tmp_path):
    files = mosaic_files(CUBE[:32, :64, 30:], 32, axis=ARRAY_AXIS[30:])
    vendor = write_files(tmp_path / "vendor", files)
    with followed(pipeline := Pipeline(method_of(pixel_classifier()))) as follower:
        watch = Watch(vendor, tmp_path / "runs", pipeline, WatchSettings(0.05))
        watch.run(until_idle_s=0)
    watch.release()
    last = follower.seen[-1]
    assert last.status.state == "failed"
    assert "bands that are needed, from 950" in last.status.message
    (run,) = (tmp_path / "runs").iterdir()
    assert len(RunFolder(run).usable_tiles()) == 2


def test_cores_of_a_large_growing_region_come_from_a_sample_in_true_pixels(monkeypatch):
    monkeypatch.setattr(live_classes, "_MOST_OVERVIEW_PIXELS", 2000)
    expected, first = pixel_classifier().predict(IMAGE), WINDOWS[0]
    small = msgspec.structs.replace(IMAGE.region, rows=first.rows, columns=first.columns)
    with closing(LiveClasses(pixel_classifier(), small)) as live:
        for tile, window in enumerate(WINDOWS):
            live.add(tile, window, spectra(window).bands(live.bands))
            live.follow(IMAGE.region)
        summary = live.summary()
    assert summary.pixels == expected.pixels
    assert summary.cores != expected.cores
    for found, exact in zip(summary.cores, expected.cores, strict=True):
        assert found.name == exact.name
        assert found.pixels[:2] == [
            4 * np.count_nonzero(expected.classes[found.window.slices][::2, ::2] == label)
            for label in (0, 1)
        ]
        corners = [msgspec.structs.astuple(core.window) for core in (found, exact)]
        np.testing.assert_allclose(*corners, atol=3)


def test_a_summary_stays_small_for_thousands_of_cores(monkeypatch):
    core = CoreResult("r100c100", Window(9000, 9000, 140, 140), [9000, 9000, 500], 1)
    monkeypatch.setattr(live_classes, "core_results", lambda *given: (core,) * 9000)
    with closing(LiveClasses(pixel_classifier(), IMAGE.region)) as live:
        summary = live.summary()
    assert (len(summary.cores), summary.unlisted_cores) == (MAX_LISTED_CORES, 7000)
    assert len(msgspec.msgpack.encode(summary)) < 200_000
