import json
import sys
from pathlib import Path

import numpy as np
import pytest
from array_files import GAPS, NAMES, cell, core_files, envi, filed_names, mosaic, tma, write_sheet
from click.testing import CliRunner
from support import AXIS, envi_files, simulated_section, write_files

from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.matching import Orientation
from kayser.cli.main import commands

PRESENT = [name for name in NAMES if name not in GAPS]
STATED = "--sheet sheet.csv --a1 top-left --rows-run across"
OUT = Path("out")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sheet(Path("sheet.csv"))


def analyze(files, options, status=0):
    folder = write_files(Path("in"), files)
    inputs = [str(folder / name) for name in files if name.endswith((".hdr", ".dmt"))]
    line = ["analyze", *inputs, "--out", "out", "--clusters", "2", *options.split()]
    outcome = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    assert "patient-" not in outcome.output
    return outcome.output


def test_a_mirrored_mosaic_gets_identities_only_once_it_is_stated_rightly():
    files = mosaic(tma()[:, ::-1])
    assert "withheld" in analyze(files, f"{STATED} --a1-confirmed")
    assert filed_names(OUT) == []
    assert "15 of 15 cores" in analyze(files, STATED.replace("left", "right"))
    assert filed_names(OUT) == PRESENT
    assert "patient-B3" in (OUT / "report/cores.csv").read_text("utf-8")
    assert b"patient-" not in (OUT / "journal.jsonl").read_bytes()


def test_a_confirmation_outlasts_a_second_analysis_but_not_another_slide():
    write_sheet(Path("sheet.csv"), gaps=())
    assert "nobody has confirmed" in analyze(envi(tma(()), "first"), STATED)
    correct(OUT, orientation=Orientation(confirmed=True))
    said = json.loads(analyze({}, f"in/first.hdr {STATED} --json"))
    assert said["positions"]["r2c3"] == "B3"
    assert filed_names(OUT) == NAMES
    assert "array-earlier" in analyze(envi(tma(())[::-1], "second"), STATED)
    assert filed_names(OUT) == []
    analyze({}, "in/first.hdr")
    assert not {"report", "identities.jsonl", "journal.jsonl"} & {p.name for p in OUT.iterdir()}


def test_a_section_is_no_array_and_keeps_its_maps():
    assert "No array of cores" in analyze(envi_files(simulated_section()[0], AXIS), STATED)
    assert json.loads((OUT / "summary.json").read_bytes())["regions"]["cube"]["kept"] > 0


def test_a_file_for_each_core_is_filed_by_name_and_never_by_a_guess():
    cube = tma()
    files = core_files(["A3", "B1", "D4"]) | envi(cube[cell("B2")], "TMA7_b-02")
    files |= envi(cube[cell("C1")], "TMA7_C1_D2") | envi(cube[cell("D1")], "TMA7_first")
    files |= envi(cube[cell("C3")], "TMA7_C3") | envi(cube[cell("C4")], "TMA7_C3_again")
    files |= envi(np.hstack([cube[cell("A4")], cube[cell("A5")]]), "TMA7_A4")
    files |= envi(cube[cell("A1")], "TMA7_B5")
    said = analyze(files, "--sheet sheet.csv")
    assert filed_names(OUT) == ["A3", "B1", "B2", "D4"]
    for cause in "C1 and D2", "none of the", "2 files are named for C3", "several cores", "no core":
        assert cause in said
    table = (OUT / "report/cores.csv").read_text("utf-8")
    assert "not filed,TMA7_A4 is filed under nobody: it holds several cores" in table
    assert sys.platform == "win32" or not (OUT / "report").stat().st_mode & 0o077


@pytest.mark.parametrize(
    "files",
    [
        "TMA7_A3 TMA7_B1 TMA8_C1",
        "A3_TMA7 B1_TMA7 C1_TMA8",
        "TMA7_A3 TMA7_B1 TMA8_A3 TMA8_B1 TMA8_C1",
        "seven/A3 seven/B1 eight/C1",
    ],
)
def test_files_of_two_slides_get_no_identities(files):
    for path in map(Path, files.split()):
        write_files(path.parent, envi(tma()[cell("A3")], path.name))
    said = analyze({}, f"{files.replace(' ', '.hdr ')}.hdr --sheet sheet.csv")
    assert "different slides" in said
    assert filed_names(OUT) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sheet sheet.csv", "--a1 CORNER"),
        ("--sheet sheet.csv --a1 top-left", "--rows-run"),
        ("--a1-confirmed", "--sheet"),
        (STATED.replace("sheet.csv", "in/tma.hdr"), "tma.hdr"),
    ],
)
def test_a_bad_sheet_or_orientation_is_refused_before_any_work(options, cause):
    assert cause in analyze(envi(tma(), "tma"), options, status=2)
    assert not OUT.exists()
