"""`kayser status --follow`: a line for each change, in a terminal or a log."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from kayser.cli.output import note
from kayser.cli.queue_text import alert_text, echo, status_lines, when
from kayser.errors import DaemonError, KayserError
from kayser.protocol.access import KeyRefusedError
from kayser.protocol.client import Client
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import State
from kayser.protocol.service import ALERTS_KEPT, Alert, JobStatus, ServiceStatus, StatusRequest
from kayser.protocol.service_client import ServiceClient, of_job

_LOOK_EVERY_S = 1.0
_STARTING_S = 10.0


def follow_status(daemon: str | None, key: Path | None, job: int | None, as_json: bool) -> None:
    """Until Ctrl-C, the end of `job`, or the end of a daemon that has no queue to come back to."""
    with ServiceClient(daemon, key) as finder:
        address = finder.steered(_STARTING_S)
    if job and not address.service:
        raise KayserError(
            "This daemon belongs to a single command, and has no jobs to choose from."
        )
    name, commentary, waiting = address.service or address.daemon, _Commentary(job, as_json), False
    with suppress(KeyboardInterrupt):
        while True:
            try:
                with ThreadPoolExecutor(1) as thread, Client(name, key) as client:
                    if waiting:
                        note("The daemon is back.")
                    waiting = False
                    _follow(client, thread, commentary)
            except DaemonError as error:
                if isinstance(error, KeyRefusedError) or not address.service:
                    raise
            if not address.service or commentary.job_ended:
                return
            if not waiting:
                note("The daemon has stopped, or is out of reach. Waiting for it; Ctrl-C ends.")
            waiting = True
            time.sleep(_LOOK_EVERY_S)  # one that is closing can still be found


def _follow(client: Client, thread: ThreadPoolExecutor, commentary: "_Commentary") -> None:
    heard: deque[Alert] = deque(maxlen=ALERTS_KEPT)
    subscription = thread.submit(deque, client.subscribe(heard.append), 0)
    queue = None
    while not commentary.job_ended:
        if not (ended := subscription.done()) and client.address.service:
            queue = client.ask(StatusRequest())
        commentary.tell(queue, list(client.current.values()), list(heard.copy()))
        if ended:
            subscription.result()
            return
        wait([subscription], _LOOK_EVERY_S * (not commentary.job_ended))


class _Commentary:
    def __init__(self, job: int | None, as_json: bool) -> None:
        self.job_ended = False
        self._job, self._as_json = job, as_json
        self._said: set[object] | None = None  # what held at the last look
        self._alerts: deque[Alert] = deque(maxlen=2 * ALERTS_KEPT)

    def tell(self, queue: ServiceStatus | None, maps: list[LiveMap], alerts: list[Alert]) -> None:
        if queue and self._job:
            queue = of_job(queue, self._job)
            maps = [live for live in maps if live.run == queue.jobs[0].run]
            self.job_ended = queue.jobs[0].ended
        new = [alert for alert in (queue.alerts if queue else alerts) if alert not in self._alerts]
        self._alerts += new
        lines = {live.run: _run_line(live) for live in maps}
        if queue:
            lines |= {str(job.number): _job_line(job) for job in queue.jobs}
            lines |= {text: text for watch in queue.watches for text in watch.problems}
        said, self._said = self._said, set(lines.items())
        news = [line for topic, line in lines.items() if (topic, line) not in (said or ())]
        if self._as_json:
            if news or new or said is None:
                runs = [{"run": m.run, "status": m.status, "activity": m.activity} for m in maps]
                click.echo(msgspec.json.encode({"queue": queue, "runs": runs, "alerts": new}))
        elif queue and said is None:
            echo([*status_lines(queue), *map(_run_line, maps)])
        else:
            news += [f"ALERT {alert_text(alert)}" for alert in new]
            echo([f"{time.strftime('%H:%M:%S')} {line}" for line in news])


def _job_line(job: JobStatus) -> str:
    parts = [f"Job {job.number}, {job.slide}: {job.state}.", job.text]
    if job.state == "scheduled" and job.start:
        parts.append(f"It starts {when(job.start)}.")
    return " ".join(filter(None, [*parts, job.report and f"Its report is {job.report}."]))


def _run_line(live: LiveMap) -> str:
    status, activity = live.status, live.activity
    of = f" of {status.tiles_planned:,}" if status.tiles_planned else ""
    doing = activity if status.state is State.SCANNING else None
    held = doing and doing.phase not in ("running", "ended")
    parts = [
        f"{status.name}: {doing.phase if doing and held else status.state}.",
        f"{status.tiles_mapped:,}{of} tiles mapped.",
    ]
    if doing and doing.finish and not held:
        parts.append(f"Finish about {doing.finish.astimezone():%H:%M}.")
    if status.state is State.FAILED:
        parts.append(status.message)
    return " ".join(parts)
