"""Reading forwards through a zlib stream inside a file, in bounded memory."""

import zlib
from typing import BinaryIO

from kayser.errors import FormatError

_CHUNK_BYTES = 1 << 20


class Inflating:
    """Positions count inflated bytes, and never go back."""

    def __init__(self, file: BinaryIO, start: int, length: int) -> None:
        self._file, self._next, self._end = file, start, start + length
        self._inflater, self._position = zlib.decompressobj(), 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        while self._position < position and self._inflate(position - self._position):
            pass

    def read(self, count: int) -> bytes:
        buffer = bytearray(count)
        return bytes(buffer[: self.readinto(memoryview(buffer))])

    def readinto(self, buffer: memoryview) -> int:
        target, filled = buffer.cast("B"), 0
        while filled < len(target) and (part := self._inflate(len(target) - filled)):
            target[filled : filled + len(part)] = part
            filled += len(part)
        return filled

    def finish(self, length: int) -> None:
        """Go on to the end, which is at most `length` in: only there does damage show."""
        self.seek(length + 1)
        if not self._inflater.eof:
            raise self._damaged()

    def _inflate(self, most: int) -> bytes:
        while not self._inflater.eof:
            if not (packed := self._inflater.unconsumed_tail):
                self._file.seek(self._next)
                packed = self._file.read(min(_CHUNK_BYTES >> 3, self._end - self._next))
                self._next += len(packed)
            try:
                part = self._inflater.decompress(packed, min(most, _CHUNK_BYTES))
            except zlib.error:
                raise self._damaged() from None
            if part or not packed:
                self._position += len(part)
                return part
        return b""

    def _damaged(self) -> FormatError:
        return FormatError(
            f"{self._file.name} is unfinished or damaged inside its compressed data. "
            "Wait until it is written, or copy it again."
        )
