"""The watched folder goes away in the middle of a mosaic, and comes back."""

import os
import shutil
import time
from contextlib import contextmanager

import psutil
import pytest
import scenes
from support import write_files

from kayser.files.runs.folder import RunFolder


@contextmanager
def renamed(folder, rng):
    aside = folder.rename(folder.with_name("aside"))
    yield
    aside.rename(folder)


@contextmanager
def unmounted(folder, rng):
    with renamed(folder, rng):
        folder.mkdir()
        yield


@contextmanager
def restored_from_a_copy(folder, rng):
    """It is deleted, and its files come back one by one, with other inodes and any times."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    shutil.rmtree(folder)
    yield
    for name in rng.sample(sorted(files), len(files)):
        write_files(folder, {name: files[name]})
        os.utime(folder / name, (when := rng.uniform(1e9, 2e9), when))
        time.sleep(rng.uniform(0, 0.1))


OUTAGES = (renamed, unmounted, restored_from_a_copy)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return scenes.undisturbed(scenes.watch, tmp_path_factory.mktemp("calm"))


def lines_with(daemon, words):
    return [line for line in daemon.said.splitlines() if words in line]


def stored(scene):
    return len(list(scene.runs.glob("*/tiles/*.h5")))


def is_whole(scene):
    return (
        (closed := RunFolder(scene.run).closed)
        and closed.tiles == 12
        and not (closed.unread or closed.analysis_error)
    )


@pytest.mark.parametrize("command", ["watch", "serve"])
def test_a_mosaic_outlasts_its_folder(command, calm, tmp_path, rng, scale, says, record_property):
    if not (outages := [*OUTAGES] * scale(4, short=command == "serve")):
        pytest.skip("only in the full form")
    rng.shuffle(outages)
    with scenes.watch(tmp_path, written=False, until_idle_s=None) as scene:
        if command == "serve":
            scenes.serve_instead(scene)
        *tiles, metadata = scene.files.items()
        write_files(scene.watched, dict([metadata]))
        rng.shuffle(tiles)
        daemon, held = scene.start(), []
        for number, outage in enumerate(outages, 1):
            come = number * len(tiles) // len(outages)
            write_files(scene.watched, dict(tiles[stored(scene) : come]))
            daemon.wait_for(lambda come=come: stored(scene) >= come)
            time.sleep(rng.uniform(0, 0.2))  # into the tile's analysis, or the final pass
            with outage(scene.watched, rng):
                told = daemon.wait_for(lambda n=number: lines_with(daemon, " is gone")[n - 1 :])
                says(told[0], happened="is gone", kept="runs are kept", to_do="put it back")
                assert "ALERT" in told[0]
            daemon.wait_for(lambda n=number: lines_with(daemon, "is back.")[2 * n - 1 :])
            held.append(len(psutil.Process(daemon.pid).threads()))
        daemon.wait_for(lambda: is_whole(scene))
        daemon.stop()
        assert "Traceback" not in daemon.said
        assert stored(scene) == len(tiles)
        scenes.assert_same_result(scene.run, calm)
        assert min(held[-2:]) <= max(held[:2]) + 2, held
    record_property("outages", len(outages))


@pytest.mark.parametrize("restart", [False, True])
def test_a_final_pass_without_its_files_is_made_again(restart, calm, tmp_path, rng, says):
    """The analysis process is held still, so that the files are sure to go before it reads."""
    with scenes.watch(tmp_path, written=False, until_idle_s=None) as scene:
        daemon = scene.start()
        worker = psutil.Process(*daemon.wait_for(lambda: daemon.family("live.worker")))
        worker.suspend()
        write_files(scene.watched, scene.files)
        daemon.wait_for(lambda: stored(scene) == 12)
        lost = rng.sample(sorted(scene.watched.glob("*.dmd")), 5 if restart else 12)
        for path in lost:
            path.unlink()
        worker.resume()
        (told,) = daemon.wait_for(lambda: lines_with(daemon, "are not in the map"))
        says(told, happened=f"{len(lost)} of 12 tiles", kept="keeps", to_do="Put their files back")
        if restart:
            daemon.stop()
        write_files(scene.watched, {path.name: scene.files[path.name] for path in lost})
        daemon = scene.start() if restart else daemon
        daemon.wait_for(lambda: is_whole(scene))
        daemon.stop()
        scenes.assert_same_result(scene.run, calm)


def test_a_folder_that_stays_away_is_no_success(calm, tmp_path, rng, scale):
    if scale(False, short=True):
        pytest.skip("only in the full form")
    with scenes.watch(tmp_path, written=False, until_idle_s=6) as scene:
        *_, last, _ = scene.files
        write_files(scene.watched, {n: content for n, content in scene.files.items() if n != last})
        daemon = scene.start()
        daemon.wait_for(lambda: stored(scene) == 11)
        (process := psutil.Process(daemon.pid)).suspend()
        with unmounted(scene.watched, rng):
            process.resume()
            assert daemon.wait() == 1, daemon.said
        assert "is unfinished. The same command takes it up again" in daemon.said
        write_files(scene.watched, {last: scene.files[last]})
        scene.finish()
        scenes.assert_same_result(scene.run, calm)
