"""What runs on a job's own thread."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec

from kayser.daemon.bus.desk import explain_discreetly
from kayser.daemon.night.duty import Interrupted
from kayser.daemon.night.host import Host
from kayser.daemon.night.job import conclude_night
from kayser.daemon.night.plan import Parcel
from kayser.daemon.report.writing import write_report
from kayser.daemon.service.jobs import Attempt, Job
from kayser.daemon.service.owner import Owner
from kayser.daemon.service.schedule import Schedule
from kayser.files.runs.journal import Ended, Event
from kayser.protocol.messages import MapUpdate

_log = logging.getLogger(__name__)


class RunJob(Protocol):
    def __call__(self, parcel: Parcel, folder: Path, host: Host, *, arm: bool) -> Ended: ...


def work(
    attempt: Attempt, owner: Owner, run_job: RunJob, host: Host, stopping: Callable[[], bool]
) -> None:
    job = attempt.job
    try:
        with owner.lent():
            parcel = msgspec.msgpack.decode(attempt.parcel, type=Parcel)
            attempt.ended = run_job(parcel, Path(job.run), host, arm=job.arm)
    except Exception as error:
        if not stopping():  # otherwise it was interrupted, and keeps its place
            attempt.ended, attempt.raised = Ended("failed", explain_discreetly(error)), True
            host.hub.publish(MapUpdate(job.run, reset=True))  # or it would seem to scan for ever
    attempt.over = True


def report_on(job: Job, ended: Ended, schedule: Schedule, host: Host) -> None:
    """For a job that ended without its own final pass and report. A stop skips the pass."""
    folder = Path(job.run)
    try:
        if (concluded := conclude_night(folder, host, ended)).text != ended.text:
            _log.warning("job %d: %s", job.number, concluded.text)
    except Exception as error:
        cause = (
            "The daemon is stopping."
            if isinstance(error, Interrupted)
            else explain_discreetly(error)
        )
        _log.warning("job %d: It has no final pass. %s", job.number, cause)
    try:
        schedule.note_report(job, write_report(folder).page)
    except Exception as error:
        host.on_event(
            Event(f"It has no report. {explain_discreetly(error)}", "job", time=host.clock.now())
        )
