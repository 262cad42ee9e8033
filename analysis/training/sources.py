"""From what a user names on the command line to labelled data."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from kayser.analysis.training.columns import is_heading_of
from kayser.analysis.training.data import LabelledData
from kayser.analysis.training.spectra_table import read_table, wavenumber_in
from kayser.errors import FormatError, TrainingError
from kayser.files.sheet import SHEET_SUFFIXES, Row, Sheet, folded, sheets_in

_HEADER_ROWS = 50


def read_labelled(
    paths: Sequence[Path],
    *,
    label: str | None = None,
    group: str | None = None,
    annotations: Path | None = None,
    names: Mapping[str, str] = {},
) -> LabelledData:
    """Read a table of spectra, a cohort sheet, or images and their annotations.

    `label` and `group` name columns; `group=""` says that there are no patients. `names` gives the
    classes of a label image's values or of clusters.
    """
    if not paths:
        raise TrainingError("Name a table of spectra, a cohort sheet, or images.")
    for path in (*paths, *filter(None, [annotations])):
        if not path.exists():
            raise FormatError(f"{path} does not exist.")
    if not any(path.suffix.lower() in SHEET_SUFFIXES and path.is_file() for path in paths):
        raise TrainingError("Name a table of spectra.")
    if len(paths) > 1:
        raise TrainingError(
            "Name one table or cohort sheet, and nothing beside it. Join several into one."
        )
    sheet, header = _find_header(paths[0], label)
    if annotations or names:
        raise TrainingError(
            f"{sheet} is a table of spectra, labelled by a column. Omit --annotations and --names."
        )
    return read_table(sheet, header, label, group)


def _find_header(path: Path, label: str | None) -> tuple[Sheet, Row]:
    found = [(sheet, header) for sheet in sheets_in(path) if (header := _header(sheet, label))]
    if len(found) > 1:
        tabs = " and ".join(repr(sheet.tab) for sheet, _ in found)
        raise FormatError(f"{path} has data on the tabs {tabs}. Hide all but one, or join them.")
    if not found:
        raise FormatError(
            f"{path} has no header in its first {_HEADER_ROWS} rows. A table has one spectrum a "
            "row, under headings that are wavenumbers; a cohort sheet has a column 'file'."
        )
    return found[0]


def _header(sheet: Sheet, label: str | None) -> Row | None:
    """The row of headings. A title above it may hold numbers, or the word "file"."""
    with closing(sheet.rows()) as every_row:
        rows = list(islice(every_row, _HEADER_ROWS))
    widest = max((sum(map(bool, row.cells)) for row in rows), default=0)
    for row in rows:
        if _is_spectral(row) and 2 * sum(map(bool, row.cells)) > widest:
            return row
        if _has(row, "file") and (
            _has(row, "label", "patient", "annotations", "names")
            or (label and folded(label) in map(folded, row.cells))
        ):
            return row
    return next((row for row in reversed(rows) if _has(row, "file")), None)


def _is_spectral(row: Row) -> bool:
    numbers = [n for n in map(wavenumber_in, row.cells) if n is not None]
    return len(numbers) > 1 and (min(numbers) > 100 or 2 * len(numbers) > sum(map(bool, row.cells)))


def _has(row: Row, *roles: str) -> bool:
    return any(is_heading_of(role, cell) for cell in row.cells for role in roles)
