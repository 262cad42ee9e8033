"""Tables as CSV that a spreadsheet opens rightly, and in which users' text stays text."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = Mapping[str, NDArray[Any] | str]  # by heading; a text fills its column, NaN is empty

_ROWS_AT_ONCE = 1 << 15


def csv_bytes(tables: Sequence[Table]) -> bytes:
    headings = list(dict.fromkeys(heading for table in tables for heading in table))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, headings))
    for table in tables:
        rows = max(len(column) for column in table.values() if not isinstance(column, str))
        for first in range(0, rows, _ROWS_AT_ONCE):
            part = slice(first, min(first + _ROWS_AT_ONCE, rows))
            columns = [_cells(table.get(heading, ""), part) for heading in headings]
            writer.writerows(zip(*columns, strict=True))
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to read UTF-8


def _cells(column: NDArray[Any] | str, rows: slice) -> list[str]:
    if isinstance(column, str):
        return [_as_text(column)] * (rows.stop - rows.start)
    if isinstance(column[0], str):  # an array of objects holds either texts or numbers
        return list(map(_as_text, column[rows].tolist()))
    cells = column[rows].astype(str)
    return list(np.where(cells == "nan", "", cells).tolist())


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from reading a name as a formula, number or date."""
    return f"'{text}" if text and not (text[0].isalpha() or text[0] == "/") else text
