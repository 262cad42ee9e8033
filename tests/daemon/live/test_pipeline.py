import os
import signal
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import before_sweeps, running, small_scan, stored_labels

import kayser
from kayser.analysis import analyze
from kayser.errors import DaemonError, DeviceError, RunFolderError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.verify import verify
from kayser.simulators.slides import BowelWall

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
WORKER_THAT_DIES_ON_TILE_6 = """
import os
from kayser.daemon.live import worker
from kayser.files.runs.folder import TileStore
load = TileStore.load
TileStore.load = lambda store, tile, *rest: os._exit(1) if tile == 6 else load(store, tile, *rest)
worker.main()
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAYSER_HOME", str(folder / "home"))
        with small_scan() as (engine, _), running(engine, folder / "run") as live:
            live.scan()
    return live


def test_a_scan_ends_in_the_true_map_on_disk_at_the_subscriber_and_through_analyze(undisturbed):
    run, last = undisturbed.run, undisturbed.follower.seen[-1]
    labels = stored_labels(run.results_path)
    truth = BowelWall(3000, 1600).truth(25 * (np.arange(120) + 0.5), 25 * (np.arange(64) + 0.5))
    assert adjusted_rand_score(labels.ravel(), truth.ravel()) > 0.97
    assert last.final
    np.testing.assert_array_equal(last.labels, labels)
    np.testing.assert_array_equal(analyze(kayser.open(run.path)).labels, labels)
    assert verify(run.path).ok
    assert RunFolder(run.path).closed.ending == "complete"


def test_the_final_map_keeps_the_live_maps_colours(undisturbed):
    def painted(live):
        return np.array([*(cluster.colour for cluster in live.legend), "", ""])[live.labels]

    seen = undisturbed.follower.seen
    last_live = [live for live in seen if live.status.state == "scanning"][-1]
    assert last_live.status.tiles_mapped == 6
    assert (painted(last_live) == painted(seen[-1])).mean() > 0.98


def test_killing_the_analysis_and_stalling_a_subscriber_change_nothing(tmp_path, undisturbed):
    def kill_once_mapped(tiles):
        live.follower.wait_for(lambda seen: len(seen.lookups) == tiles)
        os.kill(live.pipeline.worker_process_id, KILL)

    with small_scan() as (engine, _), running(engine, tmp_path) as live, kayser.Client() as client:
        stalled = client.subscribe()
        before_sweeps(
            engine,
            s0=lambda: next(stalled),
            s3=lambda: kill_once_mapped(2),
            s6=lambda: kill_once_mapped(5),
        )
        live.scan()
        caught_up = next(seen for seen in stalled if seen.final)
    assert len(live.run.usable_tiles()) == 6
    for labels in (
        stored_labels(live.run.results_path),
        caught_up.labels,
        live.follower.seen[-1].labels,
    ):
        np.testing.assert_array_equal(labels, stored_labels(undisturbed.run.results_path))


def test_an_interrupted_scan_resumes_to_the_same_result_and_is_then_left_alone(
    tmp_path, undisturbed
):
    with small_scan() as (engine, virtual), running(engine, tmp_path) as live:
        before_sweeps(engine, s4=lambda: virtual.stand_ins["stage"].inject("unplug"))
        with pytest.raises(DeviceError):
            live.scan()
    assert len(live.run.usable_tiles()) == 3
    with small_scan() as (engine, _), running(engine, tmp_path) as live:
        live.scan()
        with pytest.raises(RunFolderError, match="is complete"):
            live.scan()
    assert [header.attempt for header in live.run.samples.values()] == [1] * 6
    np.testing.assert_array_equal(
        stored_labels(live.run.results_path), stored_labels(undisturbed.run.results_path)
    )


def test_a_tile_that_keeps_killing_the_analysis_is_set_aside(tmp_path, monkeypatch):
    command = (sys.executable, "-c", WORKER_THAT_DIES_ON_TILE_6)
    monkeypatch.setattr("kayser.daemon.live.worker_link.WORKER_COMMAND", command)
    with small_scan(1, 3) as (engine, _), running(engine, tmp_path) as live:
        live.scan()
    last = live.follower.seen[-1]
    assert last.final
    assert last.status.failed == (live.run.headers[6].window,)
    assert ((last.labels == -2) == (np.arange(120) // 40 == 1)).all()
    assert "Tile 6" in kayser.open(tmp_path).region.notes[0]
    assert verify(tmp_path).ok


def test_a_damaged_tile_is_shown_as_failed_and_the_rest_are_mapped(tmp_path):
    def damage():
        live.follower.wait_for(lambda seen: seen.status.tiles_mapped == 1)
        with (tmp_path / "tiles/000004.h5").open("r+b") as file:
            file.seek(-10, os.SEEK_END)
            file.write(b"rot")

    with small_scan(1, 2) as (engine, _), running(engine, tmp_path) as live:
        before_sweeps(engine, s2=damage)
        live.scan()
    last = live.follower.seen[-1]
    assert last.status.failed == (live.run.headers[4].window,)
    np.testing.assert_array_equal(last.labels, stored_labels(live.run.results_path))


def test_tiles_are_kept_when_the_analysis_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.daemon.live.worker_link.WORKER_COMMAND", (sys.executable, "-c", ""))
    monkeypatch.setattr("kayser.daemon.live.pipeline._STARTS_BEFORE_GIVING_UP", 2)
    with (
        small_scan(1, 2) as (engine, _),
        running(engine, tmp_path) as live,
        pytest.raises(DaemonError, match="Every tile is kept"),
    ):
        live.scan()
    assert len(kayser.open(tmp_path).pieces) == 2
