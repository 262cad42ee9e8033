"""The text columns of a table or cohort sheet: which holds what, and the origins that they give."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kayser.analysis.training.data.labelled import Origin
from kayser.analysis.training.data.spellings import (
    day_spellings,
    first_spellings,
    id_spellings,
    wording,
)
from kayser.errors import TrainingError, listed
from kayser.files.tables.headings import PERSON, is_heading_of
from kayser.files.tables.sheet import Sheet, folded, is_missing, number

_OPTIONS = {"label": "--label", "patient": "--group"}


@dataclass(frozen=True)
class Columns:
    sheet: Sheet
    headings: Mapping[int, str]  # by column
    cells: Mapping[int, Sequence[str]]  # by column, then by record
    lines: Sequence[int]

    def find(self, role: str, chosen: str | None = None) -> int | None:
        """The column that the user chose, or the only filled one with a usual heading."""
        if chosen is None:
            found = [c for c, heading in self.headings.items() if is_heading_of(role, heading)]
            found = [c for c in found if any(self.filled(c))] or found[:1]
            found = self._patients_over_samples(found) if role == "patient" else found
        else:
            found = [c for c, heading in self.headings.items() if folded(heading) == folded(chosen)]
            if not found:
                raise TrainingError(f"{self.sheet} has no column {chosen!r}. {self.listing}")
        if len(found) > 1:
            rivals = [self.headings[column] for column in found]
            can_choose = role in _OPTIONS and len(set(map(folded, rivals))) > 1
            remedy = f"Choose with {_OPTIONS[role]} COLUMN" if can_choose else "Rename all but one"
            raise TrainingError(
                f"In {self.sheet}, the {role} could be in column "
                f"{' or '.join(map(repr, rivals))}. {remedy}."
            )
        return found[0] if found else None

    @property
    def listing(self) -> str:
        headings = listed(map(repr, filter(None, self.headings.values())), 30)
        return f"Its text columns are {headings}." if headings else "It has no text columns."

    def filled(self, column: int | None) -> list[str]:
        """A column's cells, with "NA" and the like made empty."""
        if column is None:
            return [""] * len(self.lines)
        return ["" if is_missing(cell) else cell for cell in self.cells[column]]

    def spelled_alike(self, column: int | None) -> list[str]:
        spellings = first_spellings(cells := self.filled(column), wording)
        return [spellings[cell] for cell in cells]

    def only(self, records: Sequence[int]) -> "Columns":
        cells = {column: [cells[r] for r in records] for column, cells in self.cells.items()}
        return Columns(self.sheet, self.headings, cells, [self.lines[r] for r in records])

    def patient_column(self, group: str | None, label: int | None) -> int | None:
        column = None if group == "" else self.find("patient", group)
        if column is None:
            return None
        if column == label:
            raise TrainingError(
                f"{self._where(column)} cannot be both label and patient. "
                "Name another with --label or --group."
            )
        cells = self.filled(column)
        if group is None and not any(cells):
            return None
        if not all(cells):
            raise TrainingError(
                f"Line {self.lines[cells.index('')]} of {self.sheet} has no patient in column "
                f"{self.headings[column]!r}. Fill in every row, so that no patient can be both "
                "trained and tested on."
            )
        return column

    def origins(self, patient: int | None) -> list[Origin]:
        roles = ("core", "slide", "day", "instrument", "mode")
        columns = {"patient": patient, **{role: self.find(role) for role in roles}}
        values = [self._values(role, column) for role, column in columns.items()]
        records = list(zip(*values, strict=True))
        shared = {r: Origin(**dict(zip(columns, r, strict=True))) for r in set(records)}
        return [shared[record] for record in records]

    def possible_patients(
        self, patient: int | None, used: Sequence[int | None], *, of_images: bool
    ) -> list[str]:
        """Other columns that could be the patient: any, or those that gather the samples taken.

        Images are held out whole anyway, so for them only a column that repeats matters.
        """
        if patient is not None and re.search(PERSON, folded(self.headings[patient])):
            return []
        known = ["label", "day", "instrument", "mode", "position"]
        known += ["core", "slide"] if of_images or patient is not None else []
        found, taken = [], len(set(self.spelled_alike(patient)))
        for column, heading in self.headings.items():
            if column in (patient, *used) or any(is_heading_of(role, heading) for role in known):
                continue
            cells = list(filter(None, self.spelled_alike(column)))
            distinct = set(cells)
            if len(distinct) < 2 or 2 * len(cells) < len(self.lines) or self.is_measure(column):
                continue
            if len(distinct) == len(cells) and (of_images or all(map(str.isdigit, distinct))):
                continue
            if patient is None or (2 < len(distinct) < taken and self._gathers(column, patient)):
                found.append(self.title(column))
        return found

    def is_measure(self, column: int) -> bool:
        """Whether a column holds numbers, and not only whole ones."""
        cells = set(self.filled(column)) - {""}
        return all(number(c) is not None for c in cells) and any(
            (number(c) or 0) % 1 for c in cells
        )

    def title(self, column: int) -> str:
        return repr(self.headings[column]) if self.headings[column] else f"number {column + 1}"

    def _patients_over_samples(self, found: list[int]) -> list[int]:
        """A column headed "patient" leaves no doubt, if no other candidate spans two patients."""
        named = [column for column in found if "patient" in folded(self.headings[column])]
        certain = len(named) == 1 and all(self._gathers(named[0], column) for column in found)
        return named if certain else found

    def _gathers(self, outer: int, inner: int) -> bool:
        inside = self.spelled_alike(inner)
        return len(set(zip(inside, self.spelled_alike(outer), strict=True))) == len(set(inside))

    def _values(self, role: str, column: int | None) -> list[str]:
        if column is None or role in ("core", "instrument", "mode"):
            return self.spelled_alike(column)
        cells = self.filled(column)
        spellings = (day_spellings if role == "day" else id_spellings)(cells, self._where(column))
        return [spellings[cell] for cell in cells]

    def _where(self, column: int) -> str:
        return f"Column {self.headings[column]!r} of {self.sheet}"
