"""Where the arrays of a MATLAB file (version 5 to 7) lie. scipy can only load them whole."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kayser.axis import MAX_BANDS
from kayser.errors import FormatError
from kayser.files.raw import Interleave, RawCube, Stamp
from kayser.files.vendors.inflating import Deflated, Inflating

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DTYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_CLASSES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=6))
_COMPLEX = 0x800
_MAX_VARIABLES = 4096
_MAX_LABEL_BYTES = 1024
_MOST_INFLATION = 1032  # zlib's own limit


@dataclass(frozen=True)
class Array:
    """Real numbers, the first index running fastest."""

    shape: tuple[int, ...]
    place: RawCube

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def cube(self, interleave: Interleave, rows: int, columns: int, bands: int) -> RawCube:
        return replace(self.place, interleave=interleave, rows=rows, columns=columns, bands=bands)

    def numbers(self, count: int) -> NDArray[np.float64]:
        """The first of its values."""
        if not 0 < count <= min(self.size, MAX_BANDS):
            raise FormatError(f"{self.place.path} must have 1 to {MAX_BANDS:,} wavenumbers.")
        with np.errstate(all="ignore"):
            return self.cube("bip", 1, 1, count).read(0, 1, slice(None)).astype(np.float64).ravel()


def read_arrays(path: Path) -> dict[str, Array]:
    """Its real numeric variables, by name."""
    stamp = Stamp.of(path.stat())
    arrays: dict[str, Array] = {}
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(header[-4:])
        if header.startswith(b"MATLAB 7.3"):
            raise FormatError(f"{path} is of version 7.3. In MATLAB, save it with -v7.")
        if order is None or len(header) < _HEADER_BYTES:
            raise FormatError(f"{path} is cut short, or is not a MATLAB file of version 5 to 7.")
        position = _HEADER_BYTES
        try:
            for _ in range(_MAX_VARIABLES):
                if position == stamp.size:
                    return arrays
                file.seek(position)
                kind, length = struct.unpack(f"{order}2I", file.read(8))
                if kind not in (_MATRIX, _COMPRESSED) or position + 8 + length > stamp.size:
                    break
                place = RawCube(str(path), stamp, 0, "u1", "bip", 1, 1, 1)
                arrays.update(_variable(file, order, place, length, kind == _COMPRESSED))
                position += 8 + length
        except (struct.error, ValueError):
            pass
    raise FormatError(f"{path} is cut short or damaged. Wait until it is written, or copy it.")


def _variable(
    file: BinaryIO, order: str, place: RawCube, length: int, compressed: bool
) -> dict[str, Array]:
    source: BinaryIO | Inflating = file
    start, deflated = file.tell(), None
    end = start + length
    if compressed:
        source = Inflating(file, start, length)
        kind, inflated = struct.unpack(f"{order}2I", source.read(8))
        if kind != _MATRIX or inflated > _MOST_INFLATION * length:
            raise ValueError("not a variable")
        deflated = Deflated(start, length, end := 8 + inflated)
    if source.tell() == end:
        return {}
    flags = struct.unpack(f"{order}I4x", _label(source, order))[0]
    if (declared := _CLASSES.get(flags & 0xFF)) is None or flags & _COMPLEX:
        return {}
    shape = tuple(np.frombuffer(_label(source, order), f"{order}i4").tolist())
    name = _label(source, order).decode("latin-1")
    kind, size, _ = _tag(source, order)
    if kind not in _DTYPES or min(shape) < 0 or source.tell() + size > end:
        raise ValueError("not numbers")
    dtype: np.dtype[Any] = np.dtype(order + _DTYPES[kind])
    # MATLAB stores whole numbers in a narrower type where it can, and in no other.
    if _DTYPES[kind] != declared and dtype.itemsize >= np.dtype(declared).itemsize:
        raise ValueError("a wrong type")
    if math.prod(shape) * dtype.itemsize != size:
        raise ValueError("a wrong size")
    place = replace(place, offset=source.tell(), dtype=dtype.str, deflated=deflated)
    return {name: Array(shape, place)}


def _tag(source: BinaryIO | Inflating, order: str) -> tuple[int, int, int]:
    """An element's type, its length, and that with its padding. A short one has a short tag."""
    (word,) = struct.unpack(f"{order}I", source.read(4))
    if word >> 16:
        return word & 0xFFFF, word >> 16, 4
    (size,) = struct.unpack(f"{order}I", source.read(4))
    return word, size, size + -size % 8


def _label(source: BinaryIO | Inflating, order: str) -> bytes:
    _, size, padded = _tag(source, order)
    if not size <= padded <= _MAX_LABEL_BYTES:
        raise ValueError("an impossible length")
    return source.read(padded)[:size]
