"""What becomes of jobs with time, and after a restart: which starts, which waits, which ends."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path
from threading import RLock

from msgspec.structs import replace

from kayser.daemon.night.host import Clock
from kayser.daemon.service.jobs import BY_HAND, Attempt, Job, precedence
from kayser.daemon.service.store import Store
from kayser.daemon.service.timing import local_text, next_start
from kayser.errors import KayserError
from kayser.files.durable import safe_name, unused_path
from kayser.files.runs.journal import Ended, Event, journal_of
from kayser.protocol.service import JobState

_AFTER_RESTART = "It would arm the laser, and the daemon has restarted."
# The mark of a halt is a file's absence, so the two cannot be told apart.
_AFTER_SAFE = (
    "Either `kayser safe` has ended the daemon, or the state folder has no record of the "
    "instrument, as after a restore."
)
_AGAIN = ("Submit it again.", "Its schedule goes on; to scan now, submit it again without one.")
_FRUITLESS_STARTS = 3
_FRUITLESS = (
    f"The daemon died {_FRUITLESS_STARTS} times in it, without a new tile. Its tiles are kept. "
    "Look for the cause in the daemon's log, and submit the plan again."
)
_LONGEST_SETBACK = timedelta(days=7)  # that a schedule waits out, so as to start nothing twice


class Schedule:
    """`tell` hears of each event, with its job, once the change is on the disk."""

    def __init__(
        self,
        store: Store,
        clock: Clock,
        zone: tzinfo,
        runs: Path,
        tell: Callable[[Event, Job], None],
    ) -> None:
        self.store, self.zone = store, zone
        self.attempt: Attempt | None = None
        self.unreported: list[tuple[Job, Ended]] = []  # ended without writing their own report
        self._clock, self._runs, self._tell = clock, runs, tell
        self._mutex = RLock()
        self._once_stored: list[Callable[[], None]] = []

    def now(self) -> datetime:
        return self._clock.now().astimezone(UTC)

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._mutex:
            self._once_stored = []
            with self.store.transaction():
                yield
            for effect in self._once_stored:
                effect()

    def say(self, job: Job, text: str, alert: str = "") -> None:
        event = Event(text=text, alert=alert, time=self.now())
        self._once_stored.append(partial(self._tell, event, job))

    def recover(self, halted: bool = False) -> None:
        """If a person has `halted` the instrument, nothing may move until a person says so."""
        with self.changing():
            for job in self.store.jobs():  # the daemon may have died before their reports
                if job.state in ("cancelled", "failed") and _lacks_report(job):
                    self._owe_report(job, Ended(job.state, job.text))
            for job in self.store.unfinished():
                if job.state == "cancelling":
                    self.abandon(job, Ended("cancelled", job.text))
                elif job.fruitless_starts >= _FRUITLESS_STARTS:
                    self.abandon(job, Ended("failed", _FRUITLESS))
                elif job.arm or halted:
                    job.paused = job.paused or (_AFTER_SAFE if halted else _AFTER_RESTART)
                    self.store.save(job)
                    self._ask_for_resume(job, "laser" if job.arm else "device")

    def advance(self) -> Attempt | None:
        """Catch up with the clock and the running job. Returns an attempt that is to start now."""
        with self._mutex:
            self.follow()
            with self.changing():
                while due := [job for job in self.store.unfinished() if self._falls_due(job)]:
                    self._meet_start(due[0])
                attempt = None if self.attempt else self._start_next()
            self.attempt = self.attempt or attempt
            return attempt

    def follow(self) -> None:
        """Record how far the running job has come, whether it has paused itself, and its end."""
        with self._mutex:
            if (attempt := self.attempt) is None:
                return
            over = attempt.over  # before the rest, which its thread sets earlier
            with self.changing():
                stored = next(j for j in self.store.unfinished() if j.number == attempt.job.number)
                job = attempt.updated(stored)
                if over:
                    job.fruitless_starts = 0
                if over and attempt.ended and attempt.raised:
                    self.abandon(job, attempt.ended)
                elif over and attempt.ended:
                    self._end(job, attempt.ended.outcome, job.text or attempt.ended.text)
                elif job != stored:
                    self.store.save(job)
            if over:
                self.attempt = None

    def interrupt(self) -> None:
        """End the running job's thread, and keep the job for the next start."""
        with self._mutex:
            try:
                self.follow()  # its phase is about to be lost
            finally:
                if self.attempt:
                    self.attempt.control.end()

    def abandon(self, job: Job, ended: Ended) -> None:
        """End a job that cannot say so in its own journal."""
        if job.run and Path(job.run).is_dir():
            self._once_stored.append(partial(self._owe_report, job, ended))
        if ended.outcome == "failed":
            self.say(job, f"It has failed. {ended.text}", "job")
        self._end(job, ended.outcome, ended.text)

    def note_report(self, job: Job, page: Path) -> None:
        with self.changing():
            for stored in self.store.jobs():
                if stored.number == job.number:
                    self.store.save(replace(stored, report=str(page)))

    def _owe_report(self, job: Job, ended: Ended) -> None:
        with suppress(KayserError, OSError):  # the report will meet the fault, and tell of it
            journal = journal_of(Path(job.run))
            if not (told := journal.last(Ended)) or told.outcome != ended.outcome:
                journal.add(replace(ended, time=self.now()))
        self.unreported.append((job, ended))

    def _falls_due(self, job: Job) -> bool:
        if job.state != "scheduled":
            return False
        now = self.now()
        if job.due_at_first and abs(job.due_at_first - now) < now - job.due:  # that is undone
            job.due, job.due_at_first = job.due_at_first, None
            self.store.save(job)
        if job.cron and job.due > now:  # a clock that ran ahead may have been put right
            if job.not_before and job.not_before > now + _LONGEST_SETBACK:
                job.not_before = None
            due = next_start(job.cron, max(now, job.not_before or now), self.zone)
            if due < job.due:
                job.due, job.due_at_first = due, job.due_at_first or job.due
                self.store.save(job)
        return job.due <= now

    def _meet_start(self, job: Job) -> None:
        if (self.now() - job.due).total_seconds() > job.latest_s:
            why = (
                f"Its start, {local_text(job.due, self.zone)}, was missed by more than "
                f"{job.latest_s / 60:g} minutes: the daemon was not running, or the clock jumped. "
                f"Nothing was measured. {_AGAIN[bool(job.cron)]}"
            )
            self.say(job, why, "schedule")
            self._end(job, "missed", why)
            return
        job.state = "due"
        self.store.save(job)
        if job.paused:
            self._ask_for_resume(job, "schedule")

    def _start_next(self) -> Attempt | None:
        ready = [
            job
            for job in self.store.unfinished()
            if job.started or (job.state == "due" and not job.paused)
        ]
        if not ready or (job := min(ready, key=precedence)).paused:
            return None
        if job.started is None:
            job.started, job.state = self.now(), "running"
            when = f"{job.started.astimezone(self.zone):%Y%m%d-%H%M%S}"
            job.run = job.run or str(
                unused_path(self._runs / f"{job.number:04}-{when}-{safe_name(job.slide)}")
            )
            self.say(job, f"It starts, in {job.run}.")
        else:
            self.say(job, f"It is taken up again, in {job.run}.")
        job.fruitless_starts += 1
        self.store.save(job)
        return Attempt(job, self.store.parcel(job.digest))

    def _end(self, job: Job, state: JobState, text: str) -> None:
        repeats = job.cron and state != "cancelled" and job.state != "cancelling"
        job.state, job.text, job.finished = state, text, self.now()
        page = Path(job.run, "report", "report.html")
        job.report = str(page) if job.run and page.is_file() else ""
        self.store.save(job)
        self.say(job, f"It has ended: {state}.")
        if job.started and job.paused not in ("", BY_HAND):
            self._hold_others(job)
        if repeats:
            self._repeat(job)
        self.store.forget_spent()

    def _hold_others(self, last: Job) -> None:
        """Cancelling a job does not answer what it had paused for: a moved slide, an interlock."""
        for job in self.store.unfinished():
            if job.loading == last.loading and job.state != "cancelling" and not job.paused:
                job.paused = f"Job {last.number} ended while it was waiting for a person."
                self.store.save(job)
                self._ask_for_resume(job, "schedule")

    def _repeat(self, last: Job) -> None:
        now = self.now()
        if last.state == "missed":  # one start that is still recent enough is made up
            after, not_before = now - timedelta(seconds=last.latest_s), last.not_before
        else:
            after = not_before = max(now, last.started or now, last.due)
        if last.arm:
            paused = "It would arm the laser, and that permission ended with the job before it."
        elif last.state == "failed":
            paused = "The job before it on this schedule failed."
        else:
            paused = last.paused
        job = replace(
            last,
            due=next_start(last.cron, max(after, last.due), self.zone),
            not_before=not_before,
            due_at_first=None,
            state="scheduled",
            paused=paused,
            text="",
            started=None,
            finished=None,
            run="",
            report="",
            tiles_done=0,
            fruitless_starts=0,
        )
        self.store.add(job)
        self.say(job, f"It follows job {last.number}, at {local_text(job.due, self.zone)}.")

    def _ask_for_resume(self, job: Job, alert: str) -> None:
        kept = " Its tiles are kept." * bool(job.started)
        self.say(job, f"It waits for `kayser resume {job.number}`. {job.paused}{kept}", alert)


def _lacks_report(job: Job) -> bool:
    return bool(job.run) and not job.report and os.access(Path(job.run, "run.json"), os.R_OK)
