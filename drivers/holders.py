"""Records of which process holds a laser's link or a stage's port, for `kayser safe`.

A record outlives its process, so that the last devices can be found without a configuration.
"""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from kayser.errors import DeviceError, explain
from kayser.files.durable import replace, write_atomically
from kayser.files.home import private_folder, state_folder
from kayser.process_id import Process

HeldKind = Literal["laser", "stage"]

_FOLDER = "devices"
_HELD, _RELEASED = ".held", ".released"


class Holder(msgspec.Struct, frozen=True):
    link: str
    table: dict[str, Any]
    process: Process | None  # None once it has let go, or has ended
    since_s: float
    in_passing: bool = False  # only while it turns the laser off, or if that hangs


class Hold:
    """This process's record. It takes the place of those that no longer have a process."""

    def __init__(
        self, kind: HeldKind, link: str, table: Mapping[str, object], in_passing: bool = False
    ) -> None:
        spent = [path for path, holder in _records(kind).items() if holder.process is None]
        holder = Holder(link, dict(table), Process.this(), time.time(), in_passing)
        try:
            self._path = private_folder(_FOLDER) / f"{kind}-{secrets.token_hex(6)}{_HELD}"
            write_atomically(self._path, msgspec.json.encode(holder))
        except OSError as error:
            raise DeviceError(
                f"Kayser cannot record who holds the {kind}, which `kayser safe` must know. "
                f"{explain(error)} Or set KAYSER_HOME to another disk."
            ) from None
        for path in spent:
            with suppress(OSError):
                path.unlink()

    def release(self) -> None:
        with suppress(OSError):
            replace(self._path, self._path.with_suffix(_RELEASED))  # needs no room on the disk


def holders(kind: HeldKind) -> list[Holder]:
    """Oldest first. This writes nothing."""
    return sorted(_records(kind).values(), key=lambda holder: holder.since_s)


def _records(kind: HeldKind) -> dict[Path, Holder]:
    found = {}
    with suppress(OSError):
        for path in state_folder(_FOLDER).glob(f"{kind}-*"):
            with suppress(OSError, msgspec.DecodeError):
                holder = msgspec.json.decode(path.read_bytes(), type=Holder)
                held = path.suffix == _HELD and holder.process is not None and holder.process.alive
                found[path] = holder if held else msgspec.structs.replace(holder, process=None)
    return found
