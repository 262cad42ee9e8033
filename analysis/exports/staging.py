"""Putting several files in place as one, so that no reader finds half of them or a mixture.

All is written in a hidden folder beside the target. Earlier files then move into that folder, and
the new ones out of it. The next export finishes or undoes an exchange that was cut off.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import xxhash

from kayser.errors import KayserError
from kayser.files.drafts import PARTIAL_SUFFIX
from kayser.files.durable import (
    make_folder,
    move,
    sync_file,
    sync_folder,
    writing,
)


class Stage:
    def __init__(self, folder: Path) -> None:
        self.new, self._old, self._whole = (folder / name for name in ("new", "old", "whole"))
        self._home = folder.parent

    def commit(self, names: Sequence[str]) -> None:
        """The last name is the one that readers open. It goes first, and comes last."""
        for path in self.new.rglob("*"):
            if path.is_dir():
                sync_folder(path)
            else:
                with path.open("r+b") as file:
                    sync_file(file)
        if len(names) > 1 or (self.new / names[0]).is_dir():
            make_folder(self._old)
            for name in reversed(names):
                with suppress(FileNotFoundError):
                    move(self._home / name, self._old / name)
        sync_folder(self.new)
        move(self.new, self._whole)
        for name in names:
            move(self._whole / name, self._home / name)

    def settle(self, names: Sequence[str]) -> None:
        """Leave one whole export outside, the new or the old, and nothing inside."""
        for path in sorted(self._waiting(), key=lambda path: path.name == names[-1]):
            if not (self._home / path.name).exists():
                move(path, self._home / path.name)
        for folder in (self.new, self._old, self._whole):  # the last says what the second means
            if folder.exists():
                try:
                    shutil.rmtree(folder)
                except OSError as error:
                    error.filename = str(folder)  # and not a bare name, which tells of no disk
                    raise
                sync_folder(folder.parent)

    def _waiting(self) -> list[Path]:
        return list((self._whole if self._whole.exists() else self._old).glob("*"))


@contextmanager
def staged(targets: Sequence[Path]) -> Iterator[Stage]:
    """A stage for files or a folder that lie side by side. One export has it at a time."""
    key, names = targets[-1], [path.name for path in targets]
    digest = xxhash.xxh3_64_hexdigest(key.name.casefold().encode(errors="replace"))
    folder = key.with_name(f".{digest}{PARTIAL_SUFFIX}")
    stage, lock = Stage(folder), filelock.FileLock(folder / "lock", blocking=False)
    try:
        with writing(key):
            make_folder(folder)
        with writing(key), lock:
            try:
                stage.settle(names)
                stage.new.mkdir()
                yield stage
            finally:
                stage.settle(names)
                with suppress(OSError):  # on Windows it goes when it is released
                    Path(lock.lock_file).unlink()
    except filelock.Timeout:
        raise KayserError(f"Another export is writing {key}. Wait for it to end.") from None
    finally:
        with suppress(OSError):
            folder.rmdir()
