"""Positions as a sheet names them. A1, A2, A3 … are one row, whichever way it is drawn."""

import re

from kayser.errors import FormatError
from kayser.files.tables.sheet import folded

MAX_LINES = 200  # rows, and columns

_LETTERS, _NUMBER, _BETWEEN = "(?P<row>[a-z]{1,2})", "(?P<column>[0-9]{1,4})", r"[\s_.,:/‐–—−-]*"
_NAMES = (re.compile(_LETTERS + _BETWEEN + _NUMBER), re.compile(_NUMBER + _BETWEEN + _LETTERS))


def letters_of(row: int) -> str:
    """From 0: A … Z, AA, AB …"""
    return (letters_of(row // 26 - 1) if row >= 26 else "") + chr(ord("A") + row % 26)


def name_of(row: int, column: int) -> str:
    return f"{letters_of(row)}{column + 1}"


def heading_of(cell: str) -> tuple[bool, int] | None:
    """Whether a row's or column's heading is lettered, and its index from 0."""
    text = re.sub(r"^(row|column|col)[ ._]*", "", folded(cell))
    if digits := re.fullmatch(r"([0-9]{1,4})([.,]0+)?", text):
        return False, int(digits[1]) - 1
    if re.fullmatch("[a-z]{1,2}", text):
        return True, sum(26**i * (ord(c) - ord("a") + 1) for i, c in enumerate(text[::-1])) - 1
    return None


def parse_name(name: str) -> tuple[int, int] | None:
    match = _NAMES[0].fullmatch(text := folded(name)) or _NAMES[1].fullmatch(text)
    row = match and heading_of(match["row"])
    return (row[1], int(match["column"]) - 1) if match and row else None


def place_named(name: str) -> tuple[int, int]:
    """Row and column from 0, with every letter counted. With a sheet, use its `place_of`."""
    place = parse_name(name)
    if place is None or not all(0 <= index < MAX_LINES for index in place):
        last = name_of(MAX_LINES - 1, MAX_LINES - 1)
        raise FormatError(f"{name!r} is not a position from A1 to {last}.")
    return place
