import json

import numpy as np
import pytest
from class_support import ARRAY_AXIS, array_cube
from click.testing import CliRunner
from report_support import Night, Page, table_of, write_sheet
from support import envi_files, write_files

from kayser.cli.main import commands
from kayser.daemon.report.writing import write_report
from kayser.errors import RunFolderError
from kayser.files.runs.journal import Ended, Event, journal_of


def kayser(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def states(report):
    return {place: core["state"] for place, core in report.summary["cores"].items()}


def lose_top(spectra):
    spectra[:16] = np.nan
    return spectra


def test_a_fault_that_was_made_good_leaves_a_good_night(tmp_path):
    night = Night(tmp_path / "run")
    night.set_aside(night.measure("r2c2", good=False, sharpness=0.01))
    report = write_report(night.measure_rest().finish().folder)

    assert report.headline == "12 of 12 cores measured. Identities were given."
    assert report.summary["well"]
    assert (report.redo, report.summary["warnings"]) == ((), [])
    assert "shows water vapour22B2 r2c2" in Page(report.page).text  # two tiles, both replaced
    assert not (night.folder / "report/redo.toml").exists()


def test_each_bad_core_has_its_state_and_reason(tmp_path):
    night = Night(tmp_path / "run", missing=["r3c3"])
    night.measure_rest("r1c2", "r1c3", "r2c1", "r2c2", "r2c3", "r2c4", "r3c4")
    night.set_aside(night.measure("r1c3")[1:])
    night.measure("r2c1", change=lose_top)
    night.measure("r2c2", sharpness=0.12)
    night.measure("r2c3", good=False)
    night.measure("r2c4", change=lambda spectra: spectra / 1000)
    night.measure("r1c4", run=night.open(night.folder / "full-spectra"))
    night.locate(left_out=("r3c4",))
    report = write_report(night.finish("cancelled").folder)

    expected = {
        "r1c2": ("not measured", "ended early"),
        "r1c3": ("partly measured", "water vapour, and was not replaced (50 % measured)"),
        "r2c1": ("mostly rejected", "not a number"),
        "r2c2": ("measured", "40 % as sharp"),
        "r2c3": ("bad reading", "2 of 2 tiles"),
        "r2c4": ("no tissue", "no tissue"),
        "r3c4": ("not asked for", "leaves it out"),
        "C3": ("not found", "On the sheet"),
    }
    rows, cells = table_of(night.folder), Page(report.page).cells()
    assert len(rows) == len(cells) == 12
    for place, row in rows.items():
        state, reason = expected.get(place, ("measured", ""))
        assert row["state"] == state
        assert reason in row["reason"]
        assert cells[place]["title"].startswith(f"{place}: {state}.")
        assert row["full spectra"] == ("yes" if place == "r1c4" else "no")
    assert report.redo == ("r1c2", "r1c3", "r2c1", "r2c3", "r2c4")
    assert report.headline == (
        "The job was cancelled: 5 of 10 cores measured; 5 to redo; 1 on the sheet but not found. "
        "Identities were given."
    )
    assert not report.summary["well"]


def test_results_that_still_hold_a_spoiled_tile_are_not_shown(tmp_path):
    night = Night(tmp_path / "run", 2, 3).measure_rest().finish()
    night.set_aside([1, 2])
    report = write_report(night.folder)

    assert states(report) == dict.fromkeys(night.cores, "not analysed") | {"r1c1": "not measured"}
    assert "up to date" in report.summary["warnings"][0]
    assert not any(row["pixels kept"] for row in table_of(night.folder).values())


def test_a_run_in_progress_is_reported_as_it_stands(tmp_path):
    night = Night(tmp_path / "run", 2, 3)
    night.measure("r1c1")
    night.measure("r1c2", halves=[0])
    report = write_report(night.folder)

    assert report.headline.startswith("The run has not finished: 1 of 6 cores measured; 5 to go")
    assert list(states(report).values())[:3] == ["not analysed", "partly measured", "not measured"]


def test_the_jobs_verdict_on_an_earlier_report_is_not_repeated(tmp_path):
    night = Night(tmp_path / "run", 2, 3).measure_rest().finish()
    night.journal.add(Ended("incomplete", "Identities are withheld.", time=night.time))
    assert "withheld" not in Page(write_report(night.folder).page).text


def test_a_job_that_failed_before_its_first_tile(tmp_path):
    journal_of(tmp_path).add(Event("The stage does not answer.", "device"))
    journal_of(tmp_path).add(Ended("failed", "No device could be reached."))
    report = write_report(tmp_path)

    assert report.headline == "The job failed: nothing analysed."
    assert "The stage does not answer." in Page(report.page).text
    assert report.summary["files"] == [str(report.page)]


def test_a_section_with_a_bad_reading_is_not_called_well(tmp_path):
    night = Night(tmp_path / "run", 2, 3).measure_rest("r1c1")
    night.measure("r1c1", good=False)
    night.cores = {}
    night.locate()
    (night.folder / "identities.jsonl").unlink()
    report = write_report(night.finish().folder)

    assert report.headline.startswith("12 of 12 tiles measured; ")
    assert "during 2 of the tiles" in report.summary["warnings"][0]
    assert not report.summary["well"]


def test_the_command_reports_on_results_of_a_run_without_its_journal(tmp_path):
    night = Night(tmp_path / "run", 2, 3).measure_rest("r2c2").finish()
    kayser("analyze", night.folder, "--out", tmp_path / "again", "--clusters", 3)
    summary = json.loads(kayser("report", tmp_path / "again", "--json").stdout)

    assert summary["headline"].startswith("5 of 6 cores measured; 1 to redo. There is no sheet")
    assert summary["redo"] == ["r2c2"]


def test_a_file_for_each_core_may_hold_only_its_middle(tmp_path):
    cube, files = array_cube(2, 3), {}
    for name, part in {"A1": np.s_[:24, :24], "A2": np.s_[8:16, 32:40]}.items():
        files |= envi_files(cube[part], ARRAY_AXIS, f"core {name}")
    write_files(tmp_path, files)
    sheet = write_sheet(tmp_path / "sheet.csv", {"A1": "p", "A2": "q", "A3": "r"})
    inputs = sorted(tmp_path.glob("*.hdr"))
    kayser("analyze", *inputs, "--sheet", sheet, "--out", tmp_path / "out", "--clusters", 3)

    assert kayser("report", tmp_path / "out").stdout.startswith("2 of 2 cores measured; 1 on the")
    rows = table_of(tmp_path / "out")
    assert {place: row["patient"] for place, row in rows.items()} == {
        "r1c1": "p", "r1c2": "q", "A3": "r",
    }  # fmt: skip


def test_a_folder_of_something_else_is_refused_and_left_alone(tmp_path):
    with pytest.raises(RunFolderError, match="holds no run and no results"):
        write_report(tmp_path)
    assert not list(tmp_path.iterdir())
