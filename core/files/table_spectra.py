"""The numbers of a table of spectra, parsed once. A large table's go to a nameless file."""

import re
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kayser.axis import MAX_BANDS, Axis
from kayser.errors import FormatError
from kayser.files import table_cells as cells
from kayser.files.headings import is_heading_of, is_record
from kayser.files.sheet import Row, Sheet, number, sheets_in
from kayser.files.signals import AxisUnit, DoubtError, axis_in
from kayser.files.table_layout import (
    Across,
    Down,
    Likeness,
    axis_down,
    is_counter,
    layout_of,
    top_of,
)
from kayser.files.vendor_image import NoImageError
from kayser.home import private_folder

_IN_MEMORY_BYTES = 1 << 24
_MICROMETRES, _INFRARED_END = (0.7, 30), (400, 30_000)  # the latter in cm⁻¹ or nm
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|std|sd|stdev)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class Spectra:
    axis: Axis  # ascending, in cm⁻¹
    values: NDArray[np.float32]  # spectra × bands
    quantities: set[str]  # what the table says that they are
    positions: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # by heading
    notes: tuple[str, ...] = ()


def spectra_in(path: Path, axis_unit: AxisUnit | None) -> Spectra:
    found = []
    for sheet in sheets_in(path, errors="replace"):  # only numbers and units matter here
        with closing(sheet.rows()) as rows:
            if layout := layout_of(sheet, top := top_of(filter(_is_no_comment, rows))):
                found.append((sheet, top, layout))
    if not found:
        raise NoImageError(
            f"{path} holds no spectrum. A table needs its wavenumbers in a row with a spectrum in "
            "each row below, or in a column with a spectrum in each column beside it."
        )
    if len(found) > 1:
        tabs = ", ".join(repr(sheet.tab) for sheet, _, _ in found)
        raise FormatError(f"{path} has spectra in several tabs: {tabs}. Save each as a file.")
    sheet, top, layout = found[0]
    first_line = layout.header.line + 1 if isinstance(layout, Across) else layout.first.line
    with closing(sheet.rows()) as rows:
        above, body = _split(rows, first_line)
        if isinstance(layout, Across):
            return _in_rows(sheet, layout.header, above, body, axis_unit)
        return _in_columns(sheet, layout, top, above, body, axis_unit)


def _split(rows: Iterator[Row], first_line: int) -> tuple[list[str], Iterator[Row]]:
    """What is written above the data, comments included, and the data."""
    above: list[str] = []
    for row in rows:
        if row.line >= first_line:
            return above, filter(_is_no_comment, chain([row], rows))
        above += [*dict.fromkeys(row.cells), " ".join(row.cells[:8]).strip()]
    return above, rows


def _in_rows(
    sheet: Sheet, header: Row, above: list[str], rows: Iterator[Row], axis_unit: AxisUnit | None
) -> Spectra:
    flags, rows = cells.orange_flags(header, rows)
    bands = cells.band_columns(header, flags)
    columns, unit = list(bands), _unit(sheet, [header.cells[column] for column in bands], above)
    axis, reversed_ = _axis(sheet, list(bands.values()), unit, axis_unit)
    others = cells.other_headings(sheet, header, flags, columns)
    if lost := [c for c in others if min(columns) < c < max(columns) and not flags[c]]:
        raise FormatError(
            f"Column {lost[0] + 1} of {sheet} lies among the bands, but its heading "
            f"{header.cells[lost[0]][:40]!r} is not a wavenumber. Correct it, or move the column."
        )
    positions = {
        c: array("d") for c, heading in others.items() if is_heading_of("position", heading)
    }
    last, summaries = max(columns), []

    def is_data(row: Row) -> bool:
        return sum(map(bool, row.cells)) > 1 and any(number(c) is not None for c in row.cells)

    def spectra() -> Iterator[NDArray[np.float64]]:
        for row in cells.without_footer(rows, is_data):
            if not is_record(sheet, row, header):
                continue
            if any(_SUMMARY.fullmatch(row.cell(column)) for column in list(others)[:1]):
                summaries.append(f"Left out line {row.line}, which sums up the others.")
                continue
            cells.require_length(sheet, row, last, header)
            for column, values in positions.items():
                values.append(np.nan if (at := number(row.cell(column))) is None else at)
            yield cells.values_in(sheet, row, columns, header)

    values = _stored(sheet, spectra(), len(columns), cells.MAX_ROWS)
    placed = {others[column]: np.array(values) for column, values in positions.items()}
    quantities = _quantities(text for text in above if text not in others.values())
    return Spectra(
        axis, values[:, :: -1 if reversed_ else 1], quantities, placed, (*summaries[:8],)
    )


def _in_columns(
    sheet: Sheet,
    down: Down,
    top: Sequence[Row],
    above: list[str],
    rows: Iterator[Row],
    axis_unit: AxisUnit | None,
) -> Spectra:
    header, stored_axis = down.header, []
    body = [r for r in top if r.line >= down.first.line and _starts_with_digit(r, down.column)]
    columns, copies, width = _spectrum_columns(sheet, down, body)
    numeric = header and any(number(header.cell(column)) is not None for column in columns)
    if header and numeric and _starts_with_digit(header, down.column) and down.title != "0":
        rows = chain([header], rows)  # a mistyped first band is no heading, and must be refused

    def bands() -> Iterator[NDArray[np.float64]]:
        for row in cells.without_footer(rows, lambda row: _starts_with_digit(row, down.column)):
            if row.cells[0][:1] == "#" or (header and row.cells == header.cells and stored_axis):
                continue
            if (at := cells.wavenumber_in(row.cell(down.column))) is None:
                raise FormatError(
                    f"Line {row.line} of {sheet} has {row.cell(down.column)[:40]!r} in column "
                    f"{down.column + 1}, where a wavenumber should be."
                )
            if any(row.cells[width:]):
                raise FormatError(
                    f"Line {row.line} of {sheet} has more cells than the lines before it. "
                    "If commas are its decimal marks, separate its columns with semicolons."
                )
            if any(cells.wavenumber_in(row.cell(column)) != at for column in copies):
                raise FormatError(
                    f"Line {row.line} of {sheet} has several wavenumbers. All of a table's "
                    "spectra must have one axis; save the others as files of their own."
                )
            cells.require_length(sheet, row, columns[-1], header)
            stored_axis.append(at)
            yield cells.values_in(sheet, row, columns, header)

    values = _stored(sheet, bands(), len(columns), MAX_BANDS)
    axis, reversed_ = _axis(sheet, stored_axis, _unit(sheet, [down.title], above), axis_unit)
    titles = {header.cell(column).lower() for column in columns} if header else set()
    letter = titles if titles in ({"a"}, {"t"}, {"r"}) else set()  # else they name samples
    return Spectra(axis, values[:: -1 if reversed_ else 1].T, _quantities(above) | letter)


def _spectrum_columns(
    sheet: Sheet, down: Down, body: Sequence[Row]
) -> tuple[list[int], list[int], int]:
    """The columns of spectra, those that repeat the axis, and how many there are in all."""
    titles = down.header.cells if down.header else []
    width = int(np.median([len(row.cells) for row in body]))
    width = max(width, len(titles)) if sheet.tab is None else max(len(r.cells) for r in body)
    columns, copies = [], []
    for column in range(width):
        own, title = [row.cell(column) for row in body], "".join(titles[column : column + 1])
        if column == down.column or not any(own) or _SUMMARY.fullmatch(title):
            continue
        unit = "" if cells.wavenumber_in(title) else cells.axis_unit_in(title)
        large = (cells.wavenumber_in(own[0]) or 0) > _INFRARED_END[0]
        may_be_axis = unit or large or own[0] == down.first.cell(down.column)
        if may_be_axis and (rival := axis_down(body, column)) and (unit or _alike(rival, down)):
            copies += [column] * (unit in ("", cells.axis_unit_in(down.title)))
        elif not (own[0] in "01" and is_counter([*map(number, own)])):
            columns.append(column)
    if not columns:
        raise FormatError(f"{sheet} holds no spectrum beside its axis in column {down.column + 1}.")
    whole = all(re.fullmatch(r"-?\d*", cell) for row in body for cell in row.cells)
    if whole and sheet.tab is None and width > 2 and width != len(titles):
        raise FormatError(
            f"Line {down.first.line} of {sheet} and those after it hold only whole numbers, so "
            "commas seem to be both its decimal marks and its separators. Use semicolons."
        )
    return columns, copies, width


def _alike(rival: Down, down: Down) -> bool:
    return rival.likeness == down.likeness != Likeness.LARGE


def _stored(
    sheet: Sheet, rows: Iterable[NDArray[np.float64]], width: int, most: int
) -> NDArray[np.float32]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=private_folder("scratch")) as file:
        for count, values in enumerate(rows, 1):
            if count > most:
                raise FormatError(f"{sheet} is over the limit of {most:,} rows for such a table.")
            file.write(values.astype(np.float32).data)
        if not (size := file.tell()):
            raise FormatError(f"{sheet} holds no spectrum under its headings.")
        file.seek(0)
        if size <= _IN_MEMORY_BYTES:
            return np.frombuffer(file.read(), np.float32).reshape(-1, width)
        return np.memmap(file, np.float32, "r").reshape(-1, width)


def _axis(
    sheet: Sheet, values: Sequence[float], unit: str, stated: AxisUnit | None
) -> tuple[Axis, bool]:
    low, high = min(values), max(values)
    like_micrometres = _MICROMETRES[0] <= low and high <= _MICROMETRES[1]
    if not (unit or stated or like_micrometres or _INFRARED_END[0] <= high <= _INFRARED_END[1]):
        raise NoImageError(
            f"{sheet} holds no spectrum: what would be its axis runs from {low:g} to {high:g}. "
            "If that is one, give --axis-unit cm-1, um or nm."
        )
    return axis_in(sheet.path, values, unit, stated)


def _unit(sheet: Sheet, headings: Iterable[str], above: Iterable[str]) -> str:
    """The axis's own headings come first. Above them, only a line about the x axis counts."""
    about_x = (text for text in above if re.match(r"\W*(x.?(unit|axis)|wave|cm)", text, re.I))
    for texts in (headings, about_x):
        if len(units := set(map(cells.axis_unit_in, texts)) - {""}) > 1:
            raise DoubtError(f"{sheet} gives its axis in {' and '.join(sorted(units))}. Keep one.")
        if units:
            return units.pop()
    return ""


def _quantities(texts: Iterable[str]) -> set[str]:
    return set(map(cells.quantity_in, texts)) - {""}


def _starts_with_digit(row: Row, column: int) -> bool:
    return row.cell(column)[:1].isdigit() and not re.match(r"\d+[-/]\d+[-/]", row.cell(column))


def _is_no_comment(row: Row) -> bool:
    """numpy writes a table's headings after a #, so a row with numbers in it is no comment."""
    numbered = row.cells[2:] and cells.wavenumber_in(row.cells[-1])
    return not row.cells[0].startswith("#") or bool(numbered)
