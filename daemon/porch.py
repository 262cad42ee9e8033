"""Listening for other machines, for as long as one of them has a key."""

import logging
import threading
from contextlib import suppress
from functools import partial

import zmq

from kayser.errors import KayserError
from kayser.protocol.access import DAEMONS_REACHED, PORTS, Access, Keyring
from kayser.protocol.keys import Gate, Socket

_log = logging.getLogger(__name__)


class Porch:
    """It binds a hub's three sockets a second time, to fixed ports that admit granted keys only.

    The first port, where clients ask which daemons run, goes to whichever daemon finds it free.
    """

    def __init__(self, gate: Gate, updates: Socket, queries: Socket, control: Socket) -> None:
        self.port, self.problem = 0, ""  # as in an `Address`
        self._gate, self._keyring = gate, Keyring()
        self._sockets = (updates, queries, control)
        self._place: tuple[str, int] | None = None
        self._door: list[tuple[Socket, str]] = []
        self._bound: list[tuple[Socket, str]] = []
        self._slot = 0
        self._admitted: set[tuple[str, bool]] = set()  # each key, and whether to control

    def access(self) -> Access:
        """As it is this instant. What cannot be read admits nobody."""
        try:
            return self._keyring.read()
        except (KayserError, OSError):
            return Access()

    def tend(self, updates_mutex: threading.Lock) -> None:
        """Follow the grants. For the thread that owns the sockets."""
        access = self.access()
        place = (access.interface, access.port) if access.grants else None
        revoked = not all(access.allows(*admission) for admission in list(self._admitted))
        with updates_mutex:
            # ZeroMQ cannot end one connection, so all end, and those with good keys come back.
            if self._place and (revoked or place != self._place):
                self._admitted.clear()
                self._release(self._door, self._bound)
                self._place, self.problem = None, ""
                self.port *= bool(place)  # it means to take the same ports, once they are free
            elif place:
                self._place = place
                self._listen(*place)
            else:
                self.port = 0

    def _listen(self, interface: str, first_port: int) -> None:
        if not self._bound:
            problem = self._take_ports(interface, first_port)
            if problem and problem != self.problem:
                _log.warning(problem)
            self.problem = problem
        if self._bound and not self._door:
            with suppress(zmq.ZMQError):  # another daemon answers for all
                self._bind(self._door, self._sockets[1], interface, first_port)

    def _take_ports(self, interface: str, first_port: int) -> str:
        """Returns the problem, if there is one."""
        for turn in range(DAEMONS_REACHED):
            slot = (self._slot + turn) % DAEMONS_REACHED
            port = first_port + 1 + 3 * slot
            try:
                for offset, socket in enumerate(self._sockets):
                    self._bind(self._bound, socket, interface, port + offset)
            except zmq.ZMQError as error:
                self._release(self._bound)
                cause = zmq.strerror(error.errno or 0)
            else:
                self._slot, self.port = slot, port
                return ""
        self.port = 0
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
