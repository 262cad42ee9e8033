"""A person's corrections to a folder's identities. Each is checked before it is recorded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kayser.analysis.arrays.identities import (
    STALE,
    Identities,
    Statement,
    as_of,
    decide,
    is_stale,
    last_statement,
    located_in,
    record,
)
from kayser.analysis.arrays.kin import kin_of
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.errors import ConfigError
from kayser.files.runs.journal import CoresLocated, journal_of
from kayser.files.runs.records import now


def correct(folder: Path, **changes: Any) -> Identities:
    """Add a person's correction, as `proposed` takes it. One that is refused changes nothing."""
    statement, decided = proposed(folder, **changes)
    record_correction(folder, statement)
    return decided


def record_correction(folder: Path, statement: Statement) -> None:
    """Also in the runs that measured the same cores: first, so that a failure can be repeated."""
    for other, located in kin_of(folder).items():
        record(other, as_of(statement, located))
    record(folder, statement)


def proposed(
    folder: Path,
    *,
    sheet: CoreSheet | None = None,
    orientation: Orientation | None = None,
    anchors: Mapping[str, str] | None = None,
    overrule: bool = False,
    singles: Mapping[str, str] | None = None,
    reset: bool = False,
) -> tuple[Statement, Identities]:
    """What a correction would state, and what would follow. Nothing is written.

    What `orientation` leaves out stays as stated. `reset` first drops earlier corrections of cores.
    """
    located, history = located_in(folder), journal_of(folder).all(CoresLocated)
    last = last_statement(folder)
    if sheet and located.by_name and sheet.skipped != (last.sheet.skipped if last else ()):
        raise ConfigError(
            "The cores were placed by their names, and this sheet counts the rows I and O "
            "differently. Have it list those rows, if only as empty, or skip them, as before."
        )
    if last is None:
        if sheet is None:
            raise ConfigError(f"{folder} has no sheet. Give one with --sheet FILE.")
        last = Statement(sheet=sheet, orientation=Orientation())
    if reset:
        last = replace(last, anchors={}, overruled=False, singles={})
    elif is_stale(last, history):
        raise ConfigError(STALE)
    new = replace(last, time=now(), located=located.time, request="")
    if sheet is not None and sheet != new.sheet:
        new = _with_sheet(new, sheet)
    if orientation is not None:
        new = _with_orientation(new, orientation, located.by_name)
    if (anchors or overrule) and not (orientation and orientation.confirmed):
        raise ConfigError("--core and --overrule are part of a confirmation. Add --confirm.")
    if overrule and not (anchors or (located.by_name and not new.restated)):
        raise ConfigError("To overrule, name a core that you are sure of with --core PLACE=NAME.")
    if anchors or overrule:
        named = _checked(anchors or {}, located, new.sheet)
        if "" in named.values():
            raise ConfigError("--core needs a name from the sheet, as in r1c2=B1.")
        new = replace(new, anchors=named, overruled=overrule)
    new = replace(new, singles=new.singles | _checked(singles or {}, located, new.sheet))
    decided = decide(new, history)
    if decided.withheld and singles:
        raise ConfigError(f"Nothing was changed. {decided.withheld}")
    return new, decided


def _with_sheet(statement: Statement, sheet: CoreSheet) -> Statement:
    """A confirmation outlasts a sheet only if the new one has the same positions."""
    if statement.singles:
        raise ConfigError(
            f"{', '.join(statement.singles)} had been set by hand, which may not suit the new "
            "sheet. Add --reset, and --set again what still holds."
        )
    renewed = replace(statement, sheet=sheet, caution="")
    if [e.name for e in sheet.entries] == [e.name for e in statement.sheet.entries]:
        return renewed
    unconfirmed = replace(statement.orientation, confirmed=False)
    return replace(renewed, orientation=unconfirmed, anchors={}, overruled=False)


def _with_orientation(statement: Statement, given: Orientation, by_name: bool) -> Statement:
    old = statement.orientation
    if by_name and not statement.restated:
        old = Orientation("top-left", "across")
    new = Orientation(given.a1 or old.a1, given.rows_run or old.rows_run, given.confirmed)
    if not (new.a1 and new.rows_run):
        raise ConfigError("State both where A1 is, with --a1, and --rows-run across or down.")
    restated = statement.restated or bool(given.a1 or given.rows_run)
    return replace(statement, orientation=new, restated=restated, anchors={}, overruled=False)


def _checked(names: Mapping[str, str], located: CoresLocated, sheet: CoreSheet) -> dict[str, str]:
    if unknown := set(names) - {core.name for core in located.cores}:
        raise ConfigError(f"No core was found at {min(unknown)!r}. Name a place such as r1c2.")
    return {place: name and sheet.entry_named(name).name for place, name in names.items()}
