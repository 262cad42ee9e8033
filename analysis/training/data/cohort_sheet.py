"""A cohort sheet: a row for each image or core, with its patient and its label or annotations."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from kayser.analysis.results.stored import maps_of
from kayser.analysis.training.data.annotations import Annotator, parse_names
from kayser.analysis.training.data.columns import Columns
from kayser.analysis.training.data.labelled import Origin, Specimen
from kayser.analysis.training.data.spellings import identity
from kayser.analysis.training.data.taught import TaughtImage
from kayser.errors import FormatError, KayserError, TrainingError
from kayser.files.opening import find_file_set
from kayser.files.runs.records import is_run
from kayser.files.tables.headings import is_record
from kayser.files.tables.sheet import Row, Sheet

MAX_ROWS = 100_000
MAX_COLUMNS = 1_000


def read_cohort(
    sheet: Sheet,
    header: Row,
    label: str | None,
    group: str | None,
    annotations: Path | None,
    names: Mapping[str, str],
) -> list[Specimen]:
    """`annotations` and `names` serve the rows that have none of their own."""
    columns = _read_columns(sheet, header)
    used = {role: columns.find(role) for role in ("file", "annotations", "names")}
    used["label"] = None if label == "" else columns.find("label", label)
    patient = columns.patient_column(group, used["label"])
    others = columns.possible_patients(patient, list(used.values()), of_images=True)
    if group is None and others:
        raise TrainingError(
            f"{sheet} has no column 'patient', but column {' or '.join(others)} could be one. "
            "Name the patients' column with --group COLUMN, or give --group none."
        )
    cells = {role: columns.filled(column) for role, column in used.items()}
    if (annotations or names) and all(cells["label"]):
        raise TrainingError(f"Every row of {sheet} has a label. Omit --annotations and --names.")
    cohort = _Cohort(sheet.path.parent, annotations, names)
    specimens = []
    for record, (line, origin) in enumerate(
        zip(columns.lines, columns.origins(patient), strict=True)
    ):
        try:
            specimens.append(cohort.specimen(line, origin, {r: cells[r][record] for r in cells}))
        except KayserError as error:
            raise type(error)(f"Line {line} of {sheet}: {error}") from None
    return specimens


def image_identity(path: Path) -> Path:
    """The same for every file of one image, such as a header and its data, and for links to it."""
    resolved = path.resolve()
    if not is_run(resolved):
        with suppress(FormatError):
            return find_file_set(resolved).paths[0]
    return resolved


class _Cohort:
    def __init__(self, folder: Path, annotations: Path | None, names: Mapping[str, str]) -> None:
        self._folder, self._annotations, self._names = folder, annotations, names
        self._annotator = Annotator(names)
        self._identities: dict[Path, Path] = {}
        self._listed: dict[Path, dict[str, tuple[int, Origin]]] = {}  # by image, then by core

    def specimen(self, line: int, origin: Origin, cells: Mapping[str, str]) -> Specimen:
        if not cells["file"]:
            raise TrainingError("it names no file. Fill it in, or remove the row.")
        image = self._path(cells["file"])
        if image not in self._identities:
            self._identities[image] = image_identity(image)
        self._list_once(image, line, origin)
        if cells["label"]:
            if cells["annotations"] or cells["names"]:
                raise TrainingError(
                    "it has both a label for all its tissue and annotations. Empty one of them."
                )
            label = self._annotator.spelled(cells["label"])
            return Specimen(image=image, label=label, **asdict(origin))
        names = parse_names(cells["names"])
        source = self._path(cells["annotations"]) if cells["annotations"] else self._annotations
        if not (source or names or self._names) and (taught := self._taught_image(image)):
            labels = self._annotator.from_viewer(taught)
            return Specimen(image=taught.image, annotations=labels, **asdict(origin))
        if source is None and not ((names or self._names) and maps_of(image)):
            raise TrainingError(
                "it has no label. Fill in a column 'label' or 'annotations' (or, for a finished "
                "run, 'names'), teach it in `kayser view`, or remove the row."
            )
        labels = self._annotator.annotations(source or image, image, self._identities[image], names)
        return Specimen(image=image, annotations=labels, **asdict(origin))

    def _taught_image(self, path: Path) -> TaughtImage | None:
        if len(found := self._annotator.taught_images(path, self._identities[path])) > 1:
            raise TrainingError(
                f"{path} holds several images that were taught, and a row is for one. Give "
                "`kayser train` that folder itself."
            )
        return found[0] if found else None

    def _path(self, cell: str) -> Path:
        typed = Path(cell.strip('"').replace("\\", "/"))
        path = self._folder / (typed.expanduser() if typed.parts[:1] == ("~",) else typed)
        if not path.exists():
            raise FormatError(f"{path} does not exist. Paths start from the sheet's folder.")
        return path

    def _list_once(self, image: Path, line: int, origin: Origin) -> None:
        """No pixel may be listed twice, and a row without a core covers the whole image."""
        cores, core = self._listed.setdefault(self._identities[image], {}), identity(origin.core)
        clash = cores.get(core) or cores.get("") if core else next(iter(cores.values()), None)
        if clash is None:
            cores[core] = line, origin
            return
        earlier, other = clash
        if core and other.core:
            raise TrainingError(
                f"core {origin.core} of {image} is also on line {earlier}. Keep one."
            )
        whose = f", as patient {other.patient}" if other.patient != origin.patient else ""
        raise TrainingError(
            f"{image} is also on line {earlier}{whose}. List it once, or tell the rows apart in "
            "a column 'core'."
        )


def _read_columns(sheet: Sheet, header: Row) -> Columns:
    if any(header.cells[MAX_COLUMNS:]):
        raise FormatError(f"{sheet} is over the limit of {MAX_COLUMNS:,} columns for a cohort.")
    headings = dict(enumerate(header.cells[:MAX_COLUMNS]))
    cells: dict[int, list[str]] = {column: [] for column in headings}
    lines: list[int] = []
    with closing(sheet.rows()) as rows:
        for row in (r for r in rows if r.line > header.line and is_record(sheet, r, header)):
            if len(lines) == MAX_ROWS:
                raise FormatError(f"{sheet} is over the limit of {MAX_ROWS:,} rows for a cohort.")
            lines.append(row.line)
            for column, values in cells.items():
                values.append(row.cell(column))
    if not lines:
        raise TrainingError(f"{sheet} lists no images under its headings.")
    return Columns(sheet, headings, cells, lines)
