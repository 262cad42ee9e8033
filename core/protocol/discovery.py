"""How subscribers find daemons: a file for each, with a lock that dies with its process."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from kayser.errors import DaemonError
from kayser.files.durable import write_atomically
from kayser.home import private_folder

PROTOCOL_VERSION = 1


class Address(msgspec.Struct, frozen=True, kw_only=True):
    protocol: int = PROTOCOL_VERSION
    daemon: str  # new at every start
    started_s: float
    server_key: str
    updates: str
    queries: str
    service: str = ""  # this and the rest only for `kayser serve`: a name that outlasts a restart
    instrument: str = ""
    control: str = ""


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
    if not (found := _await(daemon, wait_s, lambda address: True)):
        raise _none_running(daemon, "`kayser demo`, `kayser watch` or `kayser serve`")
    return _understood(max(found, key=lambda candidate: candidate.started_s))


def find_service(daemon: str | None, wait_s: float) -> Address:
    """The `kayser serve` of this name; or else the only one, or the only one with an instrument."""
    found = _await(daemon, wait_s, lambda address: bool(address.service))
    if not found and _await(daemon, 0, lambda address: True):
        raise DaemonError(
            "The daemon that is running belongs to a single command, such as `kayser demo` or "
            "`kayser watch`, and has no queue. Start one with `kayser serve CONFIG`."
        )
    if not found:
        raise _none_running(daemon, "`kayser serve CONFIG`")
    if len(found := [address for address in found if address.instrument] or found) > 1:
        names = ", ".join(sorted(f"{a.service} ({a.instrument or 'watches'})" for a in found))
        raise DaemonError(f"Several daemons serve. Choose one with --daemon: {names}.")
    return _understood(found[0])


def _await(daemon: str | None, wait_s: float, suits: Callable[[Address], bool]) -> list[Address]:
    deadline_s = time.monotonic() + wait_s
    while True:
        found = [a for a in _running() if daemon in (None, a.daemon, a.service) and suits(a)]
        if found or time.monotonic() >= deadline_s:
            return found
        time.sleep(0.05)


def _none_running(daemon: str | None, commands: str) -> DaemonError:
    return DaemonError(
        f"No Kayser daemon{f' named {daemon}' if daemon else ''} is running for this user "
        f"and KAYSER_HOME. Start one with {commands}."
    )


def _understood(address: Address) -> Address:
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
