"""The lab's sheet of a tissue microarray: whose core stands in which position."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from kayser.analysis.arrays.names import letters_of, name_of, place_named
from kayser.analysis.arrays.sheet_layouts import Record, records_in
from kayser.errors import FormatError
from kayser.files.tables.sheet import Sheet, folded, is_missing, sheets_in

MAX_BYTES = 1 << 22
MAX_TABS = 20

_SKIPPABLE = (8, 14)  # I and O, which look like digits
_EMPTY = re.compile(r"\W*(empty|blank|none|gap|space|spacer|no (core|tissue)|n\.a)?\W*")
_UNSURE = re.compile(r"\W*(x+|×|\?|missing|lost)\W*")  # labs use these for tissue and for none
_MARKER = re.compile(r"\W*(\w+ )?(marker|orientation|control|ctrl)( (core|marker|tissue))?\W*")
_DAMAGED = re.compile(r"#(ref!|value!|name\?|div/0!|num!|#+)|\d([.,]\d+)?e\+\d+")


class SheetEntry(msgspec.Struct, frozen=True, kw_only=True):
    row: int  # from 0
    column: int
    name: str  # such as A1, however the sheet spells it
    patient: str  # as typed; empty for a marker or control
    label: str = ""
    extra: dict[str, str] = {}  # the other columns, by heading


class CoreSheet(msgspec.Struct, frozen=True, kw_only=True):
    rows: int
    columns: int
    entries: tuple[SheetEntry, ...]  # the positions with tissue, row by row
    unsure: tuple[tuple[int, int], ...] = ()  # those that may hold tissue, but nobody's
    skipped: tuple[int, ...] = ()  # the letters that name no row, from 0 for A

    def place_of(self, name: str) -> tuple[int, int]:
        """The row and column of a position, be it empty or not."""
        letter, column = place_named(name)
        row = _row_of(letter, self.skipped)
        if letter in self.skipped or row >= self.rows or column >= self.columns:
            last = self.name_at(self.rows - 1, self.columns - 1)
            skip = "".join(f", without {letters_of(letter)}" for letter in self.skipped)
            raise FormatError(f"{name!r} is not on the sheet, which runs from A1 to {last}{skip}.")
        return row, column

    def name_at(self, row: int, column: int) -> str:
        for letter in self.skipped:
            row += row >= letter
        return name_of(row, column)

    def entry_named(self, name: str) -> SheetEntry:
        place = self.place_of(name)
        for entry in self.entries:
            if (entry.row, entry.column) == place:
                return entry
        raise FormatError(f"The sheet has no core at {name!r}. Name another, or correct the sheet.")


def read_core_sheet(path: Path) -> CoreSheet:
    """From CSV or xlsx, as a list or laid out as the grid."""
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a sheet of cores.")
    if len(tabs := sheets_in(path)) > MAX_TABS:
        raise FormatError(f"{path} has over {MAX_TABS} tabs. Save this array's tab by itself.")
    read = {tab: _core_sheet(tab, found) for tab in tabs if (found := records_in(tab)) is not None}
    if not read:
        raise FormatError(
            f"{path} has no headings with cores under them. Give a list the columns 'position' "
            "(A1, A2 …) and 'patient'. Give a grid A, B … down its side and 1, 2 … along its top, "
            "with nothing else in that line."
        )
    if len({tuple((e.name, e.patient) for e in sheet.entries) for sheet in read.values()}) > 1:
        names = " and ".join(repr(tab.tab) for tab in read)
        raise FormatError(f"In {path}, the tabs {names} differ. Save this array's tab by itself.")
    return max(read.values(), key=lambda sheet: sum(bool(e.label) for e in sheet.entries))


def _core_sheet(source: Sheet, records: Iterable[Record]) -> CoreSheet:
    by_place: dict[tuple[int, int], Record] = {}
    for record in records:
        if (first := by_place.setdefault(record.place, record)) is not record:
            raise FormatError(
                f"{source} has {name_of(*record.place)} on line {first.line} and on line "
                f"{record.line}. Keep one array to a sheet, and each position once."
            )
    letters = {letter for letter, _ in by_place}
    skipped = tuple(i for i in _SKIPPABLE if i not in letters and i + 1 in letters)
    entries, unsure = [], []
    for (letter, column), record in sorted(by_place.items()):
        row = _row_of(letter, skipped)
        patient, label = (" ".join(text.split()) for text in (record.patient, record.label))
        _check_patient(source, record)
        unnamed = patient in ("-", "–") or is_missing(patient)
        word = folded(label or patient if unnamed else patient)
        if _UNSURE.fullmatch(word):
            unsure.append((row, column))
        elif not _is_empty(word):
            if unnamed or _MARKER.fullmatch(word):
                patient, label = "", label or patient
            entries.append(
                SheetEntry(
                    row=row, column=column, name=name_of(letter, column), patient=patient,
                    label="" if is_missing(label) else label, extra=record.extra,
                )
            )  # fmt: skip
    if not any(entry.patient for entry in entries):
        raise FormatError(f"{source} names no patient under its headings. Fill them in.")
    return CoreSheet(
        rows=_row_of(max(letters), skipped) + 1,
        columns=max(column for _, column in by_place) + 1,
        entries=tuple(entries),
        unsure=tuple(unsure),
        skipped=skipped,
    )


def _is_empty(word: str) -> bool:
    return is_missing(word) or bool(_EMPTY.fullmatch(word))


def _check_patient(source: Sheet, record: Record) -> None:
    where = f"On line {record.line} of {source}, the patient of {name_of(*record.place)} is"
    if record.patient == "0":
        raise FormatError(f"{where} 0, which may mean no core. Write 'empty', or an id such as P0.")
    if _DAMAGED.fullmatch(folded(record.patient)):
        raise FormatError(
            f"{where} an error or a rounded number. Format the cells as text, and type it again."
        )


def _row_of(letter: int, skipped: Iterable[int]) -> int:
    return letter - sum(other < letter for other in skipped)
