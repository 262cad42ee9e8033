"""A clock that a test sets, and a job that a test plays."""

import threading
from datetime import UTC, datetime, timedelta
from queue import SimpleQueue

from kayser.daemon.night.duty import Interrupted
from kayser.daemon.night.host import Clock
from kayser.daemon.scan.control import Phase
from kayser.files.runs.journal import Ended

EVENING = datetime(2031, 5, 17, 16, 0, tzinfo=UTC)  # 18:00 in Berlin


class SetClock(Clock):
    def __init__(self, time=EVENING):
        self.time = time

    def now(self):
        return self.time

    def move(self, **span):
        self.time += timedelta(**span)


class PlayedJob:
    """It heeds its control as a real job does, until `finish` is given an end or an exception."""

    def __init__(self):
        self.starts, self._ends = SimpleQueue(), SimpleQueue()

    def started(self):
        """The next start's parcel, folder, host and permission."""
        return self.starts.get(timeout=60)

    def finish(self, end=None):
        self._ends.put(end or Ended("complete"))

    def __call__(self, parcel, folder, host, *, arm):
        folder.mkdir(exist_ok=True)
        self.starts.put((parcel, folder, host, arm))
        while host.control.checkpoint(lambda: None):
            if self._ends.empty():
                host.control.wait_while_running(0.005)
            elif isinstance(end := self._ends.get(), Exception):
                raise end
            else:
                return end
        if host.control.phase is Phase.ENDED:
            raise Interrupted
        return Ended("cancelled")


def until(look):
    """Its first true result. The status is polled, since nothing announces a change in it."""
    while not (found := look()):
        threading.Event().wait(0.01)
    return found
