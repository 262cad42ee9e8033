"""Who is answered over HTTP, and what `kayser view` takes."""

import gzip
import http.client
import json
import socket
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue
from urllib.parse import urlsplit

import pytest
from bus_support import granted
from click.testing import CliRunner
from support import AXIS, envi_files, simulated_section, write_files
from viewer_maps import random_labels, update_of
from viewer_support import PATIENCE_S, viewing

from kayser.cli.view import view
from kayser.daemon.bus.hub import Hub
from kayser.daemon.inquiry.link import Inquiry
from kayser.protocol.access import Keyring
from kayser.protocol.service import Answer, Steer
from kayser.protocol.turnstile import Turnstile
from kayser.viewer import gateway
from kayser.viewer.gateway import MAX_COMMAND_JSON_BYTES, MAX_QUESTION_JSON_BYTES, MAX_SQUARES
from kayser.viewer.server import QUESTIONS_AT_ONCE, Viewer

PAUSE = {"request": "steer", "action": "pause", "id": "1"}
PIXEL = {"request": "pixel", "run": "run", "row": 0, "column": 0}
SQUARES = {
    "run": "run",
    "layer": {"kind": "clusters"},
    "squares": [{"step": 1, "row": 0, "column": 0}],
}
ROUTES = {
    "/api/state": None,
    "/api/squares": SQUARES,
    "/api/ask": {"request": "status"},
    "/api/command": PAUSE,
}


def call(url, path, body=None, **headers):
    """The status and the content. A header that is None is left out."""
    address = urlsplit(url)
    headers = {"Authorization": f"Bearer {address.fragment}"} | headers
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value}
    content = json.dumps(body) if isinstance(body, dict) else body
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request("GET" if body is None else "POST", path, content, headers)
        with connection.getresponse() as reply:
            assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
            unpack = gzip.decompress if reply.headers["Content-Encoding"] else bytes
            return reply.status, unpack(reply.read()).decode(errors="replace")


def state_when(url, wanted):
    revision = -1
    while True:
        reply = json.loads(call(url, f"/api/state?after={revision}")[1])
        if wanted(reply["parts"]):
            return reply
        revision = reply["revision"]


@pytest.fixture
def steered():
    """A daemon with a map, and the commands that reach it."""
    heard = []
    with Hub() as hub:
        hub.on_command(Steer, lambda steer: heard.append(steer.action) or Answer())
        hub.publish(update_of(random_labels(4, 4), (4, 4)))
        yield heard


def test_only_the_viewers_own_page_with_its_token_is_answered(steered):
    with viewing() as url:
        address = urlsplit(url)
        state_when(url, lambda parts: parts["run"])
        assert address.hostname == "127.0.0.1"
        for path, body in ROUTES.items():
            for token in (None, "Bearer wröng", f"Bearer {address.fragment[:-1]}"):
                assert call(url, path, body, Authorization=token)[0] == 401
            for origin in ("http://example.org", "null", f"http://127.0.0.1:{address.port + 1}"):
                assert call(url, path, body, Origin=origin)[0] == 403
            assert call(url, path, body, Host=f"example.org:{address.port}")[0] == 403
        assert call(url, "/", Host="example.org")[0] == 403
        assert call(url, "/../gateway.py")[0] == call(url, "/__init__.py")[0] == 404
        assert steered == []

        assert call(url, "/", Authorization=None)[0] == 200
        assert call(url, "/api/squares", SQUARES)[0] == 200
        assert call(url, "/api/command", PAUSE, Origin=f"http://{address.netloc}")[0] == 200
        assert steered == ["pause"]


def test_what_is_oversized_or_malformed_is_refused_in_words(steered):
    limits = dict.fromkeys(["/api/ask", "/api/squares"], MAX_QUESTION_JSON_BYTES)
    with viewing() as url:
        for path, limit in (limits | {"/api/command": MAX_COMMAND_JSON_BYTES}).items():
            status, cause = call(url, path, b"", Content_Length=str(limit + 1))
            assert (status, f"limit is {limit >> 10} KiB" in cause) == (413, True)
            for body in (b"", b"\xff", b"[" * 100_000, b'{"request": "format"}'):
                assert call(url, path, body)[0] == 400
        assert call(url, "/api/ask", PAUSE)[0] == 400
        assert call(url, "/api/ask", PIXEL | {"row": 10**30})[0] == 400
        assert call(url, "/api/ask", b"{}", Content_Encoding="gzip")[0] == 400
        crowded = SQUARES | {"squares": SQUARES["squares"] * (MAX_SQUARES + 1)}
        assert f"<= {MAX_SQUARES}" in call(url, "/api/squares", crowded)[1]
        assert call(url, "/api/ask", {"request": "status"}) == (409, "This daemon has no queue.")
        assert call(url, "/api/squares", SQUARES | {"run": "another"})[0] == 409
    assert steered == []


def test_too_many_requests_are_refused_by_route_and_a_broken_one_is_not_logged(
    steered, monkeypatch, caplog
):
    monkeypatch.setattr("kayser.protocol.turnstile.MAX_REQUESTS_PER_S", 5)
    monkeypatch.setattr(gateway, "Turnstile", lambda: Turnstile(lambda: 0))
    monkeypatch.setattr(gateway, "MAX_OPEN_QUESTIONS", 0)
    with viewing() as url:
        assert {call(url, "/api/state", Authorization=None)[0] for _ in range(6)} == {401}
        assert [call(url, "/api/state")[0] for _ in range(6)] == [200] * 5 + [429]
        assert "busy with 0" in call(url, "/api/ask", PIXEL)[1]
        assert call(url, "/api/command", PAUSE)[0] == 200
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as link:
            link.sendall(b"GET / HTTP/1.1\r\nAuthorization: Bearer secret\0\r\n\r\n")
            assert b" 400 " in link.recv(100)
    assert "secret" not in caplog.text


def test_of_the_state_only_what_a_page_lacks_is_sent(steered):
    with viewing() as url:
        tags = state_when(url, lambda parts: parts["run"] and not parts["coarse"])["tags"]
        held = ",".join(tag for name, tag in tags.items() if name != "status")
        assert list(json.loads(call(url, f"/api/state?held={held}")[1])["parts"]) == ["status"]


def test_a_watcher_cannot_control_and_a_revoked_key_loses_its_map(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.daemon.bus.porch.REFUSING_S", PATIENCE_S)
    heard, key = [], granted(tmp_path, "office")
    with Hub() as hub, viewing(watch_only=True) as local, viewing(key=key) as remote:
        hub.on_command(Steer, heard.append)
        hub.publish(update_of(random_labels(4, 4), (4, 4)))
        for url, refusal in [(local, 403), (remote, 409)]:
            assert not state_when(url, lambda parts: parts["run"])["parts"]["mayControl"]
            status, cause = call(url, "/api/command", PAUSE)
            assert (status, "watch" in cause) == (refusal, True)
        assert heard == []

        Keyring().revoke("office")  # the last, after which no port need stay open
        parts = state_when(remote, lambda parts: "revoked" in parts["trouble"])["parts"]
        assert (parts["run"], parts["connected"]) == (None, False)
        assert call(remote, "/api/squares", SQUARES)[0] == 409


def test_a_pause_passes_questions_that_take_long(steered, monkeypatch):
    def never_answer(*request):
        asked.put(request)
        return Future()

    asked = SimpleQueue()
    monkeypatch.setattr(Inquiry, "submit", never_answer)
    with ThreadPoolExecutor(QUESTIONS_AT_ONCE + 1) as threads, viewing() as url:
        for row in range(QUESTIONS_AT_ONCE):
            pixel = {"request": "pixel", "run": "run", "row": row, "column": 0}
            threads.submit(call, url, "/api/ask", pixel)
            asked.get()
        assert threads.submit(call, url, "/api/command", PAUSE).result(PATIENCE_S)[0] == 200
    assert steered == ["pause"]


def test_a_viewer_of_one_start_of_a_daemon_with_a_queue_ends_with_it():
    """As that of `demo --tma` must, when its terminal is closed."""
    with ThreadPoolExecutor(1) as thread:
        with Hub(service="scope") as hub:
            hub.publish(update_of(random_labels(4, 4), (4, 4)))
            viewer, ready = Viewer(daemon=hub.address.daemon), Future()
            serving = thread.submit(viewer.serve, ready.set_result, lambda: None)
            state_when(ready.result(), lambda parts: parts["run"] and not parts["coarse"])
        try:
            assert serving.result(PATIENCE_S) is None
        finally:
            viewer.stopping.set()


def test_view_analyses_a_file_and_writes_nothing_beside_it(tmp_path):
    files = envi_files(simulated_section(16, 20)[0], AXIS)
    folder = write_files(tmp_path / "vendor", files)
    command = ["view", folder / "cube.hdr", "--clusters", "3", "--no-browser"]
    with subprocess.Popen(
        [sys.executable, "-m", "kayser.cli", *command], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            parts = state_when(process.stdout.readline().strip(), lambda p: p["legend"])["parts"]
        finally:
            process.kill()
    assert (parts["status"]["rows"], len(parts["legend"])) == (16, 3)
    assert {path.name for path in folder.iterdir()} == set(files)


@pytest.mark.parametrize(
    "words", [["a.fsm", "--daemon", "lab"], ["--clusters", "3"], ["--signal", "percent"]]
)
def test_view_refuses_options_that_would_have_no_effect(words):
    result = CliRunner().invoke(view, words)
    assert (result.exit_code, "FILE or RUN" in result.output) == (2, True)
