"""A file that only ever gains lines of JSON, each with its version and checksum."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

import filelock

from kayser.files.durable import atomic_file, sync_file, sync_folder, writing
from kayser.files.formats import Format, is_sound

_Line = TypeVar("_Line")
_Kind = TypeVar("_Kind")
_ENDING_BYTES = 1 << 16


class Ledger(Generic[_Line]):
    """Any thread or process may add a line, and it is on the disk when that returns."""

    def __init__(self, path: Path, kind: type[_Line], form: Format) -> None:
        self.path, self._kind, self._format = path, kind, form

    def add(self, entry: _Line) -> None:
        with writing(self.path), self._lock(), ExitStack() as on_error:
            with self.path.open("a+b") as file:
                self._mend_end(file)
                if not (size := file.seek(0, os.SEEK_END)):
                    sync_folder(self.path.parent)
                on_error.callback(os.truncate, self.path, size)  # what is refused must not stand
                file.write(self._format.encode(entry) + b"\n")
                sync_file(file)
            on_error.pop_all()

    def entries(self) -> list[_Line]:
        lines = self._whole_lines(self._content()).split(b"\n")[:-1]
        return [
            self._format.decode(f"Line {number} of {self.path}", line, self._kind)
            for number, line in enumerate(lines, 1)
        ]

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        return [entry for entry in self.entries() if isinstance(entry, kind)]

    def last(self, kind: type[_Kind]) -> _Kind | None:
        return next(reversed(self.all(kind)), None)

    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path.with_name(".ledger.lock"))

    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _mend_end(self, file: BinaryIO) -> None:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _ENDING_BYTES))
        ending = file.read()
        if not (ending.endswith(b"\n") and is_sound(ending[:-1].rpartition(b"\n")[2])):
            file.seek(0)
            whole = self._whole_lines(content := file.read())
            if whole != content:
                kept = max(0, len(whole) - 1)
                file.truncate(kept)
                file.write(whole[kept:])

    def _whole_lines(self, content: bytes) -> bytes:
        """Without a last line that a crash has cut short, or a power cut has partly zeroed.

        One flipped bit looks like neither, even in the last newline.
        """
        start = content.rfind(b"\n", 0, -1) + 1
        last = content[start:]
        if last.startswith(b"\0") or b"\0\0" in last:
            return content[:start]
        if last.endswith(b"\n"):
            return content
        whole = (line + b"\n" for line in (last, last[:-1]) if is_sound(line))
        return content[:start] + next(whole, b"")


class PrivateLedger(Ledger[_Line]):
    """For its owner's eyes, and for lines of which none may go missing unnoticed.

    It is replaced as a whole, so a last line that is cut short is damage, and never a crash's.
    """

    def add(self, entry: _Line) -> None:
        with self._lock(), atomic_file(self.path, private=True) as file:
            if self.path.exists():  # its owner may have shared it
                Path(file.name).chmod(self.path.stat().st_mode)
            file.write(self._whole_lines(self._content()) + self._format.encode(entry) + b"\n")

    def _whole_lines(self, content: bytes) -> bytes:
        return content.removesuffix(b"\n") + b"\n" if self.path.exists() else b""
