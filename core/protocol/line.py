"""A client's way to the daemons of one machine: finding them, and trading messages with them."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from kayser.errors import DaemonError, KayserError
from kayser.protocol.access import KeyFile, KeyRefusedError, read_key_file
from kayser.protocol.discovery import PROTOCOL_VERSION, Address, Daemons, DaemonsRequest, Register
from kayser.protocol.keys import KeyPair, Socket, connect, stored_keys
from kayser.protocol.service import Refusal

Endpoint = Literal["updates", "queries", "control"]

_SLICE_S = 0.1  # Windows delivers Ctrl-C only to a wait that ends
_RESEND_S = 2.0
_KNOCK_S = 3.0  # longer than a daemon takes to listen again after a key is revoked
_SLOW_LINK_BYTES_PER_S = 100_000
_IDLE_SOCKETS = 4


@contextmanager
def understood() -> Iterator[None]:
    """Around the reading of what a daemon has sent."""
    try:
        yield
    except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
        raise DaemonError(
            f"What the daemon sent is not understood: {str(error)[:200].rstrip('.')}. Its tiles "
            "and results are in its run folders. Use the same release of Kayser for both."
        ) from None


class _ThisMachine:
    may_control = True
    absence = "is running for this user and KAYSER_HOME"
    advice = ""

    def __init__(self) -> None:
        self.running = Register().running
        self.watching, self.controlling = stored_keys("local"), stored_keys("control")


class _OtherMachine:
    def __init__(self, key: KeyFile, wait_s: float) -> None:
        self._key, self._wait_s = key, wait_s
        self.watching = self.controlling = KeyPair(key.public, key.secret)
        self.may_control = False
        self.absence = f"answers at {key.host}:{key.port}"
        self.advice = (
            f" If one does run there, `kayser keys list` on that PC shows whether the key "
            f"{key.name} still holds, and which ports a firewall must pass."
        )

    def running(self) -> list[Address]:
        if (reply := self._knock()) is None:
            return []
        with understood():
            found: Daemons | Refusal = msgspec.msgpack.decode(reply, type=Daemons | Refusal)
        if isinstance(found, Refusal):
            raise DaemonError(found.cause)
        self.may_control = found.control
        names = ("updates", "queries", "control")
        return [
            msgspec.structs.replace(
                address,
                **{n: f"tcp://{self._key.host}:{address.port + i}" for i, n in enumerate(names)},
            )
            for address in found.daemons
        ]

    def _knock(self) -> bytes | None:
        key, outcomes = self._key, zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        with (
            connect(zmq.Context.instance(), zmq.DEALER, "", key.server_key, self.watching) as door,
            door.get_monitor_socket(outcomes) as events,
        ):
            try:
                door.connect(f"tcp://{key.host}:{key.port}")
                for _ in range(_slices(self._wait_s)):
                    ready, _, _ = zmq.select([door, events], [], [], _SLICE_S)
                    if door in ready:
                        return door.recv()
                    if ready:
                        if recv_monitor_message(events)["event"] != zmq.EVENT_HANDSHAKE_SUCCEEDED:
                            raise KeyRefusedError(
                                f"{key.host} refuses the key {key.name}, which has been revoked. "
                                "`kayser keys grant` there makes a new one."
                            )
                        door.send(msgspec.msgpack.encode(DaemonsRequest()))
            finally:
                door.disable_monitor()
        return None


class Line:
    """To this user's daemons, or to those that a `key` file leads to. Any thread may use it."""

    def __init__(self, key: str | os.PathLike[str] | None, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._machine: _ThisMachine | _OtherMachine = (
            _ThisMachine()
            if key is None
            else _OtherMachine(read_key_file(Path(key)), min(_KNOCK_S, max(timeout_s, 0.5)))
        )
        self._idle: list[tuple[tuple[Address, Endpoint], Socket]] = []
        self._mutex = threading.Lock()
        self._closed = False

    @property
    def may_control(self) -> bool:
        """As of the last look for daemons."""
        return self._machine.may_control

    def close(self) -> None:
        """Whatever waits on another thread ends with an error."""
        self._closed = True
        self._close_idle(sparing=[])

    def find(self, suits: Callable[[Address], bool], wait_s: float = 0) -> list[Address]:
        """Oldest first. Waits for a daemon that is starting."""
        deadline_s = time.monotonic() + wait_s
        while True:
            self._require_open()
            self._close_idle(sparing=(running := self._machine.running()))
            found = [address for address in running if suits(address)]
            if found or time.monotonic() >= deadline_s:
                return found
            time.sleep(0.05)

    def none_running(self, name: str | None, commands: str) -> DaemonError:
        return DaemonError(
            f"No Kayser daemon{f' named {name}' if name else ''} {self._machine.absence}. "
            f"Start one with {commands}.{self._machine.advice}"
        )

    def again(self, address: Address, wait_s: float) -> Address:
        """The same daemon as it is reached now, or the next to serve its queue."""
        name, wait_s = address.service or address.daemon, wait_s * bool(address.service)
        if found := self.find(lambda other: other.goes_by(name), wait_s):
            return found[-1]
        raise DaemonError(
            "The daemon has stopped. Its tiles and results are in its run folders. Start it again "
            "to take up what is unfinished."
            if not self._machine.advice
            else f"The daemon no longer {self._machine.absence}.{self._machine.advice}"
        )

    def connect(self, kind: int, address: Address, endpoint: Endpoint, **options: Any) -> Socket:
        if address.protocol != PROTOCOL_VERSION:
            raise DaemonError(
                f"The daemon speaks version {address.protocol} of the protocol, and this Kayser "
                f"version {PROTOCOL_VERSION}. Use the same release for both."
            )
        if endpoint == "control" and not self.may_control:
            raise KayserError(
                "This key may only watch. `kayser keys grant --control` on the instrument PC "
                "makes one that may control."
            )
        keys = self._machine.controlling if endpoint == "control" else self._machine.watching
        place = getattr(address, endpoint)
        return connect(zmq.Context.instance(), kind, place, address.server_key, keys, **options)

    def receive(self, socket: Socket, wait_s: float) -> bytes | None:
        # Slices are counted, so that time spent suspended is not taken for the daemon's silence.
        for _ in range(_slices(wait_s)):
            self._require_open()
            if socket.poll(round(1000 * min(wait_s, _SLICE_S))):
                return b"".join(socket.recv_multipart())  # no frame may pass for the next reply
        return None

    def request(
        self, address: Address, endpoint: Endpoint, message: bytes, limit_s: float
    ) -> bytes:
        """Send until there is a reply, to the next daemon too if a served one restarts."""
        sending_s = len(message) / _SLOW_LINK_BYTES_PER_S
        wait_s, left_s = _RESEND_S + sending_s, limit_s + sending_s
        socket, sent = self._socket(address, endpoint), 0
        try:
            while left_s > 0:
                with suppress(zmq.Again):
                    socket.send(message, zmq.NOBLOCK, copy=False)
                    sent += 1
                if (reply := self.receive(socket, min(wait_s, left_s))) is not None:
                    # After a repeat, a second reply could be taken for the next request's.
                    if sent == 1:
                        socket = self._keep(address, endpoint, socket)
                    return reply
                wait_s, left_s = min(2 * wait_s, 4 * _RESEND_S + sending_s), left_s - wait_s
                if not (moved := self.again(address, self._timeout_s)).is_reached_as(address):
                    socket.close()
                    address, socket, sent = moved, self._socket(moved, endpoint), 0
        finally:
            if socket:
                socket.close()
        raise DaemonError(
            f"The daemon has not answered for {limit_s:g} s. It is busy, or hangs."
            + " The command may still take effect: see `kayser status`." * (endpoint == "control")
        )

    def _socket(self, address: Address, endpoint: Endpoint) -> Any:
        with self._mutex:
            for index, (leads_to, _) in enumerate(self._idle):
                if leads_to == (address, endpoint):
                    return self._idle.pop(index)[1]
        return self.connect(zmq.DEALER, address, endpoint, sndhwm=1)

    def _keep(self, address: Address, endpoint: Endpoint, socket: Socket) -> Socket | None:
        """Save the next request a handshake. Returns a socket that there is no room for."""
        with self._mutex:
            if self._closed:
                return socket
            self._idle.append(((address, endpoint), socket))
            return self._idle.pop(0)[1] if len(self._idle) > _IDLE_SOCKETS else None

    def _close_idle(self, sparing: list[Address]) -> None:
        """ZeroMQ would knock at a dead daemon's port ten times a second, for good."""
        with self._mutex:
            for (address, _), socket in self._idle:
                if address not in sparing:
                    socket.close()
            self._idle = [each for each in self._idle if not each[1].closed]

    def _require_open(self) -> None:
        if self._closed:
            raise DaemonError("The client has been closed.")


def _slices(wait_s: float) -> int:
    return max(1, math.ceil(wait_s / _SLICE_S))
