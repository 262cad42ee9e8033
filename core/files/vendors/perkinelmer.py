"""PerkinElmer Spotlight images (``.fsm``) and single spectra (``.sp``)."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kayser.axis import MAX_BANDS, Axis
from kayser.errors import FormatError
from kayser.files.fileset import FileImage, cube_image
from kayser.files.overrides import Overrides
from kayser.files.raw import RawCube, Stamp
from kayser.files.signals import axis_in, signal_of

IMAGE_SIGNATURE = b"PEPEDataSet - 4DConst3DInterval"
SPECTRUM_SIGNATURE = b"PEPE2D constant interval DataSet file"

_FIRST_BLOCK = 44
_BLOCK = struct.Struct("<Hi")
_MAX_BLOCKS = 256
_MAX_HEADER_BLOCK_BYTES = 1 << 16
# Blocks of an image
_GEOMETRY_ID, _PIXEL_ID = 5100, 5105
_GEOMETRY = struct.Struct("<5d40x3i")  # three steps, the axis's ends, and three counts
# Blocks of a spectrum, which all lie inside the first. Each starts with a tag of two bytes.
_DATA_SET_ID, _ENDS_ID, _STEP_ID, _COUNT_ID, _VALUES_ID = 120, 35698, 35700, 35701, 35708
_UNIT_IDS = 35703, 35704
_VALUES_LEAD = struct.Struct("<2xi")


def read_fsm(path: Path, overrides: Overrides) -> FileImage:
    stamp, geometry, offset = Stamp.of(path.stat()), b"", None
    try:
        with path.open("rb") as file:
            _require_start(file, IMAGE_SIGNATURE, "image")
            for block_id, start, length in _blocks(file, stamp.size):
                if block_id == _PIXEL_ID:
                    offset = start - _BLOCK.size
                    break
                if block_id == _GEOMETRY_ID:
                    geometry = file.read(min(length, _MAX_HEADER_BLOCK_BYTES))
        _, position = _text(geometry, 0)
        x_step_um, y_step_um, step, first, last, columns, rows, bands = _GEOMETRY.unpack_from(
            geometry, position
        )
        position, labels = position + _GEOMETRY.size, []
        for _ in range(4):
            label, position = _text(geometry, position)
            labels.append(label)
    except struct.error:
        raise _damaged(path, "its header is cut short") from None
    if offset is None or min(rows, columns) < 1:
        raise _damaged(path, "no spectrum follows its header")
    axis, descending = _axis(path, (first, last), step, bands, labels[2], overrides)
    mark = _BLOCK.pack(_PIXEL_ID, 4 * bands)
    cube = RawCube(
        str(path), stamp, offset, "<f4", "bip", rows, columns, bands,
        pixel_prefix_bytes=_BLOCK.size, mark=(0, mark), descending=descending,
    )  # fmt: skip
    cube.require_length()
    length = cube.end - offset
    if cube.read_bytes(length - cube.pixel_bytes, _BLOCK.size).tobytes() != mark:
        raise _damaged(path, "its last spectrum is not where it should be")
    if cube.read_bytes(length, min(stamp.size - cube.end, _BLOCK.size)).tobytes() == mark:
        raise _damaged(path, f"it has more spectra than its {rows} × {columns} pixels")
    signal = signal_of(cube, labels[3], overrides.stated_signal)
    pitch_um = (abs(y_step_um), abs(x_step_um))
    known = all(1e-3 < step_um < 1e5 for step_um in pitch_um)
    return cube_image(path.stem, cube, signal, axis, pitch_um if known else None, "PerkinElmer")


def read_sp(path: Path, overrides: Overrides) -> FileImage:
    stamp, starts, payloads = Stamp.of(path.stat()), {}, {}
    try:
        with path.open("rb") as file:
            _require_start(file, SPECTRUM_SIGNATURE, "spectrum")
            outer = {block_id: span for block_id, *span in _blocks(file, stamp.size)}
            start, length = outer[_DATA_SET_ID]
            if (end := start + length) > stamp.size:
                raise _damaged(path, "it is cut short")
            file.seek(start)
            for block_id, start, length in _blocks(file, end):
                starts[block_id] = start, length
                payloads[block_id] = file.read(min(length, _MAX_HEADER_BLOCK_BYTES))
        ends = struct.unpack("<2x2d", payloads[_ENDS_ID])
        (step,) = struct.unpack("<2xd", payloads[_STEP_ID])
        (bands,) = struct.unpack("<2xi", payloads[_COUNT_ID])
        (value_bytes,) = _VALUES_LEAD.unpack_from(payloads[_VALUES_ID])
        x_unit, y_unit = (_text(payloads.get(each, bytes(4)), 2)[0] for each in _UNIT_IDS)
    except (struct.error, KeyError):
        raise _damaged(path, "a part of it is missing") from None
    start, length = starts[_VALUES_ID]
    if not value_bytes == 8 * bands == length - _VALUES_LEAD.size:
        raise _damaged(path, "its values do not match their count")
    axis, descending = _axis(path, ends, step, bands, x_unit, overrides)
    cube = RawCube(
        str(path), stamp, start + _VALUES_LEAD.size, "<f8", "bip", 1, 1, bands,
        descending=descending,
    )  # fmt: skip
    cube.require_length()
    signal = signal_of(cube, y_unit, overrides.stated_signal)
    return cube_image(path.stem, cube, signal, axis, instrument="PerkinElmer")


def _require_start(file: BinaryIO, signature: bytes, what: str) -> None:
    if not file.read(_FIRST_BLOCK).startswith(signature):
        raise FormatError(f"{file.name} is not a PerkinElmer {what}: it does not start like one.")


def _blocks(file: BinaryIO, end: int) -> Iterator[tuple[int, int, int]]:
    """Each block's id, and the start and length of its payload, at which the file then stands."""
    for _ in range(_MAX_BLOCKS):
        if (start := file.tell() + _BLOCK.size) > end:
            return
        block_id, length = _BLOCK.unpack(file.read(_BLOCK.size))
        if length < 0:
            return
        yield block_id, start, length
        file.seek(start + length)


def _axis(
    path: Path, ends: tuple[float, ...], step: float, bands: int, unit: str, overrides: Overrides
) -> tuple[Axis, bool]:
    first, last = ends
    if not (0 < bands <= MAX_BANDS and abs(first) + abs(last) < 1e9):
        raise _damaged(path, "its header gives an impossible axis")
    if step and not abs(abs(last - first) - abs(step) * (bands - 1)) <= abs(step) / 2 < 1e9:
        raise _damaged(path, "the ends of its axis do not match its step")
    return axis_in(path, np.linspace(first, last, bands), unit, overrides.axis_unit)


def _text(payload: bytes, position: int) -> tuple[str, int]:
    (length,) = struct.unpack_from("<H", payload, position)
    (text,) = struct.unpack_from(f"{length}s", payload, position + 2)
    return text.decode("latin-1"), position + 2 + length


def _damaged(path: Path, how: str) -> FormatError:
    return FormatError(
        f"{path} is unfinished or damaged: {how}. Wait until it is written, or copy it again."
    )
