"""Whose core lies at each place of a folder: decided anew from what people have stated.

`identities.jsonl` only gains lines. Each is a whole statement, and the last one holds.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kayser.analysis.arrays.kin import join, kin_of
from kayser.analysis.arrays.matching import Orientation, match, place_name
from kayser.analysis.arrays.sheet import CoreSheet, SheetEntry
from kayser.errors import ConfigError
from kayser.files.formats import Format
from kayser.files.runs.journal import CoresLocated, journal_of
from kayser.files.runs.ledger import Ledger, PrivateLedger
from kayser.files.runs.records import now

FILE_NAME = "identities.jsonl"
STALE = (
    "The cores were located anew after a person corrected their identities, so the places may "
    "have changed. State the corrections again, with kayser identify FOLDER --reset"
)
_WHOSE = (
    "If this is the sheet's slide, and lay as stated, confirm that: kayser identify FOLDER "
    "--confirm; or else give it its own sheet: kayser identify FOLDER --sheet FILE"
)
_FORMAT = Format("a statement of identities", 1)


class Statement(msgspec.Struct, frozen=True, kw_only=True):
    time: datetime = msgspec.field(default_factory=now)
    sheet: CoreSheet
    orientation: Orientation
    caution: str = ""  # why the sheet may be another slide's, so that a person must confirm
    # The rest are corrections. They name places as the journal's entry of this time does.
    located: datetime | None = None
    restated: bool = False  # the orientation holds even for cores that were given by name
    anchors: dict[str, str] = {}  # the sheet's name for a place, which fixes all the others
    overruled: bool = False
    singles: dict[str, str] = {}  # the sheet's name for this place alone; empty for nobody's
    request: str = ""  # the id of the command that made it, so that a repeat is known


@dataclass(frozen=True)
class Identities:
    sheet: CoreSheet
    orientation: Orientation
    entries: dict[str, SheetEntry] = field(default_factory=dict)  # by place, such as r1c2
    withheld: str = ""  # why there are no entries; it names no patient
    basis: str = ""  # why there are
    absent: tuple[SheetEntry, ...] = ()  # on the sheet but not found; unknown while withheld


def attach(folder: Path, sheet: CoreSheet, orientation: Orientation | None = None) -> None:
    """Keep the folder's own copy. Attaching the same again leaves corrections standing."""
    new = Statement(sheet=sheet, orientation=orientation or Orientation())
    attached = [statement for statement in statements_in(folder) if statement.located is None]
    if not attached or replace(attached[-1], time=new.time) != new:
        record(folder, new)


def unsettle(folder: Path, sheet: CoreSheet, orientation: Orientation, caution: str = "") -> None:
    """Attach anew, with no confirmation and no corrections.

    Blocks often share a layout, so with a `caution` no pattern is enough to give identities.
    """
    unconfirmed = replace(orientation, confirmed=False)
    record(folder, Statement(sheet=sheet, orientation=unconfirmed, caution=caution))


def statements_in(folder: Path) -> list[Statement]:
    return _ledger(folder).entries()


def last_statement(folder: Path) -> Statement | None:
    return _ledger(folder).last(Statement)


def record(folder: Path, statement: Statement) -> None:
    _ledger(folder).add(statement)


def identities_of(folder: Path) -> Identities | None:
    """None without a sheet."""
    statement = last_statement(folder)
    return decide(statement, journal_of(folder).all(CoresLocated)) if statement else None


def located_in(folder: Path) -> CoresLocated:
    located = journal_of(folder).last(CoresLocated)
    if located is None or not located.cores:
        raise ConfigError(
            f"No cores have been located in {folder}. Name the folder of an array's run, or of "
            "its results from 'kayser analyze --sheet'."
        )
    return located


def share_identities(earlier: Path, folder: Path, located: datetime) -> None:
    """For good, with a run that will journal the earlier one's cores as of `located`."""
    join(kin_of(earlier) | {earlier.resolve(): located_in(earlier).time, folder.resolve(): located})
    copied = None
    while (last := last_statement(earlier)) != copied:  # a person may be correcting it
        assert last is not None
        record(folder, as_of(copied := last, located))


def as_of(statement: Statement, located: datetime) -> Statement:
    return replace(statement, located=statement.located and located)


def decide(statement: Statement, history: list[CoresLocated]) -> Identities:
    sheet, orientation = statement.sheet, statement.orientation
    if not history:
        return Identities(sheet, orientation, withheld="No cores have been located yet.")
    if is_stale(statement, history):
        return Identities(sheet, orientation, withheld=STALE)
    if statement.caution and not orientation.confirmed:
        return Identities(sheet, orientation, withheld=f"{statement.caution} {_WHOSE}")
    located = history[-1]
    places = {core.name: (core.row, core.column) for core in located.cores}
    matched = match(
        sheet,
        [(core.row, core.column) for core in located.cores],
        orientation,
        doubts=located.doubts,
        by_name=located.by_name and not (statement.restated or statement.anchors),
        anchors={places[p]: sheet.entry_named(name) for p, name in statement.anchors.items()},
        overruled=statement.overruled,
    )
    if matched.withheld:
        return Identities(sheet, orientation, withheld=matched.withheld)
    names = {place_name(place): e.name for place, e in matched.entries.items()} | statement.singles
    uses = Counter(filter(None, names.values()))
    if shared := next((name for name, count in uses.items() if count > 1), None):
        both = " and ".join(place for place, name in names.items() if name == shared)
        withheld = f"{both} cannot both be {shared}. Set one to another name, or to none."
        return Identities(sheet, orientation, withheld=withheld)
    by_name = {entry.name: entry for entry in sheet.entries}
    by_hand = f" A person set {', '.join(statement.singles)}." if statement.singles else ""
    return Identities(
        sheet,
        orientation,
        {place: by_name[name] for place in places if (name := names.get(place))},
        basis=matched.basis + by_hand,
        absent=tuple(entry for entry in sheet.entries if entry.name not in uses),
    )


def is_stale(statement: Statement, history: list[CoresLocated]) -> bool:
    """Whether a place has come to mean another core since a person named some.

    To overrule some doubts is not to overrule later ones.
    """
    if not (statement.anchors or statement.singles or statement.overruled):
        return False
    then = next((entry for entry in reversed(history) if entry.time == statement.located), None)
    if then is None:
        return True
    new_doubts = {doubt for doubt in history[-1].doubts if doubt.place is None} - {*then.doubts}
    cores = {core.name: core for core in history[-1].cores}
    return bool(statement.overruled and new_doubts) or not all(
        (core := cores.get(old.name))
        and core.image == old.image
        and all(abs(core.centre[i] - old.centre[i]) <= old.radius[i] for i in (0, 1))
        for old in then.cores
    )


def _ledger(folder: Path) -> Ledger[Statement]:
    return PrivateLedger(folder / FILE_NAME, Statement, _FORMAT)
