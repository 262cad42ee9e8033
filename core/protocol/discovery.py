"""How subscribers find daemons: a file for each, with a lock that dies with its process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from kayser.errors import DaemonError
from kayser.files.durable import write_atomically
from kayser.home import private_folder
from kayser.protocol.messages import PROTOCOL_VERSION


class Address(msgspec.Struct, frozen=True, kw_only=True):
    protocol: int = PROTOCOL_VERSION
    daemon: str  # new at every start
    started_s: float
    server_key: str
    updates: str
    queries: str


@contextmanager
def advertise(address: Address) -> Iterator[None]:
    path = private_folder("daemons") / f"{address.daemon}.json"
    try:
        with filelock.FileLock(path.with_suffix(".lock"), thread_local=False):
            write_atomically(path, msgspec.json.encode(address))
            yield
    finally:
        _withdraw(path)


def find_daemon(daemon: str | None, wait_s: float) -> Address:
    """The daemon of this name, or else the newest. Waits for one that is starting."""
    deadline = time.monotonic() + wait_s
    while not (found := [a for a in _running() if daemon in (None, a.daemon)]):
        if time.monotonic() >= deadline:
            raise DaemonError(
                f"No Kayser daemon{f' named {daemon}' if daemon else ''} is running for this user "
                "and KAYSER_HOME. Start one with `kayser demo` or `kayser watch`."
            )
        time.sleep(0.05)
    address = max(found, key=lambda candidate: candidate.started_s)
    if address.protocol != PROTOCOL_VERSION:
        raise DaemonError(
            f"The daemon speaks version {address.protocol} of the protocol, and this Kayser "
            f"version {PROTOCOL_VERSION}. Use the same release for both."
        )
    return address


def _running() -> Iterator[Address]:
    folder = private_folder("daemons")
    # Two seekers probing at once would each take the other's hold for a living daemon's.
    with filelock.FileLock(folder / "search.lock"):
        for path in list(folder.glob("*.json")):
            try:
                with filelock.FileLock(path.with_suffix(".lock"), blocking=False):
                    pass
            except filelock.Timeout:
                with suppress(OSError, msgspec.DecodeError):
                    yield msgspec.json.decode(path.read_bytes(), type=Address)
            else:
                _withdraw(path)


def _withdraw(path: Path) -> None:
    for leftover in (path, path.with_suffix(".lock")):
        with suppress(OSError):
            leftover.unlink()
