"""An array's cores and a night's gauges, and the commands that correct or add to a night.

A place such as r1c2 counts on the map; a name such as B1 is the sheet's. Only the replies to
commands hold what the sheet says of patients, so the watching right yields none of it.
"""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from kayser.protocol.questions import OfRun, Polygon, Reply

MAX_PLACES = 2000
MAX_READINGS = 2000
MAX_EVENTS = 300

Corner = Literal["top-left", "top-right", "bottom-left", "bottom-right"]
Direction = Literal["across", "down"]
_Word = Annotated[str, Meta(max_length=64)]
_Names = Annotated[dict[_Word, _Word], Meta(max_length=MAX_PLACES)]  # by place


class AskCores(OfRun, frozen=True, kw_only=True, tag="cores"):
    pass


class AskTrends(OfRun, frozen=True, kw_only=True, tag="trends"):
    pass


class AskSurvey(OfRun, frozen=True, kw_only=True, tag="survey"):
    pass


class _Command(OfRun, frozen=True, kw_only=True):
    id: Annotated[str, Meta(min_length=1, max_length=64)]  # a repeat has no second effect


class ShowPatients(_Command, frozen=True, kw_only=True, tag="patients"):
    """As `AskCores`, with each core's patient and label."""


class Identify(_Command, frozen=True, kw_only=True, tag="identify"):
    """As `kayser identify`, in two steps. Without `seen`, it only tells what it would do.

    With the `seen` of that reply it does just that, or is refused if it would now do otherwise.
    """

    a1: Corner | None = None
    rows_run: Direction | None = None
    confirm: bool = False
    anchors: _Names = msgspec.field(default_factory=dict)
    overrule: bool = False
    singles: _Names = msgspec.field(default_factory=dict)  # an empty name is nobody's
    reset: bool = False
    seen: _Word = ""


class _Sequel(_Command, frozen=True, kw_only=True):
    """Another job on the run's loading of its slide. The reply is a `service.Answer`."""

    arm: bool = False
    dry_run: bool = False


class ScanRegion(_Sequel, frozen=True, kw_only=True, tag="scan-region"):
    polygon: Polygon  # what is scanned is the rectangle around it, along the stage's axes


class RedoCores(_Sequel, frozen=True, kw_only=True, tag="redo"):
    places: Annotated[list[_Word], Meta(min_length=1, max_length=MAX_PLACES)]


class Core(msgspec.Struct, frozen=True, kw_only=True):
    """A core on the slide, an entry of the sheet, or both."""

    place: str  # empty if it was not found
    name: str  # empty if it has no identity
    cell: tuple[int, int] | None  # in a grid laid out as the map; it may be negative
    centre: tuple[float, float] | None  # on this map, as is the next
    radius: tuple[float, float] | None
    state: str  # as in the report, or "waiting" or "measuring"
    reason: str
    redo: bool  # it should be measured again
    scanned_share: float
    call: str | None  # a classifier's
    percent: list[float]  # of each class and then of "unknown", or else of each cluster
    patient: str | None = None  # None where it is not told; empty for a marker or control
    label: str | None = None


class Naming(msgspec.Struct, frozen=True, kw_only=True):
    """How the sheet lies on the cores."""

    a1: Corner | None
    rows_run: Direction | None
    by_name: bool  # the cores were placed by the sheet's names, so that rows are its own
    confirmed: bool
    withheld: str  # why no core has an identity
    basis: str  # why they have
    names: list[str]  # of the sheet's cores
    anchors: dict[str, str]
    singles: dict[str, str]
    overruled: bool


class Cores(Reply, frozen=True, kw_only=True, tag="cores"):
    cores: list[Core]  # row by row, and then those that were not found; none if it is no array
    naming: Naming | None  # None without a sheet
    headline: str  # empty while the run goes on
    warnings: list[str]
    classes: list[str] = msgspec.field(default_factory=list)
    unlisted: int = 0  # beyond `MAX_PLACES`


class Filing(Reply, frozen=True, kw_only=True, tag="filing"):
    before: Cores
    after: Cores
    seen: str
    done: bool
    note: str = ""  # if a report could not be written again, or a redo was out of reach


class Gauge(msgspec.Struct, frozen=True, kw_only=True):
    """Of more than `MAX_READINGS`, each stretch keeps its highest and lowest."""

    name: str
    title: str  # with its unit
    times_s: list[float]  # since 1970, rising
    values: list[float]
    kinds: list[Literal["check", "tile", "bad"]]


class Happening(msgspec.Struct, frozen=True):
    time: datetime
    text: str
    alert: str  # its subject, if a person should know


class Trends(Reply, frozen=True, kw_only=True, tag="trends"):
    gauges: list[Gauge]
    events: list[Happening]  # the last `MAX_EVENTS`


class Survey(Reply, frozen=True, kw_only=True, tag="survey"):
    picture: bytes  # a grey PNG over the whole map, where dark absorbs; empty if nothing is known


Question = AskCores | AskTrends | AskSurvey
Command = ShowPatients | Identify | ScanRegion | RedoCores
Replies = Cores | Filing | Trends | Survey
