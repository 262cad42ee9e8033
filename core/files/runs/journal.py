"""What happened during a run, and where its cores lie: a file that only ever gains lines.

It names no patient, and adding to it does not open a finished run again.
"""

from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from kayser.files.formats import Format
from kayser.files.runs.ledger import Ledger
from kayser.files.runs.records import RUN_FORMAT, now
from kayser.tile import Window

_FORMAT = Format("a journal", 1)

Pair = tuple[float, float]


class Stamped(msgspec.Struct, frozen=True, kw_only=True, tag_field="entry"):
    time: datetime = msgspec.field(default_factory=now)


class PlacedCore(msgspec.Struct, frozen=True, kw_only=True):
    row: int  # from 0, down the map
    column: int  # from 0, to the right
    centre: Pair  # row and column in its image, where pixel (0, 0) spans 0…1
    radius: Pair  # of its disc, in rows and in columns
    window: Window  # bounds its tissue
    stage_um: Pair | None = None
    image: str = ""  # the region that holds it, where each core has a file of its own

    @property
    def name(self) -> str:
        return f"r{self.row + 1}c{self.column + 1}"


class Doubt(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why cores might be numbered wrongly; or with a `place`, what is amiss there alone.

    A sheet can settle three kinds: the ``gap`` after a line may hide any number of lines, there is
    ``room`` for lines between all, and a line's ``lone`` core may be a mark. At a place, the core
    had a bad ``reading``, or its ``file`` is filed under nobody.
    """

    text: str  # whole sentences
    kind: Literal["gap", "room", "lone", "reading", "file", "other"] = "other"
    axis: int = 0  # of rows, or 1 of columns
    number: int = 0  # of that line, from 0
    place: tuple[int, int] | None = None


class CoresLocated(Stamped, frozen=True, tag="cores"):
    """A later entry replaces an earlier one."""

    cores: tuple[PlacedCore, ...]
    doubts: tuple[Doubt, ...] = ()
    # Rows and columns are the sheet's own, from a plan's grid or list or from files' names.
    by_name: bool = False
    left_out: tuple[str, ...] = ()  # the names of cores that the plan does not ask for
    strays: tuple[Pair, ...] = ()  # centres of tissue that is scanned too, but has no place
    last_tile: int = 0  # of a vendor's run, when its map was searched


class Event(Stamped, frozen=True, tag="event"):
    text: str  # whole sentences
    # Where a person should know, what about: purge, detector, disk, device, laser, slide,
    # identity, background, focus, stalled, watch, schedule, analysis or job.
    alert: str = ""


class Reading(Stamped, frozen=True, tag="reading", omit_defaults=True):
    """Of a tile, or without one of a check on the clean spot. None was not measured."""

    tile: int | None = None
    good: bool = True
    vapour: float | None = None  # the height of water's line at 1772 cm⁻¹, in absorbance
    light: float | None = None  # as a share of that at the job's start
    drift: float | None = None  # in absorbance, since the background
    noise: float | None = None  # a pixel's, in absorbance
    sharpness: float | None = None  # higher is sharper; comparable within a run
    baseline: float | None = None  # of a tile's clearest pixels, in absorbance
    tissue_share: float | None = None


class Beam(Stamped, frozen=True, tag="beam"):
    """The clean spot's mean single beam at a good check, which vouches for tiles up to a number."""

    values: list[float]
    spot_um: Pair
    last_tile: int


class FocusFitted(Stamped, frozen=True, tag="focus"):
    plane: tuple[float, float, float]  # the height in µm at the origin, and per µm of x and of y


class Ended(Stamped, frozen=True, tag="ended"):
    outcome: Literal["complete", "incomplete", "cancelled", "failed"]
    text: str = ""  # why, unless it is complete


Entry = CoresLocated | Event | Reading | Beam | FocusFitted | Ended


def journal_of(folder: Path) -> Ledger[Entry]:
    """Of a run folder, or of a folder of results."""
    if (opening := folder / "run.json").is_file():
        RUN_FORMAT.require_json(opening, opening.read_bytes())
    return Ledger(folder / "journal.jsonl", Entry, _FORMAT)  # type: ignore[arg-type]
