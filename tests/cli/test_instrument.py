import json
import re
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import SMALL_QCL, stored_labels

from kayser.cli.main import commands
from kayser.drivers.config import load_config
from kayser.drivers.instrument import open_device, open_instrument
from kayser.files.toml import toml_text
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.slides import BowelWall


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def virtual():
    with virtual_instrument(SMALL_QCL, BowelWall(2000, 1600), (32, 40)) as instrument:
        Path("kayser.toml").write_text(toml_text(instrument.config), "utf-8")
        yield instrument


def kayser_says(line, status=0):
    outcome = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return json.loads(outcome.stdout) if "--json" in line else outcome.output


def edit(old, new):
    text = Path("kayser.toml").read_text()
    assert old in text
    Path("kayser.toml").write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("instrument", "stage"),
    [("qcl", "prior"), ("fpa", "tango"), ("line", "asi"), ("point", "prior")],
)
def test_init_writes_a_valid_file_whose_commented_settings_are_valid_too(instrument, stage):
    kayser_says(f"init --instrument {instrument} --stage {stage}")
    path = Path("kayser.toml")
    plain = load_config(path)
    assert (
        plain.stage["driver"],
        tomllib.loads(path.read_text("utf-8"))["microscope"]["kind"],
    ) == (stage, instrument)
    path.write_text(
        re.sub(r"^# (\w+ = )", r"\1", path.read_text("utf-8"), flags=re.MULTILINE), "utf-8"
    )
    assert load_config(path).microscope.mounting == plain.microscope.mounting
    assert "left as it is" in kayser_says("init", 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pixel_size_um", "pixel_size", "unknown field `pixel_size`"),
        ('"qcl"', '"raman"', "microscope.kind"),
        ('"prior"', '"zaber"', "asi, prior, tango"),
        ("x_limits_um", "# x_limits_um", "x_limits_um"),
        ("[laser]", "[spectrometer]", "needs a [laser] table"),
        ("C:/MIRcatSDK", "C:\\MIRcatSDK", "single quotes"),
    ],
)
def test_a_wrong_configuration_is_refused_with_its_cause(old, new, message):
    kayser_says("init")
    edit(old, new)
    assert message in kayser_says("doctor", 2)


def test_doctor_names_each_missing_device():
    kayser_says("init")
    edit('port = "COM3"', 'port = "no-such-port"')
    checks = kayser_says("doctor --json", 1)["checks"]
    assert [(check["subject"], check["ok"]) for check in checks] == [
        ("stage", False),
        ("camera", False),
        ("laser", False),
    ]
    assert "no-such-port" in checks[0]["detail"]


def test_doctor_neither_moves_nor_arms(virtual):
    assert kayser_says("doctor --json")["ok"]
    assert virtual.stand_ins["stage"].position_um() == (0, 0, 0)
    assert not {"ArmLaser", "TurnEmissionOn", "TuneToWW"} & virtual.stand_ins["laser"].calls.keys()


def test_doctor_tells_of_a_held_port_and_of_bands_beyond_the_laser(virtual):
    edit("950", "800")
    with closing(open_device(virtual.config, "stage")):
        report = kayser_says("doctor", 1)
    assert re.search("FAILED +stage .*program", report)
    assert "cannot reach" in report


def test_doctor_leaves_an_instrument_that_is_in_use_alone(virtual):
    with open_instrument(virtual.config):
        assert "owns the instrument" in kayser_says("doctor", 2)


def test_the_stage_moves_and_homes_only_when_asked(virtual):
    assert kayser_says("stage") == "0.0,0.0\n"
    assert kayser_says("stage --to=-120,45 --json") == {"x_um": -120, "y_um": 45}
    assert "limit" in kayser_says("stage --to 1e6,0", 2)


def test_scan_measures_a_polygon_once_the_laser_is_permitted(virtual):
    line = "scan --vertex 0,0 --vertex 1900,0 --vertex 0,1400 --background=-2000,-2000"
    line += " --headless --out run"
    assert "--arm" in kayser_says(line, 2)
    assert "one area" in kayser_says(f"{line} --circle 0,0,9 --arm", 2)
    assert kayser_says(f"{line} --arm --json")["ending"] == "complete"
    scanned = stored_labels(Path("run/results")) != -2
    assert scanned[::32, ::40].tolist() == [[True, True], [True, False]]


def test_calibrate_prints_settings_to_paste(virtual):
    found = tomllib.loads(kayser_says("calibrate --at 900,700 --background=-2000,-2000 --arm"))
    assert found["pixel_size_um"] == pytest.approx(25, rel=0.02)


def test_safe_says_so_when_it_knows_no_instrument():
    assert "Nothing was done" in kayser_says("safe", 1)
