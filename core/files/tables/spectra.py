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
from kayser.files.home import scratch_folder
from kayser.files.signals import AxisUnit, DoubtError, axis_in
from kayser.files.tables import cells
from kayser.files.tables.columns import columns_of, is_band, is_spoilt_band
from kayser.files.tables.headings import is_heading_of, is_record
from kayser.files.tables.layout import Across, Down, layout_of, top_of
from kayser.files.tables.sheet import Row, Sheet, is_comment, number, sheets_in
from kayser.files.vendor_image import NoImageError

_IN_MEMORY_BYTES = 1 << 24
_MICROMETRES, _INFRARED_END = (0.7, 30), (400, 30_000)  # the latter in cm⁻¹ or nm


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
            "each row below, or in a column with a spectrum in each column beside it. Write them "
            "without a mark for thousands."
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
    last, notes = max(columns), {}
    beside = others.keys() & {min(columns) - 1, last + 1} - positions.keys()

    def is_data(row: Row) -> bool:
        return sum(map(bool, row.cells)) > 1 and any(number(c) is not None for c in row.cells)

    def spectra() -> Iterator[NDArray[np.float64]]:
        for row in cells.without_footer(rows, is_data):
            if not is_record(sheet, row, header):
                continue
            if any(cells.SUMMARY_NAME.fullmatch(row.cell(column)) for column in list(others)[:1]):
                notes["sums"] = "Left out the rows that sum up the others, such as Total or Mean."
                continue
            cells.require_length(sheet, row, last, header)
            for column, values in positions.items():
                values.append(np.nan if (at := number(row.cell(column))) is None else at)
            for column in beside:  # perhaps a band that has lost its heading
                if (number(row.cell(column)) or 0) % 1:
                    notes[str(column)] = f"Left out column {column + 1}, which has no wavenumber."
            yield cells.values_in(sheet, row, columns, header)

    values = _stored(sheet, spectra(), len(columns), cells.MAX_ROWS)
    placed = {others[column]: np.array(values) for column, values in positions.items()}
    quantities = _quantities(text for text in above if text not in others.values())
    return Spectra(
        axis, values[:, :: -1 if reversed_ else 1], quantities, placed, (*notes.values(),)
    )


def _in_columns(
    sheet: Sheet,
    down: Down,
    top: Sequence[Row],
    above: list[str],
    rows: Iterator[Row],
    axis_unit: AxisUnit | None,
) -> Spectra:
    header = down.header
    stored_axis: list[float] = []
    headings: list[str] = []
    found = columns_of(sheet, down, top)
    columns = found.spectra
    if header and is_spoilt_band(header, down.column):
        rows = chain([header], rows)  # it is no heading, and must be refused

    def is_data(row: Row) -> bool:
        return is_band(row, down.column) or is_spoilt_band(row, down.column)

    def bands() -> Iterator[NDArray[np.float64]]:
        for row in cells.without_footer(rows, is_data):
            if is_comment(row) or (header and row.cells == header.cells and stored_axis):
                continue
            if (at := cells.wavenumber_in(row.cell(down.column))) is None:
                raise FormatError(
                    f"Line {row.line} of {sheet} has {row.cell(down.column)[:40]!r} in column "
                    f"{down.column + 1}, where a wavenumber should be."
                )
            if any(row.cells[found.width :]):
                raise FormatError(
                    f"Line {row.line} of {sheet} has more cells than the lines before it. "
                    "If commas are its decimal marks, separate its columns with semicolons."
                )
            if any(cells.wavenumber_in(row.cell(column)) != at for column in found.copies):
                raise FormatError(
                    f"Line {row.line} of {sheet} has several wavenumbers. All of a table's "
                    "spectra must have one axis; save the others as files of their own."
                )
            cells.require_length(sheet, row, columns[-1], header)
            stored_axis.append(at)
            headings.append(row.cell(down.column))
            yield cells.values_in(sheet, row, columns, header)

    values = _stored(sheet, bands(), len(columns), MAX_BANDS)
    axis, reversed_ = _axis(sheet, stored_axis, _unit(sheet, [down.title], above), axis_unit)
    if not cells.axis_unit_in(down.title):  # which vouches for all that is under it
        cells.require_no_stray(sheet, headings)
    titles = {header.cell(column).lower() for column in columns} if header else set()
    letter = titles if titles in ({"a"}, {"t"}, {"r"}) else set()  # else they name samples
    return Spectra(
        axis, values[:: -1 if reversed_ else 1].T, _quantities(above) | letter, notes=found.notes
    )


def _stored(
    sheet: Sheet, rows: Iterable[NDArray[np.float64]], width: int, most: int
) -> NDArray[np.float32]:
    with (
        scratch_folder() as folder,
        tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder)) as file,
    ):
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
    # 1,650 reads as 1.65. A real axis that starts so low has small steps all the way up.
    below_a_gap = not any(_MICROMETRES[1] < value < _INFRARED_END[0] / 2 for value in values)
    if (
        1 <= low < 10
        and below_a_gap
        and (high > _MICROMETRES[1] or (unit, stated) == ("cm-1", None))
    ):
        raise FormatError(
            f"The axis of {sheet} has the wavenumber {low:g}. Write it without a mark for "
            "thousands, or if it is no band, begin it with a word."
        )
    return axis_in(sheet.path, values, unit, stated)


def _unit(sheet: Sheet, headings: Iterable[str], above: Iterable[str]) -> str:
    """The axis's own headings come first. Above them, only a line about the x axis counts."""
    about_x = [text for text in above if re.match(r"\W*(x.?(unit|axis)|wave|cm)", text, re.I)]
    for texts in (headings, about_x):
        if len(units := set(map(cells.axis_unit_in, texts)) - {""}) > 1:
            raise DoubtError(f"{sheet} gives its axis in {' and '.join(sorted(units))}. Keep one.")
        if units:
            return units.pop()
    # That word is as often a slip for wavenumber as it means nm.
    return "wavelengths" * any(re.fullmatch(r"wave.?lengths?", text, re.I) for text in about_x)


def _quantities(texts: Iterable[str]) -> set[str]:
    return set(map(cells.quantity_in, texts)) - {""}


def _is_no_comment(row: Row) -> bool:
    """numpy writes a table's headings after a #, so a row with numbers in it is no comment."""
    return not is_comment(row) or bool(row.cells[2:] and cells.wavenumber_in(row.cells[-1]))
