"""The units, as systemd reads them, and their commands, run as systemd would run them."""

import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import tomli_w
from notify_support import linux, listening

from kayser.daemon.bus.hub import Hub
from kayser.drivers.registry import driver_settings
from kayser.errors import KayserError
from kayser.simulators import laser
from kayser.viewer.launch import address_in

pytestmark = linux

FOLDER = Path(__file__).parent.parent / "systemd"
UNITS = sorted(path.name for path in FOLDER.iterdir() if "@" in path.name)
KAYSER = str(Path(sysconfig.get_path("scripts"), "kayser"))


def installed(name):
    return (FOLDER / name).read_text("utf-8").replace("/opt/kayser/bin/kayser", KAYSER)


@pytest.fixture
def units(tmp_path):
    if not shutil.which("systemd-analyze"):
        required = os.environ.get("KAYSER_REQUIRE_SYSTEMD")
        (pytest.fail if required else pytest.skip)("systemd-analyze is not on the PATH")
    for name in UNITS:
        (tmp_path / name).write_text(installed(name), "utf-8")
    return tmp_path


def verify(folder, names=UNITS):
    instances = [str(folder / name.replace("@", "@operator")) for name in names]
    command = ["systemd-analyze", "verify", "--recursive-errors=no", *instances]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def add_drop_in(folder, text):
    (folder / "kayser@operator.service.d").mkdir()
    (folder / "kayser@operator.service.d/more.conf").write_text(text, "utf-8")


def test_every_unit_verifies(units):
    assert len(UNITS) == 4
    status, said = verify(units)
    assert status == 0, said
    assert "kayser" not in said


def test_the_drop_in_verifies(units):
    add_drop_in(units, installed("watch-only.conf"))
    status, said = verify(units, ["kayser@.service"])
    assert status == 0, said
    assert "kayser" not in said


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("kayser@.service", "WatchdogSec", "WatchdogSecs"),
        ("kayser-submit@.timer", "Persistent", "Persistant"),
        ("kayser-viewer@.service", KAYSER, f"{KAYSER}r"),
    ],
    ids=["service", "timer", "program"],
)
def test_a_misspelling_fails_verification(units, name, right, wrong):
    (units / name).write_text(installed(name).replace(right, wrong), "utf-8")
    status, said = verify(units)
    assert status != 0
    assert wrong in said


def command_of(unit, key, folder):
    """With the two expansions that the units use."""
    (line,) = re.findall(rf"^{key}=(.*)", installed(unit), re.MULTILINE)
    return shlex.split(line.replace("${RUNTIME_DIRECTORY}", str(folder)).replace("$$", "$"))


@contextmanager
def service(command, folder):
    """It is ready on entry, and must answer SIGTERM by saying that it is stopping."""
    with listening() as manager, (folder / "journal").open("w") as journal:
        variables = manager.variables(watchdog_s=1) | {
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/none"
        }
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, stdout=journal, stderr=journal
        ) as process:
            try:
                manager.until("READY=1")
                yield manager
                assert "STOPPING=1" not in manager.received()
                process.send_signal(signal.SIGTERM)
                manager.until("STOPPING=1")
                assert process.wait(60) == 0
            finally:
                process.kill()


def test_the_daemon_says_ready_feeds_the_watchdog_and_says_stopping(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "kayser.toml").write_text('[[watch]]\nfolder = "scans"\n')
    with service(command_of("kayser@.service", "ExecStart", tmp_path), tmp_path) as manager:
        manager.until("WATCHDOG=1")
        manager.until("WATCHDOG=1")


def test_the_viewer_notifies_and_keeps_its_address_out_of_the_journal(tmp_path):
    command = [*command_of("kayser-viewer@.service", "ExecStart", tmp_path), "--port", "0"]
    file = tmp_path / "address"
    with Hub(), service(command, tmp_path) as manager:
        manager.until("WATCHDOG=1")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        address = urlsplit(file.read_text().strip())
        token = {"Authorization": f"Bearer {address.fragment}"}
        request = Request(f"http://{address.netloc}/api/state", headers=token)
        with build_opener(ProxyHandler({})).open(request) as response:
            assert response.status == 200
    assert (tmp_path / "journal").read_text() == f"The address is in {file}.\n"
    assert not file.exists()


def test_the_timer_takes_a_plan_once(tmp_path):
    (tmp_path / "tonight.toml").write_text("a plan")
    unit = "kayser-submit@.service"
    subprocess.run(command_of(unit, "ExecStartPre", tmp_path), cwd=tmp_path, check=True)
    (left,) = tmp_path.iterdir()
    assert command_of(unit, "ExecStart", tmp_path) == [KAYSER, "submit", left.name]
    assert left.name != "tonight.toml"


def test_an_address_replaces_an_earlier_one_and_nothing_else(tmp_path):
    (file := tmp_path / "address").write_text("http://127.0.0.1:1/#old\n")
    with address_in(file, "http://127.0.0.1:1/#new"):
        assert file.read_text() == "http://127.0.0.1:1/#new\n"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_text("My notes")
    with pytest.raises(KayserError, match="left as it is"), address_in(file, "http://"):
        pass
    assert file.read_text() == "My notes"


@pytest.mark.parametrize(
    ("was_ready", "exit_status", "made_safe"),
    [(True, "ABRT", True), (True, "2", True), (False, "1", True), (False, "2", False)],
)
def test_every_stop_but_a_refused_start_turns_the_light_off(
    tmp_path, was_ready, exit_status, made_safe
):
    def run(key):
        variables = {"RUNTIME_DIRECTORY": str(tmp_path), "EXIT_STATUS": exit_status}
        command = command_of("kayser@.service", key, tmp_path)
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)

    with laser.stand_in(time_scale=0) as light:
        (tmp_path / "kayser.toml").write_text(tomli_w.dumps({"laser": light.table}))
        abandoned = driver_settings("laser", light.table).open()
        abandoned.arm()
        abandoned.tune(1000, 1)
        abandoned.emit()
        light.unplug()  # which frees the link, as a killed process would
        light.repair()
        if was_ready:
            run("ExecStartPost")
        run("ExecStopPost")
        assert light.emitting != made_safe
