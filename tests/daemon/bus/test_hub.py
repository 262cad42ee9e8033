import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import zmq
from bus_support import filled_with, slide, status
from service_support import until

import kayser
from kayser.daemon.bus.hub import Hub
from kayser.errors import DaemonError
from kayser.protocol.keys import connect, stored_keys
from kayser.protocol.line import Line
from kayser.protocol.messages import (
    MAX_BROADCAST_BYTES,
    PAGE_BYTES,
    QUEUED_UPDATES,
    Broadcast,
    MapUpdate,
    SnapshotRequest,
    State,
)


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


def test_a_subscriber_that_has_a_map_hears_the_farewell_however_slow_its_feed(monkeypatch):
    def late_feed(client, address):
        feed = client._line.connect(zmq.SUB, address, "updates")
        poll, turns = feed.poll, count()

        def subscribe_at_the_second_wait(timeout_ms):
            if timeout_ms and next(turns) == 1:
                feed.subscribe(b"")
            return poll(timeout_ms)

        return SimpleNamespace(
            poll=subscribe_at_the_second_wait, recv_multipart=feed.recv_multipart, close=feed.close
        )

    monkeypatch.setattr(kayser.Client, "_feed", late_feed)
    with ThreadPoolExecutor(1) as thread:
        with Hub() as hub:
            hub.publish(filled_with(0))
            feed = (client := kayser.Client()).subscribe()
            next(feed)
            hub.publish(filled_with(1))
            rest = thread.submit(list, feed)
        with client:
            assert rest.result()[-1].labels[0, 0] == 1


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


def test_a_client_keeps_no_socket_that_knocks_at_a_dead_daemons_port():
    with Hub():
        client = kayser.Client(timeout_s=0.5)
        client.maps()
        ((_, kept),) = client._line._idle
    with client, Hub():
        client.maps()
        assert kept.closed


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
    (home / "keys").mkdir(0o755)  # as if restored from a backup
    stored_keys("local")
    assert stat.S_IMODE((home / "keys").stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "keys/local.json").stat().st_mode) == 0o600


def test_fifty_subscribers_of_whom_ten_stall_all_end_with_the_right_map():
    joined, released = threading.Barrier(51), threading.Event()
    first, (last, labels) = slide(4, 100)[0], slide(4, 100, seed=1)

    def follow(stalls):
        with kayser.Client(timeout_s=60) as client:
            feed = client.subscribe()
            next(feed)
            joined.wait()
            if stalls:
                released.wait()
            return next(live for live in feed if live.final).labels

    with Hub() as hub, ThreadPoolExecutor(50) as threads:
        hub.publish(first)
        following = [threads.submit(follow, number < 10) for number in range(50)]
        try:
            joined.wait(60)
            for update in (first,) * 20 + (last,):
                for tile in update.tiles:
                    hub.publish(MapUpdate("run", tiles=(tile,)))
            hub.publish(MapUpdate("run", status=status(State.FINISHED)))
            assert all((each.result() == labels).all() for each in following[10:])
        finally:
            released.set()
        assert all((each.result() == labels).all() for each in following[:10])


def test_little_is_queued_for_a_stalled_subscriber():
    with Hub() as hub:
        address, keys = hub.address, stored_keys("local")
        options = {"subscribe": b"", "rcvhwm": 1, "rcvbuf": 4096}
        context = zmq.Context.instance()
        with connect(
            context, zmq.SUB, address.updates, address.server_key, keys, **options
        ) as feed:
            feed.recv()
            hub.publish(slide(4, 400)[0])
            for _ in range(1000):
                hub.publish(filled_with(1))
            sizes = []
            while msgspec.msgpack.decode(frame := feed.recv(), type=Broadcast).sequence <= 1000:
                sizes.append(len(frame))
    assert max(sizes) <= MAX_BROADCAST_BYTES
    assert len(sizes) < 4 * QUEUED_UPDATES  # the system's own buffers hold some more


@pytest.fixture
def replies(monkeypatch):
    """The size of each that a client gets."""

    def request(*arguments):
        sizes.append(len(reply := real(*arguments)))
        return reply

    real, sizes = Line.request, []
    monkeypatch.setattr(Line, "request", request)
    return sizes


def test_a_slide_of_100_fields_comes_coarse_in_under_2_mb_and_then_by_pages(replies):
    update, labels = slide(10, 480)
    with Hub() as hub, kayser.Client() as client:
        hub.publish(update)
        feed = client.subscribe(overview=True)
        coarse = next(feed)
        assert (coarse.coarse, sum(replies) < 1.1e6) == (True, True)
        assert (coarse.labels == labels[::5, ::5].repeat(5, 0).repeat(5, 1)).all()
        replies.clear()
        whole = next(feed)
        assert not whole.coarse
        assert (whole.labels == labels).all()
        assert max(replies) < PAGE_BYTES + 2 * 480**2

        replies.clear()
        hub.publish(
            MapUpdate("run", tiles=slide(10, 480, seed=1)[0].tiles[:3])
        )  # too large to send
        assert (next(feed).labels != labels).any(axis=0).sum() == 3 * 480
        assert sum(replies) < 4 * 480**2


def test_a_subscriber_hears_of_runs_that_come_and_go():
    heard = []
    with ThreadPoolExecutor(1) as thread, Hub() as hub, kayser.Client() as client:
        following = thread.submit(list, client.subscribe(on_runs=heard.append))
        for update in (filled_with(1), MapUpdate("run", reset=True)):
            before = len(until(lambda: heard))
            hub.publish(update)
            until(lambda: len(heard) > before)  # noqa: B023
        assert (heard, client.current) == ([[], ["run"], []], {})
        client.close()
        with pytest.raises(DaemonError, match="closed"):
            following.result()


def test_a_private_daemon_keeps_every_map_and_is_found_only_by_name():
    with Hub() as public, Hub(private=True) as private:
        for number in range(20):
            private.publish(MapUpdate(str(number), status=status(State.FINISHED)))
        with kayser.Client() as newest, kayser.Client(private.address.daemon) as named:
            assert (newest.address, len(named.maps())) == (public.address, 20)
