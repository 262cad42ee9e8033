"""Subscribing to a daemon's maps and alerts."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import zmq

from kayser.errors import DaemonError
from kayser.protocol.discovery import find_daemon
from kayser.protocol.keys import Socket, connect, stored_keys
from kayser.protocol.live_map import LiveMap, apply_update
from kayser.protocol.messages import QUEUED_UPDATES, Broadcast, Snapshot, SnapshotRequest
from kayser.protocol.service import ALERTS_KEPT, Alert
from kayser.protocol.service_client import ServiceClient


class Client(ServiceClient):
    """A connection to a daemon of this user: the one named, or else the newest.

    Without a name, `status` and the commands go to the daemon that serves an instrument.
    `timeout_s` is how long to wait for a daemon to appear, and later for any sign of life.
    Use a client from one thread at a time.
    """

    def __init__(self, daemon: str | None = None, *, timeout_s: float = 10.0) -> None:
        self._address = find_daemon(daemon, timeout_s)
        self._keys = stored_keys("local")
        super().__init__(daemon, timeout_s=timeout_s)
        self.current: dict[str, LiveMap] = {}  # by run folder, as last received

    def maps(self) -> list[LiveMap]:
        """The map of every run that the daemon holds now, oldest first."""
        return list(self._snapshot()[1].values())

    def alerts(self) -> list[Alert]:
        """The recent ones, oldest first."""
        return list(self._snapshot()[2])

    def subscribe(
        self, on_alert: Callable[[Alert], None] = lambda alert: None
    ) -> Iterator[LiveMap]:
        """Yield each run's whole map now, and again after every change, until the daemon ends.

        Changes that arrive while the reader is busy are merged, so it skips to the present and
        never slows the daemon. Raises `DaemonError` if the daemon dies. `on_alert` hears once of
        each recent alert, and of each new one.
        """
        heard: deque[Alert] = deque(maxlen=2 * ALERTS_KEPT)

        def hear(*alerts: Alert) -> None:
            for alert in alerts:
                if alert not in heard:
                    heard.append(alert)
                    on_alert(alert)

        with self._connect(
            zmq.SUB, self._address.updates, rcvhwm=QUEUED_UPDATES, subscribe=b""
        ) as feed:
            sequence, self.current, alerts = self._snapshot()
            hear(*alerts)
            unseen, closing = dict(self.current), False
            while not closing:
                if not feed.poll(0):
                    yield from _hand_over(unseen)
                message = msgspec.msgpack.decode(self._receive(feed), type=Broadcast)
                update, closing = message.update, message.closing
                if update and message.sequence == sequence + 1:
                    sequence += 1
                    held = unseen.get(update.run)
                    if held and update.status and update.status.state != held.status.state:
                        yield from _hand_over(unseen)
                    if changed := apply_update(self.current, update):
                        unseen[update.run] = changed
                elif message.alert and message.sequence == sequence + 1:
                    sequence += 1
                    hear(message.alert)
                elif message.sequence > sequence:
                    sequence, self.current, alerts = self._snapshot()
                    hear(*alerts)
                    unseen |= self.current
            yield from _hand_over(unseen)

    def _snapshot(self) -> tuple[int, dict[str, LiveMap], tuple[Alert, ...]]:
        # A socket of its own, so that a late reply cannot be taken for the next one.
        with self._connect(zmq.DEALER, self._address.queries) as queries:
            queries.send(msgspec.msgpack.encode(SnapshotRequest()))
            snapshot = msgspec.msgpack.decode(self._receive(queries), type=Snapshot)
        maps: dict[str, LiveMap] = {}
        for update in snapshot.maps:
            apply_update(maps, update)
        return snapshot.sequence, maps, snapshot.alerts

    def _connect(self, kind: int, endpoint: str, **options: Any) -> Socket:
        return connect(
            self._context, kind, endpoint, self._address.server_key, self._keys, **options
        )

    def _receive(self, socket: Socket) -> bytes:
        # A second look, in case this process was suspended and ZeroMQ's thread has yet to wake.
        if not socket.poll(round(1000 * self._timeout_s)) and not socket.poll(200):
            raise DaemonError(
                f"The daemon has not answered for {self._timeout_s:g} s. It has stopped, or does "
                "not accept this key. Its tiles and results are in its run folders."
            )
        return socket.recv()


def _hand_over(unseen: dict[str, LiveMap]) -> Iterator[LiveMap]:
    while unseen:
        yield unseen.pop(next(iter(unseen)))
