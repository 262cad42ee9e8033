"""Runs that share their cores, as people move and copy their folders."""

import shutil
from datetime import timedelta

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from report_support import EVENING, Night

from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.identities import identities_of, located_in, share_identities
from kayser.cli.main import commands
from kayser.files.runs.journal import journal_of


@pytest.fixture
def runs(tmp_path):
    """A run, its redo, and a redo of that."""
    folders = [Night(tmp_path / "runs" / "first").measure_rest().finish().folder]
    for hours, name in enumerate(("second", "third"), 30):
        located = replace(located_in(folders[-1]), time=EVENING + timedelta(hours=hours))
        (folder := tmp_path / "runs" / name).mkdir()
        share_identities(folders[-1], folder, located.time)
        journal_of(folder).add(located)
        folders.append(folder)
    return folders


def named(folders):
    return ["r1c1" in identities_of(folder).entries for folder in folders]


def test_a_correction_reaches_every_redo_after_all_were_moved(runs, tmp_path):
    archive = (tmp_path / "runs").rename(tmp_path / "archive")
    runs = [archive / run.name for run in runs]
    correct(runs[2], singles={"r1c1": ""})
    assert named(runs) == [False] * 3
    correct(runs[0], reset=True)
    assert named(runs) == [True] * 3


def test_a_copy_corrects_only_itself_and_says_so(runs):
    copy = shutil.copytree(runs[0], runs[0].with_name("copy"))
    result = CliRunner().invoke(commands, ["identify", str(copy), "--set", "r1c1=none"])
    assert (result.exit_code, named([copy, *runs])) == (1, [False, True, True, True])
    assert "also measured in second, third" in result.output
