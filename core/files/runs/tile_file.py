"""One immutable HDF5 file for each tile, sealed with a checksum over the whole file.

HDF5 lays out the file in memory, without its frames. Those go in by plain writes, so they are
hashed and synced as they arrive, and a full disk never reaches the HDF5 library.
"""

import io
import math
import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import msgspec
import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from kayser.axis import Axis
from kayser.errors import FormatError, RunFolderError
from kayser.files.durable import atomic_file, sync_file
from kayser.files.raw import RawCube
from kayser.files.runs.records import RUN_FORMAT
from kayser.files.turning import AS_STORED, Turn
from kayser.tile import Signal, Window
from kayser.transform import Transform

_SEAL_BYTES = 512  # an HDF5 user block, which HDF5 readers skip
_SYNC_EVERY_BYTES = 1 << 24


class Role(StrEnum):
    SAMPLE = "sample"
    BACKGROUND = "background"
    DARK = "dark"
    CHECK = "check"  # a sample's place measured again, to see that the slide has not moved


class VendorRows(msgspec.Struct, frozen=True, gc=False):
    """Where a tile's values lie, when they stay in a vendor's file."""

    cube: RawCube
    first_row: int = 0
    background: RawCube | None = None  # for interferograms
    turn: Turn = AS_STORED  # from the cube to the tile's window


class Copied(msgspec.Struct, frozen=True):
    """Checksums for a tile that was copied from a vendor's files."""

    stamps: str  # of those files' names, sizes and times
    values: str


class TileHeader(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a tile is. Other tiles of the run are named by their numbers."""

    role: Role
    signal: Signal
    region: str
    window: Window
    started: datetime
    attempt: int = 1
    supersedes: tuple[int, ...] = ()
    stage_um: tuple[float, float] | None = None  # x and y of the field's centre
    pixel_size_um: tuple[float, float] | None = None
    dark: int | None = None
    background: int | None = None
    full_scale: float | None = None
    transform: Transform | None = None  # for interferograms, as it stood when they were stored
    vendor: VendorRows | None = None
    copied: Copied | None = None
    turn: Turn = AS_STORED  # that the user gave a vendor's image


@dataclass(frozen=True)
class Frames:
    """A tile's frames, which may still be arriving.

    Spectra have a `wavenumber` and interferograms a number of `points`. A dark frame has neither.
    """

    frames: Iterable[NDArray[Any]]
    dtype: DTypeLike
    wavenumber: Axis | None = None  # in the order of the frames
    points: int = 1

    @property
    def count(self) -> int:
        return self.points if self.wavenumber is None else self.wavenumber.size

    def checked(self, window: Window) -> Iterator[NDArray[Any]]:
        arrived = 0
        for frame in self.frames:
            arrived += 1
            if frame.shape != (window.rows, window.columns) or frame.dtype != self.dtype:
                raise RunFolderError(
                    f"A frame of {frame.shape} {frame.dtype} does not fit its tile."
                )
            if arrived > self.count:
                break
            yield np.ascontiguousarray(frame)
        if arrived != self.count:
            raise RunFolderError(
                f"A tile of {self.count} frames got {arrived}, and was not stored."
            )


class _Seal(msgspec.Struct, frozen=True):
    """A tile's user block. It lets the header be read, and trusted, without the frames."""

    run: datetime  # when that was created
    file: str
    header_at: tuple[int, int]  # its first byte, and its length
    header_xxh3: str
    rest_xxh3: str  # of all that follows the user block

    def block(self) -> bytes:
        return RUN_FORMAT.encode(self).ljust(_SEAL_BYTES, b"\0")


def write_tile(path: Path, run: datetime, header: TileHeader, content: Frames | None) -> None:
    """Commit a tile, or leave no file if a frame is missing or anything fails."""
    text = msgspec.json.encode(header)
    head, frame_bytes, tail = _lay_out(text, header.window, content)
    start = head.index(text) if text in head else len(head) + frame_bytes + tail.index(text)
    digest = xxhash.xxh3_128(head[_SEAL_BYTES:])
    with atomic_file(path, reserve_bytes=len(head) + frame_bytes + len(tail)) as file:
        file.write(head)
        unsynced_bytes = 0
        for frame in content.checked(header.window) if content else ():
            digest.update(frame.data)
            unsynced_bytes += file.write(frame.data)
            if unsynced_bytes >= _SYNC_EVERY_BYTES:
                sync_file(file)  # so that little is left to sync after the last frame
                unsynced_bytes = 0
        digest.update(tail)
        file.write(tail)
        file.seek(0)
        checksums = xxhash.xxh3_128_hexdigest(text), digest.hexdigest()
        file.write(_Seal(run, path.name, (start, len(text)), *checksums).block())


def read_header(path: Path, run: datetime) -> TileHeader:
    """Quickly, without checking the frames. `run` is when the tile's run was created."""
    try:
        with path.open("rb") as file:
            seal = _read_seal(path, file)
            file.seek(seal.header_at[0])
            text = file.read(seal.header_at[1])
    except FileNotFoundError:
        raise _unusable(path, "is missing") from None
    except OSError as error:
        raise _unusable(path, f"cannot be read: {error.strerror}") from None
    if xxhash.xxh3_128_hexdigest(text) != seal.header_xxh3:
        raise _unusable(path)
    if seal.run != run:
        raise _unusable(path, f"is a tile of another run, begun at {seal.run.isoformat()}")
    return msgspec.json.decode(text, type=TileHeader)


def read_sealed(path: Path) -> mmap.mmap:
    """A tile's bytes, once they are known to be those that were written.

    A tile never changes, so it is safe to map, and the analysis works in the page cache itself.
    """
    with path.open("rb") as file:
        seal = _read_seal(path, file)
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if xxhash.xxh3_128_hexdigest(memoryview(content)[_SEAL_BYTES:]) != seal.rest_xxh3:
        raise _unusable(path)
    return content


def read_frames(path: Path) -> NDArray[Any]:
    """A tile's checked values as frames × pixels. Bands come in ascending order."""
    content = read_sealed(path)
    with h5py.File(path, "r", locking=False) as file:
        stored = file["signal"]
        frames = np.frombuffer(
            content, stored.dtype, math.prod(stored.shape), stored.id.get_offset()
        )
        descending = "wavenumber" in file and file["wavenumber"][0] > file["wavenumber"][-1]
        return frames.reshape(len(stored), -1)[:: -1 if descending else 1]


def _lay_out(header: bytes, window: Window, content: Frames | None) -> tuple[bytes, int, bytes]:
    """The file before its frames, their size in bytes, and the file after them."""
    memory = io.BytesIO()
    with h5py.File(memory, "w", userblock_size=_SEAL_BYTES, alignment_interval=64) as file:
        file.attrs["header"] = np.bytes_(header)
        start = size = 0
        if content is not None:
            if content.wavenumber is not None:
                file["wavenumber"] = content.wavenumber
            layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            shape = (content.count, window.rows, window.columns)
            signal = file.create_dataset(
                "signal", shape, content.dtype, dcpl=layout, fill_time="never"
            )
            start, size = signal.id.get_offset(), signal.nbytes
    laid_out = memory.getvalue()
    if content is None:
        return laid_out, 0, b""
    return laid_out[:start].ljust(start, b"\0"), size, laid_out[start + size :]


def _read_seal(path: Path, file: BinaryIO) -> _Seal:
    block = file.read(_SEAL_BYTES)
    try:
        seal = msgspec.json.decode(block.rstrip(b"\0"), type=_Seal)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise _unusable(path) from None
    if seal.block() != block:
        raise _unusable(path)
    if seal.file != path.name:
        raise _unusable(path, f"has the wrong name: it was stored as {seal.file}")
    return seal


def _unusable(path: Path, why: str = "is damaged: it does not match its checksum") -> FormatError:
    return FormatError(
        f"{path} {why}. All other tiles are kept. Restore it from a copy, or measure it again."
    )
