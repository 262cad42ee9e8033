"""CSV with a line for each pixel. What a table has no place for goes in a JSON file beside it."""

from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.analysis.exports.layers import row_spans
from kayser.analysis.exports.part import Part

SPREADSHEET_ROWS = 1 << 20

_DIGITS = 9  # which keep every float32
_BYTES_PER_VALUE = 128  # while it is a Python object


def csv_files(output: Path) -> list[Path]:
    return [output.with_name(f"{output.name}.json"), output]


def write_csv(part: Part, output: Path) -> None:
    rows, columns = part.window.shape
    grids = dict(zip(("row", "column"), np.ogrid[:rows, :columns], strict=True))
    if part.pixel_size_um:
        y_um, x_um = part.positions()
        grids |= {"x_um": x_um, "y_um": y_um[:, None]}
    # A map's name may start with a digit, and would then be taken for a number or a date.
    names = [m.name if m.name[0].isalpha() else f"map {m.name}" for m in part.layers]
    axis = part.cube.wavenumber.tolist() if part.cube else []
    headings = [*grids, *names, *map(repr, axis)]
    with ExitStack() as stack:
        read = part.cube and stack.enter_context(part.cube.in_order(output.parent))
        file = stack.enter_context(output.open("xb"))
        file.write(f"{','.join(headings)}\r\n".encode("ascii"))
        for span in row_spans(rows, _BYTES_PER_VALUE * columns * len(headings)):
            planes = [np.broadcast_to(grid, (rows, columns))[span] for grid in grids.values()]
            planes += [layer.read(span, slice(None)) for layer in part.layers]
            table = np.dstack([*planes, *([read(span)] if read else [])])
            file.write(_lines(table.reshape(-1, len(headings))))
    csv_files(output)[0].write_text(part.provenance_json(indent=1) + "\n", "ascii")


def _lines(table: NDArray[np.float64]) -> bytes:
    """By way of JSON, whose encoder writes numbers several times as fast as Python does."""
    with np.errstate(all="ignore"):
        scale = 10 ** (_DIGITS - 1 - np.floor(np.log10(np.abs(table) + (table == 0))))
        text = msgspec.json.encode((np.rint(table * scale) / scale).tolist())
    lines = text[2:-2].replace(b"],[", b"\r\n") + b"\r\n"
    return lines.replace(b".0,", b",").replace(b".0\r", b"\r").replace(b"null", b"")
