"""The queue in words."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from kayser.protocol.service import Alert, JobStatus, ServiceStatus

_ENDED_SHOWN = 5
_ALERTS_SHOWN = 10


def status_lines(found: "ServiceStatus") -> list[str]:
    ended = [job for job in found.jobs if job.ended][-_ENDED_SHOWN:]
    unfinished = [job for job in found.jobs if not job.ended]
    lines = [line for job in (*ended, *unfinished) for line in job_lines(job)]
    if found.instrument and not found.jobs:
        lines.append(f"{found.instrument}: no jobs. `kayser submit PLAN` adds one.")
    for watch in found.watches:
        lines.append(f"Watching {watch.folder}. Runs go to {watch.out}.")
        lines += [f"  In progress: {run}" for run in watch.runs]
        lines += [f"  {problem}" for problem in watch.problems]
    lines += ["Alerts:"] * bool(found.alerts)
    return lines + [f"  {when(a.time)} {alert_text(a)}" for a in found.alerts[-_ALERTS_SHOWN:]]


def alert_text(alert: "Alert") -> str:
    return f"({alert.subject}{f', job {alert.job}' * bool(alert.job)}) {alert.text}"


def job_lines(job: "JobStatus") -> list[str]:
    title = (
        f"Job {job.number}, {job.slide}: {job.state}." if job.number else f"Dry run, {job.slide}."
    )
    tiles = (
        job.tiles_planned and f"{job.tiles_done:,} of " * bool(job.run) + f"{job.tiles_planned:,}"
    )
    details = {
        "Start": job.start and when(job.start),
        "End" if job.ended else "Finish": job.finish
        and "about " * (not job.ended) + when(job.finish),
        "Repeats": not job.ended and job.cron,
        "Tiles": tiles,
        "Disk": not job.ended and f"about {_size(job.disk_bytes)}",
        "Laser": job.arm and not job.ended and "may be armed",
        "Run": job.run,
        "Report": job.report,
        "Next": job.state == "paused" and f"kayser resume {job.number}",
    }
    shown = (f"  {name:9}{value}" for name, value in details.items() if value)
    return [f"{title} {job.text}".strip(), *shown]


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%a %Y-%m-%d %H:%M %Z}"


def echo(lines: list[str]) -> None:
    for line in lines:  # a slide's or a file's name must not steer the terminal
        click.echo("".join(c if c.isprintable() else " " for c in line))
