"""From what a user names on the command line to labelled data."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from kayser.analysis import shapes
from kayser.analysis.results.stored import maps_of
from kayser.analysis.training.data import label_image
from kayser.analysis.training.data.annotations import Annotator
from kayser.analysis.training.data.cohort_sheet import image_identity, read_cohort
from kayser.analysis.training.data.labelled import LabelledData, Specimen
from kayser.analysis.training.data.spectra_table import read_table
from kayser.errors import FormatError, TrainingError
from kayser.files.runs.folder import TEACHING_FOLDER
from kayser.files.runs.records import is_run
from kayser.files.tables.cells import wavenumber_in
from kayser.files.tables.headings import is_heading_of
from kayser.files.tables.sheet import SHEET_SUFFIXES, Row, Sheet, folded, sheets_in

_HEADER_ROWS = 50


def read_labelled(
    paths: Sequence[Path],
    *,
    label: str | None = None,
    group: str | None = None,
    annotations: Path | None = None,
    names: Mapping[str, str] = {},
) -> LabelledData:
    """Read a table of spectra, a cohort sheet, or images that are annotated or were taught.

    `label` and `group` name columns; `group=""` says that there are no patients. `names` gives the
    classes of a label image's values or of clusters.
    """
    if not paths:
        raise TrainingError("Name a table of spectra, a cohort sheet, or images.")
    for path in (*paths, *filter(None, [annotations])):
        if not path.exists():
            raise FormatError(f"{path} does not exist.")
    if not any(path.suffix.lower() in SHEET_SUFFIXES and path.is_file() for path in paths):
        if label or group:
            raise TrainingError(
                "--label and --group name columns, but no table or cohort sheet was given."
            )
        return _read_images(paths, annotations, names)
    if len(paths) > 1:
        raise TrainingError(
            "Name one table or cohort sheet, and nothing beside it. Join several into one."
        )
    sheet, header = _find_header(paths[0], label)
    if not _is_spectral(header):
        return read_cohort(sheet, header, label, group, annotations, names)
    if annotations or names:
        raise TrainingError(
            f"{sheet} is a table of spectra, labelled by a column. Omit --annotations and --names."
        )
    return read_table(sheet, header, label, group)


def _read_images(
    paths: Sequence[Path], annotations: Path | None, names: Mapping[str, str]
) -> list[Specimen]:
    """Files of one image, as a shell's wildcard gives them, count once."""
    images: dict[Path, Path] = {}
    for path in paths:
        if path.suffix.lower() in (*shapes.SUFFIXES, *label_image.SUFFIXES):
            raise TrainingError(f"{path} is not an image of spectra. Give it as --annotations.")
        images.setdefault(image_identity(path), path)
    annotator, specimens = Annotator(names), []
    for identity, path in images.items():
        if not (annotations or names) and (found := annotator.taught_images(path, identity)):
            specimens += [
                Specimen(image=t.image, annotations=annotator.from_viewer(t)) for t in found
            ]
        elif annotations or (is_run(path) and maps_of(path)):
            labels = annotator.annotations(annotations or path, path, identity)
            specimens.append(Specimen(image=path, annotations=labels))
        else:
            raise TrainingError(_what_is_missing(path))
    return specimens


def _what_is_missing(path: Path) -> str:
    if (path / TEACHING_FOLDER).is_dir() and maps_of(path):
        return (
            f"Nothing was taught on the images that {path} holds now: a file that has changed, or "
            f"is read another way, does not keep its teaching. Teach them in `kayser view {path}`."
        )
    if maps_of(path):
        return f"{path} holds results, but no spectra. Name the images, and it as --annotations."
    return (
        f"{path} has no labels. Give --annotations (QuPath's GeoJSON, a label image, or results "
        "with --names for their clusters), list it in a cohort sheet with a column 'label', or "
        "teach it in `kayser view`."
    )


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
    spectral = [r for r in rows if _is_spectral(r) and 2 * sum(map(bool, r.cells)) > widest]
    for row in rows:
        labelled = _has(row, "label", "annotations", "names") or (
            label and folded(label) in map(folded, row.cells)
        )
        if (row in spectral and labelled) or (
            _has(row, "file") and (labelled or _has(row, "patient"))
        ):
            return row
    return next(chain(spectral, (row for row in reversed(rows) if _has(row, "file"))), None)


def _is_spectral(row: Row) -> bool:
    numbers = [n for n in map(wavenumber_in, row.cells) if n is not None]
    return len(numbers) > 1 and (min(numbers) > 100 or 2 * len(numbers) > sum(map(bool, row.cells)))


def _has(row: Row, *roles: str) -> bool:
    return any(is_heading_of(role, cell) for cell in row.cells for role in roles)
