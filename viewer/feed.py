"""Following a daemon, and its successors, on behalf of the gateway."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kayser.errors import KayserError
from kayser.protocol.access import KeyRefusedError
from kayser.protocol.client import Client
from kayser.protocol.service import ALERTS_KEPT, Alert, StatusRequest

_RETRY_S = 0.3
_REFUSED_RETRY_S = 30.0
_STATUS_EVERY_S = 1.0
_STOPPED = "The daemon has stopped or is out of reach. This page goes on by itself when it is back."


class Feed:
    """Each of its two loops wants a thread, and `tell`s what has changed as keyword arguments.

    Unless it `waits` for another daemon, `follow` ends with the first.
    """

    def __init__(self, client: Client, waits: bool, tell: Callable[..., None]) -> None:
        self._client, self._waits, self._tell = client, waits, tell
        self._stopping, self._status_due = threading.Event(), threading.Event()
        self._connected = False

    def stop(self) -> None:
        self._stopping.set()
        self._status_due.set()
        self._client.close()

    def look_again(self) -> None:
        """A command may have changed the queue."""
        self._status_due.set()

    def follow(self) -> None:
        first = True  # later the page has a map, which a coarse one would only spoil
        refusal = ""  # it stands until the key is admitted again
        while not self._stopping.is_set():
            pause_s = _RETRY_S
            try:
                self._subscribe(overview=first)
            except KeyRefusedError as error:
                self._connected, refusal, pause_s = False, str(error), _REFUSED_RETRY_S
                self._tell(maps={}, alerts=(), service=None, connected=False, trouble=refusal)
                if not self._waits:
                    raise
            except KayserError:
                if not self._waits and not self._stopping.is_set():
                    raise
            if not self._waits:
                return
            if self._connected:
                refusal = ""
            first = self._connected = False
            self._tell(connected=False, may_control=False, trouble=refusal or _STOPPED)
            self._stopping.wait(pause_s)

    def follow_queue(self) -> None:
        while not self._stopping.is_set():
            self._status_due.clear()
            if self._connected and self._client.address.service:
                with suppress(KayserError):  # `follow` tells of it
                    self._tell(service=self._client.ask(StatusRequest()))
            self._status_due.wait(_STATUS_EVERY_S)

    def _subscribe(self, overview: bool) -> None:
        client, alerts = self._client, list[Alert]()

        def show(runs: object = None) -> None:
            news: dict[str, Any] = {} if client.address.service else {"service": None}
            self._tell(
                maps=client.current,
                alerts=tuple(alerts),
                connected=True,
                may_control=client.may_control,
                trouble="",
                **news,
            )
            if not self._connected:
                self._connected = True
                self.look_again()

        def hear(alert: Alert) -> None:
            alerts[:] = [*alerts, alert][-ALERTS_KEPT:]
            show()

        for _ in client.subscribe(hear, overview=overview, on_runs=show):
            show()
