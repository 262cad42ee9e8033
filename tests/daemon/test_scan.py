import os
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import followed, small_scan, stored_labels

import kayser
from kayser.analysis import analyze, load_recipe
from kayser.daemon.pipeline import Pipeline
from kayser.daemon.scan import run_scan
from kayser.errors import DaemonError
from kayser.files.run_folder import RunFolder
from kayser.files.run_writer import RunWriter
from kayser.files.verify import verify
from kayser.simulators.slides import BowelWall

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
WORKER_THAT_DIES_ON_TILE_6 = """
import os
from kayser.daemon import worker
from kayser.files.run_folder import TileStore
load = TileStore.load
TileStore.load = lambda store, tile, *rest: os._exit(1) if tile == 6 else load(store, tile, *rest)
worker.main()
"""


def interrupted(scan, **before_sweep):
    """The scan, with a call before some sweeps: `s1` comes before the first sample's."""
    sweep, count = scan.microscope.sweep, iter(range(99))

    def hooked():
        before_sweep.get(f"s{next(count)}", lambda: None)()
        return sweep()

    scan.microscope.sweep = hooked
    return scan


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("undisturbed"), small_scan()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAYSER_HOME", str(folder / "home"))
        with (
            RunWriter(folder / "run", scan.source) as run,
            followed(pipeline := Pipeline(load_recipe())) as follower,
        ):
            run_scan(scan, run, pipeline)
    return run, follower.seen


def test_a_scan_ends_in_the_true_map_on_disk_at_the_subscriber_and_through_analyze(undisturbed):
    run, seen = undisturbed
    labels = stored_labels(run.results_path)
    truth = BowelWall(3000, 1600).truth(25 * (np.arange(120) + 0.5), 25 * (np.arange(64) + 0.5))
    assert adjusted_rand_score(labels.ravel(), truth.ravel()) > 0.97
    assert seen[-1].final
    np.testing.assert_array_equal(seen[-1].labels, labels)
    np.testing.assert_array_equal(analyze(kayser.open(run.path)).labels, labels)
    assert verify(run.path).ok
    assert RunFolder(run.path).closed.ending == "complete"


def test_the_final_map_keeps_the_live_maps_colours(undisturbed):
    def painted(live):
        return np.array([*(cluster.colour for cluster in live.legend), "", ""])[live.labels]

    _, seen = undisturbed
    last_live = [live for live in seen if live.status.state == "scanning"][-1]
    assert last_live.status.tiles_mapped == 6
    assert (painted(last_live) == painted(seen[-1])).mean() > 0.98


def test_killing_the_analysis_and_stalling_a_subscriber_change_nothing(tmp_path, undisturbed):
    def kill_once_mapped(tiles):
        follower.wait_for(lambda live: live.status.tiles_mapped == tiles and live.lookups)
        os.kill(pipeline.worker_process_id, KILL)

    scan = interrupted(small_scan(), s3=lambda: kill_once_mapped(2), s6=lambda: kill_once_mapped(5))
    with (
        RunWriter(tmp_path, scan.source) as run,
        followed(pipeline := Pipeline(load_recipe())) as follower,
        kayser.Client() as client,
    ):
        stalled = client.subscribe()
        interrupted(scan, s0=lambda: next(stalled))
        run_scan(scan, run, pipeline)
        caught_up = next(live for live in stalled if live.final)
    assert len(run.usable_tiles()) == 6
    for labels in (stored_labels(run.results_path), caught_up.labels, follower.seen[-1].labels):
        np.testing.assert_array_equal(labels, stored_labels(undisturbed[0].results_path))


def test_an_interrupted_scan_resumes_to_the_same_result(tmp_path, undisturbed):
    def unplug():
        raise ConnectionError

    with (
        RunWriter(tmp_path, "small scan") as run,
        Pipeline(load_recipe()) as pipeline,
        pytest.raises(ConnectionError),
    ):
        run_scan(interrupted(small_scan(), s4=unplug), run, pipeline)
    assert len(run.usable_tiles()) == 3
    with RunWriter(tmp_path, "small scan") as run, Pipeline(load_recipe()) as pipeline:
        run_scan(small_scan(), run, pipeline)
    assert [header.attempt for header in run.samples.values()] == [1] * 6
    np.testing.assert_array_equal(
        stored_labels(run.results_path), stored_labels(undisturbed[0].results_path)
    )


def test_an_old_background_is_renewed(tmp_path):
    scan = small_scan(1, 2)
    with RunWriter(tmp_path, scan.source) as run, Pipeline(load_recipe()) as pipeline:
        run_scan(replace(scan, plan=replace(scan.plan, background_age_s=0)), run, pipeline)
    assert len({header.background for header in run.samples.values()}) == 2


def test_a_tile_that_keeps_killing_the_analysis_is_set_aside(tmp_path, monkeypatch):
    command = (sys.executable, "-c", WORKER_THAT_DIES_ON_TILE_6)
    monkeypatch.setattr("kayser.daemon.worker_link.WORKER_COMMAND", command)
    scan = small_scan(1, 3)
    with (
        RunWriter(tmp_path, scan.source) as run,
        followed(pipeline := Pipeline(load_recipe())) as follower,
    ):
        run_scan(scan, run, pipeline)
    last = follower.seen[-1]
    assert last.final
    assert last.status.failed == (run.headers[6].window,)
    assert ((last.labels == -2) == (np.arange(120) // 40 == 1)).all()
    assert "Tile 6" in kayser.open(run.path).region.notes[0]
    assert verify(run.path).ok


def test_a_damaged_tile_is_shown_as_failed_and_the_rest_are_mapped(tmp_path):
    def damage():
        follower.wait_for(lambda live: live.status.tiles_mapped == 1)
        with (tmp_path / "tiles/000004.h5").open("r+b") as file:
            file.seek(-10, os.SEEK_END)
            file.write(b"rot")

    scan = interrupted(small_scan(1, 2), s2=damage)
    with (
        RunWriter(tmp_path, scan.source) as run,
        followed(pipeline := Pipeline(load_recipe())) as follower,
    ):
        run_scan(scan, run, pipeline)
    assert follower.seen[-1].status.failed == (run.headers[4].window,)
    np.testing.assert_array_equal(follower.seen[-1].labels, stored_labels(run.results_path))


def test_tiles_are_kept_when_the_analysis_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.daemon.worker_link.WORKER_COMMAND", (sys.executable, "-c", ""))
    monkeypatch.setattr("kayser.daemon.pipeline._STARTS_BEFORE_GIVING_UP", 2)
    scan = small_scan(1, 2)
    with (
        RunWriter(tmp_path, scan.source) as run,
        Pipeline(load_recipe()) as pipeline,
        pytest.raises(DaemonError, match="Every tile is kept"),
    ):
        run_scan(scan, run, pipeline)
    assert len(kayser.open(tmp_path).pieces) == 2
