"""The stand-in's end of the cable. Neither kind ever blocks."""

import os
import socket
import sys
from contextlib import suppress
from typing import Protocol

READ_BYTES = 4096


class Port(Protocol):
    name: str

    def handles(self) -> list[int]:
        """What to wait on for input."""

    def read(self) -> bytes: ...

    def write(self, data: bytes) -> None:
        """What nobody is there to read is lost."""

    def close(self) -> None: ...


class SocketPort:
    """Like a serial server: while one client is connected, it hangs up on any other."""

    def __init__(self, number: int = 0) -> None:
        self._listener = socket.create_server(("127.0.0.1", number))
        self._listener.setblocking(False)
        self._client: socket.socket | None = None
        self.name = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

    def handles(self) -> list[int]:
        return [end.fileno() for end in (self._listener, self._client) if end is not None]

    def read(self) -> bytes:
        # The client comes first, so that one that has died makes way for the next.
        if (data := self._from_client()) is not None:
            return data
        with suppress(OSError):
            caller, _ = self._listener.accept()
            data = self._from_client()  # it may have died just now
            if self._client is None:
                self._client = caller
                caller.setblocking(False)
                caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                caller.close()
        return data or b""

    def write(self, data: bytes) -> None:
        if self._client is not None:
            with suppress(OSError):
                self._client.sendall(data)

    def close(self) -> None:
        self._listener.close()
        self._hang_up()

    def _from_client(self) -> bytes | None:
        if self._client is not None:
            try:
                if data := self._client.recv(READ_BYTES):
                    return data
            except BlockingIOError:
                return None
            except OSError:
                pass
            self._hang_up()
        return None

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None


class PtyPort:
    name: str
    _ours: int
    _theirs: int  # held open, so that the terminal outlives each client

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise OSError("Windows has no pseudo-terminals. Use a socket.")
        import tty

        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.name = os.ttyname(self._theirs)

    def handles(self) -> list[int]:
        return [self._ours]

    def read(self) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self._ours, READ_BYTES)
        return b""

    def write(self, data: bytes) -> None:
        with suppress(BlockingIOError):
            os.write(self._ours, data)

    def close(self) -> None:
        os.close(self._ours)
        os.close(self._theirs)
