"""The real commands on a disk that fills, turns read-only or fails, before any sync in turn."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
import scenes
from commands import COMMANDS, offline
from disks import small_disk
from power_support import restore, visible

import kayser
from kayser.analysis.teaching.notebook import Notebook
from kayser.errors import KayserError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.verify import verify
from kayser.protocol.discovery import Register
from kayser.protocol.service import new_id
from kayser.protocol.teaching import LabelRegion

HAPPENED = {
    "full": "disk is full|GB free",
    "read-only": "read-?only|unable to open",
    "failing": "(output|I/O) error",
}
TO_DO = "Make room|mounted for writing|Check the disk|has room and can be written"
KEPT = "(is|are) kept|Nothing was measured"
PATIENT = {"reserve_gb": 0, "patience_s": 7 * 86400}


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
def tells(says):
    return lambda text, fault: says(text, happened=HAPPENED[fault], kept=KEPT, to_do=TO_DO)


def moments(rng, syncs, count):
    """Drawn as shares, since the number of syncs varies a little from run to run."""
    return [(rng.choice(list(HAPPENED)), int(rng.random() * syncs)) for _ in range(count)]


@pytest.fixture
def trials(rng, scale, record_property):
    """Each fault at the first sync, at the last, and at others; but in the short form, one."""

    def choose(syncs, full):
        ends = [(fault, sync) for fault in HAPPENED for sync in (None, syncs - 1)]
        chosen = scale(ends, short=[]) + moments(rng, syncs, scale(full, short=1))
        record_property("disk faults", len(chosen))
        return chosen

    return choose


@contextmanager
def on(disk, kind, folder, **options):
    """With both its runs and its state on that disk."""
    with kind(folder, runs=disk.path / "runs", **options) as scene:
        os.environ["KAYSER_HOME"] = str(disk.path / "home")  # the scene puts it back
        yield scene


def start_afresh(disk, scene):
    for folder in ("runs", "home"):
        restore({}, disk.path / folder)
    scene.daemons.clear()


def calm_run(disk, scene):
    """An undisturbed run, which leaves the number of its syncs in `disk.syncs`."""
    scene.finish()
    return shutil.move(scene.run, scene.folder / "calm")


def last_words(process):
    assert "Traceback" not in process.said, process.said
    return process.said.rpartition("Error: ")[2]


def test_a_scan_stops_and_the_same_command_resumes_it(disk, tmp_path, trials, tells):
    with on(disk, scenes.scan, tmp_path) as scene:
        calm = calm_run(disk, scene)
        for fault, sync in trials(disk.syncs, 20):
            print(fault, "at sync", sync)
            start_afresh(disk, scene)
            disk.fail(fault, sync)
            status = (daemon := scene.start()).wait()
            assert not scene.virtual.stand_ins["laser"].light()
            disk.mend()
            if status:
                assert status == 2, daemon.said
                tells(last_words(daemon), fault)
                again = scene.start()
                assert again.wait() == 0 or "is complete" in again.said, again.said
            scenes.assert_announced_are_kept(scene)
            scenes.assert_same_result(scene.run, calm)


def test_a_watch_that_ends_meanwhile_says_so_and_is_resumed(disk, tmp_path, trials, scale, tells):
    if scale(False, short=True):
        pytest.skip("in the full form only")
    with on(disk, scenes.watch, tmp_path) as scene:
        calm = calm_run(disk, scene)
        for fault, sync in trials(disk.syncs, 10):
            print(fault, "at sync", sync)
            start_afresh(disk, scene)
            disk.fail(fault, sync)
            status = (daemon := scene.start()).wait()
            disk.mend()
            if status:
                tells(daemon.said, fault)
                scene.finish()
            scenes.assert_announced_are_kept(scene)
            scenes.assert_same_result(scene.run, calm)


@pytest.mark.parametrize("kind", [scenes.watch, scenes.night])
def test_a_daemon_raises_an_alert_and_goes_on_by_itself(
    kind, disk, tmp_path, rng, scale, tells, record_property
):
    is_night = kind is scenes.night
    options = {"supervision": PATIENT} if is_night else {"written": False, "until_idle_s": None}

    def begin(fault=None, sync=0):
        start_afresh(disk, scene)
        if not is_night:
            restore({}, scene.watched)
        daemon = scene.start()
        daemon.wait_for(lambda: "Serving" in daemon.said or "Watching" in daemon.said)
        disk.syncs = 0
        disk.fail(fault, sync)
        if is_night:
            submission = scene.kayser("submit", scene.plan, "--arm")
            if submission.wait():  # refused, and so not queued
                tells(last_words(submission), fault)
                disk.mend()
                if scene.status(daemon).jobs:  # SQLite cannot take back a commit's last sync
                    assert fault == "failing"
                else:
                    scene.submit(daemon)
        else:
            scenes.write_files(scene.watched, scene.files)
        return daemon

    def is_over(daemon):
        if is_night:
            return "It has ended" in daemon.said
        return any(RunFolder(path.parent).closed for path in scene.runs.glob("*/run.json"))

    def alerts(daemon):
        lines = daemon.said.splitlines()
        return [line for line in lines if re.search(TO_DO, line) and "GB free. Make" not in line]

    def finish(daemon):
        daemon.wait_for(lambda: is_over(daemon))
        if is_night:
            scene.finish(daemon)
        else:
            assert daemon.stop() == 0, daemon.said
        assert "Traceback" not in daemon.said, daemon.said

    with on(disk, kind, tmp_path, **options) as scene:
        finish(begin())
        calm, syncs = shutil.move(scene.run, tmp_path / "calm"), disk.syncs
        for fault, sync in (chosen := moments(rng, syncs, scale(15, short=1))):
            print(fault, "at sync", sync)
            daemon = begin(fault, sync)
            daemon.wait_for(lambda: alerts(daemon) or is_over(daemon))  # noqa: B023
            assert len(Register().running()) == 1
            with kayser.Client(timeout_s=60) as client:
                client.maps()  # it can still be reached
            disk.mend()
            finish(daemon)
            for alert in alerts(daemon)[:1]:
                tells(alert, fault)
            scenes.assert_announced_are_kept(scene)
            scenes.assert_same_result(scene.run, calm)
    record_property("disk faults", len(chosen))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_is_never_left_half_written(name, disk, tmp_path, trials, scale, tells):
    if name not in scale(COMMANDS, short=["analyze"]):
        pytest.skip("in the full form only")
    with offline(tmp_path, name, out := disk.path / "out") as scene:
        assert scene.command().wait() == 0
        earlier, disk.syncs = shutil.copytree(out, tmp_path / "earlier"), 0
        assert scene.command(True).wait() == 0
        names = visible(out).keys()
        for fault, sync in trials(disk.syncs, 3):
            print(fault, "at sync", sync)
            shutil.rmtree(out)
            shutil.copytree(earlier, out)
            disk.fail(fault, sync)
            status = (command := scene.command(True)).wait()
            disk.mend()
            if status:
                assert status == 2, command.said
                tells(last_words(command), fault)
                assert str(out) in last_words(command)
                assert sync is not None or visible(out) == visible(earlier)
                assert (again := scene.command(True)).wait() == 0, again.said
                assert not list(out.rglob("*.partial"))
            assert visible(out).keys() == names


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_an_archive_is_read_where_nothing_can_be_written(fault, disk, tmp_path, scale, tells):
    """Neither beside the run, nor in the state folder, nor among temporary files."""
    if fault not in scale(HAPPENED, short=["read-only"]):
        pytest.skip("in the full form only")
    with on(disk, scenes.watch, tmp_path) as scene:
        scene.finish()
        disk.fail(fault)
        for words in (
            ["verify", scene.run],
            ["analyze", scene.run, "--out", tmp_path / "again"],
            ["export", scene.run, tmp_path / "maps.ome.tif"],
        ):
            command = scene.kayser(*words, TMPDIR=str(disk.path))
            assert command.wait() == 0, command.said
        command = scene.kayser("report", scene.run)
        assert command.wait() == 2
        tells(last_words(command), fault)


def test_a_lesson_is_stored_or_refused(disk, tmp_path, tells):
    with scenes.watch(tmp_path, runs=disk.path / "runs", until_idle_s=None) as scene:
        daemon = scene.start()
        daemon.wait_for(lambda: ": finished." in daemon.said)
        with kayser.Client(timeout_s=scenes.PATIENCE_S) as client:
            for lessons, fault in enumerate(HAPPENED):
                outline = [(0, 0), *((row / 20, 20 + row % 2) for row in range(600)), (30, 0)]
                lesson = {"run": str(scene.run), "name": fault, "polygon": outline}
                disk.fail(fault)
                with pytest.raises(KayserError) as refusal:
                    client.command(LabelRegion(id=new_id(), **lesson))
                disk.mend()
                tells(str(refusal.value), fault)
                assert Notebook(scene.run / "teaching").state().revision == lessons
                client.command(LabelRegion(id=new_id(), **lesson))
        assert verify(scene.run).ok
