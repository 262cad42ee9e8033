"""A cohort's finished work, in a hidden folder that every worker can reach.

Each entry appears whole, and is named by a digest of all that it was made from. So what was made
with other settings, or from a file that has changed since, is simply never found.
"""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import filelock
import xxhash

from kayser.analysis.model import Model
from kayser.analysis.model_file import load_model
from kayser.analysis.results.fingerprint import digest
from kayser.analysis.results.folder import require_whole
from kayser.analysis.results.maps_file import SUMMARY
from kayser.errors import DamageError, FormatError, KayserError
from kayser.files.drafts import draft_path
from kayser.files.durable import make_folder, move, write_atomically

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier

_FOLDER, _LOCK, _INPUTS = ".cohort", ".lock", "inputs"


@dataclass(frozen=True)
class Store:
    folder: Path

    def put_model(self, content: bytes) -> Path:
        key = xxhash.xxh3_128_hexdigest(content)
        if not is_model(path := self.folder / f"{key}.kayser"):
            write_atomically(path, content)
        return path

    def has_part(self, key: str) -> bool:
        """One that is damaged is discarded, and so is made again."""
        if not (part := self.folder / key).exists():
            return False
        try:
            require_whole(part)
        except (DamageError, FormatError):
            self._discard(part)
            return False
        return True

    def put_part(self, key: str, write: Callable[[Path], object]) -> None:
        """One image's results. Two workers may both come to write them."""
        (staging := draft_path(self.folder)).mkdir()
        try:
            write(staging)
            move(staging, self.folder / key)
        except OSError:
            if not self.has_part(key):
                raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def keep_only(self, names: Collection[str]) -> None:
        for entry in self.folder.iterdir():
            if entry.name in names or entry.name in (_LOCK, _INPUTS):
                continue
            if entry.is_dir():
                self._discard(entry)
            else:
                entry.unlink(missing_ok=True)

    def require_reachable(self) -> None:
        if not (self.folder / _INPUTS).exists():
            raise KayserError(
                f"A worker cannot see {self.folder.parent}. Put the inputs and --out on a file "
                "system that all workers share, under the same paths."
            )

    def _discard(self, folder: Path) -> None:
        with suppress(OSError):  # what is half removed must not keep its name
            shutil.rmtree(folder.rename(draft_path(self.folder)))


@contextmanager
def locked_store(out: Path, inputs: Collection[Path]) -> Iterator[Store]:
    make_folder(folder := out.absolute() / _FOLDER)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise KayserError(
            f"Another analysis is writing to {out}. Wait for it, or choose another --out."
        ) from None
    with lock:
        write_atomically(folder / _INPUTS, _inputs_mark(inputs))
        yield Store(folder)


def usual_folder(inputs: Collection[Path]) -> Path:
    """Where these inputs were left unfinished, or else a new folder."""
    for copy in count(1):
        out = Path("cohort-results" if copy == 1 else f"cohort-results-{copy}")
        mark = out / _FOLDER / _INPUTS
        if not mark.exists():
            if not out.is_file() and set(out.glob("*")) <= {out / _FOLDER}:
                break
        elif not (out / SUMMARY).exists() and mark.read_bytes() == _inputs_mark(inputs):
            break
    return out


@lru_cache(maxsize=2)
def stored_model(path: Path) -> "Model | Classifier":
    """A worker reads it once, and not for each image."""
    return load_model(path)


def is_model(path: Path) -> bool:
    with suppress(KayserError):
        return bool(load_model(path))
    return False


def _inputs_mark(inputs: Collection[Path]) -> bytes:
    return digest(sorted(str(path.resolve()) for path in inputs)).encode()
