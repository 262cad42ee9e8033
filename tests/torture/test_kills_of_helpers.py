"""The analysis process, the inquiry process and the viewer are killed while a daemon goes on."""

import os
import shutil
import signal
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import scenes
from killing import Fuse, assert_no_litter, files_in, line_with, only_in_full
from scenes import assert_announced_are_kept, assert_same_result, eventually
from teaching_support import box

import kayser
from kayser.errors import KayserError
from kayser.process_id import Process
from kayser.protocol.questions import AskPixel
from kayser.protocol.teaching import AskTeaching, LabelRegion

WORKER, INQUIRY = "kayser.daemon.live.worker", "kayser.daemon.inquiry.process"
KILLS_IN_A_RUN = 3  # more could be taken for the fault of a tile


def has_ended(pid):
    """With its last thread, before which its parent cannot know."""
    with suppress(OSError):
        return not Process.of(pid).alive and len(list(Path(f"/proc/{pid}/task").iterdir())) <= 1
    return True


def kill_helper(daemon, word):
    """Whether there was one."""
    for pid in daemon.family(word):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            eventually(partial(has_ended, pid))
            return True
    return False


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    with scenes.scan(folder := tmp_path_factory.mktemp("calm")) as scene:
        fuse = Fuse(folder, helper=WORKER)
        scene.finish(scene.start(**fuse.environment))
        return scene.run, fuse.steps


def test_killing_the_analysis_changes_no_result(calm, tmp_path, rng, scale, says, record_property):
    (calm_run, steps), kills = calm, 0
    while kills < scale(45, short=1):
        with scenes.scan(folder := tmp_path / "scene") as scene:
            fuse = Fuse(folder, rng.randint(1, steps // 2) + rng.choice([0, steps // 3]), WORKER)
            daemon = scene.start(**fuse.environment)
            for _ in range(rng.randrange(KILLS_IN_A_RUN)):
                eventually(lambda: daemon.family(WORKER) or not daemon.alive)  # noqa: B023
                time.sleep(rng.uniform(0, 2))
                kills += kill_helper(daemon, WORKER)
            scene.finish(daemon)
            if fuse.blown:
                kills += 1
                line = line_with(daemon, "The analysis process")
                says(line, happened="process has ended", kept="tile is kept", to_do="memory")
            assert_announced_are_kept(scene)
            assert_same_result(scene.run, calm_run)
            assert files_in(scene.run) == files_in(calm_run)
            assert_no_litter(folder)
        shutil.rmtree(folder)
    record_property("kills of the analysis process", kills)


def test_killing_the_inquiry_neither_loses_nor_repeats_teaching(
    tmp_path, rng, scale, says, record_property
):
    names = []

    def teach(client, run):
        names.append(name := f"class {len(names)}")
        return client.command(LabelRegion(run=run, id=name, name=name, polygon=box(2, 2, 20, 20)))

    with scenes.watch(tmp_path, until_idle_s=None) as scene, ThreadPoolExecutor(1) as thread:
        daemon = scene.start()
        daemon.wait_for(lambda: any(live.final for live in list(daemon.maps.values())))
        with kayser.Client(timeout_s=60) as client:
            pixel = AskPixel(run=(run := str(scene.run)), row=24, column=32)
            first = thread.submit(client.ask, pixel)
            daemon.wait_for(lambda: kill_helper(daemon, INQUIRY))
            if error := first.exception():
                says(str(error), happened="process .* ended", kept="are kept", to_do="Try again")
            before = client.ask(pixel)
            for _ in range(kills := scale(20, short=1)):
                teaching = [thread.submit(teach, client, run) for _ in range(3)]
                time.sleep(rng.uniform(0, 0.03))
                daemon.wait_for(lambda: kill_helper(daemon, INQUIRY))
                assert teaching[-1].result().revision == len(names)
                assert [r.name for r in client.ask(AskTeaching(run=run)).regions] == names
            assert repr(client.ask(pixel)) == repr(before)
        assert daemon.stop() == 0, daemon.said
        assert_no_litter(tmp_path)
    record_property("kills of the inquiry process", 1 + kills)


def test_killing_the_viewer_leaves_the_scan_alone(
    calm, tmp_path, rng, scale, says, record_property
):
    for _ in range(kills := scale(10, short=1)):
        with scenes.scan(folder := tmp_path / "scene") as scene:
            scene.words.remove("--headless")
            daemon = scene.start(BROWSER="true", **Fuse(folder).environment)
            daemon.wait_for(lambda: daemon.family(" view "))  # noqa: B023
            time.sleep(rng.uniform(0, 2))
            assert kill_helper(daemon, " view ")
            daemon.wait_for(lambda: "To watch" in daemon.said)  # noqa: B023
            line = line_with(daemon, "To watch")
            says(
                line[:-8],
                happened="viewer (has ended|did not start)",
                kept="nothing is lost",
                to_do="kayser view --daemon",
            )
            _, address = scene.viewer("--daemon", line.split()[-1])
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(address, timeout=60) as page:
                assert page.status == 200
            daemon.wait_for(lambda: "Press Ctrl-C to end" in daemon.said)  # noqa: B023
            daemon.kill()
            assert_same_result(scene.run, calm[0])
        shutil.rmtree(folder)
    record_property("kills of the viewer", kills)


def test_a_killed_daemon_takes_its_viewer_with_it_and_subscribers_are_told(tmp_path, scale, says):
    only_in_full(scale)
    with scenes.watch(tmp_path, until_idle_s=None) as scene:
        scene.words.remove("--headless")
        daemon = scene.start(BROWSER="true")
        daemon.wait_for(lambda: any(scene.home.glob("viewer/*/open.html")))
        with kayser.Client(timeout_s=60) as client:
            subscription = client.subscribe()
            next(subscription)
            daemon.kill()  # which waits for its helpers to end
            with pytest.raises(KayserError) as told:
                list(subscription)
        says(str(told.value), happened="daemon", kept="run folder", to_do="[Ss]tart")
        again = scene.start(BROWSER="true")
        again.wait_for(lambda: "Viewer: " in again.said)
        assert again.stop() == 0
        assert_no_litter(tmp_path)
