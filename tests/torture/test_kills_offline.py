"""A command on finished files is killed at each of its changes to the disk, and is given again."""

import shutil
import signal
from contextlib import chdir

import array_files
import numpy as np
import pytest
from click.testing import CliRunner
from cohort_support import COARSE_AXIS, patient_table
from killing import Fuse, assert_no_litter, files_in, only_in_full
from scenes import KAYSER, Process
from support import AXIS, envi_files, simulated_section, write_files

import kayser
from kayser.analysis import absorbance
from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.results.folder import require_whole
from kayser.cli.main import commands

_TRAIN = "train table.csv --method lda --folds 2 --label what --group who --out m/model.kayser"
_SHEET = "--sheet sheet.csv --a1 top-left --rows-run across --a1-confirmed"
# What has been done before, if anything, and what is killed.
LINES = {
    "analyze": ("", "analyze in/one.hdr"),
    "analyze again": ("analyze in/one.hdr --map amide-i --out out", "analyze in/two.hdr --out out"),
    "array": ("", f"analyze in/tma.hdr {_SHEET} --clusters 3 --out out"),
    "cohort": ("", "analyze in/one.hdr in/two.hdr"),
    "export": ("", "export in/one.hdr out.h5 --overwrite"),
    "export again": ("export in/one.hdr out.hdr", "export in/two.hdr out.hdr --overwrite"),
    "train": (_TRAIN, _TRAIN),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("inputs"), patient_table(0.6)
    for name, rows in (("one", 24), ("two", 32)):
        write_files(folder / "in", envi_files(simulated_section(rows, 32)[0], AXIS, name))
    write_files(folder / "in", array_files.envi(array_files.tma(), "tma"))
    array_files.write_sheet(folder / "sheet.csv")
    rows = zip(table.origins, table.labels, table.read(np.arange(240)), strict=True)
    lines = [["who", "what", *COARSE_AXIS], *([o.patient, label, *s] for o, label, s in rows)]
    (folder / "table.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    return folder


def assert_nothing_is_half_written(folder):
    """What a reader would find is whole."""
    for name in files_in(folder):
        if "/." in f"/{name}":
            continue
        if name.endswith("summary.json"):
            require_whole((folder / name).parent)
        elif name.startswith("out."):
            assert (
                name.endswith(".img") or np.isfinite(absorbance(kayser.open(folder / name))).all()
            )
        elif name == "m/model.kayser":
            Classifier.load(folder / name)


@pytest.mark.parametrize("name", LINES)
def test_a_killed_command_leaves_nothing_half_written_and_no_litter(
    name, inputs, tmp_path, rng, scale, record_property
):
    if name != "analyze again":
        only_in_full(scale)
    earlier, line = LINES[name]
    with chdir(shutil.copytree(inputs, before := tmp_path / "before")):
        assert not earlier or CliRunner().invoke(commands, earlier).exit_code == 0

    def give(step=0):
        fuse = Fuse(folder, step)
        with chdir(folder):
            command = Process([*KAYSER, *line.split()], **fuse.environment)
        status = command.wait()
        assert status == (-signal.SIGKILL if fuse.blown else 0), command.said
        return fuse.steps

    folder = shutil.copytree(before, tmp_path / "work")
    steps, wanted = range(1, give() + 1), files_in(folder)
    for step in (chosen := rng.sample(steps, min(len(steps), scale(12, short=1)))):
        shutil.rmtree(folder)
        shutil.copytree(before, folder)
        give(step)
        assert_nothing_is_half_written(folder)
        give()
        assert files_in(folder) == wanted, step
        assert_nothing_is_half_written(folder)
        assert_no_litter(folder)
    record_property("kills", f"{len(chosen)}, of {len(steps)} changes to the disk")
