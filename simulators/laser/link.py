"""The simulated laser at the end of its cable, which is a loopback socket.

Its state outlives every process that connects to it, as a real laser's does.
"""

import secrets
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from kayser.simulators.laser.model import CHIPS_CM1, Outcome, SimulatedMircat

Request = tuple[str, str, list[Any]]  # the link's secret, a function's name, and its inputs

_ANY_FUNCTION = "*"


@contextmanager
def stand_in(
    *,
    time_scale: float = 1.0,
    chips_cm1: Mapping[int, tuple[float, float]] = CHIPS_CM1,
    cuts_out: bool = True,
    **settings: object,
) -> Iterator["LaserStandIn"]:
    """Run a simulated MIRcat. `settings` go into its table.

    Without `cuts_out`, an open interlock or key or a fault leaves the light to the software.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        table = {
            "driver": "mircat-stand-in",
            "port": listener.getsockname()[1],
            "secret": secrets.token_hex(16),
            "warming_s": 0.5 * min(time_scale, 1),
            "persistence_s": 2.0,  # once its process has ended, this laser never comes back
            **settings,
        }
        laser = LaserStandIn(SimulatedMircat(time_scale, chips_cm1), listener, table, cuts_out)
        try:
            yield laser
        finally:
            laser.shut_down()


class LaserStandIn:
    """What a simulated camera sees of the laser, and what a test can do to it. Thread-safe."""

    def __init__(
        self, laser: SimulatedMircat, listener: socket.socket, table: dict[str, Any], cuts_out: bool
    ) -> None:
        self.table = table
        self.calls: Counter[str] = Counter()  # by function
        self._laser, self._listener, self._cuts_out = laser, listener, cuts_out
        self._secret = str(table["secret"])
        self._changed = threading.Condition()
        self._links: set[socket.socket] = set()
        self._holder: socket.socket | None = None
        self._plugged = self._running = True
        self._faults: dict[str, tuple[Outcome | None, bool]] = {}
        self._acceptor = threading.Thread(target=self._accept, name="laser-stand-in", daemon=True)
        self._acceptor.start()

    @property
    def emitting(self) -> bool:
        return self._laser.emitting

    @property
    def tuning_s(self) -> float:
        """So far, in real time."""
        return self._laser.tuning_s

    @property
    def armed(self) -> bool:
        return self._laser.armed

    @property
    def connected(self) -> bool:
        return self._holder is not None

    def light(self) -> tuple[float, int] | None:
        """The wavenumber and the chip, if it emits. During a tune it is on its way."""
        with self._changed:
            return (self._laser.wavenumber_cm1, self._laser.chip) if self.emitting else None

    def wait_for_emission(self, on: bool, timeout_s: float = 30.0) -> bool:
        return self.wait_for(lambda: self.emitting == on, timeout_s)

    def wait_for(self, condition: Callable[[], object], timeout_s: float = 30.0) -> bool:
        """The condition is tried after every call, fault and disconnection."""
        with self._changed:
            return bool(self._changed.wait_for(condition, timeout_s))

    def open_interlock(self) -> None:
        self._upset(interlock_closed=False)

    def turn_key_off(self) -> None:
        self._upset(key_on=False)

    def raise_fault(self, word: int = 0x0010) -> None:
        self._upset(error_word=word)

    def lose_cooling(self) -> None:
        with self._changed:
            self._laser.cooling_works = False

    def drift(self, by_cm1: float) -> None:
        with self._changed:
            self._laser.target_cm1 += by_cm1

    def unplug(self) -> None:
        """The light stays as it is."""
        with self._changed:
            self._plugged = False
            self._drop_links()

    def hang(self, function: str = _ANY_FUNCTION, *, once: bool = False) -> None:
        """A call of this function, named without its prefix, does nothing and never returns."""
        with self._changed:
            self._faults[function] = None, once

    def answer(self, function: str, *outputs: object, code: int = 0, once: bool = False) -> None:
        """A call of this function does nothing, and gives this return code and these outputs."""
        with self._changed:
            self._faults[function] = (code, outputs), once

    def repair(self) -> None:
        """Undo every fault but a drift. That neither arms nor lights it."""
        with self._changed:
            self._faults.clear()
            self._plugged = self._laser.cooling_works = True
            self._laser.key_on = self._laser.interlock_closed = True
            self._laser.error_word = 0

    def shut_down(self) -> None:
        self._running = False
        socket.create_connection(self._listener.getsockname()).close()  # wakes `accept`
        self._acceptor.join()
        self.unplug()
        self.wait_for(lambda: not self._links)

    def _upset(self, **state: object) -> None:
        with self._changed:
            for name, value in state.items():
                setattr(self._laser, name, value)
            self._laser.emitting &= not self._cuts_out
            self._changed.notify_all()

    def _drop_links(self) -> None:
        for link in self._links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while self._running:
            link, _ = self._listener.accept()
            with self._changed:
                self._links.add(link)
            threading.Thread(target=self._serve, args=[link], daemon=True).start()

    def _serve(self, link: socket.socket) -> None:
        decoder = msgspec.msgpack.Decoder(Request)
        try:
            with suppress(OSError, msgspec.DecodeError):
                # One small request is in flight at a time, so a read is a message.
                while request := link.recv(1024):
                    secret, name, inputs = decoder.decode(request)
                    if not secrets.compare_digest(secret.encode(), self._secret.encode()):
                        break
                    if outcome := self._perform(link, name, inputs):
                        link.sendall(msgspec.msgpack.encode(outcome))
        finally:
            with self._changed:
                link.close()
                self._links.remove(link)
                if self._holder is link:
                    self._holder = None
                self._changed.notify_all()

    def _perform(self, link: socket.socket, name: str, inputs: list[Any]) -> Outcome | None:
        with self._changed:
            if name == "Initialize":
                # A killed holder's link closes a moment before its thread here notices.
                if not self._plugged or not self.wait_for(
                    lambda: self._holder in (None, link), 0.1
                ):
                    return 32, []
                self._holder = link
            if not self._plugged or self._holder is not link:
                return 100, []
            self.calls[name] += 1
            self._changed.notify_all()
            for function in (name, _ANY_FUNCTION):
                if function in self._faults:
                    outcome, once = self._faults[function]
                    if once:
                        del self._faults[function]
                    return outcome
            if name == "DeInitialize":
                self._holder = None
            return self._laser.perform(name, inputs)
