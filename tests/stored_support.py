"""One small file of each format that Kayser stores, from a simulated night.

Run as a script, it writes a new set: `python tests/stored_support.py tests/fixtures/v2`. The set of
a version that has been released is never written again.
"""

import os
import shutil
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import msgspec
import numpy as np
from click.testing import CliRunner
from cohort_support import colon_tma
from night_support import EVENING, QUICK_QCL, night

import kayser
from kayser.analysis import analyze
from kayser.analysis.results import fingerprint
from kayser.analysis.teaching.notebook import Notebook
from kayser.analysis.teaching.steps import ClustersNamed, RegionLabelled
from kayser.analysis.training import train
from kayser.cli.main import commands
from kayser.daemon.night.duty import Interrupted
from kayser.daemon.night.job import run_night
from kayser.daemon.night.plan import Parcel
from kayser.daemon.service.jobs import Job
from kayser.daemon.service.store import Store
from kayser.files.saved_overrides import saved_path
from kayser.protocol.access import Keyring
from kayser.simulators.cohorts import measured_cores
from kayser.simulators.optics import IDEAL
from kayser.simulators.slides import ColonTma, TmaLayout

V1 = Path(__file__).parent / "fixtures/v1"
TMA = ColonTma(TmaLayout(2, 3, 900, 600, missing_fraction=0.17, torn_fraction=0), seed=2)
_MICROSCOPE = msgspec.structs.replace(QUICK_QCL, pixel_size_um=60, step_cm1=20)


def tiny_night(folder):
    analysis = {"clusters": 3}
    return night(folder, TMA, _MICROSCOPE, (20, 20), artefacts=IDEAL, analysis=analysis)


def command(*words, status=0):
    """All that `kayser` prints, in this process."""
    outcome = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def flip(path, bit):
    """In a new file, since a tile may still be mapped."""
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.unlink()
    path.write_bytes(content)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def write_set(out, scratch):
    with tiny_night(scratch / "whole") as whole:
        whole.run()
    with tiny_night(scratch / "cut") as cut, suppress(Interrupted):
        cut.on("Measuring tile 3", cut.host.control.end)
        queued = msgspec.msgpack.encode(cut.parcel)
        run_night(msgspec.msgpack.decode(queued, type=Parcel), cut.folder, cut.host, arm=True)
    run = whole.folder
    command("identify", run, "--set", "r1c1=none")
    with mock.patch.object(fingerprint, "RecordedSource", _without_folders):
        command("analyze", run, "--clusters", 3, "--out", run / "results")
    _teach(run)
    command("export", run / "results", out / "export.h5", "--spectra", "raw", "--core", "r1c2",
            "--anonymous")  # fmt: skip
    rebuilt = shutil.ignore_patterns("cache", "report", ".*")
    shutil.copytree(run, out / "finished", ignore=rebuilt)
    shutil.copytree(cut.folder, out / "unfinished", ignore=rebuilt)
    _write_queue(out / "queue.sqlite", queued)
    image = kayser.open(run)
    cores = measured_cores(colon_tma(1, 3, 4), image.wavenumber, 60)
    classifier = train(cores, "lda", settings={"training.folds": 2}).classifier
    classifier.save(out / "classifier.kayser")
    np.save(out / "classes.npy", analyze(image, model=classifier).regions[0].classified.classes)
    Keyring().grant("laptop", scratch / "laptop.key", address="127.0.0.1")
    shutil.copy(Keyring().path, out)
    command("info", out / "export.h5", "--instrument", "bench", "--flip", "vertical", "--save")
    shutil.copy(saved_path(), out)


def _without_folders(path, *rest, real=fingerprint.RecordedSource):
    return real("finished", *rest)


def _teach(run):
    notebook, image = Notebook(run / "teaching"), kayser.open(run)
    corners = [(2, 2), (2, 9), (9, 9), (9, 2)]
    notebook.add("a", lambda _: RegionLabelled(name="stroma", polygon=corners))
    seen = notebook.keep_clusters(analyze(image, model=run).labels.clip(-1).astype(np.uint8))
    notebook.add("b", lambda _: ClustersNamed(map=seen, names={0: "tumour"}))


def _write_queue(path, parcel):
    job = Job(
        slide="demo", digest="1", priority=0, arm=True, cron="", latest_s=1e10, duration_s=60,
        disk_bytes=1 << 20, tiles_planned=6, due=EVENING,
    )  # fmt: skip
    with closing(Store(path)) as store, store.transaction():
        store.add_parcel(job.digest, parcel)
        store.add(job)
    path.with_name(f"{path.name}-journal").unlink()


if __name__ == "__main__":
    (target := Path(sys.argv[1]).absolute()).mkdir()
    with TemporaryDirectory() as scratch:
        os.environ["KAYSER_HOME"] = scratch
        write_set(target, Path(scratch))
