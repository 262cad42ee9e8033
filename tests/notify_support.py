"""The service manager's end of a notification socket."""

import socket
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pytest

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


class Manager:
    def __init__(self, listener, address):
        self._listener = listener
        self.address = address

    def variables(self, watchdog_s):
        return {"NOTIFY_SOCKET": self.address, "WATCHDOG_USEC": str(round(watchdog_s * 1e6))}

    def next(self):
        self._listener.settimeout(60)
        return self._listener.recv(4096).decode()

    def until(self, wanted):
        """The messages that came before this one."""
        return list(iter(self.next, wanted))

    def received(self):
        """The messages that are there already."""
        self._listener.setblocking(False)
        messages = []
        try:
            while True:
                messages.append(self._listener.recv(4096).decode())
        except BlockingIOError:
            return messages


@contextmanager
def listening(abstract=False):
    with (
        TemporaryDirectory() as folder,  # a socket's path must be short
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        path = f"{folder}/notify"
        listener.bind(f"\0{path}" if abstract else path)
        yield Manager(listener, f"@{path}" if abstract else path)
