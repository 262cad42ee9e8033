"""What becomes of jobs when a person submits, pauses, resumes or cancels."""

from kayser.daemon.service.jobs import BY_HAND, Attempt, Job, statuses
from kayser.daemon.service.schedule import Schedule
from kayser.errors import KayserError
from kayser.files.runs.journal import Ended
from kayser.protocol.service import Answer, Steer, Submit

_NOT_STORED = "The job has heard, but a restart would undo that until the queue can record it."


class Commands:
    """Each takes effect once, since its answer is stored in the transaction that carries it out."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._store = schedule, schedule.store

    def repeated(self, command: Submit, digest: str) -> Answer | None:
        """The answer, if this very command or the same plan has come before."""
        with self._schedule.changing():
            if answer := self._store.answer(command.id):
                return answer
            twins = [job for job in self._loaded() if job.digest == digest]
            if command.new_slide or not twins:
                return None
            note = f"This plan is already in the queue, as job {twins[0].number}."
            return self._answer(command, twins[0], note)

    def submit(self, command: Submit, job: Job, parcel: bytes, *notes: str) -> Answer:
        """For one thread at a time, after `repeated`."""
        with self._schedule.changing():
            loaded, last = self._loaded(), next(reversed(self._store.jobs()), None)
            if clash := _clash(command, job, loaded):
                raise KayserError(clash)
            same = last is not None and last.slide == job.slide and not command.new_slide
            job.loading = (last.loading if last else 0) + (not same)
            if job.state == "due":  # behind those that wait, even if the clock has been set back
                job.due = max([job.due, *(old.due for old in loaded if old.state == "due")])
            self._store.add_parcel(job.digest, parcel)
            self._store.add(job)
            self._schedule.say(job, f"It is submitted for {job.slide}, loading {job.loading}.")
            for old in loaded if command.new_slide else ():
                self._cancel(old, "Another slide was loaded.")
                schedule = ", and so is its schedule" * bool(old.cron)
                notes += (f"Job {old.number}, for {old.slide}, is cancelled{schedule}.",)
            return self._answer(command, job, *notes)

    def rehearse(self, command: Submit, job: Job, *notes: str) -> Answer:
        """What `submit` would answer. Nothing changes."""
        with self._schedule.changing():
            loaded = self._loaded()
            clash = _clash(command, job, loaded)
            ahead = [] if clash or command.new_slide else loaded
            shown = statuses([*ahead, job], self._schedule.attempt, self._schedule.now())
            if command.new_slide and loaded:
                clash = f"--new-slide would cancel these jobs: {_of(loaded)}."
            return Answer(job=shown[job.number], notes=(*notes, *filter(None, [clash])))

    def steer(self, command: Steer) -> Answer:
        """The running job hears first, so that a failing disk cannot keep it going."""
        heard: Attempt | None = None
        try:
            with self._schedule.changing():
                if answer := self._store.answer(command.id):
                    return answer
                job, action = self._chosen(command), command.action
                if job.finished or job.state == "cancelling":
                    if action != "cancel":
                        raise KayserError(f"Job {job.number} is {job.state}, and cannot {action}.")
                    return self._answer(command, job)
                if action == "cancel":
                    heard = self._attempt_at(job)
                    self._cancel(job, "A person asked for that.")
                    return self._answer(command, job, *["Its schedule has ended."] * bool(job.cron))
                if attempt := self._attempt_at(job):
                    (attempt.pause if action == "pause" else attempt.resume)()
                    heard = attempt
                return self._pause_or_resume(command, job)
        except KayserError as error:
            if heard is None:
                raise
            shown = statuses([job], heard, self._schedule.now())
            return Answer(job=shown[job.number], notes=(_NOT_STORED, str(error)))

    def promised_bytes(self) -> int:
        """The disk that unfinished jobs are yet to fill."""
        with self._schedule.changing():
            return round(sum(job.disk_bytes * job.share_left for job in self._loaded()))

    def _loaded(self) -> list[Job]:
        """The unfinished jobs of the present loading."""
        return [job for job in self._store.unfinished() if job.state != "cancelling"]

    def _chosen(self, command: Steer) -> Job:
        if command.job is not None:
            if found := [job for job in self._store.jobs() if job.number == command.job]:
                return found[0]
            raise KayserError(f"There is no job {command.job}. `kayser status` lists the jobs.")
        unfinished = self._store.unfinished()
        current = [job for job in unfinished if job.started] or unfinished
        if not current:
            raise KayserError(f"There is no job to {command.action}.")
        if len(current) > 1:
            raise KayserError(f"No job has started. Say which to {command.action}: {_of(current)}.")
        return current[0]

    def _attempt_at(self, job: Job) -> Attempt | None:
        attempt = self._schedule.attempt
        return attempt if attempt and attempt.job.number == job.number else None

    def _pause_or_resume(self, command: Steer, job: Job) -> Answer:
        pausing = command.action == "pause"
        job.paused = (job.paused or BY_HAND) if pausing else ""
        job.fruitless_starts = 0  # they count against a loop of crashes that nobody sees
        self._store.save(job)
        self._schedule.say(job, f"It is told to {command.action}.")
        notes = [
            f"Job {other.number} is paused{' too' * pausing}."
            for other in self._loaded()
            if other.paused and other.number != job.number
        ]
        return self._answer(command, job, *notes)

    def _cancel(self, job: Job, why: str) -> None:
        if attempt := self._attempt_at(job):
            attempt.cancel(why)
            self._store.save(attempt.updated(job))
        else:
            self._schedule.abandon(job, Ended("cancelled", why))

    def _answer(self, command: Submit | Steer, job: Job, *notes: str) -> Answer:
        jobs = {each.number: each for each in (*self._store.unfinished(), job)}
        shown = statuses(jobs.values(), self._schedule.attempt, self._schedule.now())
        answer = Answer(job=shown[job.number], notes=notes)
        self._store.remember(command.id, answer)
        return answer


def _clash(command: Submit, job: Job, loaded: list[Job]) -> str:
    if command.new_slide or not loaded or loaded[0].slide == job.slide:
        return ""
    return (
        f"The slide on the stage is {loaded[0].slide}, which has unfinished jobs: {_of(loaded)}. "
        f"Let them finish. If {job.slide} has taken its place, give --new-slide to cancel them."
    )


def _of(jobs: list[Job]) -> str:
    return ", ".join(str(job.number) for job in jobs)
