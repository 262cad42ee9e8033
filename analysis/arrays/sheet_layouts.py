"""The two ways in which labs write an array down: as a list, and as a picture of the grid."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice, product
from typing import NamedTuple

from kayser.analysis.arrays.names import MAX_LINES, heading_of, name_of, parse_name
from kayser.errors import FormatError
from kayser.files.tables.headings import PERSON, is_heading_of, is_record
from kayser.files.tables.sheet import Row, Sheet, folded

MAX_ROWS = 10_000
MAX_COLUMNS = 250
_TITLE_ROWS = 50
_MOST_WAYS = 4  # columns of one heading that are tried


class Record(NamedTuple):
    line: int
    place: tuple[int, int]  # the letter and the number, each from 0
    patient: str
    label: str
    extra: dict[str, str]


def records_in(sheet: Sheet) -> list[Record] | None:
    """None if the sheet has the headings of neither layout."""
    rows: list[Row] = []
    with closing(sheet.rows()) as stream:
        for row in islice(stream, MAX_ROWS + 1):
            if len(rows) == MAX_ROWS or any(row.cells[MAX_COLUMNS:]):
                raise FormatError(
                    f"{sheet} is over the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS} columns "
                    "for a sheet of cores."
                )
            rows.append(row._replace(cells=row.cells[:MAX_COLUMNS]))
    for layout in (_list, _grid):
        for index, header in enumerate(rows[:_TITLE_ROWS]):
            if records := list(layout(sheet, header, rows[index + 1 :])):
                return [_within_limits(sheet, record) for record in records]
    return None


def _within_limits(sheet: Sheet, record: Record) -> Record:
    if not all(0 <= index < MAX_LINES for index in record.place):
        raise FormatError(
            f"Line {record.line} of {sheet} has a position outside A1 to "
            f"{name_of(MAX_LINES - 1, MAX_LINES - 1)}. Count rows and columns from A or 1."
        )
    return record


def _list(sheet: Sheet, header: Row, rows: Sequence[Row]) -> Iterator[Record]:
    placing = _placing_columns(sheet, header, rows)
    if not placing:
        return
    patient, labels = _patient_column(sheet, header), _headed("label", header)
    label = min(labels, key=lambda c: "label" not in folded(header.cells[c]), default=MAX_COLUMNS)
    others = {c: h for c, h in enumerate(header.cells) if c not in (*placing, patient, label)}
    titles = {
        c: heading if heading and header.cells.count(heading) == 1 else f"{heading} ({c + 1})"
        for c, heading in others.items()
    }
    for row in rows:
        if not is_record(sheet, row, header):
            continue
        if place := _place_in(row, placing):
            extra = {title.strip(): row.cell(c) for c, title in titles.items() if row.cell(c)}
            yield Record(row.line, place, row.cell(patient), row.cell(label), extra)
        elif row.cell(patient) and sum(map(bool, row.cells)) + bool(patient) > 1:  # not a note
            raise FormatError(
                f"Line {row.line} of {sheet} has a patient, but {row.cell(placing[0])!r} is no "
                "position such as A1. Correct it, or remove the line."
            )


def _headed(role: str, header: Row) -> list[int]:
    return [column for column, cell in enumerate(header.cells) if is_heading_of(role, cell)]


def _placing_columns(sheet: Sheet, header: Row, rows: Sequence[Row]) -> tuple[int, ...]:
    """One column of names, or one of rows and one of columns. Several ways must agree."""
    ways: list[tuple[int, ...]] = [(column,) for column in _headed("place", header)[:_MOST_WAYS]]
    ways += islice(product(_headed("row", header), _headed("column", header)), _MOST_WAYS)
    cores = [(column,) for column in _headed("core", header)[:_MOST_WAYS]]
    read = {way: [_place_in(row, way) for row in rows] for way in (*ways, *cores)}
    usable = [way for way in read if 2 * sum(map(bool, read[way])) >= len(rows) > 0]
    usable = [way for way in usable if way in ways] or usable  # a core's id may look like a name
    # Where the letters are called columns, numbered rows and columns are the names transposed.
    if len({tuple(p and tuple(sorted(p)) for p in read[way]) for way in usable}) > 1:
        names = " and ".join(repr(header.cells[way[0]]) for way in usable)
        raise FormatError(f"In {sheet}, {names} give different positions. Rename all but one.")
    return usable[0] if usable else ()


def _place_in(row: Row, columns: tuple[int, ...]) -> tuple[int, int] | None:
    if len(columns) == 1:
        return parse_name(row.cell(columns[0]))
    return _crossing(*(heading_of(row.cell(column)) for column in columns))


def _crossing(
    row: tuple[bool, int] | None, column: tuple[bool, int] | None
) -> tuple[int, int] | None:
    """The letter comes first. Where both are numbers, row 1 is A."""
    if row is None or column is None or (row[0] and column[0]):
        return None
    return (column[1], row[1]) if column[0] else (row[1], column[1])


def _patient_column(sheet: Sheet, header: Row) -> int:
    """A patient goes before a case or donor, and those before a sample."""
    found = _headed("patient", header)
    for word in ("patient", PERSON):
        found = [c for c in found if re.search(word, folded(header.cells[c]))] or found
    if not found:
        raise FormatError(
            f"Line {header.line} of {sheet} has no heading 'patient'. Give it to their column."
        )
    if len(found) > 1:
        names = " or ".join(repr(header.cells[column]) for column in found)
        raise FormatError(f"In {sheet}, the patient could be {names}. Head only one 'patient'.")
    return found[0]


def _grid(sheet: Sheet, header: Row, rows: Sequence[Row]) -> Iterator[Record]:
    filled = [(column, heading_of(cell)) for column, cell in enumerate(header.cells) if cell]
    top = {column: heading for column, heading in filled if heading}
    if len(top) < 2 or not rows or not all(heading for _, heading in filled[1:]):
        return
    side = next((c for c, cell in enumerate(rows[0].cells) if cell), 0)
    if min(top) == side and top[side][1] != 0:  # a word in the corner that looks like a heading
        del top[side]
    lettered = {kind for kind, _ in top.values()}
    first = heading_of(rows[0].cell(side))
    if len(lettered) > 1 or first is None or min(top) < side or (first[0] and True in lettered):
        return
    # A row of patients' numbers must not pass for headings.
    indices = [index for _, index in top.values()]
    if min(indices) > 0 or sorted(set(indices)) not in (indices, indices[::-1]):
        return
    if not first[0] and True not in lettered and (min(top) == side or first[1] > 0):
        return
    if min(top) == side:  # no corner cell, as R writes it
        top = {column + 1: heading for column, heading in top.items()}
    for row in rows:
        body = {column: cell for column, cell in enumerate(row.cells) if cell and column > side}
        beside = heading_of(row.cell(side))
        if row.cells == header.cells or not (beside or body):
            continue
        if beside is None or beside[0] != first[0]:
            raise FormatError(
                f"Line {row.line} of {sheet} lacks the letter or number of its row. Add it, or "
                "remove the line."
            )
        stray = any(c not in top and heading_of(cell) != beside for c, cell in body.items())
        if stray or (sheet.tab is None and len(row.cells) <= max(top)):
            raise FormatError(
                f"Line {row.line} of {sheet} does not have one cell under each heading of line "
                f"{header.line}. Write 'empty' where there is no core, and keep notes elsewhere."
            )
        for column, above in top.items():
            if place := _crossing(beside, above):
                yield Record(row.line, place, row.cell(column), "", {})
