"""Cubes of plain numbers inside a vendor's file: where they lie, and how a part is read.

Files are read and never memory-mapped: a vendor's program that shortens a mapped file would kill
the reader.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from kayser.errors import FormatError
from kayser.files.vendors.inflating import Deflated, inflated
from kayser.image import MAX_PIECE_BYTES, strips
from kayser.tile import Window

Interleave = Literal["bsq", "bil", "bip"]

MAX_FILE_PIECE_BYTES = 1 << 26  # unlike a piece of an array, it is copied, and again if turned
_CACHED_BYTES = 1 << 18


class Stamp(msgspec.Struct, frozen=True, gc=False):
    """What tells, without reading a file, that it has not changed."""

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


@lru_cache(maxsize=4096)
def checksum_at(path: Path, stamp: Stamp) -> str:
    """A file that was only touched is read through once, not once for each of its pieces."""
    return checksum_of(path)


class RawCube(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The place and order of a cube's values in a file."""

    path: str
    stamp: Stamp
    offset: int
    dtype: str
    interleave: Interleave
    rows: int
    columns: int
    bands: int
    pixel_prefix_bytes: int = 0  # before each spectrum of a "bip" file
    pixel_suffix_bytes: int = 0
    mark: tuple[int, bytes] | None = None  # what each pixel's prefix or suffix holds, and where
    deflated: Deflated | None = None  # `offset` then counts inflated bytes
    scale: float = 1.0
    bottom_up: bool = False
    descending: bool = False
    missing_value: float | None = None
    checksum: str | None = None  # of the whole file; known once a run has recorded it

    @property
    def pixel_bytes(self) -> int:
        values = self.bands * np.dtype(self.dtype).itemsize
        return self.pixel_prefix_bytes + values + self.pixel_suffix_bytes

    @property
    def end(self) -> int:
        return self.offset + self.rows * self.columns * self.pixel_bytes

    def strips(self) -> Iterator[Window]:
        return strips(self.rows, self.columns, self.pixel_bytes, MAX_FILE_PIECE_BYTES)

    def require_length(self) -> None:
        if self.stamp.size < self.end:
            raise FormatError(
                f"{self.path} is cut short: {self.rows} × {self.columns} pixels of {self.bands} "
                f"bands need {self.end:,} bytes, and it has {self.stamp.size:,}. "
                "Wait until it is written, or copy it again."
            )

    def read_bytes(self, start: int, count: int) -> NDArray[np.uint8]:
        """Bytes counted from the cube's own start."""
        buffer = np.empty(count, np.uint8)
        with self._filling() as fill:
            fill(start, buffer)
        return buffer

    def read(self, top: int, rows: int, bands: slice) -> NDArray[Any]:
        """Whole rows as bands × rows × columns, top row first and bands ascending."""
        low, high, _ = bands.indices(self.bands)
        if self.descending:
            low, high = self.bands - high, self.bands - low
        if self.bottom_up:
            top = self.rows - top - rows
        read = self._read_frames if self.interleave == "bsq" else self._read_lines
        values = read(top, rows, low, high)
        self._require_unchanged()
        with np.errstate(all="ignore"):  # a damaged file can hold any bits
            if self.missing_value is not None:
                values = np.where(values == self.missing_value, np.float32("nan"), values)
            if self.scale != 1:
                values = values * np.float32(self.scale)
        return values[:: -1 if self.descending else 1]

    def read_pixels(self, top: int, rows: int, bands: slice) -> NDArray[Any]:
        """The same as bands × pixels."""
        values = self.read(top, rows, bands)
        return values.reshape(len(values), -1)

    def _read_frames(self, top: int, rows: int, low: int, high: int) -> NDArray[Any]:
        frames = np.empty((high - low, rows, self.columns), self.dtype)
        row_bytes = self.columns * frames.itemsize
        with self._filling() as fill:
            # A few at a time, so that they are turned over while they are in the cache.
            count = max(1, _CACHED_BYTES // (rows * row_bytes)) if rows == self.rows else 1
            staged = np.empty_like(frames[:count]) if self.bottom_up else None
            for first in range(0, len(frames), count):
                part, start = frames[first : first + count], (low + first) * self.rows + top
                if staged is None:
                    fill(start * row_bytes, part)
                else:
                    fill(start * row_bytes, staged[: len(part)])
                    part[:] = staged[: len(part), ::-1]
        return frames

    def _read_lines(self, top: int, rows: int, low: int, high: int) -> NDArray[Any]:
        row_bytes, size = self.columns * self.pixel_bytes, np.dtype(self.dtype).itemsize
        lines = self.read_bytes(top * row_bytes, rows * row_bytes)
        if self.mark:
            at, mark = self.mark[0], np.frombuffer(self.mark[1], np.uint8)
            if (lines.reshape(-1, self.pixel_bytes)[:, at : at + mark.size] != mark).any():
                raise FormatError(
                    f"{self.path} is unfinished or damaged: its spectra are not all stored alike. "
                    "Wait until it is written, or copy it again."
                )
        if self.interleave == "bil":
            strides = (self.columns * size, row_bytes, size)
        else:
            strides = (size, row_bytes, self.pixel_bytes)
        shape = (self.bands, rows, self.columns)
        values: NDArray[Any] = np.ndarray(
            shape, self.dtype, lines, self.pixel_prefix_bytes, strides
        )
        return values[low:high, :: -1 if self.bottom_up else 1]

    @contextmanager
    def _filling(self) -> Iterator[Callable[[int, NDArray[Any]], None]]:
        """A function that fills a buffer from a position."""

        def fill(start: int, buffer: NDArray[Any]) -> None:
            target, at = buffer.reshape(-1).view(np.uint8), self.offset + start
            if self.deflated:
                target[:] = np.frombuffer(content, np.uint8, target.size, at)
                return
            file.seek(at)
            if file.readinto(target.data) < target.size:
                raise FormatError(f"{self.path} has become shorter since it was opened.")

        content = inflated(Path(self.path), self.deflated, self.stamp) if self.deflated else b""
        with Path(self.path).open("rb") as file:
            yield fill

    def _require_unchanged(self) -> None:
        path = Path(self.path)
        if (stamp := Stamp.of(path.stat())) != self.stamp and (
            self.checksum is None or checksum_at(path, stamp) != self.checksum
        ):
            raise FormatError(f"{path} has changed since it was opened.")


def require_narrow(cube: RawCube) -> None:
    if (row_bytes := cube.columns * cube.pixel_bytes) > MAX_PIECE_BYTES:
        raise FormatError(
            f"One row of {cube.path} takes {row_bytes:,} bytes; the limit is {MAX_PIECE_BYTES:,}."
        )
