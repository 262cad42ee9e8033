import os
import stat
import threading

import msgspec
import numpy as np
import pytest
import zmq

import kayser
from kayser.daemon.hub import Hub
from kayser.errors import DaemonError
from kayser.protocol.keys import KeyPair, connect, stored_keys
from kayser.protocol.messages import MapUpdate, SnapshotRequest, State, Status, TileCodes
from kayser.tile import Window

SIDE = 400


def status(state=State.SCANNING):
    return Status(
        name="a", state=state, rows=SIDE, columns=SIDE, pixel_size_um=None, tiles_planned=None,
        tiles_stored=1, tiles_mapped=1, failed=(), message="", notes=(),
    )  # fmt: skip


def filled_with(label):
    tile = TileCodes(1, Window(0, 0, SIDE, SIDE), bytes(SIDE * SIDE))
    return MapUpdate("run", status=status(), tiles=(tile,), lookups={1: bytes([label])})


def test_a_late_joiner_gets_the_whole_map_and_then_each_change():
    with Hub() as hub, kayser.Client() as client:
        hub.publish(filled_with(3))
        feed = client.subscribe()
        assert (next(feed).labels == 3).all()
        hub.publish(MapUpdate("run", lookups={1: b"\x05"}))
        assert (next(feed).labels == 5).all()


def test_a_stalled_subscriber_holds_nothing_up_and_skips_to_the_present():
    with Hub() as hub, kayser.Client() as client:
        hub.publish(filled_with(0))
        feed = client.subscribe()
        next(feed)
        for _ in range(1000):
            hub.publish(filled_with(1))
        hub.publish(filled_with(2))
        skipped_to = next(n for n, live in enumerate(feed) if live.labels[0, 0] == 2)
        assert skipped_to < 100


def test_a_subscription_ends_with_the_daemon_and_has_the_last_map():
    seen, joined = [], threading.Event()

    def follow(client):
        with client:
            for live in client.subscribe():
                seen.append(live)
                joined.set()

    with Hub() as hub:
        hub.publish(filled_with(0))
        thread = threading.Thread(target=follow, args=[kayser.Client()])
        thread.start()
        joined.wait()
        for label in np.arange(300) % 7:
            hub.publish(filled_with(label))
    thread.join()
    assert seen[-1].labels[0, 0] == 299 % 7


def test_only_the_last_few_ended_maps_are_held():
    with Hub() as hub, kayser.Client() as client:
        hub.publish(MapUpdate("live", status=status()))
        for number in range(20):
            hub.publish(MapUpdate(str(number), status=status(State.FINISHED)))
        assert [live.run for live in client.maps()] == ["live", *map(str, range(12, 20))]


def test_daemons_coexist_and_a_dead_ones_file_is_cleared(home):
    with Hub() as first, Hub() as second:
        first.publish(MapUpdate("first", status=status()))
        second.publish(MapUpdate("second", status=status()))
        with kayser.Client() as newest, kayser.Client(first.address.daemon) as named:
            assert (newest.maps()[0].run, named.maps()[0].run) == ("second", "first")
    (home / "daemons/dead.json").write_bytes(msgspec.json.encode(first.address))
    with pytest.raises(DaemonError, match="No Kayser daemon"):
        kayser.Client(timeout_s=0)
    assert not list(home.glob("daemons/*.json"))


@pytest.mark.parametrize("endpoint", ["updates", "queries"])
def test_an_unknown_key_is_refused(endpoint):
    with Hub() as hub, zmq.Context() as context:
        address, kind = hub.address, zmq.SUB if endpoint == "updates" else zmq.DEALER
        assert getattr(address, endpoint).startswith("tcp://127.0.0.1:")
        with (
            context.socket(kind) as socket,
            socket.get_monitor_socket(
                zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_SUCCEEDED
            ) as events,
        ):
            stranger = KeyPair.new()
            socket.curve_serverkey = address.server_key.encode()
            socket.curve_publickey, socket.curve_secretkey = (
                stranger.public.encode(),
                stranger.secret.encode(),
            )
            socket.connect(getattr(address, endpoint))
            assert (
                int.from_bytes(events.recv_multipart()[0][:2], "little")
                == zmq.EVENT_HANDSHAKE_FAILED_AUTH
            )
            socket.disable_monitor()


def test_nonsense_is_refused_and_the_next_request_answered():
    with Hub() as hub, zmq.Context() as context:
        keys, address = stored_keys("local"), hub.address
        with connect(context, zmq.DEALER, address.queries, address.server_key, keys) as socket:
            for request in (b"", b"\xc1", b"\x91" * 3000, msgspec.msgpack.encode({"request": 1})):
                socket.send(request)
                assert "not a question" in msgspec.msgpack.decode(socket.recv())["cause"]
            socket.send(msgspec.msgpack.encode(SnapshotRequest()))
            assert msgspec.msgpack.decode(socket.recv())["maps"] == []


@pytest.mark.skipif(os.name != "posix", reason="Windows has no mode bits")
def test_keys_are_readable_by_their_owner_alone(home):
    stored_keys("local")
    assert stat.S_IMODE((home / "keys").stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "keys/local.json").stat().st_mode) == 0o600
