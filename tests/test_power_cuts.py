"""Whatever Kayser stores, cut off before each sync in turn."""

import random
import sys

import numpy as np
import pytest
from power_support import Mains, restore, visible
from support import AXIS, simulated_section

import kayser
from kayser.analysis import analyze
from kayser.analysis.teaching.notebook import Notebook
from kayser.analysis.teaching.steps import ClustersNamed
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Event, journal_of
from kayser.files.runs.records import now
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.files.runs.verify import verify
from kayser.files.runs.writer import RunWriter
from kayser.protocol.keys import stored_keys
from kayser.tile import Signal, Window

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="follows descriptors in /proc")


@pytest.fixture
def disk(tmp_path):
    return restore({}, tmp_path / "disk")


@pytest.fixture(scope="module")
def image():
    return kayser.Image.from_array(simulated_section(12, 16)[0], AXIS)


def after_each(cuts, disk):
    """Puts each outcome on the disk, and gives what had been promised."""
    rng, seen = random.Random(0), []
    for cut in cuts:
        for tree in cut.remains(rng):
            if (outcome := (tree, cut.promised)) not in seen:
                seen.append(outcome)
                restore(tree, disk)
                yield cut.promised


def commit(run, column):
    header = TileHeader(
        role=Role.SAMPLE, signal=Signal.ABSORBANCE, region="r", started=now(),
        window=Window(0, column, 2, 2),
    )  # fmt: skip
    return run.commit(header, Frames(np.ones((3, 2, 2), "f4"), "f4", np.arange(3.0)))


def test_committed_tiles_survive_in_folders_that_are_new(disk):
    path, tiles = disk / "2031/may/run", []
    with Mains(disk, tiles.copy) as mains, RunWriter(path, "s") as run:
        tiles += [commit(run, 0)]
        tiles += [commit(run, 2)]
    for promised in after_each(mains.cuts, disk):
        with RunWriter(path, "s") as run:
            assert set(promised) <= run.headers.keys()
        assert verify(path).ok


def test_teaching_that_was_set_aside_does_not_come_back_over_new_tiles(disk):
    RunWriter(disk / "run", "s").release()
    (disk / "run/teaching").mkdir()
    with RunWriter(disk / "run", "s") as run, Mains(disk) as mains:
        run.shelve_teaching()
        commit(run, 0)
    for _ in after_each(mains.cuts, disk):
        assert not (RunFolder(disk / "run").headers and (disk / "run/teaching").exists())


def test_a_ledger_keeps_its_lines_and_takes_more(disk):
    texts, journal = [], journal_of(disk)
    with Mains(disk, texts.copy) as mains:
        for text in ("a" * 700, "b" * 1500, "c" * 1500):  # across sectors
            journal.add(Event(text))
            texts.append(text)
    for promised in after_each(mains.cuts * 3, disk):
        journal.add(Event("later"))
        *found, last = (event.text for event in journal.all(Event))
        assert (found[: len(promised)], last) == (promised, "later")


def test_a_lesson_survives_with_the_map_that_it_names(disk):
    notebook, revisions = Notebook(disk / "results/teaching/view"), []

    def decide(state):
        return ClustersNamed(map=notebook.keep_clusters(np.ones((2, 2), "u1")), names={1: "gland"})

    with Mains(disk, revisions.copy) as mains:
        revisions.append(notebook.add("first", decide))
    whole = visible(disk)
    for promised in after_each(mains.cuts, disk):
        assert notebook.state().revision >= len(promised)
        assert not notebook.state().revision or visible(disk) == whole


def test_a_key_that_was_handed_out_stays_the_same(disk, monkeypatch):
    monkeypatch.setenv("KAYSER_HOME", str(disk / "share/kayser"))
    keys = []
    with Mains(disk, keys.copy) as mains:
        keys.append(stored_keys("server"))
    for promised in after_each(mains.cuts, disk):
        assert promised in ([], [stored_keys("server")])


def test_results_are_one_whole_set_or_say_that_they_are_not(disk, image):
    out, saved = disk / "new/results", []
    results = [analyze(image, clusters=count) for count in (2, 3)]
    with Mains(disk, lambda: len(saved)) as mains:
        for result in results:
            result.save(out)
            saved.append(visible(out))
    for promised in after_each(mains.cuts, disk):
        if (out / "summary.json").exists():
            assert visible(out) in saved[max(0, promised - 1) :]
        else:
            assert promised < 2
            assert (out / "maps.h5").exists() or not (promised or visible(out))


def test_an_export_is_the_old_or_the_new_and_the_next_one_finds_it(disk, image):
    from kayser.analysis.exports.staging import staged

    header, saved = disk / "new/a.hdr", []
    with Mains(disk, lambda: len(saved)) as mains:
        for columns in (8, 9):
            cube = np.ones((2, columns, AXIS.size), "f4")
            kayser.export(kayser.Image.from_array(cube, AXIS), header, overwrite=True)
            saved.append(visible(header.parent))
    names = sorted(saved[0], key=lambda name: name == header.name)
    for promised in after_each(mains.cuts, disk):
        allowed = [{}, *saved][promised:]
        assert not header.exists() or visible(header.parent) in allowed
        with staged([header.with_name(name) for name in names]):
            assert visible(header.parent) in allowed
