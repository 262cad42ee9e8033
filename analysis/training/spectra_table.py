"""A table with one spectrum a row, under wavenumber headings. Only its text stays in memory."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.training.columns import Columns
from kayser.analysis.training.data import SpectraTable
from kayser.axis import Axis, ascending, within
from kayser.errors import FormatError, TrainingError
from kayser.files.headings import is_heading_of, is_record
from kayser.files.sheet import Row, Sheet, folded, is_missing, number

MAX_ROWS = 5_000_000
MAX_TEXT_COLUMNS = 100

_START_CM1, _END_CM1 = 50, (400, 16_000)  # where an infrared axis can start from, and end
_AMIDE_I_CM1, _CLEAR_CM1 = (1640, 1665), (1780, 1900)
_CHECKED_ROWS = 50
_HEADING = re.compile(
    r"(?:c#|x|wn|wavenumber)?[ _]?(\d[\d.,' e+]*?)[ _.]*[(\[]?(?:cm\W*1?|1/cm)?[)\].]?"
)
_ORANGE_PREFIX = re.compile(r"([cmi]?)[CDST]?#(?=.)")
_ORANGE_FLAGS = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S*) *)*")


def wavenumber_in(heading: str) -> float | None:
    """The number in a heading such as 1650, X1650.5, "1650,5 cm-1" or "1,650.5"."""
    if not (found := _HEADING.fullmatch(folded(heading))):
        return None
    return number(re.sub(r"(?<=\d)([' ](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))", "", found[1]))


def read_table(sheet: Sheet, header: Row, label: str | None, group: str | None) -> SpectraTable:
    saved = _stamp(sheet)
    with closing(sheet.rows()) as every_row:
        flags, rows = _orange_flags(header, (row for row in every_row if row.line > header.line))
        bands = _Bands.under(sheet, header, flags)
        columns, positions = _text_columns(bands, flags, rows)
    flagged = [c for c in columns.headings if flags[c] & {"class", "c"}]
    label_column = (
        flagged[0] if label is None and len(flagged) == 1 else columns.find("label", label)
    )
    if label_column is None:
        raise TrainingError(
            f"{sheet} has no column of labels. Name one with --label COLUMN. {columns.listing}"
        )
    labels = columns.filled(label_column)
    if not (kept := [record for record, name in enumerate(labels) if name]):
        raise TrainingError(f"{sheet} has no row with a label.")
    notes = []
    if left_out := len(labels) - len(kept):
        notes.append(
            f"Left out {left_out:,} of {len(labels):,} rows for having no label; the first is on "
            f"line {columns.lines[labels.index('')]}."
        )
        columns = columns.only(kept)
    places = np.column_stack([columns.lines, np.array(positions)[kept]])

    def read(rows: NDArray[np.intp]) -> NDArray[np.float32]:
        if _stamp(sheet) != saved:
            raise FormatError(f"{sheet} changed while it was being read. Start again.")
        distinct, order = np.unique(rows, return_inverse=True)
        spectra = np.empty((len(distinct), len(bands.columns)), np.float32)
        with closing(sheet.rows_at(places[distinct].tolist())) as found:
            for spectrum, row in zip(spectra, found, strict=True):
                spectrum[:] = bands.values(row)
        return spectra if np.array_equal(distinct, rows) else spectra[order]

    # A workbook can only be read from its top.
    reach = len(kept) if sheet.tab is None else min(len(kept), _CHECKED_ROWS)
    _require_absorbance(
        read(np.linspace(0, reach - 1, _CHECKED_ROWS).astype(np.intp)), bands.axis, sheet
    )
    patient = columns.patient_column(group, label_column)
    if group is None:
        notes += _doubts(columns, patient, label_column)
    notes += _lost_bands(columns, bands, [label_column, patient])
    origins = columns.origins(patient)
    return SpectraTable(
        bands.axis, columns.spelled_alike(label_column), origins, read, tuple(notes)
    )


@dataclass(frozen=True)
class _Bands:
    sheet: Sheet
    header: Row
    axis: Axis
    columns: Sequence[int]  # in the order of the axis

    @classmethod
    def under(cls, sheet: Sheet, header: Row, flags: Sequence[set[str]]) -> "_Bands":
        found = {
            column: wavenumber
            for column, heading in enumerate(header.cells)
            if (wavenumber := wavenumber_in(heading)) is not None
            and not flags[column] & {"class", "c", "meta", "m", "ignore", "i"}
        }
        values = sorted(found.values()) or [0]
        if (
            len(values) < 2
            or values[0] < _START_CM1
            or not _END_CM1[0] <= values[-1] <= _END_CM1[1]
        ):
            raise FormatError(
                f"The headings on line {header.line} of {sheet} run from {values[0]:g} to "
                f"{values[-1]:g}, which cannot be an infrared axis. Put one spectrum in each row, "
                "and head each column with its wavenumber in cm⁻¹."
            )
        columns = sorted(found, key=found.__getitem__)
        return cls(sheet, header, ascending(values, str(sheet))[0], columns)

    def values(self, row: Row) -> NDArray[np.float64]:
        padded = row.cells + [""] * (len(self.header.cells) - len(row.cells))
        cells = itemgetter(*self.columns)(padded)
        values = None
        if "_" not in (text := "\0".join(cells)):  # Python would read 1_0 as ten
            with suppress(ValueError):
                plain = text.replace(",", ".").split("\0") if "," in text else cells
                values = np.array(plain, np.float64)
        if values is None:
            values = np.array([self._value(row, column) for column in self.columns])
        values[np.abs(values) > np.finfo(np.float32).max] = np.nan
        return values

    def _value(self, row: Row, column: int) -> float:
        cell = row.cell(column)
        if (value := number(cell)) is not None:
            return value
        if is_missing(cell) or cell.lower().lstrip("+-") in ("", "inf", "infinity", "nan"):
            return np.nan
        raise FormatError(
            f"Line {row.line} of {self.sheet} has {cell[:40]!r} in column "
            f"{self.header.cells[column]!r}, where a number or an empty cell should be."
        )


def _stamp(sheet: Sheet) -> tuple[int, int]:
    status = sheet.path.stat()
    return status.st_size, status.st_mtime_ns


def _orange_flags(header: Row, rows: Iterator[Row]) -> tuple[list[set[str]], Iterator[Row]]:
    """Each column's flags, and the rows after Orange's line of types and line of flags."""
    flags = [set(found[1] if (found := _ORANGE_PREFIX.match(h)) else "") for h in header.cells]
    bands = [c for c, heading in enumerate(header.cells) if wavenumber_in(heading) is not None]
    row = next(rows, None)
    if row and 2 * sum(row.cell(column) in ("c", "continuous") for column in bands) > len(bands):
        row = next(rows, None)
        if row and all(map(_ORANGE_FLAGS.fullmatch, row.cells)):
            return [set(row.cell(column).split()) for column in range(len(flags))], rows
    return flags, chain([row] if row else [], rows)


def _text_columns(
    bands: _Bands, flags: Sequence[set[str]], rows: Iterator[Row]
) -> tuple[Columns, list[int]]:
    """The columns that are not bands, and each row's position in the file."""
    sheet, header, spectral = bands.sheet, bands.header, set(bands.columns)
    headings = {
        column: heading[prefix.end() :] if (prefix := _ORANGE_PREFIX.match(heading)) else heading
        for column, heading in enumerate(header.cells)
        if column not in spectral
    }
    first, last = min(spectral), max(spectral)
    for column, heading in headings.items():
        # A mistyped wavenumber would silently cost its band.
        if first - 1 <= column <= last + 1 and not flags[column] and re.match(r"X?\d{3}", heading):
            raise FormatError(
                f"The heading {heading!r} on line {header.line} of {sheet} is not a wavenumber. "
                "Correct it, or begin it with a word."
            )
    headings = {c: heading for c, heading in headings.items() if heading or c <= last + 1}
    if len(headings) > MAX_TEXT_COLUMNS:
        raise FormatError(
            f"{sheet} is over the limit of {MAX_TEXT_COLUMNS} columns that are not wavenumbers."
        )
    cells: dict[int, list[str]] = {column: [] for column in headings}
    lines, positions = [], []
    for row in rows:
        if not is_record(sheet, row, header):
            continue
        if sheet.tab is None and len(row.cells) <= last:
            raise FormatError(
                f"Line {row.line} of {sheet} ends before column {header.cells[len(row.cells)]!r}. "
                "Complete it or remove it."
            )
        for column, values in cells.items():
            values.append(sys.intern(row.cell(column)))
        lines.append(row.line)
        positions.append(row.position)
        if len(lines) > MAX_ROWS:
            raise FormatError(f"{sheet} is over the limit of {MAX_ROWS:,} rows for a table.")
    return Columns(sheet, headings, cells, lines), positions


def _require_absorbance(spectra: NDArray[np.float32], axis: Axis, sheet: Sheet) -> None:
    level, amide, clear = (
        _median(spectra[:, within(axis, range_cm1)])
        for range_cm1 in ((0, np.inf), _AMIDE_I_CM1, _CLEAR_CM1)
    )
    if 10 < level < 130:
        kind, ratio = "per cent transmittance", "T / 100"
    elif 0.3 < level < 1.3 and 0 < amide < 0.9 * clear:  # protein makes a dip
        kind, ratio = "transmittance", "T"
    else:
        return
    raise FormatError(
        f"The values of {sheet} lie around {level:.3g}, and look like {kind}. "
        f"Convert them to absorbance, −log10({ratio})."
    )


def _median(values: NDArray[np.float32]) -> float:
    known = values[np.isfinite(values)].astype(np.float64)
    return float(np.median(known)) if known.size else np.nan


def _lost_bands(columns: Columns, bands: _Bands, used: Sequence[int | None]) -> Iterator[str]:
    beside = {band + side for band in bands.columns for side in (-1, 1)}.difference(used)
    for column, heading in columns.headings.items():
        if (
            column in beside
            and not is_heading_of("position", heading)
            and columns.is_measure(column)
        ):
            yield f"Left out column {columns.title(column)}, whose heading is not a wavenumber."


def _doubts(columns: Columns, patient: int | None, label: int) -> Iterator[str]:
    if others := columns.possible_patients(patient, [label], of_images=False):
        taken = (
            "No column was taken for the patient"
            if patient is None
            else f"Column {columns.headings[patient]!r} was taken for the patient"
        )
        yield (
            f"{taken}, but column {' or '.join(others)} could be. If so, give --group COLUMN, "
            "or the scores will be too high."
        )
    if patient is not None and len(set(columns.spelled_alike(patient))) == len(columns.lines):
        yield (
            f"Column {columns.headings[patient]!r} differs on every row, so each spectrum counts "
            "as a patient. If a patient gave several, the scores will be too high."
        )
