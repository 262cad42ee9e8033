"""Who is admitted, from this machine and from another."""

import json
import socket
from functools import partial

import msgspec
import pytest
import zmq
from bus_support import elsewhere, filled_with, granted, knocking
from service_support import until

import kayser
from kayser.daemon.bus.desk import steer_scan
from kayser.daemon.bus.hub import EXCESS_ANSWERED_BYTES, Hub
from kayser.daemon.scan.control import Control
from kayser.errors import DaemonError, KayserError
from kayser.protocol.access import KeyRefusedError, Keyring, read_key_file
from kayser.protocol.keys import KeyPair, stored_keys
from kayser.protocol.messages import SnapshotRequest
from kayser.protocol.service import MAX_COMMAND_BYTES, MAX_REQUEST_BYTES, ServiceStatus, Steer

KINDS = {"updates": zmq.SUB, "queries": zmq.DEALER, "control": zmq.DEALER}
PAUSE = msgspec.msgpack.encode(Steer(id="a", action="pause"))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name in ("_TICK_S", "_TEND_S"):
        monkeypatch.setattr(f"kayser.daemon.bus.hub.{name}", 0.02)
    monkeypatch.setattr("kayser.protocol.client._SILENCE_S", 0.1)
    monkeypatch.setattr("kayser.protocol.line._RESEND_S", 0.1)


@pytest.fixture
def visit(monkeypatch, tmp_path):
    def visit(key, daemon=None):
        with elsewhere(monkeypatch, tmp_path):
            return kayser.Client(daemon, key, timeout_s=60)

    return visit


def pair(file):
    return KeyPair((key := read_key_file(file)).public, key.secret)


def at(hub, endpoint, keys, outside=True):
    port = hub.address.port + list(KINDS).index(endpoint)
    place = f"tcp://127.0.0.1:{port}" if outside else getattr(hub.address, endpoint)
    return knocking(KINDS[endpoint], place, hub.address.server_key, keys)


def is_free(port):
    try:
        with socket.create_server(("127.0.0.1", port)):
            return True
    except OSError:
        return False


def test_ports_open_with_the_first_key_and_close_with_the_last(tmp_path, visit, monkeypatch):
    monkeypatch.setattr("kayser.daemon.bus.porch.REFUSING_S", 0.3)
    with Hub() as hub:
        hub.publish(filled_with(3))
        assert all(getattr(hub.address, name).startswith("tcp://127.0.0.1:") for name in KINDS)
        assert not hub.address.port
        with visit(granted(tmp_path, "laptop")) as client:
            assert (client.maps()[0].labels == 3).all()
        ports = Keyring().read().ports
        assert [is_free(port) for port in ports[:4]] == [False, False, False, True]
        Keyring().revoke("laptop")
        until(lambda: all(map(is_free, ports)) and not hub.address.port)


def test_each_socket_admits_only_its_own_keys(tmp_path):
    keys = {
        "stranger": KeyPair.new(),
        "watcher": pair(granted(tmp_path, "watcher")),
        "controller": pair(granted(tmp_path, "controller", control=True)),
        **{name: stored_keys(name) for name in ("local", "control")},
    }
    admitted = {}
    with Hub() as hub:
        for endpoint in KINDS:
            for outside in (False, True):
                for name in keys:
                    with at(hub, endpoint, keys[name], outside) as (_, outcome):
                        if outcome() == "admitted":
                            admitted.setdefault((endpoint, outside), []).append(name)
    assert admitted == {
        ("updates", False): ["local"],
        ("queries", False): ["local"],
        ("control", False): ["control"],
        ("updates", True): ["watcher", "controller"],
        ("queries", True): ["watcher", "controller"],
        ("control", True): ["controller"],
    }


def test_a_client_with_no_key_at_all_is_cut_off(tmp_path):
    granted(tmp_path, "laptop")
    with Hub() as hub:
        for place in (hub.address.updates, f"tcp://127.0.0.1:{hub.address.port}"):
            with (
                zmq.Context.instance().socket(zmq.SUB) as plain,
                plain.get_monitor_socket(
                    zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
                ) as events,
            ):
                plain.linger, plain.subscribe = 0, b""
                plain.connect(place)
                outcome = int.from_bytes(events.recv_multipart()[0][:2], "little")
                plain.disable_monitor()
                assert (outcome, plain.poll(0)) == (zmq.EVENT_DISCONNECTED, 0)


def test_a_watcher_cannot_control_by_any_way_and_a_controller_can(tmp_path, visit):
    watching, controlling = granted(tmp_path, "a"), granted(tmp_path, "b", control=True)
    with Hub() as hub, visit(watching) as watcher, visit(controlling) as controller:
        hub.on_command(Steer, partial(steer_scan, control := Control()))
        assert (watcher.may_control, controller.may_control) == (False, True)
        with pytest.raises(KayserError, match="may only watch"):
            watcher.pause()
        with at(hub, "queries", pair(watching)) as (bare, _):
            bare.send(PAUSE)
            assert "control right" in msgspec.msgpack.decode(bare.recv())["cause"]
        assert control.phase == "running"
        controller.pause()
        assert control.phase == "pausing"


def test_revoking_in_mid_scan_cuts_that_key_and_the_others_go_on(tmp_path, visit):
    leaving, staying = granted(tmp_path, "a", control=True), granted(tmp_path, "b", control=True)
    with (
        Hub() as hub,
        visit(leaving) as revoked,
        visit(staying) as other,
        at(hub, "updates", pair(leaving)) as (_, updates),
        at(hub, "queries", pair(leaving)) as (_, queries),
        at(hub, "control", pair(leaving)) as (_, control),
    ):
        hub.publish(filled_with(1))
        feeds = revoked.subscribe(), other.subscribe()
        assert [next(feed).labels[0, 0] for feed in feeds] == [1, 1]
        assert {updates(), queries(), control()} == {"admitted"}
        Keyring().revoke("A")
        assert {updates(), queries(), control()} == {"cut"}
        hub.publish(filled_with(2))
        assert next(feeds[1]).labels[0, 0] == 2
        with pytest.raises(KeyRefusedError, match="revoked"):
            next(feeds[0])
        assert revoked.current["run"].labels[0, 0] == 1
        with pytest.raises(KeyRefusedError):
            visit(leaving)


def test_a_revoked_key_is_refused_at_once_even_before_its_connection_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.daemon.bus.hub._TEND_S", 600)
    keys = pair(granted(tmp_path, "a", control=True))
    with Hub() as hub, at(hub, "queries", keys) as queries, at(hub, "control", keys) as commands:
        hub.on_command(Steer, partial(steer_scan, control := Control()))
        assert {queries[1](), commands[1]()} == {"admitted"}
        Keyring().revoke("a")
        for (bare, _), message in [
            (queries, msgspec.msgpack.encode(SnapshotRequest())),
            (commands, PAUSE),
        ]:
            bare.send(message)
            assert "revoked" in msgspec.msgpack.decode(bare.recv())["cause"]
    assert control.phase == "running"


def test_a_damaged_list_of_keys_admits_nobody_and_stops_no_daemon(tmp_path):
    keys = pair(granted(tmp_path, "a"))
    with Hub() as hub, at(hub, "updates", keys) as (_, outcome), kayser.Client() as local:
        assert outcome() == "admitted"
        Keyring().path.write_bytes(b"\xff{")
        assert (outcome(), local.maps()) == ("cut", [])


@pytest.mark.parametrize(
    ("endpoint", "limit"), [("queries", MAX_REQUEST_BYTES), ("control", MAX_COMMAND_BYTES)]
)
def test_an_oversized_message_is_refused_and_a_far_larger_one_is_cut_off(
    tmp_path, visit, endpoint, limit
):
    file = granted(tmp_path, "a", control=True)
    with Hub() as hub, visit(file) as client, at(hub, endpoint, pair(file)) as (bare, outcome):
        assert outcome() == "admitted"
        bare.send(bytes(limit + 1), copy=False)
        assert "may hold" in msgspec.msgpack.decode(bare.recv())["cause"]
        bare.send(bytes(limit + EXCESS_ANSWERED_BYTES), copy=False)
        assert (outcome(), bare.poll(0), client.maps()) == ("cut", 0, [])


def test_another_machine_finds_a_served_daemon_again_after_a_restart(tmp_path, visit):
    file = granted(tmp_path, "a")
    with Hub(service="scope") as hub:
        hub.publish(filled_with(1))
        hub.publish(filled_with(1))
        client = visit(file)
        feed = client.subscribe()
        next(feed)
        hub._stopping.set()  # as in a crash, it says no farewell
        hub._thread.join()
    with client, Hub(service="scope") as hub, Hub():
        hub.publish(filled_with(2))
        hub.status = ServiceStatus(instrument="", jobs=(), watches=())
        with pytest.raises(DaemonError, match="restarted"):
            next(feed)
        assert next(client.subscribe()).labels[0, 0] == 2
        assert client.status() == hub.status


def test_three_daemons_share_the_ports_and_a_fourth_waits_its_turn(tmp_path, visit, caplog):
    file, first = granted(tmp_path, "a"), Hub()
    with Hub() as second, Hub(private=True) as private, Hub(), Hub() as fourth:
        with first, visit(file, second.address.daemon) as client:
            second.publish(filled_with(2))
            assert client.maps()[0].labels[0, 0] == 2
            problems = Keyring().problems()
            assert [name for name in problems if problems[name]] == [fourth.address.daemon]
        until(lambda: fourth.address.port)
        with visit(file) as client:
            assert client.address.daemon == fourth.address.daemon
        assert not private.address.port
    assert caplog.text.count("cannot reach this daemon") == 1


def test_a_first_port_that_is_taken_is_named_and_taken_once_free(tmp_path):
    port = read_key_file(granted(tmp_path, "a")).port
    with socket.create_server(("127.0.0.1", port)) as squatter, Hub() as hub:
        assert f"Port {port} is taken" in Keyring().problems()[hub.address.daemon]
        squatter.close()
        until(lambda: not any(Keyring().problems().values()))


def test_a_key_for_another_pc_gets_no_answer_and_says_where_to_look(tmp_path):
    file = granted(tmp_path, "a")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"server_key": KeyPair.new().public}))
    with Hub(), pytest.raises(DaemonError, match=r"answers at 127\.0\.0\.1.*kayser keys list"):
        kayser.Client(key=file, timeout_s=0)
