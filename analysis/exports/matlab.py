"""MATLAB's format 5, laid out as Quasar and OCTAVVS expect.

scipy writes the small variables. It would need the large ones in memory, so those are added here.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

from kayser.analysis.exports.layers import row_spans
from kayser.analysis.exports.part import SIGNATURE, Part
from kayser.errors import KayserError

MAX_VARIABLE_BYTES = (1 << 31) - 256  # with room for its name and size

_TEXT_BYTES = 116
_MATRIX, _INT8, _INT32, _UINT32 = 14, 1, 5, 6
_CLASS_AND_TYPE = {"f8": (6, 9), "f4": (7, 7), "i2": (10, 3)}


def write_matlab(part: Part, output: Path) -> None:
    rows, columns = part.window.shape
    bands = part.cube.wavenumber.size if part.cube else 1
    if (size := 4 * rows * columns * (max(bands, 2) if part.cube else 1)) > MAX_VARIABLE_BYTES:
        raise KayserError(
            f"{part.name} would take {size / 1e9:.1f} GB, and MATLAB's format holds 2.1 GB. "
            "Export its cores with --core, or fewer bands with --band, or use .hdr or .h5."
        )
    names = [_variable_name(layer.name) for layer in part.layers]
    if len(set(names)) < len(names):
        raise KayserError("Two maps would have one name in MATLAB. Choose among them with --map.")
    y, x = part.positions()
    about: dict[str, Any] = {
        "rows": rows,
        "columns": columns,
        "pixel_size_um": part.pixel_size_um or [],
    }
    # Quasar names the bands by the first variable that fits, so this one sorts after `wavenumber`.
    small: dict[str, Any] = {"y_info": about | {"provenance": part.provenance_json()}}
    small |= (
        {"wavenumber": part.cube.wavenumber} if part.cube else {"map_x": x, "map_y": y[:, None]}
    )
    with output.open("x+b") as file:
        savemat(file, small)
        if not part.cube:
            for name, layer in zip(names, part.layers, strict=True):
                strips = (layer.read(slice(None), span).T for span in row_spans(columns, 4 * rows))
                _add(file, name, (rows, columns), layer.dtype, strips)
        else:
            pixels = rows * columns, 1
            for name, grid in zip(
                ("map_y", "map_x"), np.broadcast_arrays(y[:, None], x), strict=True
            ):
                _add(file, name, pixels, grid.dtype, (grid[span] for span in _spans(part)))
            for name, layer in zip(names, part.layers, strict=True):
                strips = (layer.read(span, slice(None)) for span in _spans(part))
                _add(file, name, pixels, layer.dtype, strips)
            with part.cube.in_order(output.parent) as read:
                _add_spectra(file, part.cube.shape, read)
        file.seek(0)
        file.write(f"MATLAB 5.0 MAT-file, {SIGNATURE}".ljust(_TEXT_BYTES).encode())


def _spans(part: Part) -> Iterator[slice]:
    return row_spans(part.window.rows, 8 * part.window.columns)


def _variable_name(name: str) -> str:
    """A chemical map may be called anything."""
    name = name.replace("-", "_")
    is_free = name[0].isalpha() and name not in ("y", "y_info", "wavenumber", "map_x", "map_y")
    return name if is_free else f"band_{name}"


def _add(
    file: BinaryIO,
    name: str,
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    strips: Iterable[NDArray[Any]],
) -> None:
    """The strips hold the values column after column."""
    _begin(file, name, shape, dtype)
    for strip in strips:
        file.write(np.ascontiguousarray(strip, dtype).data)


def _add_spectra(
    file: BinaryIO, shape: tuple[int, int, int], read: Callable[[slice], NDArray[np.float32]]
) -> None:
    rows, columns, bands = shape
    start = _begin(file, "y", (rows * columns, bands), np.dtype("<f4"))
    for span in row_spans(rows, 4 * columns * bands):
        for band, values in enumerate(read(span).reshape(-1, bands).T.copy()):
            file.seek(start + 4 * columns * (band * rows + span.start))
            file.write(values.data)


def _begin(file: BinaryIO, name: str, shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
    """Make room for a matrix at the end, and move to where its values go."""
    array_class, data_type = _CLASS_AND_TYPE[dtype.str[1:]]
    size = shape[0] * shape[1] * dtype.itemsize
    head = struct.pack("<4I", _UINT32, 8, array_class, 0) + struct.pack("<4I", _INT32, 8, *shape)
    head += struct.pack("<2I", _INT8, len(name)) + name.encode() + bytes(-len(name) % 8)
    head += struct.pack("<2I", data_type, size)
    padded = size + -size % 8
    file.seek(0, 2)
    file.write(struct.pack("<2I", _MATRIX, len(head) + padded) + head)
    start = file.tell()
    file.truncate(start + padded)
    return start
