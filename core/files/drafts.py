"""Hidden names for work in progress, and the removal of what a killed process left under them.

A name says which process it belongs to. Those of another machine or user are never touched.
"""

import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import xxhash

from kayser.process_id import Process

PARTIAL_SUFFIX = ".partial"


def draft_path(folder: Path) -> Path:
    """A new name. A process's first in a folder clears away the abandoned ones."""
    _sweep_once(folder)
    return folder / f".{_origin()}-{os.getpid()}-{secrets.token_hex(4)}{PARTIAL_SUFFIX}"


@contextmanager
def draft_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that lasts only so long, by default among the temporary files."""
    (folder := draft_path(parent or Path(tempfile.gettempdir()))).mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def sweep(folder: Path) -> None:
    if not Process.this().alive:  # this system does not tell
        return
    for path in folder.glob(f".{_origin()}-*-*{PARTIAL_SUFFIX}"):
        with suppress(OSError, ValueError):
            if not Process.of(int(path.name.split("-")[1])).alive:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


_sweep_once = lru_cache(maxsize=256)(sweep)  # or a tile's cost would grow with their number


@cache
def _origin() -> str:
    """The same for processes that can see each other's numbers."""
    if sys.platform == "win32":
        user = os.environ.get("USERNAME", "")
    else:
        user = str(os.getuid())
        with suppress(OSError):
            user += str(Path("/proc/self/ns/pid").readlink())
        with suppress(OSError):  # two machines on one share may well have one name
            user += Path("/etc/machine-id").read_text()
    return xxhash.xxh32_hexdigest(os.fsencode(f"{socket.gethostname()} {user}"))
