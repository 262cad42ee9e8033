"""One spectrum as two columns of text: wavenumber in cm⁻¹, and absorbance."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np

from kayser.axis import Axis, ascending
from kayser.errors import FormatError
from kayser.files.sheet import Sheet, number

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dpt", ".prn", ".asc", ".xy")

_MAX_BYTES = 1 << 23
_NUMBER_START = re.compile(r"[-+]?[.,]?\d")


def read_spectrum(path: Path) -> tuple[Axis, Axis]:
    """The ascending axis and its values. Lines of words above the numbers are passed over."""
    if path.stat().st_size > _MAX_BYTES:
        raise FormatError(f"{path} is over the limit of {_MAX_BYTES:,} bytes for one spectrum.")
    rows: list[list[float | None]] = []
    # Only the numbers are read, so a heading may be in any 8-bit encoding.
    with closing(Sheet(path, errors="replace").rows()) as lines:
        for row in lines:
            cells = list(filter(None, row.cells))
            if cells[0].startswith("#") or not (rows or _NUMBER_START.match(cells[0])):
                continue
            rows.append(list(map(number, cells)))
            if len(cells) != 2 or None in rows[-1]:
                raise FormatError(
                    f"Line {row.line} of {path} is {' '.join(cells)[:60]!r}, but should be two "
                    "numbers: a wavenumber and an absorbance."
                )
    table = np.array(rows)
    if len(table) < 2 or not np.isfinite(table).all():
        raise FormatError(f"{path} holds no spectrum: two columns, wavenumber and absorbance.")
    steps = np.sign(np.diff(table, axis=0))
    if np.ptp(steps[:, 0]) and not np.ptp(steps[:, 1]) and table[:, 1].min() > 100:
        table = table[:, ::-1]  # only the second column can be an axis
    axis, descending = ascending(table[:, 0], str(path))
    return axis, table[:: -1 if descending else 1, 1]
