"""However a scan ends, the light goes off. The simulated laser never cuts it by itself."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from support import before_sweeps, scan_unanalysed, small_scan

from kayser.cli.main import commands
from kayser.errors import DeviceError
from kayser.files.runs.folder import RunFolder
from kayser.simulators import laser, stages

# `kayser scan` itself, with the camera and the stage simulated inside its process.
DAEMON = """
import json, signal, sys, msgspec
from msgspec.structs import replace
from support import scan_unanalysed, SMALL_QCL
from kayser.cli.main import main
from kayser.files.toml import toml_text
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.slides import BowelWall
from types import SimpleNamespace

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
far_laser = SimpleNamespace(table=json.loads(sys.argv[1]), light=lambda: None)
settings = msgspec.structs.replace(SMALL_QCL, step_cm1=0.05)
with virtual_instrument(settings, BowelWall(900, 900), (4, 4), laser_stand_in=far_laser) as virtual:
    config = msgspec.structs.replace(virtual.config, **json.loads(sys.argv[2]))
    open("kayser.toml", "w").write(toml_text(config))
    sys.argv[1:] = "scan --rectangle 0,0,900,900 --background=-900,0 --arm --headless".split()
    main()
"""


@pytest.fixture
def source():
    with laser.stand_in(time_scale=0, cuts_out=False) as stand_in:
        yield stand_in


def in_mid_sweep(engine, source, action):
    tune, count = engine.instrument.laser.tune, iter(range(10_000))

    def hooked(*target):
        if next(count) == 100:
            assert source.emitting
            action()
        tune(*target)

    engine.instrument.laser.tune = hooked


@pytest.mark.parametrize("ending", ["complete", "cancelled"])
def test_off_and_disarmed_after_the_end_or_a_cancel(tmp_path, source, ending):
    with small_scan(1, 2, laser_stand_in=source) as (engine, _):
        before_sweeps(engine, s1=engine.control.cancel if ending == "cancelled" else lambda: None)
        assert scan_unanalysed(engine, tmp_path) == ending
        assert source.calls["TurnEmissionOn"]
        assert not source.emitting
        assert not source.armed


@pytest.mark.parametrize(
    ("trouble", "error", "message"),
    [
        ("exception", ZeroDivisionError, "zero"),
        ("interlock", DeviceError, "interlock"),
        ("camera", DeviceError, "camera"),
    ],
)
def test_off_and_no_tile_after_trouble_in_mid_sweep(tmp_path, source, trouble, error, message):
    def stall_the_camera():
        driver = engine.instrument.microscope._camera
        driver._settings = replace(driver._settings, timeout_s=0.05)
        virtual.stand_ins["camera"].inject("stall")

    with small_scan(1, 2, laser_stand_in=source) as (engine, virtual):
        actions = {
            "exception": lambda: 1 / 0,
            "interlock": source.open_interlock,
            "camera": stall_the_camera,
        }
        in_mid_sweep(engine, source, actions[trouble])
        with pytest.raises(error, match=message):
            scan_unanalysed(engine, tmp_path)
        assert not source.emitting
        assert not source.armed
    assert not RunFolder(tmp_path).samples


@pytest.fixture
def lit_daemon(tmp_path, source):
    processes = []

    def start(**tables):
        command = [sys.executable, "-c", DAEMON, json.dumps(source.table), json.dumps(tables)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment))
        assert source.wait_for_emission(True, 90)
        assert source.wait_for(lambda: source.calls["TuneToWW"] > 5)
        return processes[0]

    yield start
    processes[0].kill()
    processes[0].wait()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 130), ("SIGINT", 130), ("SIGKILL", -9)])
def test_off_after_a_signal_to_the_daemon(source, lit_daemon, name, status):
    daemon = lit_daemon()
    daemon.send_signal(getattr(signal, name))
    assert daemon.wait() == status
    assert source.wait_for(lambda: not source.emitting and not source.armed)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_kayser_safe_deals_with_a_hung_daemon_and_a_broken_file(tmp_path, source, lit_daemon):
    (tmp_path / "broken.toml").write_text("oops = 1,5")
    with stages.stand_in("prior", time_scale=0) as stage:
        limits = {"x_limits_um": [-5000, 5000], "y_limits_um": [-5000, 5000]}
        daemon = lit_daemon(stage={"driver": "prior", "port": stage.port, **limits})
        daemon.send_signal(signal.SIGSTOP)
        outcome = CliRunner().invoke(commands, ["safe", str(tmp_path / "broken.toml"), "--json"])
    assert not source.emitting
    assert [found["state"] for found in json.loads(outcome.stdout)["devices"]] == ["off", "stopped"]
    assert outcome.exit_code == 0
