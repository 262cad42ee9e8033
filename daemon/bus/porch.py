"""Listening for other machines, for as long as one of them has a key."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial

import zmq
from msgspec.structs import replace

from kayser.errors import KayserError
from kayser.protocol.access import DAEMONS_REACHED, PORTS, Access, Keyring
from kayser.protocol.discovery import Address
from kayser.protocol.keys import Gate, Socket

REFUSING_S = 10.0  # a client asks again after two seconds of silence

_log = logging.getLogger(__name__)


class Porch:
    """It binds a hub's three sockets a second time, to fixed ports that admit granted keys only.

    The first port, where clients ask which daemons run, goes to whichever daemon finds it free.
    The control port is open only while some key has that right. When the last key is revoked in
    use, the first port refuses it for a while, or its holder would take the silence for an outage.
    """

    def __init__(self, gate: Gate, updates: Socket, queries: Socket, control: Socket) -> None:
        self._port, self._problem = 0, ""
        self._gate, self._keyring = gate, Keyring()
        self._sockets = (updates, queries, control)
        self._place: tuple[str, int, bool] | None = None
        self._door: list[tuple[Socket, str]] = []
        self._bound: list[tuple[Socket, str]] = []
        self._slot = 0
        self._last_door, self._refusing_until_s = ("", 0), 0.0
        self._admitted: set[tuple[str, bool]] = set()  # each key, and whether to control

    def access(self) -> Access:
        """As it is this instant. What cannot be read admits nobody."""
        try:
            return self._keyring.read()
        except (KayserError, OSError):
            return Access()

    def described(self, address: Address) -> Address:
        return replace(address, port=self._port, door=bool(self._door), problem=self._problem)

    def tend(self, updates_mutex: threading.Lock) -> None:
        """Follow the grants. For the thread that owns the sockets."""
        access = self.access()
        controlled = any(grant.control for grant in access.grants)
        place = (access.interface, access.port, controlled) if access.grants else None
        revoked = not all(access.allows(*admission) for admission in list(self._admitted))
        with updates_mutex:
            # ZeroMQ cannot end one connection, so all end, and those with good keys come back.
            if self._place and (revoked or place != self._place):
                if revoked and not place:
                    self._last_door = self._place[:2]
                    self._refusing_until_s = time.monotonic() + REFUSING_S
                self._admitted.clear()
                self._release(self._door, self._bound)
                self._place, self._problem = None, ""
                self._port *= bool(place)  # it means to take the same ports, once they are free
            elif self._refusing_until_s:
                if place or time.monotonic() > self._refusing_until_s:
                    self._refusing_until_s = 0.0
                    self._release(self._door)
                else:
                    self._open_door(*self._last_door)
            elif place:
                self._place = place
                self._listen(*place)
            else:
                self._port = 0

    def _listen(self, interface: str, first_port: int, controlled: bool) -> None:
        if not self._bound:
            problem = self._take_ports(interface, first_port, self._sockets[: 2 + controlled])
            if problem and problem != self._problem:
                _log.warning(problem)
            self._problem = problem
        if self._bound:
            self._open_door(interface, first_port)

    def _open_door(self, interface: str, port: int) -> None:
        if not self._door:
            with suppress(zmq.ZMQError):  # another daemon answers for all
                self._bind(self._door, self._sockets[1], interface, port)

    def _take_ports(self, interface: str, first_port: int, sockets: tuple[Socket, ...]) -> str:
        """Returns the problem, if there is one."""
        for turn in range(DAEMONS_REACHED):
            slot = (self._slot + turn) % DAEMONS_REACHED
            port = first_port + 1 + 3 * slot
            try:
                for offset, socket in enumerate(sockets):
                    self._bind(self._bound, socket, interface, port + offset)
            except zmq.ZMQError as error:
                self._release(self._bound)
                cause = zmq.strerror(error.errno or 0)
            else:
                self._slot, self._port = slot, port
                return ""
        self._port = 0
        return (
            f"Other machines cannot reach this daemon on {interface}, ports {first_port} to "
            f"{first_port + PORTS - 1}: {cause}. It keeps trying."
        )

    def _bind(self, held: list[tuple[Socket, str]], socket: Socket, host: str, port: int) -> None:
        admits = partial(self._admits, control=socket is self._sockets[2])
        held.append((socket, self._gate.bind(socket, f"tcp://{host}:{port}", admits)))

    def _admits(self, public: str, control: bool) -> bool:
        if allowed := self.access().allows(public, control):
            self._admitted.add((public, control))
        return allowed

    def _release(self, *held: list[tuple[Socket, str]]) -> None:
        for bindings in held:
            while bindings:
                socket, endpoint = bindings.pop()
                socket.unbind(endpoint)
