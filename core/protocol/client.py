"""Following a daemon's maps and alerts, and asking about them."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import zmq

from kayser.errors import DaemonError
from kayser.protocol.discovery import Address
from kayser.protocol.keys import Socket
from kayser.protocol.line import understood
from kayser.protocol.live_map import LiveMap, apply_update, require_drawable
from kayser.protocol.messages import (
    HEARTBEAT_S,
    QUEUED_UPDATES,
    Broadcast,
    MapUpdate,
    Overview,
    OverviewRequest,
    Snapshot,
    SnapshotRequest,
)
from kayser.protocol.overview import widened
from kayser.protocol.requests import AnyReply, Command, Question
from kayser.protocol.service import ALERTS_KEPT, Alert, StatusRequest, Steer
from kayser.protocol.service_client import CHECKING_S, ServiceClient

_SILENCE_S = 2 * HEARTBEAT_S
_ANSWERING_S = 120.0  # the first question starts a process, which may have kernels to compile


class Client(ServiceClient):
    """A connection to a daemon: the one named, or else the newest.

    `key` is a file from `kayser keys grant`, and leads to another machine's daemons; without it
    they are this user's. Without a name, `status`, `submit`, `pause`, `resume` and `cancel` go to
    the daemon that serves an instrument. `timeout_s` is how long to wait for a daemon to appear,
    and later for any sign of life. Threads may share a client, and one of them may subscribe.
    """

    def __init__(
        self,
        daemon: str | None = None,
        key: str | os.PathLike[str] | None = None,
        *,
        timeout_s: float = 10.0,
    ) -> None:
        super().__init__(daemon, key, timeout_s=timeout_s)
        self.address = self._newest()
        self.current: dict[str, LiveMap] = {}  # by run folder, as last received
        self._subscriptions: weakref.WeakSet[Generator[LiveMap, None, None]] = weakref.WeakSet()

    @property
    def may_control(self) -> bool:
        return self._line.may_control

    def close(self) -> None:
        super().close()
        for subscription in list(self._subscriptions):
            with suppress(ValueError):  # it runs on another thread, and ends there
                subscription.close()

    def maps(self) -> list[LiveMap]:
        """The map of every run that the daemon holds now, oldest first."""
        return list(self._catch_up(self._present(), {}, 0)[1].values())

    def alerts(self) -> list[Alert]:
        """The recent ones, oldest first."""
        return list(self._page(self._present(), SnapshotRequest(since=2**62)).alerts)

    def ask(self, question: Question, *, timeout_s: float | None = None) -> Any:
        """The reply to one of `kayser.protocol.requests.Question`. A refusal is raised."""
        limit_s = self._timeout_s + _ANSWERING_S * (not isinstance(question, StatusRequest))
        return self._request(self.address, "queries", question, AnyReply, timeout_s or limit_s)

    def command(self, command: Command, *, timeout_s: float | None = None) -> Any:
        """As `ask`, for a `Command`. One that is repeated under its `id` has no second effect."""
        address = self._line.again(self.address, self._timeout_s)  # never a stranger on its ports
        limit_s = self._timeout_s + CHECKING_S * (not isinstance(command, Steer))
        return self._request(address, "control", command, AnyReply, timeout_s or limit_s)

    def subscribe(
        self,
        on_alert: Callable[[Alert], None] = lambda alert: None,
        *,
        overview: bool = False,
        on_runs: Callable[[list[str]], None] = lambda runs: None,
    ) -> Iterator[LiveMap]:
        """Yield each run's whole map now, and again after every change, until the daemon ends.

        Changes that arrive while the reader is busy are merged, so it skips to the present and
        never slows the daemon. Raises `DaemonError` if the daemon dies; subscribing again finds
        its successor. With `overview`, each map first comes `coarse`, for a small transfer.
        `on_alert` hears once of each recent alert, and of each new one. `on_runs` hears which
        runs there are, at first and whenever one comes or goes.
        """
        self._subscriptions.add(subscription := self._follow(on_alert, overview, on_runs))
        return subscription

    def _follow(
        self,
        on_alert: Callable[[Alert], None],
        overview: bool,
        on_runs: Callable[[list[str]], None],
    ) -> Generator[LiveMap, None, None]:
        address, news = self._present(), _News(on_alert, on_runs)
        if overview:
            self.current = self._overview(address)
            news.maps(self.current)
            yield from news.hand_over()
        feed = self._feed(address)
        try:
            # The first broadcast prompts the first snapshot. Only then does the daemon know of
            # this subscriber, and wait for it when it ends.
            sequence, maps, closing = -1, dict[str, LiveMap](), False
            while not closing:
                if not feed.poll(0):
                    yield from news.hand_over()
                if (message := self._next(feed, address)) is None:
                    feed.close()
                    feed = self._feed(address := self.address)
                    continue
                update, closing, alerts = message.update, message.closing, tuple[Alert, ...]()
                if update and message.sequence == sequence + 1:
                    if update.status and news.holds_another_state(update.run, update.status.state):
                        yield from news.hand_over()
                    sequence, maps = sequence + 1, dict(maps)
                    _apply(maps, update)
                elif message.alert and message.sequence == sequence + 1:
                    sequence, alerts = sequence + 1, (message.alert,)
                elif message.sequence > sequence:
                    sequence, maps, alerts = self._catch_up(address, maps, sequence)
                self.current = maps
                news.maps(maps)
                news.alerts(*alerts)
            yield from news.hand_over()
        finally:
            feed.close()

    def _feed(self, address: Address) -> Socket:
        return self._line.connect(zmq.SUB, address, "updates", rcvhwm=QUEUED_UPDATES, subscribe=b"")

    def _next(self, feed: Socket, address: Address) -> Broadcast | None:
        """None if the daemon now listens on other ports."""
        for _ in range(max(1, round(self._timeout_s / _SILENCE_S))):
            if (frame := self._line.receive(feed, _SILENCE_S)) is not None:
                with understood():
                    message = msgspec.msgpack.decode(frame, type=Broadcast)
                _require_same(message.daemon, address)
                return message
            if not (found := self._line.again(address, 0)).is_reached_as(address):
                _require_same(found.daemon, address)
                self.address = found
                return None
        raise DaemonError(
            f"The daemon has sent nothing for {self._timeout_s:g} s. It hangs, or the network has "
            "failed. Its tiles and results are in its run folders."
        )

    def _catch_up(
        self, address: Address, maps: dict[str, LiveMap], since: int
    ) -> tuple[int, dict[str, LiveMap], tuple[Alert, ...]]:
        maps, more = dict(maps), 0
        while True:
            page = self._page(address, SnapshotRequest(since, more))
            _require_same(page.daemon, address)
            for update in page.maps:
                if (old := maps.get(update.run)) and old.preview:
                    maps[update.run] = replace(old, preview=None)
                _apply(maps, update)
            with understood():
                if (page.more and page.more <= more) or not maps.keys() >= set(page.runs):
                    raise ValueError("a snapshot's pages do not fit together")
            if not (more := page.more):
                return page.sequence, {run: maps[run] for run in page.runs}, page.alerts

    def _page(self, address: Address, request: SnapshotRequest) -> Snapshot:
        page: Snapshot = self._request(address, "queries", request, Snapshot, self._timeout_s)
        return page

    def _overview(self, address: Address) -> dict[str, LiveMap]:
        maps: dict[str, LiveMap] = {}
        reply = self._request(address, "queries", OverviewRequest(), Overview, self._timeout_s)
        with understood():
            updates = widened(reply)
        for update in updates:
            _apply(maps, update)
        return {run: replace(live, coarse=True) for run, live in maps.items()}

    def _present(self) -> Address:
        """The same daemon while it lives, and then its successor."""
        if self.address.service:
            self.address = self._line.again(self.address, self._timeout_s)
        else:
            same = self._line.find(lambda other: other.daemon == self.address.daemon)
            self.address = same[0] if same else self._newest()
        return self.address

    def _newest(self) -> Address:
        if found := self._line.find(self._suits, self._timeout_s):
            return found[-1]
        commands = "`kayser demo`, `kayser watch` or `kayser serve`"
        raise self._line.none_running(self._daemon, commands)


class _News:
    """What a subscriber has yet to be told."""

    def __init__(
        self, on_alert: Callable[[Alert], None], on_runs: Callable[[list[str]], None]
    ) -> None:
        self._on_alert, self._on_runs = on_alert, on_runs
        self._heard: deque[Alert] = deque(maxlen=2 * ALERTS_KEPT)
        self._known: dict[str, LiveMap] | None = None
        self._unseen: dict[str, LiveMap] = {}

    def alerts(self, *alerts: Alert) -> None:
        for alert in alerts:
            if alert not in self._heard:
                self._heard.append(alert)
                self._on_alert(alert)

    def maps(self, maps: dict[str, LiveMap]) -> None:
        known, self._known = self._known, maps
        self._unseen |= {r: live for r, live in maps.items() if live is not (known or {}).get(r)}
        if known is None or known.keys() != maps.keys():
            self._on_runs(list(maps))

    def holds_another_state(self, run: str, state: str) -> bool:
        return run in self._unseen and self._unseen[run].status.state != state

    def hand_over(self) -> Iterator[LiveMap]:
        while self._unseen:
            yield self._unseen.pop(next(iter(self._unseen)))


def _apply(maps: dict[str, LiveMap], update: MapUpdate) -> None:
    if live := apply_update(maps, update):
        with understood():
            require_drawable(live, update)


def _require_same(daemon: str, address: Address) -> None:
    if daemon != address.daemon:
        raise DaemonError("The daemon has been restarted. Subscribe again to follow the new one.")
