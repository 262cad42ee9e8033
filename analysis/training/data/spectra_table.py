"""A table with one spectrum a row, under wavenumber headings. Only its text stays in memory."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.training.data.columns import Columns
from kayser.analysis.training.data.labelled import SpectraTable
from kayser.axis import Axis, ascending, within
from kayser.errors import FormatError, TrainingError
from kayser.files.tables.cells import (
    MAX_ROWS,
    axis_unit_in,
    band_columns,
    orange_flags,
    other_headings,
    require_length,
    values_in,
)
from kayser.files.tables.headings import is_heading_of, is_record
from kayser.files.tables.sheet import Row, Sheet

MAX_TEXT_COLUMNS = 100

_START_CM1, _END_CM1 = 50, (400, 16_000)  # where an infrared axis can start from, and end
_AMIDE_I_CM1, _CLEAR_CM1 = (1640, 1665), (1780, 1900)
_CHECKED_ROWS = 50


def read_table(sheet: Sheet, header: Row, label: str | None, group: str | None) -> SpectraTable:
    saved = _stamp(sheet)
    with closing(sheet.rows()) as every_row:
        flags, rows = orange_flags(header, (row for row in every_row if row.line > header.line))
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
                spectrum[:] = values_in(sheet, row, bands.columns, header)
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
        found = band_columns(header, flags)
        values = list(found.values()) or [0]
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
        if wavelength := {axis_unit_in(header.cells[column]) for column in found} - {"", "cm-1"}:
            raise FormatError(
                f"The headings on line {header.line} of {sheet} are in {wavelength.pop()}. "
                "Head each column with its wavenumber in cm⁻¹."
            )
        return cls(sheet, header, ascending(values, str(sheet))[0], list(found))


def _stamp(sheet: Sheet) -> tuple[int, int]:
    status = sheet.path.stat()
    return status.st_size, status.st_mtime_ns


def _text_columns(
    bands: _Bands, flags: Sequence[set[str]], rows: Iterator[Row]
) -> tuple[Columns, list[int]]:
    """The columns that are not bands, and each row's position in the file."""
    sheet, header, last = bands.sheet, bands.header, max(bands.columns)
    headings = other_headings(sheet, header, flags, bands.columns)
    if len(headings) > MAX_TEXT_COLUMNS:
        raise FormatError(
            f"{sheet} is over the limit of {MAX_TEXT_COLUMNS} columns that are not wavenumbers."
        )
    cells: dict[int, list[str]] = {column: [] for column in headings}
    lines, positions = [], []
    for row in rows:
        if not is_record(sheet, row, header):
            continue
        require_length(sheet, row, last, header)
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
