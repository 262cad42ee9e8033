"""CURVE keys, and sockets that admit only the holders of known keys."""

import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, Self

import filelock
import msgspec
import zmq
from zmq.utils import z85

from kayser.files.durable import write_atomically
from kayser.files.formats import Format
from kayser.files.home import private_folder
from kayser.processes import allow_many_connections

Socket = zmq.Socket[bytes]

MAX_FRAME_BYTES = 1 << 30  # where a socket has no lower limit of its own
HANDSHAKE_LIMIT_S = 10

_FORMAT = Format(
    "a key", 1, "No run is affected. Delete it for a new one, and grant other machines' keys again."
)
_KEEPALIVE = {"tcp_keepalive": 1, "tcp_keepalive_idle": 60}  # to let go of a laptop that has left


class KeyPair(msgspec.Struct, frozen=True):
    """Two keys in Z85 text."""

    public: str
    secret: str
    version: int = _FORMAT.version

    @classmethod
    def new(cls) -> "KeyPair":
        public, secret = zmq.curve_keypair()
        return cls(public.decode(), secret.decode())


def stored_keys(name: str) -> KeyPair:
    """This user's keys of a name, made on first use."""
    path = private_folder("keys") / f"{name}.json"
    if sys.platform != "win32" and path.parent.stat().st_mode & 0o077:
        path.parent.chmod(0o700)  # as after a restore from a backup, or a copy from a stick
    if not path.exists():  # a lock needs a disk that can be written
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, msgspec.json.encode(KeyPair.new()), private=True)
    _FORMAT.require_json(path, content := path.read_bytes())
    with suppress(msgspec.DecodeError, ValueError, zmq.ZMQError):
        keys = msgspec.json.decode(content, type=KeyPair)
        if zmq.curve_public(keys.secret.encode()).decode() == keys.public:
            return keys
    raise _FORMAT.damaged(path, "it does not hold two keys that match")


def connect(
    context: zmq.Context[Any],
    kind: int,
    endpoint: str,
    server_key: str,
    keys: KeyPair,
    **options: Any,
) -> Socket:
    socket: Socket = context.socket(kind)
    curve = {"serverkey": server_key, "publickey": keys.public, "secretkey": keys.secret}
    for name, value in {
        "linger": 0,
        **options,
        **{f"curve_{n}": k.encode() for n, k in curve.items()},
    }.items():
        setattr(socket, name, value)
    if endpoint:
        socket.connect(endpoint)
    return socket


class Gate:
    """A ZeroMQ context whose sockets listen on loopback and admit only the `admitted` public keys.

    It answers ZeroMQ's authentication requests itself: pyzmq's authenticator needs an event loop
    that Windows does not give it.
    """

    def __init__(self, keys: KeyPair, admitted: Collection[str]) -> None:
        allow_many_connections()
        self._keys, self._admitted = keys, admitted
        self._admits: dict[bytes, Callable[[str], bool]] = {}  # by domain, one for each binding
        self._context = zmq.Context()
        requests = self._context.socket(zmq.REP)
        requests.bind("inproc://zeromq.zap.01")
        self._thread = threading.Thread(
            target=self._answer, args=[requests], name="kayser-gate", daemon=True
        )
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Every socket from `listen` must have been closed."""
        self._context.term()
        self._thread.join()

    def listen(
        self, kind: int, admitted: Collection[str] | None = None, **options: Any
    ) -> tuple[Socket, str]:
        """A socket on a free port, and its endpoint. A frame's `User-Id` is its sender's key."""
        socket = self._context.socket(kind)
        limits = {"maxmsgsize": MAX_FRAME_BYTES, "handshake_ivl": round(1000 * HANDSHAKE_LIMIT_S)}
        for name, value in {"linger": 0, **limits, **_KEEPALIVE, **options}.items():
            setattr(socket, name, value)
        socket.curve_server = True
        socket.curve_secretkey = self._keys.secret.encode()
        socket.zap_enforce_domain = True  # without an answer, refuse
        known = self._admitted if admitted is None else admitted
        return socket, self.bind(socket, "tcp://127.0.0.1:*", known.__contains__)

    def bind(self, socket: Socket, endpoint: str, admits: Callable[[str], bool]) -> str:
        """Listen there too. Unbinding the endpoint that this returns ends its connections."""
        socket.zap_domain = domain = f"{socket.underlying} {endpoint}".encode()
        self._admits[domain] = admits
        socket.bind(endpoint)
        return socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _answer(self, requests: Socket) -> None:
        with requests:
            try:
                while True:
                    version, request, domain, *_, mechanism, key = requests.recv_multipart()
                    public = z85.encode(key) if mechanism == b"CURVE" else b""
                    code = b"200" if public and self._admits[domain](public.decode()) else b"400"
                    requests.send_multipart([version, request, code, b"", public, b""])
            except zmq.ContextTerminated:
                return
