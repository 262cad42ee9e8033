"""What a broken script, or a stranger, might send to a daemon and its viewer."""

import gzip
import http.client
import json
import socket
import struct
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import msgspec
import zmq
from malformed import absurd, altered, damaged, plain
from scenes import PATIENCE_S
from teaching_support import AREAS, photograph, qupath

import kayser
from kayser.daemon.night.parcel import read_plan
from kayser.errors import KayserError
from kayser.processes import allow_many_connections
from kayser.protocol.discovery import DaemonsRequest
from kayser.protocol.keys import connect, stored_keys
from kayser.protocol.messages import OverviewRequest, SnapshotRequest
from kayser.protocol.questions import AskTree
from kayser.protocol.requests import Command, Question
from kayser.protocol.service import Steer, Submit
from kayser.protocol.teaching import AskTeaching
from kayser.viewer.gateway import _SquaresRequest

QUERY = Question | SnapshotRequest | OverviewRequest | DaemonsRequest
ROUTES = {"/api/squares": _SquaresRequest, "/api/ask": Question, "/api/command": Command}


def listeners(process):
    """The host, in the kernel's hexadecimal, and the port of each that it or a helper has."""
    own = set()
    for pid in (process.pid, *process.family()):
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    own.add(descriptor.readlink().name)
    tables = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
    rows = [row for row in map(str.split, tables.splitlines()) if row[3] == "0A"]
    places = [row[1].split(":") for row in rows if f"socket:[{row[9]}]" in own]
    return sorted((host, int(port, 16)) for host, port in places)


def would_act(message, decode):
    """Whether chance has made a proper command to the queue, which would rightly change the job."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        command = decode(message, type=Command)
        if isinstance(command, Steer):
            return command.job in (None, 1)
        return not getattr(command, "dry_run", True)
    return False


class Pest:
    """It sends only to ports that the daemon and the viewer which it is given listen on."""

    def __init__(self, rng, scene, daemon, viewer, url):
        self.rng, self.daemon, self.viewer, self.url = rng, daemon, viewer, urlsplit(url)
        self.parcel, self.photograph, self.present = plain(read_plan(scene.plan)), photograph(), {}
        self.run = str(next(iter(daemon.announced))[0])
        self.sent, self.faults = Counter(), []
        with kayser.Client(timeout_s=60) as client:
            self.address = client.address

    def look(self):
        """Learn the numbers that a request must quote, or it would be refused at the first step."""
        with kayser.Client(timeout_s=60) as client, suppress(KayserError):
            taught = client.ask(AskTeaching(run=self.run))
            self.present = {"revision": taught.revision, "pixels": taught.pixels}
            for name in ("photograph", "annotations"):
                if held := getattr(taught, name):
                    self.present[name] = held.number
            self.present["tree"] = client.ask(AskTree(run=self.run)).version

    def message(self, kind, codec):
        rng = self.rng
        parcel = self.parcel | {"plan": altered(rng, self.parcel["plan"])}
        shapes = json.dumps(altered(rng, json.loads(qupath(**AREAS))), default=repr).encode()
        file = rng.choice([self.photograph, damaged(rng, self.photograph), shapes])
        tree = absurd(
            rng, kind, run=self.run, id=rng.randbytes(8).hex(), dry_run=True, picture=False,
            parcel=msgspec.msgpack.encode(parcel), at="", cron="", file=file, **self.present,
        )  # fmt: skip
        message = codec.encode(altered(rng, tree) if rng.random() < 0.2 else tree)
        if codec is msgspec.json:
            message = message.replace(b"%d" % 2**53, b"9" * 30)
        if rng.random() < 0.2:
            message = damaged(rng, message)
        return self.message(kind, codec) if would_act(message, codec.decode) else message

    def line(self, endpoint, kind=zmq.DEALER):
        keys = stored_keys("control" if endpoint == "control" else "local")
        place, context = getattr(self.address, endpoint), zmq.Context.instance()
        options = {"reconnect_ivl": -1, "rcvtimeo": 1000 * PATIENCE_S, "sndtimeo": 10_000}
        return connect(context, kind, place, self.address.server_key, keys, **options)

    def pester_sockets(self, count):
        for endpoint, kind in [("queries", QUERY), ("control", Command)]:
            with self.line(endpoint) as line:
                for _ in range(count):
                    message = self.message(kind, msgspec.msgpack)
                    line.send_multipart([message] * (1 if self.rng.random() < 0.98 else 3))
                    self.note(endpoint, message, msgspec.msgpack.decode(line.recv()).get("cause"))
        with self.line("updates", zmq.XSUB) as line:
            for _ in range(count):
                line.send(self.rng.choice([b"", b"\0", b"\1", b"\2"]) + self.rng.randbytes(50))
                self.sent["updates"] += 1
            line.send(b"\1")
            line.recv()

    def pester_with_plans(self, count):
        with self.line("control") as line:
            for _ in range(count):
                line.send(message := self.message(Submit, msgspec.msgpack))
                self.note("plans", message, msgspec.msgpack.decode(line.recv()).get("cause"))

    def pester_viewer(self, count):
        for path, kind in ROUTES.items():
            for _ in range(count):
                message = self.message(kind, msgspec.json)
                status, text = self.call(path, message)
                self.note(path, message, text if status != 200 else "", status >= 500)
        for _ in range(count):
            query = {key: absurd(self.rng, str)[:1000] for key in ("after", "run", "held")}
            assert self.call(f"/api/state?{urlencode(query)}")[0] in (200, 429)
            self.sent["/api/state"] += 1

    def pester_as_a_stranger(self, count):
        """With no key and no token, at every port, the helper processes' links included."""
        rng = self.rng
        for process in (self.daemon, self.viewer):
            for _ in range(count):
                host, port = rng.choice(listeners(process))
                assert host == "0100007F"
                opening = self._http() if process is self.viewer else self._zmtp()
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as link:
                    link.sendall(damaged(rng, opening) if rng.random() < 0.5 else opening)
                    link.shutdown(socket.SHUT_WR)
                    link.settimeout(0.05)
                    link.recv(1)
                self.sent["a stranger's"] += 1

    def _zmtp(self):
        mechanism = self.rng.choice([b"NULL", b"PLAIN", b"CURVE", b"?"]).ljust(52, b"\0")
        size = struct.pack(">Q", self.rng.choice([0, 200, 1 << 20, 1 << 40, (1 << 64) - 1]))
        version = self.rng.choice([b"\1\5", b"\3\0", b"\3\1"])
        return b"\xff" + bytes(8) + b"\x7f" + version + mechanism + b"\6" + size + b"\5HELLO"

    def _http(self):
        """Half of these have the token, as a broken script of the owner's would."""
        rng = self.rng
        path = rng.choice(["/", "/app.js", "/%00", "//", "/../gateway.py", "*", *ROUTES])
        header = rng.choice(
            ["Content-Length: -1", "Content-Length: 99", "Transfer-Encoding: chunked",
             "Content-Length: 2\r\nContent-Encoding: gzip", "Expect: x", "X: " + "x" * 99_000]
        )  # fmt: skip
        return (
            f"{rng.choice(['GET', 'POST', 'POST', 'HEAD', 'PUT'])} {path} HTTP/1.1\r\n"
            f"Host: {self.url.netloc}\r\nAuthorization: Bearer "
            f"{rng.choice([self.url.fragment, ''])}\r\n{header}\r\n\r\n{{}}"
        ).encode()

    @contextmanager
    def crowding(self):
        """More idle connections than a process may usually have files."""
        allow_many_connections()
        with ExitStack() as stack:
            for port in (urlsplit(self.address.updates).port, self.url.port):
                for _ in range(1100):
                    stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            yield

    def call(self, path, body=None, link=None, **headers):
        headers["Authorization"] = f"Bearer {self.url.fragment}"
        with ExitStack() as stack:
            link = link or stack.enter_context(self.http_link())
            link.request("GET" if body is None else "POST", path, body, headers)
            reply = link.getresponse()
            unpack = gzip.decompress if reply.headers["Content-Encoding"] else bytes
            return reply.status, unpack(reply.read()).decode(errors="replace")

    def http_link(self):
        return closing(http.client.HTTPConnection(self.url.netloc, timeout=PATIENCE_S))

    def note(self, place, message, cause, failed=False):
        self.sent[place] += 1
        if failed or "unexpected" in (cause or "") or "requests ended" in (cause or ""):
            self.faults.append((place, message[:1500], cause))
