"""Malformed, oversized and too many messages, sent to a daemon and its viewer during a job."""

import re
import time
from contextlib import suppress
from unittest import mock

import msgspec
import zmq
from bus_support import knocking
from night_support import SMALL_TMA
from pest import ROUTES, Pest, listeners
from scenes import assert_same_result, night, undisturbed
from zmq.utils.monitor import recv_monitor_message

from kayser.daemon.bus.hub import EXCESS_ANSWERED_BYTES
from kayser.protocol.keys import KeyPair, connect, stored_keys
from kayser.protocol.messages import SnapshotRequest
from kayser.protocol.service import MAX_COMMAND_BYTES, MAX_REQUEST_BYTES
from kayser.protocol.turnstile import MAX_REQUESTS_PER_S
from kayser.viewer.gateway import MAX_COMMAND_JSON_BYTES, MAX_QUESTION_JSON_BYTES

USUAL_FILE_LIMIT = ("prlimit", "--nofile=1024:4096")


def refuses_what_is_too_large(pest, says):
    for endpoint, limit in [("queries", MAX_REQUEST_BYTES), ("control", MAX_COMMAND_BYTES)]:
        with pest.line(endpoint) as line:
            line.send(bytes(limit + 1), copy=False)
            cause = msgspec.msgpack.decode(line.recv())["cause"]
            says(cause, happened="may hold", kept="Nothing was done", to_do="smaller|less")
            line.send(b"\xc1")
            cause = msgspec.msgpack.decode(line.recv())["cause"]
            says(cause, happened="is not a", kept="Nothing was done", to_do="Correct it")
        keys = stored_keys("control" if endpoint == "control" else "local")
        place = getattr(pest.address, endpoint)
        with knocking(zmq.DEALER, place, pest.address.server_key, keys) as (line, outcome):
            assert outcome() == "admitted"
            line.send(bytes(limit + EXCESS_ANSWERED_BYTES), copy=False)
            assert outcome() == "cut"
    for path in ROUTES:
        limit = MAX_COMMAND_JSON_BYTES if "command" in path else MAX_QUESTION_JSON_BYTES
        status, cause = pest.call(path, b"", **{"Content-Length": str(limit + 1)})
        assert status == 413
        says(cause, happened="the limit is", kept="Nothing was done", to_do="Send less")


def refuses_other_keys(pest):
    endings = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED
    for _, port in listeners(pest.daemon):
        place, server_key = f"tcp://127.0.0.1:{port}", pest.address.server_key
        context, stranger = zmq.Context.instance(), KeyPair.new()
        with (
            connect(context, zmq.DEALER, "", server_key, stranger, reconnect_ivl=-1) as line,
            line.get_monitor_socket(endings | zmq.EVENT_HANDSHAKE_SUCCEEDED) as events,
        ):
            line.connect(place)
            event = recv_monitor_message(events)["event"]
            line.disable_monitor()
        assert event & endings


def shuts_out_other_users(scene, pest):
    """No key, token or patient is in a command line, a log, or a file that others can open."""
    secrets = [stored_keys(name).secret for name in ("daemon", "local", "control")]
    secrets += [pest.url.fragment, *(core.patient for core in SMALL_TMA.cores)]
    private = re.compile("|".join(map(re.escape, secrets)).encode())
    for process in (pest.daemon, pest.viewer):
        assert {host for host, _ in listeners(process)} == {"0100007F"}
        assert not private.search(" ".join(process.family().values()).encode())
    assert not private.search(pest.daemon.said.encode())
    holders = []
    for path in (*scene.home.rglob("*"), *scene.runs.rglob("*")):
        with suppress(FileNotFoundError, IsADirectoryError):
            if private.search(bytes(path) + path.read_bytes()):
                holders.append(path.name)
                assert not path.stat().st_mode & 0o077, path
    assert {"control.json", "sheet.csv", "identities.jsonl", "report.html"} <= set(holders)


def floods(pest, says):
    """A slow machine may never reach the rate, so the ordinary suite tests that it is kept."""
    with pest.line("queries") as line, pest.http_link() as link:
        for _ in range(3 * MAX_REQUESTS_PER_S):
            line.send(msgspec.msgpack.encode(SnapshotRequest(since=2**62)))
            if cause := msgspec.msgpack.decode(line.recv()).get("cause"):
                says(cause, happened="requests a second", kept="Nothing", to_do="Ask again")
        for _ in range(3 * MAX_REQUESTS_PER_S):
            if (reply := pest.call("/api/state", link=link))[0] != 200:
                says(reply[1], happened="requests a second", kept="Nothing", to_do="Ask again")


def slowed(bench, frame_s):
    """So that the job lasts while it is pestered."""
    frame = bench.bolometer_frame
    return mock.patch.object(bench, "bolometer_frame", lambda *a: time.sleep(frame_s) or frame(*a))


def test_a_job_goes_on_unharmed(tmp_path, rng, scale, says, record_property):
    calm = undisturbed(night, tmp_path / "calm")
    with night(tmp_path / "pestered") as scene:
        scene.submit(daemon := scene.start(before=USUAL_FILE_LIMIT))
        viewer = scene.kayser("view", "--no-browser", before=USUAL_FILE_LIMIT)
        url = viewer.wait_for(lambda: viewer.said.strip())
        daemon.wait_for(lambda: daemon.announced)
        pest = Pest(rng, scene, daemon, viewer, url)

        def ended():
            return scene.status(daemon).jobs[0].ended

        during_the_job = 0
        with slowed(scene.virtual.bench, scale(0.2, short=0.05)):
            with pest.crowding():
                before = len(daemon.announced)
                daemon.wait_for(lambda: len(daemon.announced) > before or ended())
                assert pest.call("/api/state")[0] == 200
            pest.look()
            refuses_other_keys(pest)
            for _ in range(scale(200, short=5)):
                pest.look()
                pest.pester_as_a_stranger(10)
                pest.pester_with_plans(10)
                pest.pester_sockets(25)
                pest.pester_viewer(10)
                during_the_job = during_the_job if ended() else pest.sent.total()
        refuses_what_is_too_large(pest, says)
        floods(pest, says)
        daemon.wait_for(ended)
        shuts_out_other_users(scene, pest)
        viewer.wait_for(lambda: pest.call("/api/state")[0] == 200)
        assert viewer.stop() == 0
        scene.finish(daemon)
        assert pest.faults == []
        assert viewer.said.strip() == url
        assert not re.search("Traceback|Unexpected|Warning", daemon.said), daemon.said
        assert_same_result(scene.run, calm)
    record_property("wrong messages", pest.sent.total())
    record_property("of them, while the job ran", during_the_job)
    record_property("by place", str(dict(pest.sent)))
