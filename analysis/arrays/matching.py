"""Which of the sheet's entries each core is, if the pattern of empty positions leaves no doubt.

Sections lose cores often and gain them hardly ever. So a placement of the sheet is judged only by
its misfits, the cores where it has none. One misfit may be a phantom, so it seldom decides.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import msgspec
import numpy as np

from kayser.analysis.arrays.placements import EMPTY, UNSURE, Indices, Lines, Place, Placements
from kayser.analysis.arrays.sheet import CoreSheet, SheetEntry
from kayser.errors import listed
from kayser.files.runs.journal import Doubt
from kayser.protocol.night import Corner, Direction

_MARGIN = 2  # misfits more than the chosen placement, to rule another out
_COINCIDENCE = 0.02  # the chance that lost cores alone made a fit, up to which one misfit will do
_CORES_TO_A_MISFIT = 200  # one is forgiven, and one more for so many cores
_LEAST_FOUND = 0.5  # of the sheet's cores

_CONFIRM = "kayser identify FOLDER --a1 CORNER --rows-run across|down --confirm"
_ANCHOR = f"name a core that you are sure of: {_CONFIRM} --core PLACE=NAME"
_OVERRULE = f"If all is right as stated, {_ANCHOR} --overrule"
_VOUCH = "kayser identify FOLDER --confirm --overrule"


class Orientation(msgspec.Struct, frozen=True):
    a1: Corner | None = None  # on the map
    rows_run: Direction | None = None  # from A1 to A2
    confirmed: bool = False  # by a person, on this loading of the slide

    def __str__(self) -> str:
        if not (self.a1 and self.rows_run):
            return "no orientation"
        return f"A1 at the {self.a1.replace('-', ' ')} and rows running {self.rows_run}"


ORIENTATIONS = tuple(Orientation(c, d) for d in get_args(Direction) for c in get_args(Corner))


@dataclass(frozen=True)
class Match:
    entries: Mapping[Place, SheetEntry]
    withheld: str = ""  # names no patient
    basis: str = ""


def match(
    sheet: CoreSheet,
    places: Sequence[Place],
    orientation: Orientation,
    *,
    doubts: Sequence[Doubt] = (),
    by_name: bool = False,
    anchors: Mapping[Place, SheetEntry] | None = None,
    overruled: bool = False,
) -> Match:
    """`anchors` are cores that a person has named. `overruled` sets aside what speaks against."""
    if not places:
        return Match({}, "No cores were found. Check the map, or give their positions in a plan.")
    if len(set(places)) < len(places):
        return Match({}, "Two cores have the same place. Give each position to one core only.")
    overlay = _Overlay(sheet, places, [doubt for doubt in doubts if doubt.place is None])
    if by_name:
        orientation = Orientation("top-left", "across", confirmed=True)
        laid = np.pad(
            _laid_out(sheet, orientation), (0, int(np.max(places))), constant_values=EMPTY
        )
        under = laid[tuple(np.transpose(places))]
    elif isinstance(placed := overlay.place(orientation, anchors or {}, overruled), str):
        return Match({}, placed)
    else:
        under = placed
    if not overruled and (against := overlay.objection(under, orientation, by_name)):
        return Match({}, against)
    if not (by_name or anchors) and len(places) < _LEAST_FOUND * len(sheet.entries):
        return Match(
            {},
            f"Only {len(places)} of the sheet's {len(sheet.entries)} cores were found. Check that "
            f"it is this slide's sheet; then {_ANCHOR}",
        )
    if not orientation.confirmed and (rival := overlay.not_ruled_out(under, orientation)):
        return Match(
            {},
            f"The empty positions fit {orientation}, but do not rule out {rival}, and nobody has "
            f"confirmed A1. Look at the slide, and then confirm it: {_CONFIRM}",
        )
    entries = {p: sheet.entries[i] for p, i in zip(places, under.tolist(), strict=True) if i >= 0}
    if by_name:
        basis = "The cores were given by the sheet's own names."
    elif orientation.confirmed:
        basis = f"A person confirmed {orientation}."
    else:
        basis = f"The empty positions fit {orientation}, as stated, and no other orientation."
    if overruled:
        basis += " A person overruled the check against the sheet's pattern."
    if spare := [place_name(place) for place in places if place not in entries]:
        basis += f" The sheet names no core at {listed(spare)}."
    return Match(entries, basis=basis)


def place_name(place: Place) -> str:
    return f"r{place[0] + 1}c{place[1] + 1}"


class _Overlay:
    """Its `under` arrays hold, for each place, the index of an entry, or what else lies there."""

    def __init__(self, sheet: CoreSheet, places: Sequence[Place], doubts: Sequence[Doubt]) -> None:
        self._sheet, self._places, self._doubts = sheet, places, doubts
        self._forgiven = 1 + len(places) // _CORES_TO_A_MISFIT
        rows, columns = (
            Lines.of(numbers, _uneven_after(axis, numbers, doubts))
            for axis, numbers in enumerate(np.transpose(places))
        )
        self._axes = rows, columns
        self._too_open = rows.is_too_open or columns.is_too_open
        self._all = {} if self._too_open else {o: self._placements(o, {}) for o in ORIENTATIONS}

    def place(
        self, orientation: Orientation, anchors: Mapping[Place, SheetEntry], overruled: bool
    ) -> Indices | str:
        """The one placement that stands out in this orientation, or why there is none."""
        if not (orientation.a1 and orientation.rows_run):
            return f"Nobody has stated where A1 is and which way rows run. Do so: {_CONFIRM}"
        if self._too_open:
            return (
                "Too many rows or columns are empty to count them. Give the cores' positions in a "
                "plan, or wait until all are measured."
            )
        placements = self._placements(orientation, anchors)
        under = next(placements.within(placements.fewest), None)
        if under is None:
            return f"The cores that were named cannot all be right with {orientation}. Check them."
        if not overruled and (contradiction := self._contradiction(under, orientation)):
            return contradiction
        for other in placements.within(placements.fewest + _MARGIN - 1):
            if (differ := _differing(under, other)).size:
                return (
                    f"With {orientation}, the sheet fits in more than one position: a whole row or "
                    "column is missing, or is a gap between sectors. Look at "
                    f"{place_name(self._places[differ[0]])}, and {_ANCHOR}"
                )
        return under

    def objection(self, under: Indices, orientation: Orientation, by_name: bool) -> str:
        if contradiction := self._contradiction(under, orientation):
            return contradiction
        open_ = [
            d.text for d in self._doubts if by_name or not self._settles(d, under, orientation)
        ]
        if open_ and by_name:
            return f"{' '.join(open_[:3])} If all are this sheet's cores, say so: {_VOUCH}"
        if open_:
            return (
                f"The cores' rows and columns are in doubt. {' '.join(open_[:3])} Compare the map "
                f"with the sheet. {_OVERRULE}"
            )
        return ""

    def not_ruled_out(self, under: Indices, stated: Orientation) -> Orientation | None:
        """One misfit rules out a rival if it is in a gap, and the stated fit is flawless."""
        flawless = not self._doubts and bool((under >= 0).all())
        lost = (len(self._sheet.entries) - len(under) + 1) / (len(self._sheet.entries) + 2)
        own = _laid_out(self._sheet, stated)
        for orientation, other in self._rivals(under, _MARGIN - 1):
            laid = _laid_out(self._sheet, orientation)
            telling = (own == EMPTY) & (laid >= 0 if laid.shape == own.shape else True)
            if not (flawless and EMPTY in other and lost ** telling.sum() <= _COINCIDENCE):
                return orientation
        return None

    def _rivals(self, under: Indices, more_misfits: int) -> Iterator[tuple[Orientation, Indices]]:
        """Other placements with at most so many misfits more, the better orientations first."""
        most = int((under < UNSURE).sum()) + more_misfits
        for orientation in sorted(self._all, key=lambda o: self._all[o].fewest):
            others = self._all[orientation].within(most)
            yield from ((orientation, other) for other in others if _differing(under, other).size)

    def _contradiction(self, under: Indices, orientation: Orientation) -> str:
        """Tissue in an empty position passes only if the pattern by itself leaves no other way."""
        misfits = [place_name(self._places[i]) for i in np.flatnonzero(under < UNSURE).tolist()]
        if not misfits:
            return ""
        margin = _MARGIN - 1 if EMPTY in under else -1
        if len(misfits) <= self._forgiven and self._all and not any(self._rivals(under, margin)):
            return ""
        better = next((rival for rival, _ in self._rivals(under, -1)), None)
        fitting = better and self._all[better].fewest <= self._forgiven
        return (
            f"The pattern contradicts the sheet: with {orientation}, there is tissue at "
            f"{listed(misfits)}, where the sheet has none. "
            + (f"It fits better with {better}. " if fitting else "")
            + f"Check that it is this slide's sheet, and how the slide lay. {_OVERRULE}"
        )

    def _settles(self, doubt: Doubt, under: Indices, orientation: Orientation) -> bool:
        """Uneven gaps were tried every way. A lone core must be nobody's, or alone on the sheet."""
        if doubt.kind != "lone":
            return doubt.kind in ("gap", "room")
        indices = under[np.transpose(self._places)[doubt.axis] == doubt.number]
        lines = np.moveaxis(_laid_out(self._sheet, orientation), doubt.axis, 0)
        holding = np.isin(lines, indices[indices >= 0]).any(axis=1)
        return bool((lines[holding] >= 0).sum() <= 1)

    def _placements(
        self, orientation: Orientation, anchors: Mapping[Place, SheetEntry]
    ) -> Placements:
        laid, pins = _laid_out(self._sheet, orientation), {}
        for place, entry in anchors.items():
            row, column = np.argwhere(laid == self._sheet.entries.index(entry))[0]
            pins[self._places.index(place)] = (row, column)
        return Placements(laid, self._axes, pins, self._forgiven + _MARGIN)


def _laid_out(sheet: CoreSheet, orientation: Orientation) -> Indices:
    """The index of each position's entry, as the map would show the sheet."""
    laid = np.full((sheet.rows, sheet.columns), EMPTY, np.intp)
    for place in sheet.unsure:
        laid[place] = UNSURE
    for index, entry in enumerate(sheet.entries):
        laid[entry.row, entry.column] = index
    laid, a1 = laid.T if orientation.rows_run == "down" else laid, orientation.a1 or ""
    return laid[:: -1 if "bottom" in a1 else 1, :: -1 if "right" in a1 else 1]


def _uneven_after(axis: int, numbers: Indices, doubts: Sequence[Doubt]) -> set[int]:
    own = [doubt for doubt in doubts if doubt.axis == axis]
    if any(doubt.kind == "room" for doubt in own):
        return set(numbers.tolist())
    return {doubt.number for doubt in own if doubt.kind == "gap"}


def _differing(one: Indices, other: Indices) -> Indices:
    return np.flatnonzero(np.maximum(one, UNSURE) != np.maximum(other, UNSURE))
