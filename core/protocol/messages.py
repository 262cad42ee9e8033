"""The messages on the bus. Each is one ZeroMQ frame of MessagePack."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from kayser.protocol.service import Alert
from kayser.tile import Window

HEARTBEAT_S = 1.0
QUEUED_UPDATES = 64  # with the next, this bounds what a stalled subscriber costs
MAX_BROADCAST_BYTES = 512 << 10
PAGE_BYTES = 512 << 10  # a page of a snapshot ends with the tile or layer that passes this
MAX_LISTED_CORES = 2000


class State(StrEnum):
    SCANNING = "scanning"
    FINISHING = "finishing"
    FINISHED = "finished"
    FAILED = "failed"


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """What a run is and how far it has come."""

    name: str
    state: State
    rows: int
    columns: int
    pixel_size_um: tuple[float, float] | None
    tiles_planned: int | None
    tiles_stored: int
    tiles_mapped: int
    failed: tuple[Window, ...]  # tiles that are stored but could not be analysed
    message: str  # what is happening now, or why it failed
    notes: tuple[str, ...]


class Cluster(msgspec.Struct, frozen=True):
    colour: str
    pixels: int


class TileCodes(msgspec.Struct, frozen=True, gc=False):
    tile: int
    window: Window
    codes: bytes  # one for each pixel, row by row


class Layer(msgspec.Struct, frozen=True, omit_defaults=True):
    """One tile of a map of numbers. Bytes 0 to 254 run evenly between the limits; 255 is "none"."""

    limits: tuple[float, float] | None  # None where the tile has no value at all
    unit: str
    values: bytes  # one for each pixel, or `by_code` one for each of the tile's codes
    by_code: bool = False


class Preview(msgspec.Struct, frozen=True):
    """A small grey picture of the field being measured, at one wavenumber. Dark absorbs."""

    window: Window
    wavenumber_cm1: float
    columns: int
    grey: bytes  # row by row


class CoreResult(msgspec.Struct, frozen=True):
    name: str  # by its place in the picture, as in r1c2; empty for an image that is no array
    window: Window
    pixels: list[int]  # of each class, and then of "unknown"
    call: int | None  # a class


class Classes(msgspec.Struct, frozen=True):
    """What the layer `classes` means, and what it comes to."""

    names: tuple[str, ...]
    colours: tuple[str, ...]
    pixels: list[int]  # as for a core
    cores: tuple[CoreResult, ...]  # row by row, up to `MAX_LISTED_CORES`
    marks: tuple[str, ...]  # how this data may differ from the training data
    unlisted_cores: int = 0


class Layout(msgspec.Struct, frozen=True, kw_only=True):
    """Where a scan's tiles will lie, and where the map lies on the stage."""

    planned: tuple[Window, ...]
    origin_um: tuple[float, float]  # the stage's x and y at the map's top left corner
    per_row_um: tuple[float, float]  # how they change with each row, as the next with each column
    per_column_um: tuple[float, float]


class Activity(msgspec.Struct, frozen=True, kw_only=True):
    """What the instrument is doing for a run."""

    phase: Literal["running", "suspended", "pausing", "paused", "cancelling", "ended"]
    measuring: Window | None = None
    laser: Literal["none", "unknown", "off", "armed", "emitting"] = "none"
    finish: datetime | None = None  # a forecast


class MapUpdate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A change to one run's map. What it does not mention stays as it was."""

    run: str  # the run folder
    reset: bool = False  # forget the run first; with no status, it is gone
    status: Status | None = None
    legend: tuple[Cluster, ...] | None = None
    removed: tuple[int, ...] = ()
    tiles: tuple[TileCodes, ...] = ()
    # By tile: the signed label of each code. Codes beyond the table's end are rejected pixels.
    lookups: dict[int, bytes] = {}
    layers: dict[int, dict[str, Layer]] = {}  # by tile and name; new codes drop a tile's old ones
    preview: Preview | None = None  # stands until its tile arrives, or the scan ends
    classes: Classes | None = None
    layout: Layout | None = None
    activity: Activity | None = None
    taught: str = ""  # the id of the last command of teaching, so that nobody need poll for it


class Broadcast(msgspec.Struct, frozen=True, omit_defaults=True):
    """An update or an alert, and its number. A heartbeat has neither, and repeats the number."""

    daemon: str  # another after a restart, when the numbers start again
    sequence: int
    update: MapUpdate | None = None
    closing: bool = False
    alert: Alert | None = None


class SnapshotRequest(msgspec.Struct, frozen=True, tag="snapshot", tag_field="request"):
    since: int = 0  # the number of the last update that the subscriber has
    more: int = 0  # as the last page gave it


class Snapshot(msgspec.Struct, frozen=True, omit_defaults=True, tag="snapshot", tag_field="reply"):
    """A page of what has changed. After the last, every map is as at update number `sequence`."""

    daemon: str
    sequence: int
    maps: list[MapUpdate]
    more: int = 0  # 0 on the last page, which alone has the next two
    runs: tuple[str, ...] = ()  # all that there are, oldest first
    alerts: tuple[Alert, ...] = ()  # the recent ones, oldest first


class OverviewRequest(msgspec.Struct, frozen=True, tag="overview", tag_field="request"):
    pass


class Overview(msgspec.Struct, frozen=True, tag="overview", tag_field="reply"):
    """Every map, with each tile's codes and classes cut down to ``[::step, ::step]``."""

    step: Annotated[int, Meta(ge=1, le=256)]
    maps: list[MapUpdate]
