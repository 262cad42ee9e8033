"""The daemon is killed at random moments, also while it recovers, and is started again."""

import re
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import array_files
import pytest
import scenes
from killing import Fuse, assert_no_litter, files_in, line_with, only_in_full
from night_support import report_rows
from scenes import Night, assert_announced_are_kept, assert_same_result
from support import write_files

import kayser
from kayser.errors import DaemonError, KayserError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.verify import verify

KILLS_IN_A_RUN = 4


def night(folder):
    return scenes.night(
        folder, array={"a1_confirmed": True, "only": ["A1", "A2", "B2", "B3", "B4"]}
    )


@contextmanager
def watch(folder):
    """A TMA with its sheet, so that there are identities and a report."""
    with scenes.watch(folder, written=False) as scene:
        write_files(scene.watched, array_files.mosaic(array_files.tma()))
        scene.words += ["--sheet", array_files.write_sheet(folder / "sheet.csv"), "--clusters", 3]
        scene.words += ["--a1", "top-left", "--rows-run", "across", "--a1-confirmed"]
        yield scene


SCENES = {"scan": scenes.scan, "night": night, "watch": watch}


def drive(scene, daemon):
    """As its operator, until it has done its work or has died. Returns its exit status."""
    if isinstance(scene, Night):
        while daemon.alive:
            with suppress(DaemonError), kayser.Client(timeout_s=0.5) as client:
                if not (jobs := client.status().jobs):
                    client.submit(scene.plan, arm=True)
                elif jobs[0].state == "paused":
                    assert "restarted" in jobs[0].text, jobs[0].text
                    with suppress(KayserError):  # an earlier one, given up on, may have come first
                        client.resume()
                elif jobs[0].ended and "Serving" in daemon.said:
                    assert [job.state for job in jobs] == ["complete"], daemon.said
                    return daemon.stop()
            time.sleep(0.05)
    return daemon.wait()


def measure(kind, folder):
    """An undisturbed run, how long that took, and how many changes it made on the disk."""
    with kind(folder) as scene:
        fuse, started_s = Fuse(folder), time.monotonic()
        daemon = scene.start(**fuse.environment)
        assert drive(scene, daemon) == 0, daemon.said
        lasted_s = min(time.monotonic() - started_s, 15)  # it may have compiled the kernels
        return SimpleNamespace(run=scene.run, lasted_s=lasted_s, steps=fuse.steps)


def stage_of(scene):
    """Where a kill has left the run, which must be sound even now."""
    if not any(scene.runs.glob("*/run.json")):
        return "before the run"
    assert verify(scene.run).problems == []
    assert_announced_are_kept(scene)
    run = RunFolder(scene.run)
    if run.closed:
        return "after the final pass"
    if not run.samples:
        return "before the first tile"
    if len(run.usable_tiles()) < run.region.planned_tiles:
        return "among the tiles"
    return "before the final pass had ended"


def kill_once(scene, rng, calm, share):
    """By a timer or at a change to the disk, within a `share` of a run. False if it came late."""
    by_timer = rng.random() < 0.4
    fuse = Fuse(scene.folder, 0 if by_timer else rng.randint(1, round(share * calm.steps)))
    daemon = scene.start(**fuse.environment)
    timer = threading.Timer(rng.uniform(0, share * calm.lasted_s), daemon.send_kill)
    if by_timer:
        timer.start()
    status = drive(scene, daemon)
    timer.cancel()
    assert "Traceback" not in daemon.said, daemon.said
    if laser := getattr(scene, "virtual", None) and scene.virtual.stand_ins["laser"]:
        assert not laser.emitting
    assert status == -signal.SIGKILL or has_ended_well(daemon, status), daemon.said
    return status == -signal.SIGKILL


def has_ended_well(daemon, status):
    """A scan that was killed after its work is not done again."""
    return status == 0 or "is complete, and is left as it is" in daemon.said


@pytest.mark.parametrize(("name", "kills"), [("scan", 70), ("night", 70), ("watch", 60)])
def test_a_killed_daemon_comes_to_the_undisturbed_result(
    name, kills, tmp_path, rng, scale, says, record_property
):
    calm, stages, runs, tiles = measure(SCENES[name], tmp_path / "calm"), Counter(), 0, 0
    while (left := scale(kills, short=1) - stages.total()) > 0:
        with SCENES[name](folder := tmp_path / f"run-{(runs := runs + 1)}") as scene:
            for number in range(min(left, KILLS_IN_A_RUN)):
                if not kill_once(scene, rng, calm, share=0.4 if number else 1):
                    break
                stages[stage_of(scene)] += 1
            else:
                had_tiles = stage_of(scene) in (
                    "among the tiles",
                    "before the final pass had ended",
                )
                daemon = scene.start(**Fuse(folder).environment)
                assert has_ended_well(daemon, drive(scene, daemon)), daemon.said
                if had_tiles:
                    line = re.sub(r"\d+", "N", line_with(daemon, "was interrupted").split(": ")[-1])
                    says(line, happened="interrupted", kept="keeps its N tile", to_do="goes on")
            assert_announced_are_kept(scene)
            assert_same_result(scene.run, calm.run)
            assert len(RunFolder(scene.run).samples) == len(RunFolder(calm.run).samples)
            assert files_in(scene.run) == files_in(calm.run)
            assert patients_in(scene.run) == patients_in(calm.run)
            assert_no_litter(folder)
            tiles += len(dict(scene.announced))
        shutil.rmtree(folder)
    record_property("kills", stages.total())
    record_property("where", ", ".join(f"{count} {stage}" for stage, count in stages.items()))
    record_property("runs", runs)
    record_property("announced tiles, all kept", tiles)


def test_a_scan_without_a_folder_tells_of_the_one_that_was_killed(tmp_path, scale, says):
    only_in_full(scale)
    with scenes.scan(tmp_path, tiles=(10, 10), runs=tmp_path / "home/runs") as scene:
        del scene.words[-2:]
        first = scene.start()
        first.wait_for(lambda: first.announced)
        first.kill()
        run, second = scene.run, scene.start()
        second.wait_for(lambda: "recording to" in second.said)
        line = line_with(second, "The last scan")
        says(line, happened="interrupted", kept="tiles are kept", to_do=re.escape(f"--out {run}"))


def test_a_job_with_a_laser_waits_for_a_person_after_a_kill(tmp_path, scale, says):
    only_in_full(scale)
    with night(tmp_path) as scene:
        scene.submit(first := scene.start())
        first.wait_for(lambda: "The survey found" in first.said)
        first.kill()
        second = scene.start()
        (job,) = scene.status(second).jobs
        assert job.state == "paused"
        assert not scene.virtual.stand_ins["laser"].armed
        line = line_with(second, "It waits")
        says(line[20:], happened="has restarted", kept="tiles are kept", to_do="kayser resume 1")


def patients_in(run):
    rows = report_rows(run) if (run / "report").exists() else []
    return [(row["place"], row["patient"], row["state"]) for row in rows]
