"""Sheets as people and spreadsheets save them, streamed as rows of text.

Cells are trimmed and otherwise left as typed, so "007" stays "007". Empty rows are passed over.
"""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO
from unicodedata import category, normalize

from kayser.errors import FormatError
from kayser.files.tables import workbook

SHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *workbook.SUFFIXES, *workbook.OTHER_SUFFIXES)
MAX_LINE_CHARACTERS = 1 << 22

_SEPARATORS = "\t;,|"  # in order of preference
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 400, 1 << 20
_DECLARATION = re.compile(r'"?sep=(.)"?[\t;,]*', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_SPACED_COMMA_NUMBERS = re.compile(r" *\d+(,\d+)?( +[-+]?\d+(,\d+)?([eE][-+]?\d+)?)+ *")
_ERROR = re.compile(r"#(N/A|#+|[A-Z/0]+[!?])")
_MISSING = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"))


class Row(NamedTuple):
    line: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[str]
    position: int  # for `Sheet.rows_at`

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """A text file, or one tab of a workbook."""

    path: Path
    tab: str | None = None
    errors: str = "strict"  # what to do about text that is not UTF-8

    def rows(self) -> Generator[Row, None, None]:
        """A workbook's rows end at their last filled cell; those of text, where their line does."""
        if self.tab is not None:
            with closing(workbook.rows(self.path, self.tab)) as rows:
                yield from (Row(n, cells, n) for n, cells in enumerate(rows, 1) if any(cells))
            return
        with self._open() as file:
            lines = _Lines(file, self.path)
            separator = _separator(lines)
            lines.seek(1, 0)
            while (row := lines.row(separator)) is not None:
                if any(row.cells) and not (row.line == 1 and row.cells[0].lower()[:4] == "sep="):
                    yield row

    def rows_at(self, places: Iterable[tuple[int, int]]) -> Generator[Row, None, None]:
        """Read again the rows of these lines and positions, which must rise."""
        if self.tab is not None:
            wanted = {line for line, _ in places}
            with closing(self.rows()) as rows:
                yield from islice((row for row in rows if row.line in wanted), len(wanted))
            return
        with self._open() as file:
            lines = _Lines(file, self.path)
            separator = _separator(lines)
            for line, position in places:
                lines.seek(line, position)
                yield lines.row(separator) or Row(line, [], position)

    def _open(self) -> TextIO:
        return self.path.open(encoding="utf-8", errors=self.errors, newline="")

    def __str__(self) -> str:
        return str(self.path) if self.tab is None else f"{self.path} (tab {self.tab!r})"


def sheets_in(path: Path, errors: str = "strict") -> list[Sheet]:
    """A text file's one sheet, or a workbook's visible tabs."""
    if path.suffix.lower() in workbook.OTHER_SUFFIXES:
        raise FormatError(f"Kayser does not read {path.suffix} files. Save {path} as .xlsx or CSV.")
    if path.suffix.lower() in workbook.SUFFIXES:
        return [Sheet(path, tab) for tab in workbook.tabs(path)]
    return [Sheet(path, errors=errors)]


def number(cell: str) -> float | None:
    """The number in a cell, with a decimal point or comma."""
    cell = cell.replace("−", "-")
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds what R, pandas, Orange or Excel write for nothing."""
    return cell.lower() in _MISSING


def is_comment(row: Row) -> bool:
    """A spreadsheet's errors start with # too."""
    return row.cells[0].startswith("#") and not _ERROR.fullmatch(row.cells[0])


def folded(text: str) -> str:
    """Text without the differences of letter case and spacing, and those that cannot be seen."""
    visible = text if text.isascii() else "".join(c for c in text if category(c) != "Cf")
    return " ".join(normalize("NFKC", visible).casefold().split())


class _Lines(Iterator[str]):
    """A file's lines, counted, and located in bytes."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path = file, path
        self._line, self._position = 1, 0

    def seek(self, line: int, position: int) -> None:
        if position != self._position:
            self._file.seek(position)
        self._line, self._position = line, position

    def __next__(self) -> str:
        try:
            text = self._file.readline(MAX_LINE_CHARACTERS + 1)
        except UnicodeDecodeError:
            text = "\0"
        if not text:
            raise StopIteration
        if "\0" in text:
            raise FormatError(f"{self._path} is not UTF-8 text. Save it as UTF-8.")
        if len(text) > MAX_LINE_CHARACTERS:
            raise FormatError(
                f"Line {self._line} of {self._path} is over the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters."
            )
        self._line += 1
        self._position += len(text.encode())
        return text.lstrip("\ufeff")

    def row(self, separator: str) -> Row | None:
        line, position = self._line, self._position
        if (text := next(self, None)) is None:
            return None
        if '"' in text:
            cells = self._quoted_cells(text, separator, line)
        else:
            cells = text.split(None if separator == " " else separator)
        return Row(line, list(map(str.strip, cells)), position)

    def _quoted_cells(self, text: str, separator: str, line: int) -> list[str]:
        # A quote that is never closed swallows every line, and so reaches the mark after them.
        lines = chain([text], self, ["\uffff"])
        try:
            cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = ["\uffff"]
        swallowed = any("\n" in cell and cell.count(separator) >= len(cells) > 1 for cell in cells)
        if swallowed or cells[-1].endswith("\uffff"):
            raise FormatError(f'Line {line} of {self._path} opens a quote (") and leaves it open.')
        return cells


def _separator(lines: Iterator[str]) -> str:
    """The declared mark, or the one that most lines have; spaces, if the later lines have none."""
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line.rstrip("\r\n"))
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break
    if sample and (declared := _DECLARATION.fullmatch(sample[0])) and declared[1] != '"':
        return declared[1]
    unquoted = re.sub(r'"[^"]*"', "x", "\n".join(sample)).split("\n")
    filled = [line for line in unquoted if line.strip() and not line.startswith("#")]
    counts = [_marks(line) for line in filled]
    later = counts[len(counts) // 2 :]
    if 2 * sum(map(any, later)) < len(later):
        return " "
    return max(_SEPARATORS, key=lambda mark: _support([c[_SEPARATORS.index(mark)] for c in counts]))


def _marks(line: str) -> list[int]:
    if ";" in line or "\t" in line:  # then a comma between digits may be a decimal mark
        line = line.replace(",", "") if not re.search(r"\D,|,\D", line) else line
    elif _SPACED_COMMA_NUMBERS.fullmatch(line):
        line = ""
    return [line.count(mark) for mark in _SEPARATORS]


def _support(counts: Sequence[int]) -> tuple[int, int]:
    """How many lines have a mark, and how many agree on its number."""
    tally = Counter(filter(None, counts))
    return tally.total(), max(tally.values(), default=0)
