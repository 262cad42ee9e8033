"""`kayser keys`, and `kayser status --follow`."""

import json
import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
from bus_support import free_ports, granted, status
from click.testing import CliRunner

from kayser.cli.main import commands
from kayser.daemon.bus.hub import Hub
from kayser.errors import KayserError
from kayser.protocol.access import Access, Keyring, read_key_file
from kayser.protocol.messages import Activity, MapUpdate, State
from kayser.protocol.service import Alert, JobStatus, ServiceStatus

ALERT = Alert(time=datetime.now(UTC), subject="purge", text="It is\x1b[2J lost.")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kayser(*words, code=0):
    result = CliRunner().invoke(commands, list(map(str, words)))
    assert result.exit_code == code, result.output
    return result.output


def test_keys_are_granted_listed_and_revoked_and_no_secret_stays(home):
    assert "nothing listens" in kayser("keys")
    port = free_ports()
    said = kayser("keys", "grant", "laptop", "--address", f"localhost:{port}")
    assert "kayser view --key laptop.kayser-key" in said
    assert f"ports {port} to {port + 9}" in said
    said += kayser("keys", "grant", "büro", "--control", "--out", "b", "--json")
    with Hub() as hub:
        assert f"Daemon {hub.address.daemon}: listening." in kayser("keys", "list")
        listed = json.loads(kayser("keys", "list", "--json"))
    assert [(k["name"], k["control"]) for k in listed["keys"]] == [
        ("laptop", False),
        ("büro", True),
    ]
    kept = "".join(path.read_text("utf-8") for path in home.rglob("*") if path.is_file())
    for file in map(Path, ("laptop.kayser-key", "b")):
        assert read_key_file(file).secret not in kept + said
        assert os.name != "posix" or stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "nothing listens" not in kayser("keys", "revoke", "laptop")
    assert "nothing listens" in kayser("keys", "revoke", "büro")
    assert "--address" in kayser("keys", "grant", "again", code=2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("grant Laptop", "There is a key named"),
        ("grant ../a", "cannot name a key"),
        ("grant a --out laptop.kayser-key", "left as it is"),
        ("grant a --out no/folder", "No such file"),
        ("grant a --address 127.0.0.1:1024", "revoke them all first"),
        ("grant a --address 127.0.0.1:80", "between 1024 and 65526"),
        ("grant a --address 0.0.0.0", "not an address"),
        ("grant a --address 127.0.0.256", "not an address"),
        ("grant a --address 17000", "not an address"),
        ("grant a --address tcp://localhost", "not an address"),
        ("grant a --address ::1", "not an address"),
        ("revoke a", "no key named a"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(tmp_path, words, cause):
    file = granted(tmp_path, "laptop")
    before = Keyring().read(), file.read_bytes()
    assert cause in kayser("keys", *words.split(), code=2)
    assert (Keyring().read(), file.read_bytes()) == before
    assert list(tmp_path.iterdir()) == [file]


def test_a_number_opens_one_interface_and_a_name_all():
    hosts = ("192.0.2.1", "LocalHost", "scope-pc")
    assert [Access(host=h).interface for h in hosts] == ["192.0.2.1", "127.0.0.1", "0.0.0.0"]


def test_a_key_file_survives_an_editor_and_damage_is_named_without_its_secret(tmp_path):
    key = read_key_file(file := granted(tmp_path, "a"))
    fields = json.loads(text := file.read_text())
    file.write_text(text, "utf-8-sig", newline="\r\n")
    assert read_key_file(file) == key
    for damaged, cause in [
        (text[:100], "not a key"),
        (json.dumps(fields | {"port": "x"}), "`port` is wrong"),
        (json.dumps(fields | {"secret": key.secret[1:]}), "`secret` is wrong"),
        (json.dumps(fields | {"secret": key.server_key}), "do not match"),
        (json.dumps(fields | {"server_key": "#" * 40}), "altered"),
    ]:
        file.write_text(damaged)
        with pytest.raises(KayserError, match=cause) as raised:
            read_key_file(file)
        assert key.secret[1:] not in str(raised.value)
    assert "No such file" in kayser("status", "--key", "missing", code=2)


@contextmanager
def following(tmp_path, *words):
    """From another machine. It gives a function that reads up to a line with some text."""
    script = "from kayser.cli import follow, main; follow._LOOK_EVERY_S = 0.02; main.main()"
    command = [sys.executable, "-c", script, "status", "--follow", *map(str, words)]
    environment = os.environ | {"KAYSER_HOME": str(tmp_path / "other-home")}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **output) as process:
        try:
            yield lambda text: next(line for line in process.stdout if text in line)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_following_a_single_scan_tells_each_change_and_ends_with_it(tmp_path):
    with following(tmp_path, "--key", granted(tmp_path, "a")) as line:
        with Hub() as hub:
            hub.publish(MapUpdate("run", status=status(tiles_planned=4)))
            assert line("a: ").endswith(" a: scanning. 1 of 4 tiles mapped.\n")
            hub.publish(MapUpdate("run", activity=Activity(phase="paused")))
            assert "paused" in line("a: ")
            hub.alert(ALERT)
            assert line("ALERT").endswith("(purge) It is [2J lost.\n")
            hub.publish(MapUpdate("run", status=status(State.FINISHED, tiles_mapped=4)))
        assert "finished. 4 tiles" in line("a: ")


def test_following_a_job_outlasts_a_restart_and_ends_with_the_job(tmp_path):
    def queue(state):
        job = JobStatus(
            number=1, slide="TMA", loading=1, state=state, ended=state == "complete", text="",
            priority=0, arm=False, cron="", start=None, finish=None, tiles_done=0,
            tiles_planned=None, disk_bytes=0, run="run", report="",
        )  # fmt: skip
        return ServiceStatus(instrument="FTIR", jobs=(job,), watches=())

    with following(tmp_path, 1, "--json", "--key", granted(tmp_path, "a")) as line:
        with Hub(service="scope", instrument="FTIR") as hub:
            hub.status = queue("running")
            hub.publish(MapUpdate("run", status=status()))
            assert json.loads(line("tiles_mapped"))["queue"]["jobs"][0]["state"] == "running"
        line("Waiting for it")
        with Hub(service="scope", instrument="FTIR") as hub:
            hub.status = queue("complete")
            assert json.loads(line("complete"))["queue"]["jobs"][0]["ended"]
