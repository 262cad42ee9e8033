"""The blocks of an OPUS file. brukeropus decodes and pairs them, once they are known to be sound.

Its own `read_opus` loads a whole map, and trusts the sizes in it.
"""

import math
import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kayser.axis import MAX_BANDS, Axis
from kayser.errors import FormatError
from kayser.files.raw import RawCube, Stamp
from kayser.files.signals import AxisUnit, axis_in

SIGNATURE = b"\x0a\x0a\xfe\xfe"
MAX_BLOCKS = 1024
MAX_PLAIN_BYTES = 1 << 26  # of all blocks that are neither a series nor a picture

_HEADER_BYTES, _ENTRY_BYTES = 24, 12
_FLOATS = 1  # the only format of points that is known to be written


@dataclass(frozen=True)
class Block:
    """A block of data with its description, whose names are in upper case."""

    path: Path
    stamp: Stamp
    start: int
    size: int
    description: dict[str, Any]
    is_series: bool
    is_compact: bool

    def number(self, name: str) -> float:
        value = self.description.get(name)
        if not (isinstance(value, int | float) and math.isfinite(value)):
            raise damaged(self.path)
        return value

    def spectrum(self) -> RawCube:
        """The place of its values, as if it were not a series."""
        points, scale = self.description.get("NPT"), self.number("CSF")
        if self.description.get("DPF", _FLOATS) != _FLOATS:
            raise FormatError(f"{self.path} is damaged, or holds no floats. Export it as ENVI.")
        if not (isinstance(points, int) and 0 < 4 * points <= self.size):
            raise damaged(self.path)
        if not 1e-20 < abs(scale) < 1e20:
            raise damaged(self.path)
        start = self.start + (self.size - 4 * points if self.is_compact else 0)
        return RawCube(str(self.path), self.stamp, start, "<f4", "bip", 1, 1, points, scale=scale)

    def axis(self, unit: AxisUnit | None) -> tuple[Axis, bool]:
        if (points := self.spectrum().bands) > MAX_BANDS:
            raise FormatError(f"{self.path} has {points:,} bands; the limit is {MAX_BANDS:,}.")
        with np.errstate(all="ignore"):
            values = np.linspace(self.number("FXV"), self.number("LXV"), points)
        return axis_in(self.path, values, str(self.description.get("DXU", "WN")), unit)


@dataclass(frozen=True)
class OpusFile:
    """Blocks are keyed as brukeropus names them. Of two that are alike, the later one counts."""

    path: Path
    blocks: dict[str, Block]
    series: dict[str, Block]
    settings: dict[str, Any]
    reference_settings: dict[str, Any]


def is_opus(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def damaged(path: Path) -> FormatError:
    return FormatError(f"{path} is cut short or damaged. Wait until it is written, or copy it.")


def read_blocks(path: Path) -> OpusFile:
    from brukeropus.file.block import pair_data_and_status_blocks

    if not is_opus(path):
        raise FormatError(f"{path} is not an OPUS file: it does not start like one.")
    stamp = Stamp.of(path.stat())
    try:
        with path.open("rb") as file, np.errstate(all="ignore"):
            blocks = _decoded_blocks(file, stamp.size)
            pairs = pair_data_and_status_blocks(blocks)
    except (struct.error, ValueError, KeyError, TypeError):
        raise damaged(path) from None
    found = OpusFile(path, {}, {}, {}, {})
    for block in blocks:
        if block.is_param() and not block.is_data_status():
            settings = found.reference_settings if block.is_rf_param() else found.settings
            settings.update(_upper(block.data))
    for data, description in pairs:
        kept = found.series if data.is_data_series() else found.blocks
        kept.setdefault(
            data.get_data_key().removesuffix("_c"),
            Block(
                path, stamp, data.start, data.size, _upper(description.data),
                data.is_data_series(), data.is_compact_data(),
            ),
        )  # fmt: skip
    return found


def _decoded_blocks(file: BinaryIO, file_bytes: int) -> list[Any]:
    """Parameters and spectra. A series is left unread, and derivatives and reports are left out."""
    from brukeropus.file.block import FileBlock
    from brukeropus.file.parse import parse_data, parse_directory, parse_header, parse_params

    _, start, capacity, used = parse_header(file.read(_HEADER_BYTES))
    if not (start >= _HEADER_BYTES and 0 < used <= min(capacity, MAX_BLOCKS)):
        raise ValueError("impossible directory")
    file.seek(start)
    entries = parse_directory(file.read(min(capacity, MAX_BLOCKS) * _ENTRY_BYTES))
    if len(entries) < used or any(not 0 <= size <= file_bytes - at for _, size, at in entries):
        raise ValueError("a block is missing")
    spans = sorted({(at, at + size) for _, size, at in entries if size})
    if any(at % 4 or at < end for (_, end), (at, _) in pairwise([(0, _HEADER_BYTES), *spans])):
        raise ValueError("blocks overlap")
    blocks, room = [], MAX_PLAIN_BYTES
    for kind, size, at in entries:
        block, derivative_order = FileBlock(b"", kind, size, at), kind[4]
        is_spectrum = block.is_data() and kind[1] > 0
        if derivative_order or not (block.is_param() or is_spectrum or block.is_data_series()):
            continue
        if not block.is_data_series():
            if (room := room - size) < 0:
                raise ValueError("blocks of an impossible size")
            file.seek(at)
            content = file.read(size)
            if is_spectrum:
                block.data = parse_data(content)
            elif _is_parameter_list(content):
                block.data = parse_params(content)
            elif block.is_data_status():
                raise ValueError("a damaged description")
            else:
                continue
        blocks.append(block)
    return blocks


def _is_parameter_list(content: bytes) -> bool:
    """brukeropus would go round for ever on a negative length."""
    position = 0
    while position < len(content) and not content.startswith(b"END", position):
        name, words = struct.unpack("<3s3xh", content[position : position + 8].ljust(8, b"\xff"))
        if words < 0 or not (name.isascii() and name.strip(b"\0")):
            return False
        position += 8 + 2 * words
    return True


def _upper(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name.upper(): value for name, value in parameters.items()}
