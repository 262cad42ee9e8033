"""Maps made by hand, and another machine: a second KAYSER_HOME that comes by loopback."""

import os
import socket
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import zmq
from zmq.utils.monitor import recv_monitor_message

from kayser.protocol.access import PORTS, Keyring
from kayser.protocol.keys import connect
from kayser.protocol.messages import MapUpdate, State, Status, TileCodes
from kayser.tile import Window

SIDE = 400


def status(state=State.SCANNING, rows=SIDE, columns=SIDE, **fields):
    counts = {"name": "a", "tiles_planned": None, "tiles_stored": 1, "tiles_mapped": 1}
    rest = {"pixel_size_um": None, "failed": (), "message": "", "notes": ()}
    return Status(state=state, rows=rows, columns=columns, **counts | rest | fields)


def filled_with(label):
    tile = TileCodes(1, Window(0, 0, SIDE, SIDE), bytes(SIDE * SIDE))
    return MapUpdate("run", status=status(), tiles=(tile,), lookups={1: bytes([label])})


def slide(across, side, seed=0):
    """A square of noisy tiles as one update, and its labels."""
    codes = np.random.default_rng(seed).integers(0, 100, (across * side,) * 2, np.uint8)
    windows = [Window(r * side, c * side, side, side) for r, c in np.ndindex(across, across)]
    tiles = tuple(
        TileCodes(n, w, codes[w.top :, w.left :][:side, :side].tobytes())
        for n, w in enumerate(windows)
    )
    lookups = {tile.tile: bytes(code % 7 for code in range(100)) for tile in tiles}
    whole = status(rows=across * side, columns=across * side)
    return MapUpdate("run", status=whole, tiles=tiles, lookups=lookups), codes % 7


def free_ports():
    """The first of a block, below the ports that the system hands out and apart by process."""
    for first in range(20000 + os.getpid() % 1000 * PORTS, 32000, PORTS):
        with suppress(OSError), ExitStack() as stack:
            for port in range(first, first + PORTS):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
    raise AssertionError("no ports are free")


def granted(folder, name, control=False):
    keyring, file = Keyring(), folder / f"{name}.kayser-key"
    address = "" if keyring.read().grants else f"127.0.0.1:{free_ports()}"
    keyring.grant(name, file, control=control, address=address)
    return file


@contextmanager
def elsewhere(monkeypatch, folder):
    with monkeypatch.context() as patch:
        patch.setenv("KAYSER_HOME", str(folder / "other-home"))
        yield


@contextmanager
def knocking(kind, endpoint, server_key, keys):
    """A bare socket, and a function that waits for what next becomes of its connection."""
    events = {
        zmq.EVENT_HANDSHAKE_SUCCEEDED: "admitted",
        zmq.EVENT_HANDSHAKE_FAILED_AUTH: "refused",
        zmq.EVENT_DISCONNECTED: "cut",
    }
    with (
        connect(zmq.Context.instance(), kind, "", server_key, keys) as bare,
        bare.get_monitor_socket(sum(events)) as monitor,
    ):
        bare.connect(endpoint)
        try:
            yield bare, lambda: events[recv_monitor_message(monitor)["event"]]
        finally:
            bare.disable_monitor()
