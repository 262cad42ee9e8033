"""The daemon's side of the bus: it holds every current map, and never waits for a subscriber."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
import zmq
from msgspec.structs import replace

from kayser.daemon.bus.desk import Desk, Sender, refusal, reply_to
from kayser.daemon.bus.held_maps import HeldMaps
from kayser.daemon.bus.porch import Porch
from kayser.errors import DaemonError, KayserError
from kayser.protocol.discovery import Address, Daemons, DaemonsRequest, Register
from kayser.protocol.keys import Gate, Socket, stored_keys
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import (
    HEARTBEAT_S,
    MAX_BROADCAST_BYTES,
    QUEUED_UPDATES,
    Broadcast,
    MapUpdate,
    OverviewRequest,
    Snapshot,
    SnapshotRequest,
    State,
)
from kayser.protocol.overview import overview_of
from kayser.protocol.questions import OfRun
from kayser.protocol.requests import Command, request_in
from kayser.protocol.service import (
    ALERTS_KEPT,
    MAX_COMMAND_BYTES,
    MAX_REQUEST_BYTES,
    Alert,
    Refusal,
    ServiceStatus,
    StatusRequest,
)
from kayser.protocol.turnstile import Turnstile

if TYPE_CHECKING:
    from kayser.analysis.model import Method

# So far over its limit, a request is refused in words. Beyond, ZeroMQ ends the connection unread.
EXCESS_ANSWERED_BYTES = 1 << 20

_LARGEST_SUBSCRIPTION_BYTES = 1024  # the handshake must fit too
_SUBSCRIPTIONS_AT_ONCE = 1000
_ENDED_MAPS_KEPT = 8
_FAREWELL_S = 2.0
_TICK_S = 0.1
_TEND_S = 0.25

_Kind = TypeVar("_Kind")


class Hub:
    """`kayser serve` gives its `service` name and `instrument`, and then sets `status`.

    A `private` hub shows stored results. It keeps every map, is found only by its name, and never
    listens for other machines.
    """

    def __init__(self, *, service: str = "", instrument: str = "", private: bool = False) -> None:
        self.status: ServiceStatus | None = None  # as its owner last set it
        self.methods: dict[str, Method] = {}  # by run folder
        self._held = HeldMaps()
        self._alerts: tuple[Alert, ...] = ()
        self._sequence = 0
        self._mutex = threading.Lock()  # over the maps and the updates socket
        self._subscribed = self._closing = False
        self._taking_commands, self._desk_mutex = True, threading.Lock()
        self._ticked, self._stopping = threading.Event(), threading.Event()
        self._register, self._turnstile = Register(), Turnstile()
        keys, local, control = (stored_keys(name) for name in ("daemon", "local", "control"))
        self._own_keys = {False: local.public, True: control.public}  # by whether to control
        with ExitStack() as stack:
            gate = stack.enter_context(Gate(keys, [local.public]))
            limits: dict[str, Any] = {"maxmsgsize": _LARGEST_SUBSCRIPTION_BYTES, "rcvhwm": 8}
            self._updates, updates = gate.listen(
                zmq.XPUB, sndhwm=QUEUED_UPDATES, xpub_verbose=True, **limits
            )
            stack.enter_context(self._updates)
            limits["maxmsgsize"] = MAX_REQUEST_BYTES + EXCESS_ANSWERED_BYTES
            self._queries, queries = gate.listen(zmq.ROUTER, sndhwm=2, **limits)
            stack.enter_context(self._queries)
            # The sender's User-Id takes one place in the queue, for good.
            limits = {"rcvhwm": 2, "sndhwm": 2, "linger": 200}
            limits["maxmsgsize"] = MAX_COMMAND_BYTES + EXCESS_ANSWERED_BYTES
            self._control, commands = gate.listen(zmq.ROUTER, [control.public], **limits)
            stack.enter_context(self._control)
            self._porch = Porch(gate, self._updates, self._queries, self._control)
            self._desk = stack.enter_context(Desk(self._subject, self.publish))
            self.address = Address(
                daemon=secrets.token_hex(4),
                started_s=time.monotonic(),
                server_key=keys.public,
                updates=updates,
                queries=queries,
                control=commands,
                service=service,
                instrument=instrument,
                private=private,
            )
            stack.enter_context(self._register.advertising(self.address))
            self._tend()
            self._resources = stack.pop_all()
        self._thread = threading.Thread(target=self._serve, name="kayser-hub", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Give subscribers a moment to catch up and leave."""
        with self._resources:
            try:
                self._close_desk()
                self._closing = True
                self._stopping.wait(_FAREWELL_S)
            finally:
                self._stopping.set()
                self._thread.join()

    def on_command(self, kind: type[_Kind], handler: Callable[[_Kind], msgspec.Struct]) -> None:
        """Handlers run one at a time on a thread of their own, but a `Steer` waits for no other."""
        self._desk.handlers[kind] = handler

    def attend(self, stopping: Callable[[], bool], beat: Callable[[], None]) -> None:
        """Beat for as long as the hub is alive. Then leave further commands to the next daemon."""
        while not stopping():
            if self._ticked.wait(_TICK_S):
                self._ticked.clear()
                beat()
            elif not self._thread.is_alive():
                raise DaemonError("Its sockets have failed; the log says where.")
        self._close_desk()

    def publish(self, update: MapUpdate) -> None:
        with self._mutex:
            self._send(update)
            ended = (State.FINISHED, State.FAILED)
            if update.status and update.status.state in ended and not self.address.private:
                maps = self._held.maps
                old = [r for r, m in maps.items() if m.status.state in ended and r != update.run]
                for run in old[: 1 - _ENDED_MAPS_KEPT]:
                    self._send(MapUpdate(run, reset=True))
                    self.methods.pop(run, None)

    def map_of(self, run: str) -> LiveMap | None:
        return self._subject(run)[0]

    def alert(self, alert: Alert) -> None:
        with self._mutex:
            self._alerts = (*self._alerts, alert)[-ALERTS_KEPT:]
            self._sequence += 1
            self._broadcast(alert=alert)

    def _send(self, update: MapUpdate) -> None:
        self._sequence += 1
        self._held.apply(update, self._sequence)
        self._broadcast(update)

    def _broadcast(self, update: MapUpdate | None = None, alert: Alert | None = None) -> None:
        message = Broadcast(self.address.daemon, self._sequence, update, self._closing, alert)
        if len(frame := msgspec.msgpack.encode(message)) > MAX_BROADCAST_BYTES:
            self._broadcast()  # subscribers see a gap, and fetch it at their own pace
        else:
            self._updates.send(frame)

    def _close_desk(self) -> None:
        with self._desk_mutex:
            self._taking_commands = False
        self._desk.finish()

    def _subject(self, run: str) -> tuple[LiveMap | None, "Method | None"]:
        with self._mutex:
            return self._held.maps.get(run), self.methods.get(run)

    def _serve(self) -> None:
        poller, bell = zmq.Poller(), self._desk.bell
        for source in (self._queries, self._control, bell.fileno()):
            poller.register(source, zmq.POLLIN)
        beat_s, tend_s = 0.0, time.monotonic() + _TEND_S
        while not self._stopping.is_set():
            ready = dict(poller.poll(round(1000 * _TICK_S)))
            if bell.fileno() in ready:
                bell.recv(4096)
            for socket in (self._control, self._queries):
                if socket in ready:
                    self._take(socket)
            self._desk.deliver()
            with self._mutex:
                if self._hear_subscribers():
                    beat_s = 0.0  # a newcomer may have missed an update, and should know at once
                if time.monotonic() >= beat_s + (_TICK_S if self._closing else HEARTBEAT_S):
                    beat_s = time.monotonic()
                    self._broadcast()
            if time.monotonic() >= tend_s:
                self._tend()
                tend_s = time.monotonic() + _TEND_S
            if self._closing and not self._subscribed:
                self._stopping.set()
            self._ticked.set()
        self._desk.deliver()

    def _hear_subscribers(self) -> bool:
        """Of each that comes, and of the last to go. A flood must not hold up the maps."""
        heard = False
        for _ in range(_SUBSCRIPTIONS_AT_ONCE):
            try:
                news = self._updates.recv(zmq.NOBLOCK)
            except zmq.Again:
                break
            if news in (b"\x00", b"\x01"):  # for every topic, as the protocol has it
                heard, self._subscribed = True, news == b"\x01"
        return heard

    def _tend(self) -> None:
        address = self.address
        if not address.private:
            self._porch.tend(self._mutex)
            address = self._porch.described(address)
        with suppress(OSError):  # as on a full disk; the next look tries again
            self._register.amend(address)
            self.address = address

    def _take(self, socket: Socket) -> None:
        route, *frames = socket.recv_multipart(copy=False)
        sender, commanding = (socket, route.bytes), socket is self._control
        if wait_s := self._turnstile.wait_s(sender):
            reply_to(sender, msgspec.msgpack.encode(Refusal(self._turnstile.cause, wait_s)))
            return
        try:
            if not self._allows(key := str(frames[0].get("User-Id")), commanding):
                raise KayserError("This key has been revoked. `kayser keys grant` makes a new one.")
            request = request_in([part.buffer for part in frames], commanding)
            if commanding:
                self._command(sender, request)
            elif isinstance(request, OfRun) and not isinstance(request, Command):
                self._desk.ask(sender, request, frames[0].bytes)
            elif reply := self._answer(request, key):
                reply_to(sender, msgspec.msgpack.encode(reply))
        except Exception as error:
            reply_to(sender, refusal(error))

    def _allows(self, key: str, control: bool) -> bool:
        return key == self._own_keys[control] or self._porch.access().allows(key, control)

    @property
    def _starting(self) -> bool:
        """A client that gets no reply asks again."""
        return bool(self.address.service) and self.status is None

    def _command(self, sender: Sender, command: Command) -> None:
        with self._desk_mutex:
            if self._taking_commands and not self._starting:
                self._desk.tell(sender, command)

    def _answer(self, request: object, key: str) -> msgspec.Struct | None:
        if isinstance(request, DaemonsRequest):
            reached = [address for address in self._register.running() if address.port]
            return Daemons(reached, self._allows(key, True))
        if isinstance(request, StatusRequest):
            if not self.address.service:
                raise KayserError("This daemon has no queue.")
            return self.status and replace(self.status, alerts=self._alerts)
        with self._mutex:
            sequence, moment, alerts = self._sequence, self._held.moment(), self._alerts
        if isinstance(request, OverviewRequest):
            return overview_of(moment.maps.values())
        if not isinstance(request, SnapshotRequest):
            raise KayserError("That is a command. It needs the control right, and its own socket.")
        updates, more = moment.page(request)
        page = Snapshot(self.address.daemon, sequence, updates, more)
        return page if more else replace(page, runs=tuple(moment.maps), alerts=alerts)
