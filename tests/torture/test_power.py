"""The real commands, with the power cut before each sync in turn."""

import json
import os
import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import scenes
from commands import COMMANDS, offline
from disks import at_each_sync
from power_support import Mains, restore, visible

from kayser.daemon.service.store import Store
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Ended, journal_of
from kayser.files.runs.verify import verify


@contextmanager
def cuts_of(disk, promised):
    with Mains(restore({}, disk), promised) as mains, at_each_sync(mains.sync):
        yield mains.cuts


def lasting(disk):
    """Without the records of which processes run, and a run's hint that is meant to lag."""
    passing = re.compile(r"^home/(daemons|devices)/|/last-tile\.json$")
    return {name: data for name, data in visible(disk).items() if not passing.search(name)}


def check_runs(runs, announced):
    for opening in runs.glob("*/run.json"):
        run = RunFolder(opening.parent)
        assert verify(run.path).problems == []
        ended = journal_of(run.path).last(Ended)
        assert run.closed or not ended
        if run.closed or (run.results_path / "summary.json").exists():
            summary = json.loads((run.results_path / "summary.json").read_bytes())
            assert all((run.results_path / name).stat().st_size for name in summary["files"])
    held = {run: RunFolder(run).headers for (run, _), _ in announced}
    for (run, number), window in announced:
        assert held[run][number].window == window


def check_queue(home, submitted):
    jobs = []
    for queue in home.glob("queues/*.sqlite"):
        with closing(Store(queue)) as store, store.transaction():
            jobs += store.jobs()
            assert all(store.parcel(job.digest) for job in store.unfinished())
    assert len(jobs) in (submitted, 1)
    for job in jobs:
        assert job.state != "complete" or Path(job.report).stat().st_size
    return jobs


@pytest.mark.parametrize("kind", [scenes.scan, scenes.watch, scenes.night])
def test_what_was_announced_survives_and_the_run_resumes(
    kind, tmp_path, rng, scale, record_property
):
    disk, submitted = tmp_path / "disk", []
    with kind(tmp_path, runs=disk / "data/runs") as scene:
        os.environ["KAYSER_HOME"] = str(home := disk / "home")  # the scene puts it back
        with cuts_of(disk, lambda: (scene.announced, len(submitted))) as cuts:
            daemon = scene.start()
            if kind is scenes.night:
                submitted.append(scene.submit(daemon))
            scene.finish(daemon)
        whole, calm = lasting(disk), scene.run.rename(tmp_path / "calm")
        assert scene.announced

        unfinished, count = [], 0
        for cut in cuts if scale(True, short=False) else rng.sample(cuts, 10):
            for tree in cut.remains(rng):
                count += 1
                restore(tree, disk)
                check_runs(scene.runs, cut.promised[0])
                jobs = check_queue(home, cut.promised[1])
                begun = [RunFolder(path.parent) for path in scene.runs.glob("*/run.json")]
                if not any(run.closed for run in begun) or not all(job.finished for job in jobs):
                    unfinished.append(tree)
        for tree in cuts[-1].remains(rng):
            assert lasting(restore(tree, disk)) == whole

        resumed = rng.sample(unfinished, scale(8, short=int(kind is scenes.scan)))
        for tree in resumed:
            restore(tree, disk)
            scene.finish()
            scenes.assert_same_result(scene.run, calm)
    record_property("power cuts", f"{len(cuts)} moments, {count} outcomes, {len(resumed)} resumed")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_is_the_earlier_one_or_the_new_one(name, tmp_path, rng, scale, record_property):
    if name not in scale(COMMANDS, short=["cohort", "train"]):
        pytest.skip("in the full form only")
    disk, written = tmp_path / "disk", []
    with offline(tmp_path, name, out := disk / "new/out") as scene:
        with cuts_of(disk, lambda: len(written)) as cuts:
            for variant in (False, True):
                assert (command := scene.command(variant)).wait() == 0, command.said
                written.append(visible(out))
        assert written[0] != written[1]
        outcomes = [(tree, cut.promised) for cut in cuts for tree in cut.remains(rng)]
        for tree, promised in outcomes:
            restore(tree, disk)
            found, allowed = visible(out), written[max(0, promised - 1) :]
            for file, content in found.items():
                assert any(content == each.get(file) for each in allowed), file
            if promised == 2 or {"summary.json", "a.hdr"} & found.keys():
                assert found in allowed
        resumed = rng.sample(outcomes, scale(4, short=0))
        for tree, _ in resumed:
            restore(tree, disk)
            assert (command := scene.command(True)).wait() == 0, command.said
            assert visible(out).keys() == written[1].keys()
    figures = f"{len(cuts)} moments, {len(outcomes)} outcomes, {len(resumed)} resumed"
    record_property("power cuts", figures)
