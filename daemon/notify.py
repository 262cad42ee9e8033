"""Telling systemd that Kayser is ready, what it is doing, and that its work still advances."""

import faulthandler
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from kayser.daemon.alerts import one_line

_log = logging.getLogger(__name__)

_LONGEST_STATUS = 500  # systemd drops a datagram of more than 4,096 bytes


@dataclass(eq=False)
class _Worker:
    name: str
    limit_s: float
    beaten_s: float


class Notifier:
    """It does nothing unless systemd started this process.

    Make it before starting any other process: it takes systemd's variables out of the environment.
    """

    def __init__(self, elapsed_s: Callable[[], float] = time.monotonic) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        timeout_us = int(os.environ.pop("WATCHDOG_USEC", 0))
        watched_pid = int(os.environ.pop("WATCHDOG_PID", os.getpid()))
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._timeout_s = timeout_us / 1e6 if address and watched_pid == os.getpid() else 0
        self._elapsed_s = elapsed_s
        self._workers: set[_Worker] = set()
        self._stuck: set[_Worker] = set()
        self._stopping = threading.Event()
        self._pinger = threading.Thread(target=self._ping, name="kayser-watchdog", daemon=True)

    def __enter__(self) -> Self:
        if self._address and not faulthandler.is_enabled():
            faulthandler.enable()  # the watchdog's SIGABRT then logs where each thread stood
        if self._timeout_s:
            self._pinger.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        if self._timeout_s:
            self._pinger.join()
        self._send("STOPPING=1")

    def ready(self) -> None:
        self._send("READY=1")

    def status(self, text: str) -> None:
        """For `systemctl status`, which every user of the computer can run."""
        self._send(f"STATUS={one_line(text)[:_LONGEST_STATUS]}")

    @contextmanager
    def worker(self, name: str, limit_s: float) -> Iterator[Callable[[], None]]:
        """Call the result at least every `limit_s`, or the watchdog goes unfed."""
        worker = _Worker(name, limit_s, self._elapsed_s())

        def beat() -> None:
            worker.beaten_s = self._elapsed_s()

        self._workers.add(worker)
        try:
            yield beat
        finally:
            self._workers.remove(worker)

    def feed(self) -> bool:
        """Feed the watchdog unless a worker is stuck. A thread of the notifier's calls this."""
        now_s = self._elapsed_s()
        stuck = {w for w in self._workers.copy() if now_s - w.beaten_s > w.limit_s}
        for worker in stuck - self._stuck:
            _log.error(
                "No progress in %s for %.0f s. Unless it goes on, systemd will restart Kayser.",
                one_line(worker.name),
                now_s - worker.beaten_s,
            )
        self._stuck = stuck
        return not stuck and self._send("WATCHDOG=1")

    def _ping(self) -> None:
        # After a miss it looks again soon: another half would be too late for one that recovers.
        while not self._stopping.wait(self._timeout_s / (2 if self.feed() else 20)):
            pass

    def _send(self, message: str) -> bool:
        if sys.platform == "win32" or not self._address:
            return False
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            _log.warning("systemd was not told %s: %s.", message, error.strerror or error)
            return False
        return True
