"""Flipped bits, and files that are cut short, swapped or deleted.

Whatever is read afterwards is as it was, or comes with word of the damage.
"""

import shutil
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scenes
from stored_support import V1, contents, flip
from support import AXIS, envi_files, simulated_section, write_files

import kayser
from kayser.analysis import absorbance
from kayser.analysis.archive import Archive
from kayser.analysis.arrays.identities import identities_of
from kayser.analysis.model_file import load_model
from kayser.analysis.results.folder import read_summary
from kayser.analysis.results.maps_file import open_maps
from kayser.analysis.teaching.notebook import Notebook
from kayser.daemon.night.parcel import kept_plan
from kayser.daemon.service.store import Store
from kayser.daemon.verifying import verify_folder
from kayser.errors import DaemonError, KayserError
from kayser.files.runs.journal import journal_of
from kayser.files.runs.records import now
from kayser.protocol.discovery import Register

KEPT = r"are kept|is kept|Nothing was changed|not affected|left as it is"


@pytest.fixture
def copies(tmp_path):
    return shutil.copytree(V1, tmp_path / "v1")


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return scenes.undisturbed(scenes.scan, tmp_path_factory.mktemp("calm"))


def spectra(run):
    image = kayser.open(run)
    if any("Left out" in note for note in image.region.notes):
        raise KayserError("told")
    return absorbance(image).tobytes(), image.region


def labels_in(results):
    with open_maps(results / "maps.h5") as file:
        return {name: group["labels"][()].tolist() for name, group in file.items()}


def teaching(run):
    (notebook := Notebook(run / "teaching")).require_whole()
    return vars(notebook.state())


def model(path):
    load_model(path)
    return Archive.of(path.read_bytes()).members


def queue(path):
    with closing(Store(path)) as store:
        return store.jobs(), [store.parcel(job.digest) for job in store.unfinished()]


READERS = {
    "run.json": spectra,
    "records/*": spectra,
    "tiles/*": spectra,
    "journal.jsonl": lambda run: journal_of(run).entries(),
    "identities.jsonl": identities_of,
    "plan/*": kept_plan,
    "teaching/*": teaching,
    "results/maps.h5": lambda run: labels_in(run / "results"),
    "results/summary.json": lambda run: read_summary(run / "results"),
}


def flips(paths, rng, count):
    """Each file while it has one. Half lie near an end, where formats keep their structure."""
    for _ in range(count):
        bits = 8 * (path := rng.choice(paths)).stat().st_size
        bit = rng.choice([rng.randrange(bits), rng.randrange(-8000, 24_000) % bits])
        sound = path.read_bytes()
        flip(path, bit)
        yield path, bit
        path.unlink()
        path.write_bytes(sound)


def spoil(path, rng):
    size = path.stat().st_size
    match rng.choice(["flip", "cut", "zero", "delete"]) if size else "delete":
        case "flip":
            flip(path, rng.randrange(8 * size))
        case "cut":
            path.write_bytes(path.read_bytes()[: rng.randrange(size)])
        case "zero":
            path.write_bytes(bytes(size))
        case "delete":
            path.unlink()


def files_in(folder):
    return sorted(contents(folder))


@pytest.mark.parametrize("pattern", READERS)
def test_no_flipped_bit_in_a_run_is_believed(copies, pattern, rng, scale, record_property):
    run, count = copies / "finished", scale(2000, short=25)
    sound, named = READERS[pattern](run), 0
    for path, bit in flips(sorted(run.glob(pattern)), rng, count):
        problems = []
        with suppress(KayserError):
            assert READERS[pattern](run) == sound, (path, bit)
        try:
            problems = verify_folder(run).problems
        except KayserError as error:  # the bit was the version's
            problems = [str(error)]
        named += (is_named := any(path.name in problem for problem in problems))
        # Otherwise only white space has changed, or a newline, which leaves the lines whole.
        assert is_named or (path.suffix in (".json", ".jsonl") and READERS[pattern](run) == sound)
    record_property("flipped bits", f"{count}, of which verify named {named}; none was believed")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("finished/results/model.kayser", model),
        ("classifier.kayser", model),
        ("queue.sqlite", queue),
    ],
)
def test_no_flipped_bit_in_a_model_or_queue_is_believed(
    copies, name, read, rng, scale, record_property
):
    sound, count, harmless = read(copies / name), scale(10_000, short=200), 0
    for path, bit in flips([copies / name], rng, count):
        with suppress(KayserError):
            assert read(path) == sound, bit
            harmless += 1
    record_property(
        "flipped bits", f"{count}: {count - harmless} refused, the rest changed nothing"
    )


def _swap(path):
    other, aside = path.with_name("000006.h5"), path.with_name("aside")
    for source, target in ((path, aside), (other, path), (aside, other)):
        source.rename(target)


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def _flip(path):
    flip(path, 8 * (path.stat().st_size // 2))


def run_command(*words):
    process = scenes.Process([*scenes.KAYSER, *words])
    try:
        return process.wait(), " ".join(process.said.split())
    finally:
        process.close()


@pytest.mark.parametrize(
    ("harm", "happened"),
    [
        (_flip, "is damaged"),
        (_cut, "is damaged"),
        (Path.unlink, "is missing"),
        (_swap, "wrong name"),
    ],
)
def test_the_last_tile_is_named_and_the_rest_are_mapped(copies, harm, happened, says, scale):
    if scale(False, short=harm in (_cut, _swap)):
        pytest.skip("only in the full form")
    run, told = copies / "finished", partial(says, kept=KEPT, to_do="Restore it")
    harm(run / "tiles/000012.h5")
    status, said = run_command("verify", run)
    assert status == 1
    told(said, happened=f"000012.h5 .*{happened}")
    status, said = run_command("analyze", run, "--model", run, "--out", copies / "again")
    assert status == 0
    told(said[said.index("Left out") :], happened=f"000012.h5 .*{happened}")
    before, after = (np.array(labels_in(f)["demo"]) for f in (run / "results", copies / "again"))
    assert ((after == before) | (after == -2)).all()
    assert (before == -2).sum() < (after == -2).sum() < after.size


@pytest.mark.parametrize(
    ("name", "harm", "line"),
    [
        ("run.json", Path.unlink, "info RUN"),
        ("records/000001.json", _flip, "analyze RUN --out OUT"),
        ("identities.jsonl", _flip, "report RUN"),
        ("results/maps.h5", _flip, "export RUN/results OUT.png"),
        ("results/maps.h5", _cut, "figure clusters RUN --out OUT.png"),
        ("results/model.kayser", _flip, "analyze RUN --model RUN --out OUT"),
    ],
)
def test_a_command_says_what_is_damaged_and_changes_nothing(copies, name, harm, line, says):
    harm((run := copies / "finished") / name)
    before = contents(copies)
    words = (w.replace("RUN", str(run)).replace("OUT", f"{copies}/out") for w in line.split())
    status, said = run_command(*words)
    assert status == 2, said
    says(said, happened=f"(?=.*{Path(name).name}).*is damaged", kept=KEPT, to_do="Restore|again")
    assert contents(copies) == before


def test_a_scan_loses_its_cache_and_discovery_file(tmp_path, calm, rng, scale):
    """By turns they are deleted while it runs, and damaged before it is resumed."""
    for number in range(scale(8, short=2)):
        with scenes.scan(tmp_path / str(number)) as scene:
            daemon, tiles = scene.start(), rng.randint(1, 3)
            daemon.wait_for(lambda: len(daemon.announced) >= tiles)  # noqa: B023
            if number % 2:
                for folder in (scene.run / "cache", scene.home / "daemons"):
                    shutil.rmtree(folder, ignore_errors=True)
                scene.finish(daemon)
            else:
                daemon.kill()
                for path in files_in(scene.run / "cache") + files_in(scene.home / "daemons"):
                    spoil(path, rng)
                last = scene.start()
                assert last.wait() == 0 or "is complete" in last.said, last.said
            assert not any("Traceback" in each.said for each in scene.daemons)
            scenes.assert_same_result(scene.run, calm)


def test_damaged_kernels_are_compiled_again(copies, tmp_path, rng, scale):
    if scale(False, short=True):
        pytest.skip("only in the full form")
    run, kernels = copies / "finished", tmp_path / "kernels"
    for out in ("first", "second"):
        words = [*scenes.KAYSER, "analyze", run, "--clusters", 3, "--out", tmp_path / out]
        with closing(scenes.Process(words, NUMBA_CACHE_DIR=str(kernels))) as process:
            assert process.wait() == 0, process.said
        for path in files_in(kernels):
            spoil(path, rng)
    assert labels_in(tmp_path / "second") == labels_in(tmp_path / "first")


def test_a_cohort_makes_damaged_work_again(tmp_path, rng, scale):
    for seed in range(3):
        write_files(tmp_path / "in", envi_files(simulated_section(seed=seed)[0], AXIS, f"s{seed}"))
    words = ["analyze", *sorted((tmp_path / "in").glob("*.hdr")), "--out", out := tmp_path / "out"]
    assert run_command(*words)[0] == 0
    sound = labels_in(out)
    for _ in range(scale(10, short=1)):
        work = files_in(out / ".cohort")
        for path in [*rng.sample(work, len(work) // 3), out / "maps.h5"]:
            spoil(path, rng)
        status, said = run_command(*words)
        assert status == 0, said
        assert (labels_in(out), verify_folder(out).problems) == (sound, [])


def test_a_served_daemon_loses_its_discovery_file_and_its_queue(tmp_path, rng, says):
    def is_found():
        with suppress(DaemonError):
            return Register().running()

    with scenes.night(tmp_path) as scene:
        scene.submit(daemon := scene.start(), "--at", f"{now() + timedelta(days=9):%Y-%m-%d} 12:00")
        shutil.rmtree(scene.home / "daemons", ignore_errors=True)
        daemon.wait_for(is_found)
        spoil(next((scene.home / "daemons").glob("*.json")), rng)
        daemon.wait_for(is_found)
        assert daemon.stop() == 0
        (path,) = (scene.home / "queues").glob("*.sqlite")
        flip(path, 8 * path.read_bytes().index(b"position,patient"))
        refused = scene.start()
        assert refused.wait() == 2
        says(refused.said, happened="sqlite is damaged", kept=KEPT, to_do="submit the unfinished")
        path.unlink()
        assert not scene.status(scene.start()).jobs


def test_a_watch_goes_on_beside_a_damaged_run_and_rebuilds_a_deleted_one(tmp_path, says):
    with scenes.watch(tmp_path) as scene:
        scene.finish()
        calm = shutil.copytree(run := scene.run, tmp_path / "calm")
        _flip(run / "records/000001.json")
        write_files(scene.watched / "next", scene.files)
        (daemon := scene.start()).wait()
        told = next(line for line in daemon.said.splitlines() if "damaged" in line)
        says(told, happened="000001.json is damaged", kept=KEPT, to_do="Restore it")
        assert len(list(scene.runs.glob("*/results/summary.json"))) == 2
        shutil.rmtree(run)
        scene.finish()
        scenes.assert_same_result(run, calm)
