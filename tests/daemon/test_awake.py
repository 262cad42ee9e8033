import ctypes
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import filelock
import pytest
from notify_support import linux

from kayser.daemon import awake
from kayser.daemon.awake import kept_awake

# Like the real one, it holds a lock for as long as its command runs.
INHIBITOR = 'echo "$4" > "$0.why"; shift 4; exec flock --close "$0.lock" "$@"'


@pytest.fixture
def inhibitor(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def install(script):
        (program := tmp_path / "systemd-inhibit").write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o700)
        return filelock.FileLock(program.with_suffix(".lock"))

    return install


@linux
def test_sleep_is_held_off_until_the_block_ends(inhibitor, tmp_path):
    lock = inhibitor(INHIBITOR)
    with kept_awake("a $job\n", limit_s=60) as worked:
        assert worked
        with pytest.raises(filelock.Timeout):
            lock.acquire(blocking=False)
    with lock.acquire(blocking=False):
        assert (tmp_path / "systemd-inhibit.why").read_text().startswith("--why=a $job")


@linux
def test_the_hold_ends_when_kayser_is_killed(inhibitor):
    lock = inhibitor(INHIBITOR)
    script = """
import os
from kayser.daemon.awake import kept_awake
with kept_awake("a job", 60) as worked:
    print(worked, flush=True)
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"True\n"
    with lock.acquire(timeout=60):
        pass


@linux
@pytest.mark.parametrize("script", ["exit 1", "exec sleep 600"], ids=["refused", "silent"])
def test_a_refusal_is_said(inhibitor, script):
    inhibitor(script)
    with kept_awake("a job", limit_s=0.1) as worked:
        assert not worked


@linux
def test_a_system_without_the_program_is_said(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with kept_awake("a job") as worked:
        assert not worked


@pytest.mark.skipif(not shutil.which("systemd-inhibit"), reason="systemd is not installed")
def test_the_real_program_takes_the_options(tmp_path, monkeypatch, inhibitor):
    real = shutil.which("systemd-inhibit")
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/none")
    inhibitor(f'exec {real} "$@" 2> "$0.said"')
    with kept_awake("--a job", limit_s=60) as worked:
        assert not worked
    assert "Failed to connect" in (tmp_path / "systemd-inhibit.said").read_text()


def test_windows_is_asked_to_stay_on_and_then_released(monkeypatch):
    states = []

    def set_state(flags):
        states.append(flags)
        return 0x8000_0000

    kernel = SimpleNamespace(kernel32=SimpleNamespace(SetThreadExecutionState=set_state))
    monkeypatch.setattr(ctypes, "windll", kernel, raising=False)
    monkeypatch.setattr(awake, "sys", SimpleNamespace(platform="win32"))
    with kept_awake("a job") as worked:
        assert (worked, states) == (True, [0x8000_0001])
    assert states == [0x8000_0001, 0x8000_0000]
