"""Files of version 1 open for good; newer ones are refused by name, and damaged ones are told."""

import re
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
from night_support import report_rows, true_patients
from service_support import until
from stored_support import TMA, V1, command, contents, flip, tiny_night
from support import AXIS, envi_files, write_files
from teaching_support import trained_on

import kayser
from kayser.analysis import absorbance, analyze
from kayser.analysis.arrays.identities import identities_of
from kayser.analysis.results.maps_file import new_maps
from kayser.daemon.night.job import run_night
from kayser.daemon.service.client import Client
from kayser.daemon.service.server import Server
from kayser.daemon.service.settings import settings_of
from kayser.daemon.service.store import Store
from kayser.errors import DamageError
from kayser.files.home import private_folder
from kayser.files.runs.writer import RunWriter

RUN = Path("finished")
ONE_OF_EACH = [
    "run.json", "records/000001.json", "tiles/000006.h5", "journal.jsonl", "identities.jsonl",
    "plan/sheet.csv", "teaching/steps.jsonl", "results/summary.json", "results/maps.h5",
    "results/model.kayser", "results/demo-clusters.png",
]  # fmt: skip


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(V1, tmp_path / "v1"))


def stored(name):
    with h5py.File(V1 / RUN / "results/maps.h5", locking=False) as file:
        return file[name][()]


def test_a_finished_run_opens_whole():
    assert "All 12 tile files are intact" in command("verify", RUN)
    assert "intact" in command("verify", RUN / "results")
    command("report", RUN)
    patients = {row["place"]: row["patient"] for row in report_rows(RUN) if row["place"]}
    assert patients == true_patients(RUN, TMA) | {"r1c1": ""}  # which a person had corrected
    taught = trained_on(RUN)
    assert (taught == "stroma").sum() == 49
    assert (taught == "tumour").sum() == (stored("demo/labels") == 0).sum()


def test_the_models_give_the_maps_that_they_gave():
    image = kayser.open(RUN)
    np.testing.assert_array_equal(analyze(image, model=RUN).labels, stored("demo/labels"))
    (maps,) = analyze(image, model="classifier.kayser").regions
    np.testing.assert_array_equal(maps.classified.classes, np.load("classes.npy"))


def test_an_export_and_the_state_open(home):
    with h5py.File(RUN / "results/maps.h5") as file:
        top, left, rows, columns = file["r1c2"].attrs["window"]
    core = absorbance(kayser.open(RUN))[top : top + rows, left : left + columns]
    exported = absorbance(kayser.open("export.h5"))
    own = np.isfinite(exported)
    assert own.mean() > 0.5
    np.testing.assert_allclose(exported[own], core[own], atol=1e-6)
    shutil.copy("access.json", private_folder("keys"))
    assert "laptop" in command("keys")
    shutil.copy("overrides.toml", home)
    image = write_files(Path(), envi_files(np.ones((2, 2, AXIS.size)), AXIS)) / "cube.hdr"
    assert "--flip vertical, as saved" in command("info", image, "--instrument", "bench")


def test_the_queues_job_takes_up_the_unfinished_run():
    def resuming(parcel, folder, host, arm):
        return run_night(parcel, shutil.copytree("unfinished", folder), host, arm=arm)

    with tiny_night(Path("bench").absolute()) as night, ThreadPoolExecutor(1) as thread:
        settings = settings_of(night.virtual.config)
        shutil.copy("queue.sqlite", private_folder("queues") / f"{settings.name}.sqlite")
        with Server(settings, clock=night.host.clock, run_job=resuming) as server:
            served = thread.submit(server.run)
            try:
                with Client(server.hub.address.daemon, timeout_s=60) as client:
                    client.resume()  # a restart never arms a laser by itself
                    (job,) = until(lambda: [j for j in client.status().jobs if j.ended])
            finally:
                server.stop()
            served.result()
    assert job.state == "complete"
    run = Path(job.run)
    assert (run / "tiles/000006.h5").read_bytes() == Path("unfinished/tiles/000006.h5").read_bytes()
    command("verify", run)
    with h5py.File(run / "results/maps.h5") as file:
        np.testing.assert_array_equal(file["demo/labels"][()] == -2, stored("demo/labels") == -2)


@pytest.mark.parametrize(
    ("name", "kind", "lines"),
    [
        ("run.json", "a run folder", ["info R", "analyze R", "export R a.hdr", "view R", "verify R",
                                      "report R", "identify R", "identify R --reset",
                                      "train R --method lda --out m.kayser"]),
        ("results/summary.json", "a set of results",
         ["view R/results", "export R/results a.png", "analyze R --out R/results", "report R",
          "verify R"]),
        ("journal.jsonl", "a journal", ["report R", "identify R", "verify R"]),
        ("identities.jsonl", "a statement of identities", ["identify R --reset", "verify R"]),
        ("teaching/steps.jsonl", "teaching", ["train R --method lda --out m.kayser", "verify R"]),
    ],
)  # fmt: skip
def test_a_newer_version_is_refused_by_name_and_left_alone(name, kind, lines):
    (RUN / name).write_text('{"format": "kayser-results", "version": 2}\n')
    before = contents(Path())
    for line in lines:
        said = command(*line.replace("R", str(RUN)).split(), status=2)
        assert f"is {kind} of version 2" in " ".join(said.split()), line
        assert contents(Path()) == before, line


def test_newer_maps_and_state_are_refused_by_name(home):
    with new_maps(RUN / "results/maps.h5", 1 << 16) as file:
        file.attrs["version"] = 2
    (private_folder("keys") / "access.json").write_text('{"version": 2}')
    (home / "overrides.toml").write_text("version = 2\nall = 'new'")
    image = write_files(Path(), envi_files(np.ones((2, 2, AXIS.size)), AXIS)) / "cube.hdr"
    for words in (
        ["figure", "clusters", RUN, "--out", "a.png"],
        ["keys"],
        ["info", image, "--instrument", "bench"],
    ):
        assert "of version 2" in " ".join(command(*words, status=2).split())


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_verify_names_a_file_with_one_flipped_bit(name):
    flip(RUN / name, 4 * (RUN / name).stat().st_size // 8 * 8)
    (problem,) = command("verify", RUN, status=1).splitlines()
    assert f"{RUN / name} is damaged" in problem


def test_a_run_that_was_zipped_moved_and_browsed_is_not_damaged():
    shutil.unpack_archive(shutil.make_archive("run", "zip", RUN), moved := Path("für Zoë"))
    shutil.rmtree(RUN)
    command("export", moved / "results", "cores.png", "--core", "all")
    Path("new").mkdir()
    for folder in [Path("new"), Path("cores"), moved, *filter(Path.is_dir, moved.rglob("*"))]:
        for name in (".DS_Store", "Thumbs.db", *(f"._{p.name}" for p in folder.iterdir())):
            (folder / name).write_bytes(b"\0\5\26\7")
    assert "All 12 tile files are intact" in command("verify", moved)
    assert (trained_on(moved) == "stroma").sum() == 49
    command("export", moved / "results", "cores.png", "--core", "all", "--overwrite")
    RunWriter(Path("new"), "a scan").release()


def test_opening_for_writing_is_no_damage_but_a_change_is():
    analyze(kayser.open("export.h5"), clusters=2).save("results")
    command("export", "export.h5", "again.h5")
    for path in (maps := Path("results/maps.h5"), Path("again.h5"), RUN / "tiles/000006.h5"):
        written = path.read_bytes()
        for mode in ("r+", "a"):
            h5py.File(path, mode).close()
            assert path.read_bytes() == written
    command("verify", "results")
    command("info", "again.h5")
    with h5py.File(maps, "r+") as file:
        assert "closing it there" in command("verify", "results", status=1)
        file["export/labels"][0, 0] += 1
    assert "maps.h5 is damaged" in command("verify", "results", status=1)


def test_a_correction_is_never_undone_by_damage():
    path, sound = RUN / "identities.jsonl", (RUN / "identities.jsonl").read_bytes()
    for damaged in (sound[:-1] + b"\x0b", sound[:-40], b"", sound.replace(b"r1c1", b"r1c3")):
        path.write_bytes(damaged)
        with pytest.raises(DamageError):
            identities_of(RUN)


def test_a_person_can_vouch_for_a_damaged_record():
    path = RUN / "records/000001.json"
    path.write_text(re.sub(r'"checksum":"\w+"', '"checksum": "none"', path.read_text()))
    assert kayser.open(RUN).region.name == "demo"


def test_a_person_can_stand_in_for_a_lost_opening():
    created = re.search(rb'"run":("[^"]+")', (RUN / "tiles/000001.h5").read_bytes())[1].decode()
    (RUN / "run.json").write_text(
        f'{{"version": 1, "format": "kayser-run", "kayser": "", "created": {created}, '
        '"source": "", "checksum": "none"}'
    )
    command("verify", RUN)


def test_verify_misses_a_jobs_identities():
    (RUN / "identities.jsonl").unlink()
    assert "identities.jsonl is missing" in command("verify", RUN, status=1)


def test_damaged_results_are_analysed_over():
    for name in ("summary.json", "maps.h5"):
        (RUN / "results" / name).write_bytes((RUN / "results" / name).read_bytes()[:900])
    command("analyze", RUN, "--clusters", 3, "--out", RUN / "results")
    command("verify", RUN)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
def test_a_queue_that_is_deleted_while_in_use_says_so():
    with closing(Store(path := Path("queue.sqlite"))) as store:
        for file in Path().glob(f"{path}*"):
            file.unlink()
        with pytest.raises(DamageError, match="deleted while in use"), store.transaction():
            store.add(store.jobs()[0])


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE parcels SET content = CAST(REPLACE(content, 'A1', 'A3') AS BLOB)",
        "UPDATE jobs SET record = CAST(REPLACE(record, 'demo', 'dema') AS BLOB)",
        "UPDATE jobs SET ended = 1",
    ],
)
def test_a_queue_whose_values_have_changed_is_refused(change):
    with closing(sqlite3.connect("queue.sqlite")) as queue, queue:
        queue.execute(change)
    with pytest.raises(DamageError, match="Every run folder is kept"):
        Store(Path("queue.sqlite"))
