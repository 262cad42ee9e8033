"""The daemon's side of the bus: it holds every current map, and never waits for a subscriber."""

import secrets
import threading
import time
from contextlib import ExitStack
from typing import Self

import msgspec
import zmq

from kayser.protocol.discovery import Address, advertise
from kayser.protocol.keys import Gate, stored_keys
from kayser.protocol.live_map import LiveMap, apply_update
from kayser.protocol.messages import (
    HEARTBEAT_S,
    MAX_REQUEST_BYTES,
    QUEUED_UPDATES,
    Broadcast,
    MapUpdate,
    Snapshot,
    SnapshotRequest,
    State,
)
from kayser.protocol.service import ALERTS_KEPT, Alert, Refusal, ServiceStatus, StatusRequest

_ENDED_MAPS_KEPT = 8
_FAREWELL_S = 2.0
_TICK_S = 0.1


class Hub:
    """`kayser serve` gives its `service` name, `instrument` and `control` endpoint to advertise."""

    def __init__(self, *, service: str = "", instrument: str = "", control: str = "") -> None:
        keys = stored_keys("daemon")
        self._maps: dict[str, LiveMap] = {}
        self._alerts: tuple[Alert, ...] = ()
        self.status: ServiceStatus | None = None  # as its owner last set it
        self._sequence = 0
        self._snapshot: tuple[int, bytes] | None = None
        self._subscribed = False
        self._mutex = threading.Lock()  # over the maps and the updates socket
        self._closing, self._stopping = False, threading.Event()
        with ExitStack() as stack:
            gate = stack.enter_context(Gate(keys, [stored_keys("local").public]))
            limits = {"maxmsgsize": MAX_REQUEST_BYTES, "rcvhwm": 8}
            self._updates, updates = gate.listen(zmq.XPUB, sndhwm=QUEUED_UPDATES, **limits)
            stack.enter_context(self._updates)
            self._queries, queries = gate.listen(zmq.ROUTER, sndhwm=2, **limits)
            stack.enter_context(self._queries)
            self.address = Address(
                daemon=secrets.token_hex(4),
                started_s=time.time(),
                server_key=keys.public,
                updates=updates,
                queries=queries,
                service=service,
                instrument=instrument,
                control=control,
            )
            stack.enter_context(advertise(self.address))
            self._resources = stack.pop_all()
        self._thread = threading.Thread(target=self._serve, name="kayser-hub", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Give subscribers a moment to catch up and leave."""
        self._closing = True
        with self._resources:
            self._stopping.wait(_FAREWELL_S)
            self._stopping.set()
            self._thread.join()

    def publish(self, update: MapUpdate) -> None:
        with self._mutex:
            self._send(update)
            ended = (State.FINISHED, State.FAILED)
            if update.status and update.status.state in ended:
                old = [
                    r for r, m in self._maps.items() if m.status.state in ended and r != update.run
                ]
                for run in old[: 1 - _ENDED_MAPS_KEPT]:
                    self._send(MapUpdate(run, reset=True))

    def alert(self, alert: Alert) -> None:
        with self._mutex:
            self._alerts = (*self._alerts, alert)[-ALERTS_KEPT:]
            self._broadcast(Broadcast(self._sequence + 1, alert=alert))

    def _send(self, update: MapUpdate) -> None:
        apply_update(self._maps, update)
        self._broadcast(Broadcast(self._sequence + 1, update))

    def _broadcast(self, message: Broadcast) -> None:
        self._sequence, self._snapshot = message.sequence, None
        self._updates.send(msgspec.msgpack.encode(message))

    def _serve(self) -> None:
        beat_s = 0.0
        while not self._stopping.is_set():
            if self._queries.poll(round(1000 * _TICK_S)):
                self._answer(self._queries.recv_multipart())
            with self._mutex:
                while self._updates.poll(0):  # it hears of the first to come and the last to go
                    self._subscribed = self._updates.recv().startswith(b"\x01")
                    beat_s = 0.0  # a newcomer may have missed an update, and should know at once
                if self._closing or time.monotonic() >= beat_s:
                    beat_s = time.monotonic() + HEARTBEAT_S
                    beat = Broadcast(self._sequence, closing=self._closing)
                    self._updates.send(msgspec.msgpack.encode(beat))
            if self._closing and not self._subscribed:
                self._stopping.set()

    def _answer(self, frames: list[bytes]) -> None:
        try:
            request = msgspec.msgpack.decode(frames[-1], type=SnapshotRequest | StatusRequest)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return
        if isinstance(request, StatusRequest) and self.address.service and self.status is None:
            return  # it is still starting, and the client asks again
        reply = self._status() if isinstance(request, StatusRequest) else self._whole()
        self._queries.send_multipart([*frames[:-1], reply], copy=False)

    def _status(self) -> bytes:
        if (status := self.status) is None:
            return msgspec.msgpack.encode(Refusal("This daemon has no queue."))
        return msgspec.msgpack.encode(msgspec.structs.replace(status, alerts=self._alerts))

    def _whole(self) -> bytes:
        with self._mutex:
            sequence, maps, held = self._sequence, list(self._maps.values()), self._snapshot
            alerts = self._alerts
        if held is None or held[0] != sequence:  # one copy serves everyone who asks meanwhile
            snapshot = Snapshot(sequence, [live.as_update() for live in maps], alerts)
            held = self._snapshot = sequence, msgspec.msgpack.encode(snapshot)
        return held[1]
