"""Too many messages and connections, and replies that a client cannot use."""

import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import filelock
import msgspec
import pytest
import zmq
from bus_support import filled_with, knocking, status
from msgspec.structs import replace
from service_support import until

import kayser
from kayser.daemon.bus.hub import Hub
from kayser.errors import DaemonError
from kayser.protocol import turnstile
from kayser.protocol.keys import stored_keys
from kayser.protocol.line import Line
from kayser.protocol.messages import MapUpdate, Snapshot, SnapshotRequest, TileCodes
from kayser.protocol.service import MAX_REQUEST_BYTES, Answer, Steer
from kayser.tile import Window

encode, decode = msgspec.msgpack.encode, msgspec.msgpack.decode


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr("kayser.daemon.bus.hub._TICK_S", 0.01)
    with Hub() as hub:
        hub.publish(filled_with(1))
        yield hub


def bare(hub, kind=zmq.DEALER, endpoint="queries"):
    place = getattr(hub.address, endpoint)
    return knocking(kind, place, hub.address.server_key, stored_keys("local"))


def test_a_connection_past_the_rate_is_refused_and_a_client_waits(hub, monkeypatch):
    def ask(line):
        line.send(encode(SnapshotRequest(since=9)))
        return decode(line.recv())

    clock_s = [0.0]
    monkeypatch.setattr(turnstile, "MAX_REQUESTS_PER_S", 2)
    hub._turnstile = turnstile.Turnstile(lambda: sum(clock_s))
    with bare(hub) as (eager, _), bare(hub) as (other, _):
        assert [ask(eager)["reply"] for _ in range(2)] == ["snapshot"] * 2
        clock_s.append(0.25)
        refusal = ask(eager)
        assert ("2 requests a second" in refusal["cause"], refusal["retry_s"]) == (True, 0.75)
        assert ask(other)["reply"] == "snapshot"
    monkeypatch.setattr(
        "kayser.protocol.service_client.time", SimpleNamespace(sleep=clock_s.append)
    )
    with kayser.Client(timeout_s=60) as client:
        assert all(client.maps() for _ in range(5))
    assert sum(clock_s) >= 1


def test_a_question_of_the_very_limit_is_read_and_one_of_two_frames_is_not(hub):
    with bare(hub) as (line, _):
        line.send(bytes(MAX_REQUEST_BYTES))
        assert "not a question" in decode(line.recv())["cause"]
        line.send_multipart([encode(SnapshotRequest())] * 2)
        (reply,) = line.recv_multipart()
        assert "2 frames" in decode(reply)["cause"]


def test_only_so_many_steering_commands_wait(hub, monkeypatch):
    done = threading.Event()
    monkeypatch.setattr("kayser.daemon.bus.desk.MAX_STEERS", 2)
    hub.on_command(Steer, lambda command: done.wait(60) and Answer())
    with kayser.Client(timeout_s=60) as client, ThreadPoolExecutor(3) as threads:
        sent = [threads.submit(client.pause) for _ in range(3)]
        (refused,) = until(lambda: [each for each in sent if each.done()])
        done.set()
    assert "busy with 2" in str(refused.exception())


def test_a_client_that_is_stopped_while_it_seeks_bars_no_other(hub, home, monkeypatch):
    monkeypatch.setattr("kayser.protocol.discovery._SEARCH_S", 0.01)
    with filelock.FileLock(home / "daemons/search.lock"), kayser.Client(timeout_s=60) as client:
        assert client.maps()


def test_a_long_subscription_ends_its_connection(hub):
    with bare(hub, zmq.XSUB, "updates") as (line, outcome):
        assert outcome() == "admitted"
        line.send(b"\1" + bytes(2000))
        assert outcome() == "cut"


def test_a_connection_that_shows_no_key_is_ended(monkeypatch):
    monkeypatch.setattr("kayser.protocol.keys.HANDSHAKE_LIMIT_S", 0.02)
    with Hub() as hub:
        place = "127.0.0.1", int(hub.address.control.rpartition(":")[2])
        with socket.create_connection(place, 20) as idle, idle.makefile("rb") as stream:
            assert len(stream.read()) <= 64  # the greeting at most


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on open files")
def test_a_daemon_takes_all_the_open_files_that_it_may():
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most - 1, most))
    with Hub():
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (most, most)


def test_a_reply_that_cannot_be_used_is_a_daemon_error(hub, monkeypatch):
    empty = Snapshot(hub.address.daemon, 1, [])
    short = MapUpdate("run", status=status(), tiles=(TileCodes(1, Window(0, 0, 2, 2), b"abc"),))
    pages = [replace(empty, runs=("run",)), replace(empty, more=1), replace(empty, maps=[short])]
    with kayser.Client(timeout_s=60) as client:
        for reply in (b"", b"\x81\xa5reply\xa1\xff", *map(encode, pages)):
            monkeypatch.setattr(Line, "request", lambda *arguments, reply=reply: reply)
            with pytest.raises(DaemonError, match="not understood"):
                client.maps()
