"""How clients find daemons: a file for each, with a lock that dies with its process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from kayser.errors import DaemonError, is_unwritable
from kayser.files.durable import make_folder, write_atomically
from kayser.files.home import private_folder

PROTOCOL_VERSION = 1

_SEARCH_S = 5.0


class Address(msgspec.Struct, frozen=True, kw_only=True):
    protocol: int = PROTOCOL_VERSION
    daemon: str  # new at every start
    started_s: float  # by the monotonic clock, so that the newest stays so when the time is set
    server_key: str
    updates: str
    queries: str
    control: str
    service: str = ""  # this and the next only for `kayser serve`: a name that outlasts a restart
    instrument: str = ""
    private: bool = False  # it shows stored results, and is found only by its name
    port: int = 0  # for other machines: updates, with queries and control on the next two
    door: bool = False  # whether it holds the port at which they ask which daemons run
    problem: str = ""  # why other machines cannot reach it

    def goes_by(self, name: str | None) -> bool:
        return name in (self.daemon, self.service) if name else not self.private

    def is_reached_as(self, other: "Address") -> bool:
        return (self.daemon, self.queries) == (other.daemon, other.queries)


class DaemonsRequest(msgspec.Struct, frozen=True, tag="daemons", tag_field="request"):
    pass


class Daemons(msgspec.Struct, frozen=True, tag="daemons", tag_field="reply"):
    daemons: list[Address]
    control: bool  # whether the key that asked has that right


class Register:
    """This user's daemons on this machine."""

    def __init__(self) -> None:
        self._folder, self._locks = private_folder("daemons"), ExitStack()

    @contextmanager
    def advertising(self, address: Address) -> Iterator[None]:
        try:
            with self._locks:
                with self._searching():  # or its lock might be taken for a dead daemon's
                    self._withdraw_the_dead()
                    self.amend(address)
                yield
        finally:
            _withdraw(self._path(address))

    def amend(self, address: Address) -> None:
        """Have its file say this, also if that was deleted or damaged."""
        path, content = self._path(address), msgspec.json.encode(address)
        lock = path.with_suffix(".lock")
        with suppress(FileNotFoundError):
            if path.read_bytes() == content and lock.exists():
                return
        make_folder(self._folder, 0o700)
        with suppress(filelock.Timeout):  # it is held already
            self._locks.enter_context(filelock.FileLock(lock, blocking=False, thread_local=False))
        write_atomically(path, content)

    def running(self) -> list[Address]:
        try:
            with self._searching():
                self._withdraw_the_dead()
        except OSError as error:
            if not is_unwritable(error):  # a daemon whose disk fails must still be reached
                raise
        found = []
        for path in self._folder.glob("*.json"):
            with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
                found.append(msgspec.json.decode(path.read_bytes(), type=Address))
        return sorted(found, key=lambda address: address.started_s)

    @contextmanager
    def _searching(self) -> Iterator[None]:
        """Two seekers probing at once would each take the other's hold for a living daemon's."""
        with ExitStack() as stack:
            with suppress(filelock.Timeout):  # a seeker stopped by Ctrl-Z must not bar a pause
                stack.enter_context(filelock.FileLock(self._folder / "search.lock", _SEARCH_S))
            yield

    def _withdraw_the_dead(self) -> None:
        for name in {path.stem for path in self._folder.glob("[!.]*")} - {"search"}:
            with suppress(filelock.Timeout):
                with filelock.FileLock(self._folder / f"{name}.lock", blocking=False):
                    pass
                _withdraw(self._folder / f"{name}.json")

    def _path(self, address: Address) -> Path:
        return self._folder / f"{address.daemon}.json"


def the_only(found: list[Address]) -> Address:
    """The one that a command is meant for: an instrument's queue, a single scan, or watches."""
    queues = [address for address in found if address.instrument]
    if len(found := queues or [address for address in found if not address.service] or found) > 1:
        names = sorted(
            f"{a.service} ({a.instrument or 'watches'})" if a.service else a.daemon for a in found
        )
        raise DaemonError(f"Several daemons run. Choose one with --daemon: {', '.join(names)}.")
    return found[0]


def _withdraw(path: Path) -> None:
    for leftover in (path, path.with_suffix(".lock")):
        with suppress(OSError):
            leftover.unlink()
