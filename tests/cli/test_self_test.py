"""How the self-test reports a broken installation. tests/install runs it on whole ones."""

import json
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import filelock
import pytest
from click.testing import CliRunner

from kayser.cli import self_test, trials
from kayser.cli.main import commands
from kayser.errors import KayserError


def doctor(*arguments):
    return CliRunner().invoke(commands, ["doctor", "--self-test", *map(str, arguments)])


def test_a_library_that_does_not_load_is_named_and_ends_the_test(tmp_path, monkeypatch, home):
    (tmp_path / "aiohttp.py").write_text("raise ImportError('DLL load failed:\\nno such module')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(self_test, "REMEDIES", dict(list(self_test.REMEDIES.items())[1:]))
    done = doctor("--json")
    (check,) = json.loads(done.stdout)["checks"]
    assert (done.exit_code, check["subject"], check["ok"]) == (1, "libraries", False)
    assert check["detail"].startswith("aiohttp.web does not load: DLL load failed: no such module.")
    assert "Install Kayser again" in check["detail"]
    assert not any((home / "scratch").iterdir())


@pytest.mark.parametrize(
    ("script", "limit_s", "said"),
    [
        ("import os; os._exit(132)", 60, "Python crashed, with status 132."),
        ("import threading; threading.Event().wait()", 0.1, "It had not ended after 0.1 s."),
        ("1 / 0", 60, "ZeroDivisionError: division by zero."),
    ],
)
def test_a_crash_a_hang_and_a_traceback_each_become_a_line(
    script, limit_s, said, monkeypatch, home
):
    monkeypatch.setattr(self_test, "TRIALS_COMMAND", (sys.executable, "-c", script))
    monkeypatch.setattr(self_test, "LIMIT_S", limit_s)
    done = doctor()
    assert done.exit_code == 1
    assert f"{said} {self_test.REMEDIES['files']}" in done.stdout.splitlines()[0]
    logs = list((home / "scratch").iterdir())
    assert len(logs) == ("Error" in said)
    assert all("Traceback" in log.read_text() and str(log) in done.stdout for log in logs)


def test_a_disk_whose_locks_do_nothing_fails(tmp_path, monkeypatch):
    real = filelock.FileLock
    names = iter("ab")
    monkeypatch.setattr(filelock, "FileLock", lambda path, **_: real(f"{path}{next(names)}"))
    monkeypatch.setattr(trials, "_DISK_BYTES", 10)
    with pytest.raises(KayserError, match="second writer"):
        trials.disk(tmp_path)


def test_every_required_library_is_tried():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    required = {re.match(r"[\w-]+", line)[0] for line in project["project"]["dependencies"]}
    owners = packages_distributions()
    packages = [name.split(".")[0] for name in trials.LIBRARIES.split()]
    tried = {owner for name in packages for owner in owners.get(name, ())}
    assert required == {name.lower().replace("_", "-") for name in tried}
