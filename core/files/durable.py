"""Files that appear whole or not at all, and that survive a power cut once they have appeared."""

import errno
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from kayser.errors import FailedWriteError
from kayser.files.drafts import PARTIAL_SUFFIX, draft_path

_CLUTTER = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini|\.directory", re.IGNORECASE)


@contextmanager
def atomic_file(path: Path, reserve_bytes: int = 0, *, private: bool = False) -> Iterator[BinaryIO]:
    """Write under a temporary name, then sync and rename. An error leaves nothing behind.

    Reserving the space makes a full disk show before the work of filling the file. A `private`
    file, as for keys and patients, can be opened only by its owner, from its first moment.
    """
    partial, mode = draft_path(path.parent), 0o600 if private else 0o666
    try:
        with writing(path):
            with open(
                partial, "x+b", opener=lambda name, flags: os.open(name, flags, mode)
            ) as file:
                if reserve_bytes:
                    reserve(file, reserve_bytes)
                yield file
                sync_file(file)
            move(partial, path)
    finally:
        with suppress(OSError):  # a read-only disk refuses even if there is no such file
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Have an error name what is being written, where it would name nothing or a draft."""
    try:
        yield
    except OSError as error:
        if error.filename is None or PARTIAL_SUFFIX in str(error.filename):
            error.filename = str(path)
        if error.errno == errno.EIO:
            raise FailedWriteError(error.errno, error.strerror, error.filename) from None
        raise


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """With its parents. A power cut would take a folder that was not synced, and all within it."""
    if not folder.is_dir():
        if not (parent := folder.parent).exists() and parent != folder:
            make_folder(parent)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(parent)


def reserve(file: IO[bytes], size: int) -> None:
    if sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)


def try_writing(folder: Path) -> None:
    """Raises what writing there would. Free space tells of no quota, nor of a read-only disk."""
    with writing(folder), TemporaryFile(dir=folder, suffix=PARTIAL_SUFFIX) as file:
        reserve(file, 1 << 20)
        os.fsync(file.fileno())


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    with atomic_file(path, private=private) as file:
        file.write(content)


def sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make a rename durable. Windows cannot open a folder, and journals renames itself."""
    if sys.platform != "win32":
        try:
            with writing(folder), ExitStack() as stack:
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                os.fsync(descriptor)
        except OSError as error:
            # Some shares cannot sync a folder, and some folders may be written but not read.
            if error.errno not in (errno.EINVAL, errno.EACCES):
                raise


def move(source: Path, target: Path) -> None:
    """A rename that is on the disk before anything that follows it."""
    replace(source, target)
    for folder in dict.fromkeys([target.parent, source.parent]):
        sync_folder(folder)


def replace(source: Path, target: Path) -> None:
    """Rename over a target, waiting out the virus scanners that hold new files on Windows."""
    for wait_s in (0.01, 0.05, 0.2, 1.0) if sys.platform == "win32" else ():
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(wait_s)
        else:
            return
    source.replace(target)


def entries_of(folder: Path) -> list[Path]:
    """Without what a file manager leaves wherever it has looked."""
    return sorted(path for path in folder.iterdir() if not _CLUTTER.fullmatch(path.name))


def safe_name(text: str) -> str:
    """Users' text as one file name that is harmless on every platform."""
    return re.sub(r"[^\w.-]+", "_", text)[-60:].strip("._-") or "unnamed"


def unused_path(path: Path, suffix: str = "") -> Path:
    """The first of ``path``, ``path-2``, ``path-3`` …, each with the suffix, that is still free."""
    candidate, copy = path.with_name(path.name + suffix), 1
    while candidate.exists():
        copy += 1
        candidate = path.with_name(f"{path.name}-{copy}{suffix}")
    return candidate
