"""A job as the queue keeps it, and as its clients are shown it."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec

from kayser.daemon.night.host import Progress
from kayser.daemon.scan.control import Control, Phase
from kayser.errors import KayserError
from kayser.files.runs.journal import Ended
from kayser.protocol.service import JobState, JobStatus

BY_HAND = "A person asked for a pause."


class Job(msgspec.Struct, kw_only=True):
    """One start of a plan. A cron schedule has one unfinished job at a time."""

    number: int = 0  # until it is stored
    loading: int = 0
    slide: str
    digest: str  # of its parcel
    priority: int
    arm: bool
    cron: str
    latest_s: float
    duration_s: float  # this and the next are forecasts
    disk_bytes: int
    tiles_planned: int | None
    due: datetime
    not_before: datetime | None = None  # when its schedule last ran
    due_at_first: datetime | None = None  # if a clock that was set back has brought it forward
    state: JobState = "scheduled"  # never paused or suspended: those are laid over it
    paused: str = ""  # why
    text: str = ""  # why it is being cancelled, or ended as it did
    started: datetime | None = None
    finished: datetime | None = None
    run: str = ""
    report: str = ""
    tiles_done: int = 0  # the most so far
    fruitless_starts: int = 0  # since it last gained a tile, each ended by the daemon's death

    @property
    def share_left(self) -> float:
        return max(0, 1 - self.tiles_done / (self.tiles_planned or 1))


@dataclass
class Attempt:
    """A job on its thread, which sets `progress` and what follows it.

    It keeps what it was told, so that a queue that cannot be written catches up later.
    """

    job: Job
    parcel: bytes
    control: Control = field(default_factory=Control)
    paused_for: str = ""  # where `progress` does not tell
    cancelled_for: str = ""
    progress: Progress | None = None
    ended: Ended | None = None  # stays None if it is interrupted
    raised: bool = False  # so that `ended` is not its own word
    over: bool = False

    def hear(self, progress: Progress) -> None:
        self.progress = progress

    def pause(self) -> None:
        if self.control.phase is Phase.RUNNING:
            self.paused_for = BY_HAND
        self.control.pause()

    def resume(self) -> None:
        self.control.resume()
        self.paused_for = ""

    def cancel(self, why: str) -> None:
        self.paused_for = self._why_paused()  # which may have to hold the other jobs
        with suppress(KayserError):  # it has just ended
            self.control.cancel()
        self.cancelled_for = why

    def updated(self, stored: Job) -> Job:
        """A copy of its job's record, as things stand now."""
        job, phase, progress = msgspec.structs.replace(stored), self.control.phase, self.progress
        if self.cancelled_for:
            job.state, job.text = "cancelling", self.cancelled_for
        job.paused = "" if phase is Phase.RUNNING else self._why_paused() or job.paused
        if progress:
            job.tiles_planned = progress.tiles_planned or job.tiles_planned
            if progress.tiles_done > job.tiles_done:
                job.tiles_done, job.fruitless_starts = progress.tiles_done, 0
        return job

    def _why_paused(self) -> str:
        if self.paused_for or self.control.phase not in (Phase.PAUSING, Phase.PAUSED):
            return self.paused_for
        return (self.progress and self.progress.doing) or "It has paused itself."


def precedence(job: Job) -> tuple[bool, int, datetime, float]:
    """Of jobs that are due, the least goes first. One that has started keeps the instrument."""
    return not job.started, -job.priority, job.due, job.number or math.inf


def statuses(jobs: Iterable[Job], attempt: Attempt | None, now: datetime) -> dict[int, JobStatus]:
    """By number. Times are forecast by playing the queue forward."""
    attempts = {attempt.job.number: attempt} if attempt else {}
    jobs = [attempts[j.number].updated(j) if j.number in attempts else j for j in jobs]
    times = {job.number: (job.started, job.finished) for job in jobs}
    waiting = [job for job in jobs if not job.finished and (job.started or not job.paused)]
    free = now
    while waiting and not any(job.started and job.paused for job in waiting):
        due = [job for job in waiting if job.state != "scheduled" or job.due <= free]
        if not due:
            free = min(job.due for job in waiting)
            continue
        waiting.remove(job := min(due, key=precedence))
        finish = free + timedelta(seconds=job.share_left * job.duration_s)
        if (running := attempts.get(job.number)) and running.progress and running.progress.finish:
            finish = max(now, running.progress.finish)
        times[job.number], free = (job.started or free, finish), finish
    return {job.number: _status(job, attempts.get(job.number), *times[job.number]) for job in jobs}


def _status(
    job: Job, attempt: Attempt | None, start: datetime | None, finish: datetime | None
) -> JobStatus:
    state, text, progress = job.state, job.text, attempt.progress if attempt else None
    if job.paused and not job.finished and state != "cancelling":
        state = "pausing" if attempt and attempt.control.phase is Phase.PAUSING else "paused"
        text = job.paused
    elif progress and state == "running":
        state, text = "suspended" if progress.suspended else state, progress.doing
    return JobStatus(
        number=job.number,
        slide=job.slide,
        loading=job.loading,
        state=state,
        ended=bool(job.finished),
        text=text,
        priority=job.priority,
        arm=job.arm,
        cron=job.cron,
        start=start or (job.due if job.state == "scheduled" else None),
        finish=finish,
        tiles_done=progress.tiles_done if progress else job.tiles_done,
        tiles_planned=job.tiles_planned,
        disk_bytes=job.disk_bytes,
        run=job.run,
        report=job.report,
    )
