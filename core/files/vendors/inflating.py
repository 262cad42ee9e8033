"""A zlib stream inside a file, read in bounded memory."""

import mmap
import tempfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import msgspec

from kayser.errors import FormatError
from kayser.files.home import scratch_folder

_CHUNK_BYTES = 1 << 20
_IN_MEMORY_BYTES = 1 << 24


class Deflated(msgspec.Struct, frozen=True):
    """Where such a stream lies."""

    start: int
    length: int
    inflated_length: int


class Inflating:
    """Reads forwards from the stream's start."""

    def __init__(self, file: BinaryIO, start: int, length: int) -> None:
        self._file, self._next, self._end = file, start, start + length
        self._inflater, self._position = zlib.decompressobj(), 0

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        parts, end = [], self._position + count
        while self._position < end and not self._inflater.eof:
            if not (packed := self._inflater.unconsumed_tail):
                self._file.seek(self._next)
                packed = self._file.read(min(_CHUNK_BYTES >> 4, self._end - self._next))
                self._next += len(packed)
            try:
                parts.append(self._inflater.decompress(packed, end - self._position))
            except zlib.error:
                raise self._damaged() from None
            if not (packed or parts[-1]):
                raise self._damaged()
            self._position += len(parts[-1])
        return b"".join(parts)

    def require_end(self, length: int) -> None:
        """Only there is the stream's checksum compared."""
        if self.read(1) or self._position != length:
            raise self._damaged()

    def _damaged(self) -> FormatError:
        return FormatError(
            f"{self._file.name} is unfinished or damaged inside its compressed data. "
            "Wait until it is written, or copy it again."
        )


def inflated(path: Path, stream: Deflated, version: object) -> bytes | mmap.mmap:
    """All of a stream, checked. `version` changes whenever the file does."""
    if stream.inflated_length > _IN_MEMORY_BYTES:
        return _on_disk(path, stream, version)
    with path.open("rb") as file:
        source = Inflating(file, stream.start, stream.length)
        content = source.read(stream.inflated_length)
        source.require_end(stream.inflated_length)
    return content


@lru_cache(maxsize=1)
def _on_disk(path: Path, stream: Deflated, version: object) -> mmap.mmap:
    """In a nameless scratch file, so that a field is inflated once and not for each piece."""
    with (
        path.open("rb") as file,
        scratch_folder() as folder,
        tempfile.TemporaryFile(dir=folder) as scratch,
    ):
        source, length = Inflating(file, stream.start, stream.length), stream.inflated_length
        while part := source.read(min(_CHUNK_BYTES, length - source.tell())):
            scratch.write(part)
        source.require_end(length)
        scratch.flush()
        return mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ)
