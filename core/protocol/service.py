"""The messages of `kayser serve`. They stand apart, so that its clients load no numerics."""

import secrets
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from kayser.errors import KayserError

MAX_COMMAND_BYTES = 72 << 20  # a plan, with up to 64 MiB of its files
MAX_REQUEST_BYTES = 64 << 10  # a question, with its polygon
MAX_START_LENGTH = 500
ALERTS_KEPT = 50

_Start = Annotated[str, Meta(max_length=MAX_START_LENGTH)]
JobState = Literal[
    "scheduled", "due", "running", "suspended", "pausing", "paused", "cancelling",
    "complete", "incomplete", "cancelled", "failed", "missed",
]  # fmt: skip


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    time: datetime
    subject: str  # as purge, detector or disk
    text: str
    job: str = ""
    run: str = ""  # the run folder


class JobStatus(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    slide: str
    loading: int
    state: JobState
    ended: bool
    text: str  # what it is doing, or why it is paused or has ended
    priority: int
    arm: bool
    cron: str
    start: datetime | None  # this and the next are forecasts until they have happened
    finish: datetime | None
    tiles_done: int
    tiles_planned: int | None
    disk_bytes: int  # as forecast
    run: str  # the run folder, once it has started
    report: str


class WatchStatus(msgspec.Struct, frozen=True, kw_only=True):
    folder: str
    out: str
    runs: tuple[str, ...]  # those in progress
    problems: tuple[str, ...]


class ServiceStatus(msgspec.Struct, frozen=True, kw_only=True, tag="status", tag_field="reply"):
    instrument: str  # empty where there are only watches
    jobs: tuple[JobStatus, ...]  # by number
    watches: tuple[WatchStatus, ...]
    alerts: tuple[Alert, ...] = ()  # oldest first


class StatusRequest(msgspec.Struct, frozen=True, tag="status", tag_field="request"):
    pass


class _Command(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="request"
):
    # A command that is sent again under its id is answered again, and not carried out again.
    id: Annotated[str, Meta(min_length=1, max_length=64)]


class Submit(_Command, frozen=True, kw_only=True, tag="submit"):
    parcel: bytes  # the plan and its files, as MessagePack
    at: _Start = ""  # this and the next take the place of the plan's start
    cron: _Start = ""
    arm: bool = False
    new_slide: bool = False
    dry_run: bool = False
    picture: bool = False


class Steer(_Command, frozen=True, kw_only=True, tag="steer"):
    action: Literal["pause", "resume", "cancel"]
    job: Annotated[int, Meta(ge=1, lt=1 << 53)] | None = None  # by default the current one


class Answer(msgspec.Struct, frozen=True, kw_only=True, tag="answer", tag_field="reply"):
    job: JobStatus | None = None  # where there is a queue; after a dry run, with the number 0
    notes: tuple[str, ...] = ()  # whole sentences
    picture: bytes = b""  # a PNG


class Refusal(msgspec.Struct, frozen=True, omit_defaults=True, tag="refusal", tag_field="reply"):
    cause: str
    retry_s: Annotated[float, Meta(ge=0, le=60)] = 0  # it came too soon, and may be sent again


def require_within_limit(size_bytes: int, command: bool) -> None:
    if command and size_bytes > MAX_COMMAND_BYTES:
        raise KayserError(
            f"A command and its files may hold {MAX_COMMAND_BYTES >> 20} MiB, and this has "
            f"{size_bytes:,} bytes. Nothing was done. Use smaller files."
        )
    if not command and size_bytes > MAX_REQUEST_BYTES:
        raise KayserError(
            f"A question may hold {MAX_REQUEST_BYTES >> 10} KiB, and this has {size_bytes:,} "
            "bytes. Nothing was done. Ask for less at once."
        )


def new_id() -> str:
    return secrets.token_hex(16)
