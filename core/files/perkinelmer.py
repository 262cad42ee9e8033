"""PerkinElmer Spotlight images (``.fsm``)."""

import math
import struct
from pathlib import Path

import numpy as np

from kayser.axis import MAX_BANDS, ascending
from kayser.errors import FormatError
from kayser.files.fileset import FileImage
from kayser.files.raw import RawCube, Stamp, pieces_of
from kayser.files.signals import signal_of
from kayser.image import Region
from kayser.tile import Signal

_SIGNATURE = b"PEPEDataSet - 4DConst3DInterval"
_FIRST_BLOCK = 44
_BLOCK = struct.Struct("<Hi")
_GEOMETRY = struct.Struct("<10d3i")
_GEOMETRY_ID, _SPECTRUM_ID = 5100, 5105
_MAX_LEADING_BLOCKS = 64


def read_fsm(path: Path, stated: Signal | None = None) -> FileImage:
    stamp = Stamp.of(path.stat())
    try:
        geometry, offset = _leading_blocks(path)
        _, after_name = _text(geometry, 0)
        x_step_um, y_step_um, _, first, last, *_, columns, rows, bands = _GEOMETRY.unpack_from(
            geometry, after_name
        )
        position, labels = after_name + _GEOMETRY.size, []
        for _ in range(4):
            label, position = _text(geometry, position)
            labels.append(label)
    except struct.error:
        raise FormatError(f"{path} is cut short or damaged inside its header.") from None
    if min(rows, columns, bands) < 1 or bands > MAX_BANDS or not math.isfinite(first - last):
        raise FormatError(f"{path} is damaged: its header gives an impossible size or axis.")
    if labels[2].strip().lower() != "cm-1":
        raise FormatError(f"{path} gives its axis in {labels[2]!r}; Kayser reads only cm-1 here.")
    axis, descending = ascending(np.linspace(first, last, bands), str(path))
    cube = RawCube(
        str(path), stamp, offset, "<f4", "bip", rows, columns, bands,
        pixel_prefix_bytes=_BLOCK.size, descending=descending,
    )  # fmt: skip
    cube.require_length()
    last_prefix = cube.read_bytes(cube.end - offset - cube.pixel_bytes, _BLOCK.size)
    if last_prefix.tobytes() != _BLOCK.pack(_SPECTRUM_ID, 4 * bands):
        raise FormatError(
            f"{path} is unfinished or damaged: its last spectrum is not where it should be. "
            "Wait until it is written, or copy it again."
        )
    signal = signal_of(cube, labels[3], stated)
    pitch_um = (abs(y_step_um), abs(x_step_um))
    known = all(0 < step < math.inf for step in pitch_um)
    region = Region(
        path.stem,
        rows,
        columns,
        signal,
        tuple(axis.tolist()),
        pitch_um if known else None,
        instrument="PerkinElmer",
    )
    return FileImage(region, pieces_of(cube, signal))


def _leading_blocks(path: Path) -> tuple[bytes, int]:
    """The geometry block, and the offset of the first spectrum's block."""
    with path.open("rb") as file:
        if not file.read(_FIRST_BLOCK).startswith(_SIGNATURE):
            raise FormatError(f"{path} is not a PerkinElmer image: it does not start like one.")
        geometry = b""
        for _ in range(_MAX_LEADING_BLOCKS):
            start = file.tell()
            block_id, length = _BLOCK.unpack(file.read(_BLOCK.size))
            if block_id == _SPECTRUM_ID:
                return geometry, start
            if length < 0:
                break
            if block_id == _GEOMETRY_ID:
                geometry = file.read(min(length, 1 << 16))
            file.seek(start + _BLOCK.size + length)
    raise FormatError(f"{path} is unfinished or damaged: no spectrum follows its header.")


def _text(payload: bytes, position: int) -> tuple[str, int]:
    (length,) = struct.unpack_from("<H", payload, position)
    end = position + 2 + length
    return payload[position + 2 : end].decode("latin-1"), end
