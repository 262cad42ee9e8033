"""The cells of an .xlsx workbook as text. `sheet` is the way in."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from kayser.errors import FormatError

SUFFIXES = (".xlsx", ".xlsm")
OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
MAX_UNPACKED_BYTES = 1 << 28
MAX_ROWS = 1 << 20  # Excel's own limit
MAX_CELLS = 1 << 24  # empty ones before a filled one count

_ID_PART = r'"[^"]*"|\\.|[-0 ]'
# openpyxl has no error of its own for a damaged file. XML's ParseError is a SyntaxError.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, ValueError, TypeError,
    SyntaxError, RuntimeError,
)  # fmt: skip


def tabs(path: Path) -> list[str]:
    with _opened(path) as book:
        return [tab.title for tab in book.worksheets if tab.sheet_state == "visible"]


def rows(path: Path, tab: str) -> Generator[list[str], None, None]:
    """Every row from the first, empty ones too. A formula gives the value that was saved."""
    with _opened(path) as book:
        book[tab].reset_dimensions()  # programs often state them wrongly
        stored, cells_read = book[tab].iter_rows(), 0
        for _ in range(MAX_ROWS + 1):
            with warnings.catch_warnings(action="ignore"):
                row = next(stored, None)
            if row is None:
                return
            if (cells_read := cells_read + len(row)) > MAX_CELLS:
                break
            cells = [_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield cells
    raise FormatError(
        f"{path} is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells for a workbook. "
        "Save it as CSV."
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import openpyxl  # slow to import

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_UNPACKED_BYTES:
                raise FormatError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes for a "
                    "workbook. Save it as CSV."
                )
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not needed
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                yield book
        except _DAMAGE:
            raise FormatError(
                f"{path} is damaged, locked with a password, or not a workbook. "
                "Save it again as .xlsx or CSV."
            ) from None


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value % 1 == 0 and abs(value) < 1e16:
        return _as_shown(int(value), cell.number_format)
    return "" if value is None else str(value).strip()


def _as_shown(value: int, number_format: str) -> str:
    """A format of zeros and text makes an id of a number: 7 may be shown as 007 or as P-07."""
    if value < 0 or not re.fullmatch(f"({_ID_PART})*0", number_format):
        return str(value)
    parts = re.findall(_ID_PART, number_format)
    digits = str(value).zfill(parts.count("0"))
    first = 1 + len(digits) - parts.count("0")  # the first zero takes the digits left over
    shown = iter([digits[:first], *digits[first:]])
    return "".join(next(shown) if part == "0" else part.strip('"\\') for part in parts)
