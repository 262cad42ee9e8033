"""Long work, while subscribers, pages and questions come and go. Nothing may pile up."""

import shutil
import time

import numpy as np
import pytest
import scenes
from crowd import Crowd
from support import AXIS, mosaic_files, simulated_section, write_files
from vitals import Vitals

import kayser
from kayser.drivers.config import QclSettings
from kayser.files.runs.verify import verify
from kayser.protocol.service import Steer, new_id

FEW_BANDS = QclSettings(pixel_size_um=25, step_cm1=100, dark_frames=1, settle_frames=0)
TILE_BYTES = 4000  # its place in the map and in recent trees, its header, and its file's stamp
# The daemon's tables double near tile 5,000, in a step of 7 MB. A question in hand takes 10 MB.
TILES_SLACK_BYTES = 12e6
RUN_BYTES = 8000  # its name and state
SLACK_BYTES = 24e6  # the allocator's


def record_visits(crowd, record_property):
    record_property("visits", str(dict(crowd.visits)))
    record_property("refused", str(dict(crowd.refusals)))


def warmed(crowd, daemon):
    """Until the inquiry process runs and has had each kind of question."""
    daemon.wait_for(lambda: crowd.visits["question"] >= 5 and len(+crowd.visits) == 3)


def mapped(daemon):
    return sum(live.status.tiles_mapped for live in [*daemon.maps.values()])


def test_ten_thousand_tiles(tmp_path, rng, scale, record_property):
    """A watched mosaic, which comes a few rows at a time."""
    side, step = scale((100, 400), short=(16, 16))
    cube = np.tile(simulated_section(160, 160)[0][..., ::16], (5, 5, 1))[: 8 * side, : 8 * side]
    *tiles, metadata = mosaic_files(cube, 8, axis=AXIS[::16]).items()
    with scenes.watch(tmp_path, written=False) as scene:
        scenes.serve_instead(scene, 'recipe = "plain"')
        write_files(scene.watched, dict([metadata]))
        daemon = scene.start()
        daemon.wait_for(lambda: "Serving" in daemon.said)
        viewer, url = scene.viewer()
        vitals = Vitals(daemon, viewer)
        with Crowd(rng, url) as crowd:
            for done in range(step, side * side, step):
                write_files(scene.watched, dict(tiles[done - step : done]))
                daemon.wait_for(lambda done=done: mapped(daemon) >= done)
                if done > side * side // 5:  # by now there is tissue to ask about
                    warmed(crowd, daemon)
                vitals.note(done)
        write_files(scene.watched, dict(tiles[-step:]))
        daemon.wait_for(lambda: daemon.maps[scene.run].final)
        assert daemon.stop() == 0, daemon.said
        record_visits(crowd, record_property)
        slack_bytes = scale(TILES_SLACK_BYTES, short=300e6)  # kernels are still being compiled
        vitals.assert_steady(record_property, "tile", TILE_BYTES, slack_bytes, scale(4, short=16))
        assert (verify(scene.run).problems, len(daemon.announced)) == ([], side * side)


def test_a_long_scan(tmp_path, rng, scale, record_property):
    def steer(action):
        with kayser.Client(timeout_s=60) as client:
            client.command(Steer(id=new_id(), action=action))

    if not (side := scale(30, short=0)):
        pytest.skip("only in the full form")
    with scenes.scan(tmp_path, (side, side), settings=FEW_BANDS, shape=(8, 8)) as scene:
        daemon = scene.start("--recipe", "plain")
        daemon.wait_for(lambda: mapped(daemon))
        steer("pause")
        viewer, url = scene.viewer()
        vitals = Vitals(daemon, viewer)
        with Crowd(rng, url) as crowd:
            warmed(crowd, daemon)
            steer("resume")
            for done in range(mapped(daemon), side * side - side, 3):  # often, to find a lull
                daemon.wait_for(lambda done=done: mapped(daemon) >= done)
                vitals.note(done)
        scene.finish(daemon)
        record_visits(crowd, record_property)
        vitals.assert_steady(record_property, "tile", TILE_BYTES, SLACK_BYTES)
        assert verify(scene.run).problems == []
        assert len(daemon.announced) == side * side


def test_many_watched_runs_in_one_daemon(tmp_path, rng, scale, record_property):
    """Each is archived once it has its map, as a lab would."""
    if not (runs := scale(200, short=0)):
        pytest.skip("only in the full form")
    cube = simulated_section(16, 32)[0]
    with scenes.watch(tmp_path, written=False) as scene:
        scenes.serve_instead(scene)
        daemon = scene.start()
        daemon.wait_for(lambda: "Serving" in daemon.said)
        viewer, url = scene.viewer()
        vitals = Vitals(daemon, viewer)
        with Crowd(rng, url) as crowd:
            for done in range(1, runs + 1):
                slide = write_files(scene.watched / f"{done}", mosaic_files(cube + done / 1e4, 16))
                daemon.wait_for(lambda n=done: sum(m.final for m in [*daemon.maps.values()]) >= n)
                warmed(crowd, daemon)
                vitals.note(done)
                shutil.rmtree(slide.with_name(f"{done - 9}"), ignore_errors=True)
        assert daemon.stop() == 0, daemon.said
        record_visits(crowd, record_property)
        vitals.assert_steady(record_property, "run", RUN_BYTES, SLACK_BYTES)


def test_many_jobs_in_one_daemon(tmp_path, rng, scale, record_property):
    """Every other one is cancelled part of the way."""

    def job():
        with kayser.Client(timeout_s=60) as client:
            return client.status().jobs[-1]

    if not (jobs := scale(16, short=0)):
        pytest.skip("only in the full form")
    with scenes.night(tmp_path) as scene:
        daemon = scene.start()
        daemon.wait_for(lambda: "Serving" in daemon.said)
        viewer, url = scene.viewer()
        vitals = Vitals(daemon, viewer)
        with Crowd(rng, url) as crowd:
            for done in range(1, jobs + 1):
                scene.submit(daemon)
                if done % 2 == 0:
                    daemon.wait_for(lambda: job().tiles_done)
                    scene.kayser("cancel").wait()
                daemon.wait_for(lambda: time.sleep(0.2) or job().ended)
                warmed(crowd, daemon)
                vitals.note(done, helpers=["inquiry"])
        assert list(daemon.family("live.worker")) == []
        with kayser.Client(timeout_s=60) as client:
            assert len(client.maps()) <= 8, client.maps()
        assert daemon.stop() == 0, daemon.said
        record_visits(crowd, record_property)
        vitals.assert_steady(record_property, "job", RUN_BYTES, SLACK_BYTES)
