"""Which way a table of spectra lies: an axis across a row of headings, or down a column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import numpy as np

from kayser.axis import MAX_BANDS
from kayser.files.signals import DoubtError
from kayser.files.tables.cells import axis_unit_in, wavenumber_in
from kayser.files.tables.headings import is_heading_of
from kayser.files.tables.sheet import Row, Sheet, folded, is_comment, is_missing, number

_TOP_ROWS, _TOP_CELLS, _FEWEST_TOP_ROWS = 400, 1 << 17, 8
_AXIS_COLUMNS = 4  # the axis is among the first few, or else the last
ABOVE_ANY_VALUE = 200  # of absorbance or per cent
_PLACE = re.compile(r"(\w+[ _.]?)?[xy][\W_]*[uμ]m\W*|rows?|col(umn)?s?")  # and so no axis
_SPECTRUM_ROLES = ("patient", "label", "core", "slide", "position", "place", "file")


class Likeness(IntEnum):
    """How much some numbers look like an axis."""

    NONE = 0
    IN_ORDER = 1  # as wavelengths in µm are
    LARGE = 2
    LARGE_AND_IN_ORDER = 3


@dataclass(frozen=True)
class Across:
    """A spectrum in each row."""

    header: Row
    likeness: Likeness
    bands: int


@dataclass(frozen=True)
class Down:
    """A spectrum in each column."""

    first: Row
    header: Row | None  # the row above that
    column: int
    likeness: Likeness
    bands: int  # among the top rows

    @property
    def title(self) -> str:
        return self.header.cell(self.column) if self.header else ""


def top_of(rows: Iterator[Row]) -> list[Row]:
    """The rows that decide a table's layout."""
    top, cells = [], 0
    for row in islice(rows, _TOP_ROWS):
        top.append(row)
        if (cells := cells + len(row.cells)) > _TOP_CELLS and len(top) >= _FEWEST_TOP_ROWS:
            break
    return top


def layout_of(sheet: Sheet, top: Sequence[Row]) -> Across | Down | None:
    # A title with two numbers in it must not beat the headings.
    across = max(_headers(top), key=lambda a: (a.likeness >= Likeness.LARGE, a.bands), default=None)
    skipped = top.index(across.header) + 1 if across and across.likeness >= Likeness.LARGE else 0
    last = max((len(row.cells) - 1 for row in top), default=0)
    columns = dict.fromkeys([*range(_AXIS_COLUMNS), last])
    downs = filter(None, (axis_down(top, column, skipped) for column in columns))
    down = max(downs, key=lambda found: found.likeness, default=None)
    if not (across and down) or across.likeness > down.likeness:
        return across or down
    if across.header.line >= down.first.line:  # one of the two is only a run of values
        return across if (across.likeness, across.bands) > (down.likeness, down.bands) else down
    if axis_unit_in(down.title):
        return down
    if down.title.lower() == "id" or any(is_heading_of(r, down.title) for r in _SPECTRUM_ROLES):
        return across
    raise DoubtError(
        f"The axis of {sheet} could be line {across.header.line} or column {down.column + 1}. "
        "Head that column Wavenumber if it is the axis, and Sample if it is not."
    )


def axis_down(top: Sequence[Row], column: int, skipped: int = 0) -> Down | None:
    """The column as an axis, from the first row that has both a number there and a value."""
    cells = [None if is_comment(row) else wavenumber_in(row.cell(column)) for row in top]
    numbered = (i for i, cell in enumerate(cells) if cell is not None and i >= skipped)
    start = next((i for i in numbered if _has_values(top[i], column)), None)
    if start is None:
        return None
    while start and cells[start - 1] and len(top[start - 1].cells) <= len(top[start].cells):
        if not all(map(is_missing, _others(top[start - 1], column))):
            break
        start -= 1  # a first band without values
    if is_counter(numbers := [cell for cell in cells[start:] if cell is not None]):
        return None
    if numbers[0] == 0 and numbers[1:] and numbers[1] > ABOVE_ANY_VALUE:  # it fills a corner
        start, numbers = start + 1, numbers[1:]
    steps = np.sign(np.diff(numbers))
    likeness = _likeness(numbers, in_order=abs(steps.sum()) == len(steps))
    header = top[start - 1] if start else None
    down = Down(top[start], header, column, likeness, len(numbers))
    return down if likeness and not _PLACE.fullmatch(folded(down.title)) else None


def is_counter(numbers: Sequence[float | None]) -> bool:
    """As pandas and R number their rows."""
    return len(numbers) > 1 and any(
        list(numbers) == list(range(n, n + len(numbers))) for n in (0, 1)
    )


def _headers(top: Sequence[Row]) -> Iterator[Across]:
    numeric_rows = 0
    for index, row in enumerate(top):
        numeric_rows += len(row.cells) > 1 and all(number(cell) is not None for cell in row.cells)
        if numeric_rows > 2 or len(row.cells) > 2 * MAX_BANDS:  # the values have begun
            return
        bands = {c: value for c, cell in enumerate(row.cells) if (value := wavenumber_in(cell))}
        numbers = list(bands.values())
        steps = np.sign(np.diff(numbers))
        # Programs sort headings as text, so wavenumbers need only be distinct.
        in_order = abs(steps.sum()) == len(steps) or (
            min(numbers) > ABOVE_ANY_VALUE and len(set(numbers)) == len(numbers)
        )
        likeness = Likeness.NONE if is_counter([0, *numbers]) else _likeness(numbers, in_order)
        if likeness and _has_spectra(top[index + 1 :], bands):
            yield Across(row, likeness, len(bands))
            if likeness >= Likeness.LARGE and len(bands) > _AXIS_COLUMNS:
                return


def _has_spectra(below: Sequence[Row], bands: dict[int, float]) -> bool:
    for row in below:
        values = [value for c in bands if (value := number(row.cell(c))) is not None]
        if 2 * len(values) > len(bands):
            return True
    return False


def _likeness(numbers: Sequence[float], in_order: bool) -> Likeness:
    if len(numbers) < 2 or max(numbers) < 2:
        return Likeness.NONE
    large = sum(value > ABOVE_ANY_VALUE for value in numbers)
    return Likeness(2 * (large > 1 and 2 * large > len(numbers)) + bool(in_order))


def _others(row: Row, column: int) -> list[str]:
    return row.cells[:column] + row.cells[column + 1 :]


def _has_values(row: Row, column: int) -> bool:
    filled = [cell for cell in _others(row, column) if not is_missing(cell)]
    return bool(filled) and 2 * sum(bool(re.match(r"[-+−]?[.,]?\d", c)) for c in filled) >= len(
        filled
    )
