import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from support import AXIS, envi_files, mosaic_files, simulated_section, stored_labels, write_files

import kayser
from kayser.analysis import absorbance, analyze
from kayser.cli.main import commands

CUBE = simulated_section(16, 32)[0]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path / "in", envi_files(CUBE, AXIS, pixel_size="{4e-6, 5e-6}"))


def kayser_says(line, status=0):
    outcome = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return json.loads(outcome.stdout) if "--json" in line else outcome.output


@pytest.mark.parametrize("name", commands.commands)
def test_every_command_has_help(name):
    assert "Usage:" in kayser_says(f"{name} --help")


def test_analyze_writes_to_a_new_folder_each_time(tmp_path):
    assert "cube-results" in kayser_says("analyze in/cube.hdr --clusters 3")
    assert kayser_says("analyze in/cube.img --json")["folder"] == "cube-results-2"
    expected = analyze(kayser.Image.from_array(CUBE, AXIS), clusters=3).labels
    np.testing.assert_array_equal(stored_labels(tmp_path / "cube-results"), expected)


def test_a_printed_recipe_can_be_given_back(tmp_path):
    assert set(kayser_says("recipes --json")) >= {"tissue", "plain", "cervix-hca", "skin-fcm"}
    (tmp_path / "mine.toml").write_text(
        kayser_says("recipes dewax --set emsc.order=2 --set clusters=4")
    )
    summary = kayser_says("analyze in --recipe mine.toml --set cut.range_cm1=[1000,1700] --json")
    _, _, cut, emsc, _ = summary["recipe"]["steps"]
    assert (summary["clusters"], cut["range_cm1"], emsc["order"]) == (4, [1000, 1700], 2)


def test_info_describes_an_image():
    found = kayser_says("info in/cube.hdr --json")
    assert (found["rows"], found["columns"], found["bands"]) == CUBE.shape
    assert "5 × 4 µm" in kayser_says("info in/cube.hdr")


def test_export_keeps_values_axis_geometry_and_gaps(tmp_path):
    files = mosaic_files(CUBE, 8)
    del files["Scan_0001_0001.dmd"]
    write_files(tmp_path / "mosaic", files)
    kayser_says("export mosaic/scan.dmt out/a.hdr")
    expected = CUBE.copy()
    expected[8:, 8:16] = np.nan
    np.testing.assert_array_equal(np.fromfile("out/a.img", "<f4").reshape(CUBE.shape), expected)
    kayser_says("export in b.dat")
    again = kayser.open("b.hdr")
    assert again.pixel_size_um == pytest.approx((5, 4))
    np.testing.assert_array_equal(again.wavenumber, AXIS)
    np.testing.assert_array_equal(absorbance(again), CUBE)


def test_export_writes_a_map(tmp_path):
    kayser_says("analyze in --out found")
    kayser_says("export found map.hdr")
    np.testing.assert_array_equal(
        np.fromfile("map.img", "<i2").reshape(16, 32), stored_labels(tmp_path / "found")
    )


def test_export_never_replaces_its_input_and_asks_before_anything_else():
    assert "part of the input" in kayser_says("export in/cube.hdr in/cube.dat --overwrite", 2)
    kayser_says("export in copy.hdr")
    assert "--overwrite" in kayser_says("export in copy.hdr", 2)
    kayser_says("export in copy.hdr --overwrite")
    assert "in the way" in kayser_says("export in copy.dat --overwrite", 2)
    kayser_says("analyze in --out found")
    assert "part of the input" in kayser_says("export found in/cube.hdr --overwrite", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze nothing.fsm", "does not exist"),
        ("analyze in --recipe tisue", "tissue"),
        ("analyze in --clusters 0", ">= 1"),
        ("analyze in --set minimum", "KEY=VALUE"),
        ("analyze in --set minimum=9", "--recipe plain"),
        ("analyze in --out in/cube.hdr", "cube.hdr"),
        ("export in out.xyz", ".hdr"),
        ("verify in", "not a run folder"),
        ("watch nowhere", "not a folder"),
        ("watch in --out in/runs", "never writes"),
        ("watch in --axis 900", "first and last"),
        ("demo --instrument sextant", "qcl"),
        ("demo --headless --out in", "not empty"),
        ("demo --headless --set cut.range_cm1=[2800,3000]", "no band"),
    ],
)
def test_a_mistake_ends_in_a_message_and_status_2(line, message):
    assert message in kayser_says(line, 2)


def test_watch_reports_its_runs_and_verify_checks_them(tmp_path):
    report = kayser_says("watch in --out runs --headless --until-idle 0 --settle 0.05 --json")
    (run,) = report["runs"]
    assert run["state"] == "finished"
    assert kayser_says(f"verify {run['run']} --json")["ok"]
    (tmp_path / "in/cube.img").unlink()
    assert "cube.img is missing" in kayser_says(f"verify {run['run']}", 1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")
def test_runs_that_were_given_no_place_are_shut_to_other_users(home):
    kayser_says("watch in --headless --until-idle 0 --settle 0.05 --json")
    assert list(home.glob("runs/*/results"))
    assert (home / "runs").stat().st_mode & 0o077 == 0


def test_the_demo_scans_a_full_size_field_as_a_real_process(tmp_path):
    line = "demo --headless --fast --tiles 1 --out run --json"
    with subprocess.Popen(
        [sys.executable, "-m", "kayser.cli", *line.split()], stdout=subprocess.PIPE
    ) as demo:
        with kayser.Client(timeout_s=60) as client:
            *_, last = client.subscribe()
        summary = json.load(demo.stdout)
    assert (demo.returncode, summary["clusters"]) == (0, 8)
    assert last.final
    np.testing.assert_array_equal(last.labels, stored_labels(tmp_path / "run/results"))
    assert last.labels.shape == (480, 480)


def test_maps_models_and_clustering_again_from_the_command_line(tmp_path):
    first = kayser_says("analyze in --clusters auto --map Amide-I --map lipid --out first --json")
    assert {"cube-amide-i.png", "cube-lipid.png", "model.kayser"} <= set(first["files"])
    kayser_says("analyze in --model first/model.kayser --out same")
    np.testing.assert_array_equal(
        stored_labels(tmp_path / "same"), stored_labels(tmp_path / "first")
    )
    kayser_says("analyze in --model first --within 0 --clusters 3 --out inner")
    np.testing.assert_array_equal(
        stored_labels(tmp_path / "inner") >= 0, stored_labels(tmp_path / "first") == 0
    )
    assert "brings its own" in kayser_says("demo --headless --model first --clusters 3", 2)
    assert "no setting emsc.wax_file" in kayser_says("analyze in --wax in/cube.hdr", 2)
