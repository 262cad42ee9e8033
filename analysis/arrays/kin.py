"""Runs that measured the same cores of one slide, so that a correction of one holds for all."""

import os
from datetime import datetime
from pathlib import Path

import msgspec

from kayser.files.formats import Format
from kayser.files.runs.ledger import Ledger

FILE_NAME = "kin.jsonl"
_FORMAT = Format("a link between runs", 1)


class _Link(msgspec.Struct, frozen=True):
    folder: str  # from this one's parent, so that the runs can be moved together
    located: datetime  # the time of that run's entry for the cores


def join(runs: dict[Path, datetime]) -> None:
    """Each with the time at which its cores were located."""
    for folder in runs:
        known = linked_runs(folder)
        for other, located in runs.items():
            if other != folder and known.get(other.resolve()) != located:
                _ledger(folder).add(_Link(_path_to(other, folder), located))


def kin_of(folder: Path) -> dict[Path, datetime]:
    """Those that are still there and know of this folder, as they do not of a copy."""
    return {
        other: at
        for other, at in linked_runs(folder).items()
        if folder.resolve() in linked_runs(other)
    }


def lost_kin(folder: Path) -> str:
    """A sentence, if a correction here cannot reach them all."""
    lost = ", ".join(sorted(other.name for other in linked_runs(folder).keys() - kin_of(folder)))
    return lost and (
        f"The same cores were also measured in {lost}, which is no longer linked to this run, "
        "since a folder was moved, renamed or copied. Make the correction there too."
    )


def linked_runs(folder: Path) -> dict[Path, datetime]:
    parent = folder.resolve().parent
    return {(parent / link.folder).resolve(): link.located for link in _ledger(folder).entries()}


def _path_to(other: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(other.resolve(), folder.resolve().parent)).as_posix()
    except ValueError:  # on another drive
        return str(other.resolve())


def _ledger(folder: Path) -> Ledger[_Link]:
    return Ledger(folder / FILE_NAME, _Link, _FORMAT)
