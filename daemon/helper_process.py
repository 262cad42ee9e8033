"""A process that works for the daemon, as each of the two sees it. It ends when the daemon does."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import msgspec
import zmq

from kayser.processes import APART
from kayser.protocol.keys import Gate, KeyPair, Socket, connect

# -P keeps the working folder, which may be a shared one, off the module path.
PYTHON_MODULE = (sys.executable, "-P", "-m")
SILENCE_LIMIT_S = 600.0  # after which a process that has work to do is taken to hang

_NICER_BY = 5


class _Briefing(msgspec.Struct, frozen=True):
    """Given on standard input, where other users cannot read the key."""

    endpoint: str
    server_key: str
    keys: KeyPair
    orders: bytes


class HelperProcess:
    """One life of a process, at a lower priority. `socket` can send once it has said something."""

    def __init__(self, command: Sequence[str], orders: bytes = b"") -> None:
        own_keys, its_keys, options = KeyPair.new(), KeyPair.new(), dict(APART)
        if sys.platform == "win32":
            options["creationflags"] |= subprocess.BELOW_NORMAL_PRIORITY_CLASS
        with ExitStack() as stack:
            gate = stack.enter_context(Gate(own_keys, [its_keys.public]))
            self.socket, endpoint = gate.listen(zmq.DEALER)
            stack.enter_context(self.socket)
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **options
            )
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            if sys.platform != "win32":
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICER_BY
                with suppress(OSError):  # a sandbox may forbid it
                    os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
            assert self._process.stdin is not None
            briefing = _Briefing(endpoint, own_keys.public, its_keys, orders)
            with suppress(OSError), self._process.stdin as pipe:  # an early death shows in `alive`
                pipe.write(msgspec.msgpack.encode(briefing))
            self._resources = stack.pop_all()

    @property
    def process_id(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._resources.close()


def join_daemon() -> tuple[Socket, bytes]:
    """In the helper: its socket to the daemon, and its orders."""
    try:
        briefing = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=_Briefing)
    except msgspec.DecodeError:
        raise SystemExit from None  # the daemon was killed before it had told all
    link = connect(zmq.Context(), zmq.DEALER, briefing.endpoint, briefing.server_key, briefing.keys)
    link_events = link.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED)
    threading.Thread(target=_exit_with_daemon, args=[link_events], daemon=True).start()
    return link, briefing.orders


def _exit_with_daemon(link_events: Socket) -> None:
    link_events.recv_multipart()
    os._exit(0)
