"""What a run folder says besides its tiles: how it began, and each decision since."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from kayser.errors import KayserError, RunFolderError
from kayser.files.formats import Format
from kayser.image import Region

RUN_FORMAT = Format("a run folder", 1)
_LAST_TILE = "last-tile.json"

Ending = Literal["complete", "idle", "cancelled"]


def now() -> datetime:
    return datetime.now(UTC)


class Opening(msgspec.Struct, frozen=True, kw_only=True):
    """The content of ``run.json``."""

    format: Literal["kayser-run"]
    kayser: str
    created: datetime
    source: str  # what is being measured, and how; only the same source may resume the run


def is_run(folder: Path) -> bool:
    """Also one that has lost its ``run.json``."""
    return (folder / "run.json").exists() or (folder / "records/000001.json").exists()


def read_opening(run: Path) -> Opening:
    if (path := run / "run.json").is_file():
        return RUN_FORMAT.decode(path, path.read_bytes(), Opening)
    if is_run(run):
        raise RUN_FORMAT.damaged(run, "it has lost its run.json")
    raise RunFolderError(f"{run} is not a run folder: it has no run.json.")


class _Count(msgspec.Struct):
    tiles: int


def note_last_tile(run: Path, number: int) -> None:
    """So that its loss shows. It follows the commit, so it may lag, and needs no sync."""
    with suppress(OSError):
        (run / _LAST_TILE).write_bytes(RUN_FORMAT.encode(_Count(number)))


def noted_last_tile(run: Path) -> int:
    with suppress(OSError, KayserError):
        return RUN_FORMAT.decode(run, (run / _LAST_TILE).read_bytes(), _Count).tiles
    return 0


class _Record(msgspec.Struct, frozen=True, kw_only=True, tag_field="record"):
    time: datetime = msgspec.field(default_factory=now)


class RegionDeclared(_Record, frozen=True, tag="region"):
    """A region's geometry and axis. A later record replaces an earlier one."""

    region: Region


class TileSetAside(_Record, frozen=True, tag="set-aside"):
    """A tile that is kept, but left out of every analysis."""

    tile: int
    reason: str


class Closed(_Record, frozen=True, tag="closed"):
    """The run ended and had its final pass. Any later tile or record opens it again."""

    ending: Ending
    tiles: int
    analysis_error: str | None = None
    unread: tuple[int, ...] = ()  # tiles that the final pass could not read


Record = RegionDeclared | TileSetAside | Closed
