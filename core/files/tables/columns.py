"""What each column and row is for, in a table that has a spectrum in each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from kayser.errors import FormatError
from kayser.files.tables.cells import SUMMARY_NAME, axis_unit_in, wavenumber_in
from kayser.files.tables.layout import ABOVE_ANY_VALUE, Down, Likeness, axis_down, is_counter
from kayser.files.tables.sheet import Row, Sheet, is_comment, is_missing, number


@dataclass(frozen=True)
class Columns:
    spectra: list[int]
    copies: list[int]  # of the axis
    width: int
    notes: tuple[str, ...]


def columns_of(sheet: Sheet, down: Down, top: Sequence[Row]) -> Columns:
    body = [row for row in top if row.line >= down.first.line and is_band(row, down.column)]
    body, titles = body or [down.first], down.header.cells if down.header else []
    widths = [len(row.cells) for row in body]
    width = max(len(titles), median_low(widths) if sheet.tab is None else max(widths))
    spectra, copies, notes = [], [], []
    for column in range(width):
        own, title = [row.cell(column) for row in body], "".join(titles[column : column + 1])
        if column == down.column or not (title or any(own)):
            continue
        unit = "" if wavenumber_in(title) else axis_unit_in(title)
        if _is_another_axis(body, column, down, bool(unit)):
            copies += [column] * (unit in ("", axis_unit_in(down.title)))
        elif SUMMARY_NAME.fullmatch(title) or _holds_words(own):
            notes.append(f"Left out column {column + 1}, which is not a measured spectrum.")
        elif not (own[0] in ("0", "1") and is_counter([*map(number, own)])):
            spectra.append(column)
    if not spectra:
        raise FormatError(f"{sheet} holds no spectrum beside its axis in column {down.column + 1}.")
    whole = all(re.fullmatch(r"-?\d*", cell) for row in body for cell in row.cells)
    if whole and sheet.tab is None and width > 2 and width != len(titles):
        raise FormatError(
            f"Line {down.first.line} of {sheet} and those after it hold only whole numbers, so "
            "commas seem to be both its decimal marks and its separators. Use semicolons."
        )
    return Columns(spectra, copies, width, tuple(notes[:8]))


def is_band(row: Row, axis_column: int) -> bool:
    """Whether it starts with a digit there, and is no date."""
    return bool(re.match(r"\d(?!\d*[-/]\d+[-/])", row.cell(axis_column)))


def is_spoilt_band(row: Row, axis_column: int) -> bool:
    """Values with a lost or mistyped wavenumber, which could pass for headings or a footer."""
    cell = row.cell(axis_column)
    if is_comment(row) or cell == "0":
        return False
    values = [value for value in map(number, row.cells) if value is not None]
    if re.search(r"\d\d", cell):
        return bool(values) and not re.match(r"\d+[-/]\d+[-/]", cell)
    lost = is_missing(cell) or re.match(r"#|[-+]?inf", cell.lower())
    return bool(lost) and any(value % 1 for value in values)


def _is_another_axis(body: Sequence[Row], column: int, down: Down, has_unit: bool) -> bool:
    first = body[0].cell(column)
    large = (wavenumber_in(first) or 0) > ABOVE_ANY_VALUE
    if not (has_unit or large or first == body[0].cell(down.column)):
        return False
    rival = axis_down(body, column)
    return rival is not None and (has_unit or rival.likeness == down.likeness != Likeness.LARGE)


def _holds_words(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and all(cell[0].isalpha() and cell.lower() != "inf" for cell in filled)
