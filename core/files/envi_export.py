"""Writing ENVI, piece by piece."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.errors import FormatError
from kayser.files.durable import atomic_file, write_atomically
from kayser.files.envi import DATA_TYPES
from kayser.tile import Window

_SUFFIXES = (".hdr", ".img", ".dat")


def envi_paths(output: Path) -> tuple[Path, Path]:
    """The header and the data file that an output name stands for."""
    if output.suffix.lower() not in _SUFFIXES:
        raise FormatError(
            f"Kayser exports ENVI, so the output must end in {', '.join(_SUFFIXES)}; "
            f"got {output.name}."
        )
    if output.suffix.lower() == ".hdr":
        return output, output.with_suffix(".img")
    return output.with_suffix(".hdr"), output


def write_envi(
    output: Path,
    shape: tuple[int, int, int],
    parts: Iterable[tuple[Window, NDArray[Any]]],
    *,
    fill: np.generic,
    description: str,
    wavenumber: Axis | None = None,
    pixel_size_um: tuple[float, float] | None = None,
) -> None:
    """Write rows × columns × bands parts, interleaved by pixel, with `fill` in the gaps.

    The header comes last, so no reader takes up a data file that is not whole.
    """
    header_path, data_path = envi_paths(output)
    rows, columns, bands = shape
    dtype = fill.dtype.newbyteorder("<")
    pixel_bytes = bands * dtype.itemsize
    unwritten = np.ones((rows, columns), bool)
    with atomic_file(data_path, reserve_bytes=rows * columns * pixel_bytes) as file:
        for window, cube in parts:
            unwritten[window.slices] = False
            for row, line in enumerate(cube, window.top):
                file.seek((row * columns + window.left) * pixel_bytes)
                file.write(np.ascontiguousarray(line, dtype).data)
        blank = np.full((columns, bands), fill, dtype)
        for row in np.flatnonzero(unwritten.any(axis=1)).tolist():
            edges = np.flatnonzero(np.diff(unwritten[row], prepend=False, append=False))
            for start, stop in edges.reshape(-1, 2).tolist():
                file.seek((row * columns + start) * pixel_bytes)
                file.write(blank[start:stop].data)
        header_path.unlink(missing_ok=True)

    plain_description = " ".join(description.replace("{", "(").replace("}", ")").split())
    fields = {
        "description": f"{{{plain_description}}}",
        "samples": columns,
        "lines": rows,
        "bands": bands,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": next(code for code, name in DATA_TYPES.items() if name == dtype.str[1:]),
        "interleave": "bip",
        "byte order": 0,
    }
    if pixel_size_um:
        y_m, x_m = (size * 1e-6 for size in pixel_size_um)
        fields["pixel size"] = f"{{{x_m:.9g}, {y_m:.9g}, units=Meters}}"
    if wavenumber is not None:
        fields["z plot titles"] = "{Wavenumber (cm-1), Absorbance}"
        fields["wavelength units"] = "Wavenumber"
        fields["wavelength"] = "{\n " + ",\n ".join(map(repr, wavenumber.tolist())) + "}"
    lines = ["ENVI", *(f"{key} = {value}" for key, value in fields.items()), ""]
    write_atomically(header_path, "\n".join(lines).encode())
