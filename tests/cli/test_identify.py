import csv
import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from figure_support import write_results

from kayser.analysis.arrays.identities import attach, identities_of
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.analysis.results.stored import open_regions
from kayser.cli.main import commands
from kayser.files.runs.journal import CoresLocated, PlacedCore, journal_of
from kayser.tile import Window

RUN, SHEET = Path("run"), Path("sheet.csv")
CONFIRM = "identify run --a1 top-right --rows-run across --confirm"


def locate(rows=2, down=0, **rest):
    cores = tuple(
        PlacedCore(
            row=r, column=c, centre=(10 * r + 4.5 + down, 10 * c + 5), radius=(4, 4),
            window=Window(10 * r, 10 * c, 9, 9), stage_um=(-100 * c, 100 * r),
        )
        for r in range(rows) for c in range(3)
    )  # fmt: skip
    journal_of(RUN).add(CoresLocated(cores=cores, **rest))


@pytest.fixture(autouse=True)
def reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RUN.mkdir()
    SHEET.write_text(",1,2,3\nA,pa1,pa2,pa3\nB,pb1,pb2,pb3\n")
    locate()
    attach(RUN, read_core_sheet(SHEET), Orientation("top-left", "across"))
    written = []
    monkeypatch.setattr("kayser.daemon.report.writing.write_report", written.append)
    return written


def kayser(line, exit_code=0):
    outcome = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert outcome.exit_code == exit_code, outcome.output
    return outcome.stdout if exit_code < 2 else outcome.stderr


def patients():
    cores = json.loads(kayser("identify run --json"))["cores"]
    return " ".join(entry["patient"] if entry else "?" for entry in cores.values())


def test_a_confirmation_gives_the_identities_and_rewrites_the_report(reports):
    assert "nobody has confirmed A1" in kayser("identify run")
    assert (patients(), reports) == ("? ? ? ? ? ?", [])
    assert kayser(CONFIRM).startswith("   c1 c2 c3\nr1 A3 A2 A1\nr2 B3 B2 B1\n")
    assert (patients(), reports) == ("pa3 pa2 pa1 pb3 pb2 pb1", [RUN])
    assert sys.platform == "win32" or (RUN / "identities.jsonl").stat().st_mode & 0o077 == 0
    assert "pa1" not in (RUN / "journal.jsonl").read_text()


def test_a_resumed_job_keeps_the_corrections_but_another_sheet_does_not():
    kayser(CONFIRM)
    attach(RUN, read_core_sheet(SHEET), Orientation("top-left", "across"))
    assert patients().startswith("pa3")
    SHEET.write_text(",1,2,3\nA,q,q,q\nB,q,q,q\n")
    attach(RUN, read_core_sheet(SHEET), Orientation("top-left", "across"))
    assert identities_of(RUN).withheld


def test_single_cores_are_swapped_or_cleared_but_never_share_an_entry():
    assert "Nothing was changed" in kayser("identify run --set r1c1=A2", 2)
    kayser(CONFIRM)
    before = (RUN / "identities.jsonl").read_bytes()
    assert "r1c1 and r1c2 cannot both be A2" in kayser("identify run --set r1c1=a02", 2)
    assert "No core was found at 'r9c1'" in kayser("identify run --set r9c1=A2", 2)
    assert "not on the sheet" in kayser("identify run --set r1c1=C1", 2)
    assert (RUN / "identities.jsonl").read_bytes() == before
    assert "not found: B1." in kayser("identify run --set r1c1=A2 --set R1C2=A3 --set r2c3=none")
    assert patients() == "pa2 pa3 pa1 pb3 pb2 ?"


def test_a_new_sheet_keeps_a_confirmation_only_with_the_same_positions():
    kayser(CONFIRM + " --set r1c1=none")
    SHEET.write_text(",1,2,3\nA,pa1,pa2,new\nB,pb1,pb2,pb3\n")
    assert "--reset" in kayser("identify run --sheet sheet.csv", 2)
    kayser("identify run --sheet sheet.csv --reset")
    assert patients().startswith("new pa2")
    SHEET.write_text(",1,2,3\nA,a,b,c\nB,d,e,f\nC,g,h,i\n")
    kayser("identify run --sheet sheet.csv", 1)
    assert "more than one position" in kayser(CONFIRM, 1)
    assert "not found: A1, A2, A3." in kayser(CONFIRM + " --core r1c3=B1")
    assert patients() == "f e d i h g"


def test_a_contradiction_yields_only_to_a_named_core_and_an_explicit_option():
    SHEET.write_text(",1,2,3\nA,,,pa3\nB,pb1,pb2,pb3\n")
    assert "contradicts" in kayser(CONFIRM + " --sheet sheet.csv --core r2c1=B3", 1)
    assert "--core" in kayser(CONFIRM + " --overrule", 2)
    assert "--confirm" in kayser("identify run --core r2c1=B3 --overrule", 2)
    assert "A person overruled" in kayser(CONFIRM + " --core r2c1=B3 --overrule")
    assert patients() == "pa3 ? ? pb3 pb2 pb1"


def test_corrections_lapse_when_their_places_come_to_mean_other_cores():
    kayser(CONFIRM + " --set r1c1=none")
    locate(down=1)
    assert patients().startswith("? pa2")
    locate(down=10)
    assert "located anew" in identities_of(RUN).withheld
    kayser("identify run --reset")
    assert patients().startswith("pa3")


def test_cores_given_by_name_can_be_turned_afterwards():
    locate(by_name=True)
    assert patients().startswith("pa1")
    kayser("identify run --a1 bottom-left", 1)
    kayser("identify run --confirm")
    assert patients().startswith("pb1")


def test_positions_have_names_only_once_given_and_never_patients():
    def table():
        with Path("out.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    kayser("positions run out.csv")
    assert {(row["name"], row["image_x_um"]) for row in table()} == {("", "")}
    assert "--overwrite" in kayser("positions run out.csv", 2)
    kayser(CONFIRM)
    write_results(Path("results"))
    Path("results/maps.h5").rename(RUN / "maps.h5")
    with open_regions([RUN]) as (region,):
        down_um, across_um = region.pixel_size_um
    kayser("positions run out.csv --overwrite")
    place, name, *numbers = table()[-1].values()
    assert (place, name) == ("r2c3", "B1")
    expected = [-200, 100, 25 * across_um, 14.5 * down_um, 25, 14.5, 8 * across_um]
    assert list(map(float, numbers)) == pytest.approx(expected, abs=0.01)
