import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from notify_support import linux, listening

from kayser.daemon.notify import Notifier

pytestmark = linux


@pytest.fixture
def manager(request, monkeypatch):
    with listening(abstract=getattr(request, "param", "") == "abstract") as manager:
        for name, value in manager.variables(watchdog_s=3600).items():
            monkeypatch.setenv(name, value)
        yield manager


@pytest.mark.parametrize("manager", ["path", "abstract"], indirect=True)
def test_a_whole_life_is_reported_in_order(manager):
    with Notifier() as notifier:
        assert manager.next() == "WATCHDOG=1"
        notifier.ready()
        notifier.status("At 1650 cm⁻¹")
    assert manager.received() == ["READY=1", "STATUS=At 1650 cm⁻¹", "STOPPING=1"]


def test_a_status_stays_one_assignment_that_fits(manager):
    Notifier().status("a\nREADY=1\0" + "🔬" * 5000)
    (message,) = manager.received()
    assert message.startswith(r"STATUS=a\nREADY=1\x00🔬")
    assert len(message.encode()) < 4096


def test_the_watchdog_is_fed_only_while_every_worker_advances(manager, caplog):
    clock = SimpleNamespace(now_s=0)
    notifier = Notifier(lambda: clock.now_s)

    def fed_at(now_s):
        clock.now_s = now_s
        notifier.feed()
        return manager.received() == ["WATCHDOG=1"]

    with notifier.worker("the queue", 100), notifier.worker("the job", 10) as beat:
        assert fed_at(10)
        assert not fed_at(11)
        assert not fed_at(95)
        beat()
        assert fed_at(96)
        assert not fed_at(101)
    assert fed_at(1000)
    assert [message.split(".")[0] for message in caplog.messages] == [
        "No progress in the job for 11 s",
        "No progress in the queue for 101 s",
    ]


def test_pings_come_at_half_the_timeout_and_a_miss_is_soon_made_up(manager, monkeypatch):
    clock, waits_s = SimpleNamespace(now_s=0), []
    notifier = Notifier(lambda: clock.now_s)

    def wait(duration_s):
        waits_s.append(duration_s)
        clock.now_s += duration_s
        if len(waits_s) == 3:
            beat()
        return len(waits_s) == 4

    monkeypatch.setattr(notifier._stopping, "wait", wait)
    with notifier.worker("the job", 1000) as beat, notifier:
        pass
    assert waits_s == [1800, 180, 180, 1800]
    assert manager.received() == ["WATCHDOG=1", "WATCHDOG=1", "STOPPING=1"]


def test_another_process_watchdog_is_not_fed(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_PID", str(os.getppid()))
    with Notifier():
        pass
    assert manager.received() == ["STOPPING=1"]


def test_children_do_not_inherit_the_variables(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    with Notifier():
        inherited = subprocess.check_output(["env"], text=True)
    assert "NOTIFY_SOCKET=" not in inherited
    assert "WATCHDOG_" not in inherited


def test_without_a_socket_it_does_nothing(manager, monkeypatch, caplog):
    monkeypatch.delenv("NOTIFY_SOCKET")
    with Notifier() as notifier, notifier.worker("the job", 1) as beat:
        beat()
        notifier.ready()
    assert manager.received() == caplog.messages == []


def test_a_manager_that_does_not_read_holds_nothing_up(manager, caplog):
    notifier = Notifier()
    while not caplog.messages:
        notifier.ready()
    assert caplog.messages[0].startswith("systemd was not told READY=1")


def test_the_watchdogs_signal_logs_where_the_process_stood(manager):
    script = """
import os, resource
from kayser.daemon.notify import Notifier
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def stuck_here(): os.abort()
with Notifier(): stuck_here()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == -signal.SIGABRT
    assert "in stuck_here" in ended.stderr
