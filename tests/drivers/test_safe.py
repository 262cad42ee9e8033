import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from kayser.drivers.holders import holders
from kayser.drivers.registry import driver_settings
from kayser.drivers.safe import claim_instrument, clear_halt, is_halted, make_safe
from kayser.errors import DeviceError
from kayser.process_id import Process
from kayser.simulators import laser, stages

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

DAEMON = """
import json, sys
from kayser.drivers.laser.guarded import open_guarded
from kayser.drivers.registry import driver_settings
from kayser.drivers.safe import claim_instrument
laser_table, stage_table = json.loads(sys.argv[1])
with claim_instrument(stage_table):
    stage, laser = driver_settings("stage", stage_table).open(), open_guarded(laser_table)
    laser.arm()
    laser.tune(1000, 1)
    laser.emit()
    stage.move_to((20_000, 0))
"""


@pytest.fixture
def rig():
    with (
        laser.stand_in(time_scale=0, heartbeat_s=60) as light,
        stages.stand_in("prior", time_scale=1000) as stage,
    ):
        stage_table = {
            "driver": "prior",
            "port": stage.port,
            "x_limits_um": [-3e4, 3e4],
            "y_limits_um": [-3e4, 3e4],
        }
        yield SimpleNamespace(laser=light, stage=stage, tables=(light.table, stage_table))


@contextmanager
def busy_daemon(rig):
    """Its laser is on, and its stage is moving."""
    with subprocess.Popen([sys.executable, "-c", DAEMON, json.dumps(rig.tables)]) as daemon:
        try:
            assert rig.stage.wait_until_moving()
            assert rig.laser.emitting
            yield daemon
        finally:
            daemon.kill()
            for holder in holders("laser"):
                if holder.process:
                    holder.process.end()


def assert_safe(rig, report):
    assert (report.state("laser"), report.state("stage"), report.safe) == ("off", "stopped", True)
    assert (rig.laser.emitting, rig.laser.armed, rig.stage.moving) == (False, False, False)


def test_a_running_daemon_is_found_without_a_configuration(rig):
    clear_halt(rig.tables[1])
    with busy_daemon(rig) as daemon:
        report = make_safe()
        assert_safe(rig, report)
        assert is_halted(rig.tables[1])
        assert daemon.wait(30) != 0
        assert str(report).count("was ended") == 2


@posix
def test_a_hung_daemon_with_a_hung_guard(rig):
    with busy_daemon(rig) as daemon:
        daemon.send_signal(signal.SIGSTOP)
        os.kill(holders("laser")[-1].process.pid, signal.SIGSTOP)
        assert_safe(rig, make_safe(*rig.tables))


@posix
def test_a_daemon_that_hung_while_taking_over_from_its_guard(rig, monkeypatch):
    monkeypatch.setattr("kayser.drivers.safe._HANDOVER_S", 0.5)
    with busy_daemon(rig) as daemon:
        rig.laser.hang("IsEmissionOn")
        connections = rig.laser.calls["Initialize"]
        holders("laser")[-1].process.end()
        assert rig.laser.wait_for(lambda: rig.laser.calls["Initialize"] > connections)
        daemon.send_signal(signal.SIGSTOP)
        rig.laser.repair()
        assert_safe(rig, make_safe(*rig.tables))


@posix
def test_after_both_were_killed_it_finds_the_devices_and_writes_nothing(rig):
    script = """
import os, sys
sys.dont_write_bytecode = True
def full_disk(event, arguments):
    opening = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if opening or event in ("os.mkdir", "os.rename", "os.remove", "os.chmod"):
        os._exit(28)
sys.addaudithook(full_disk)
from kayser.drivers.safe import make_safe
print(make_safe())
"""
    with busy_daemon(rig) as daemon:
        daemon.send_signal(signal.SIGSTOP)
        holders("laser")[-1].process.end()
    assert rig.laser.emitting
    assert rig.stage.moving
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said == "Laser: off and disarmed, as read back.\nStage: stopped.\n"
    assert (rig.laser.emitting, rig.laser.armed, rig.stage.moving) == (False, False, False)


def test_each_half_goes_on_without_the_other(rig):
    rig.laser.unplug()
    report = make_safe(*rig.tables)
    assert (report.state("laser"), report.state("stage")) == ("unknown", "stopped")
    assert not report.safe
    assert "turn its key off" in str(report)
    rig.laser.repair()
    for stage_table in ({"driver": "none such"}, rig.tables[1]):
        rig.stage.inject("unplug")
        report = make_safe(rig.tables[0], stage_table)
        assert (report.state("laser"), report.state("stage")) == ("off", "unknown")


def test_another_programs_hold_is_reported_and_left_alone(rig):
    with (
        closing(driver_settings("laser", rig.tables[0]).open()) as vendors_laser,
        closing(driver_settings("stage", rig.tables[1]).open()),
    ):
        report = make_safe(*rig.tables)
        assert (report.state("laser"), report.state("stage")) == ("unknown", "unknown")
        assert str(report).count("program") >= 2
        vendors_laser.identify()


def test_with_nothing_known_it_does_not_claim_safety(home):
    report = make_safe()
    assert (report.safe, report.state("laser")) == (False, None)
    assert "Give its configuration" in str(report)
    assert not list(home.iterdir())


def test_only_the_recorded_process_of_that_instrument_is_ended(rig, home):
    script = "from kayser.process_id import Process; print(Process.this().birth); input()"
    with subprocess.Popen(
        [sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as bystander:
        birth, port = bystander.stdout.readline().strip(), rig.stage.port
        assert birth != Process.this().birth
        (home / "devices").mkdir()
        for name, link, process in [
            ("stage-same-number.held", port, Process(bystander.pid, Process.this().birth)),
            ("stage-other-port.held", "com9", Process(bystander.pid, birth)),
            ("stage-let-go.released", port, Process(bystander.pid, birth)),
        ]:
            record = {"link": link, "table": {}, "since_s": 0}
            record["process"] = {"pid": process.pid, "birth": process.birth}
            Path(home, "devices", name).write_text(json.dumps(record))
        (home / "devices/stage-damaged.held").write_bytes(b"\0" * 20)
        assert make_safe(None, rig.tables[1]).safe
        bystander.communicate("\n")
        assert bystander.returncode == 0


def test_an_instrument_has_one_owner_at_a_time(rig):
    with claim_instrument(rig.tables[1]):
        refusal = pytest.raises(
            DeviceError, match=rf"process \({os.getpid()}\) owns the instrument"
        )
        with refusal, claim_instrument(rig.tables[1]):
            pass
    with claim_instrument(rig.tables[1]):
        pass
    assert [holder.process for holder in holders("stage")] == [None]
    assert make_safe().state("stage") == "stopped"
