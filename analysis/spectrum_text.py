"""One spectrum as two columns of text: wavenumber in cm⁻¹, and absorbance."""

import csv
import re
from pathlib import Path

import numpy as np

from kayser.axis import Axis, ascending
from kayser.errors import FormatError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dpt", ".prn", ".asc", ".xy")

_MAX_BYTES = 1 << 23
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_spectrum(path: Path) -> tuple[Axis, Axis]:
    """The ascending axis and its values. Lines of words above the numbers are passed over."""
    if path.stat().st_size > _MAX_BYTES:
        raise FormatError(f"{path} is over the limit of {_MAX_BYTES:,} bytes for one spectrum.")
    # Only the numbers are read, so a heading may be in any 8-bit encoding.
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        fields = _fields(line[:1000])
        if not fields or fields[0].startswith("#") or not (rows or _NUMBER.match(fields[0])):
            continue
        if len(fields) != 2 or not all(map(_NUMBER.fullmatch, fields)):
            raise FormatError(
                f"Line {number} of {path} is {line.strip()[:60]!r}, but should be two numbers: "
                "a wavenumber and an absorbance."
            )
        rows.append([float(field.replace(",", ".")) for field in fields])
    table = np.array(rows)
    if len(table) < 2 or not np.isfinite(table).all():
        raise FormatError(f"{path} holds no spectrum: two columns, wavenumber and absorbance.")
    steps = np.sign(np.diff(table, axis=0))
    if np.ptp(steps[:, 0]) and not np.ptp(steps[:, 1]) and table[:, 1].min() > 100:
        table = table[:, ::-1]  # only the second column can be an axis
    axis, descending = ascending(table[:, 0], str(path))
    return axis, table[:: -1 if descending else 1, 1]


def _fields(line: str) -> list[str]:
    """A comma separates only where no semicolon or tab does; elsewhere it is a decimal mark."""
    line = line.strip()
    delimiter = next((mark for mark in ";\t," if mark in line), " ")
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields if field.strip()]
