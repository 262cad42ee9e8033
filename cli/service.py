"""The long-running daemon, and its clients."""

import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import PATH, config_argument, json_option
from kayser.cli.output import print_json
from kayser.cli.queue_text import echo, job_lines, status_lines
from kayser.processes import share_one_heap

if TYPE_CHECKING:
    from kayser.protocol.service import Answer

_daemon_option = click.option("--daemon", metavar="NAME", help="Which daemon, if several run.")
_key_option = click.option(
    "--key", type=PATH, metavar="FILE", help="Another machine's daemon, by its `kayser keys grant`."
)
_job_argument = click.argument(
    "job", type=click.IntRange(1, 10**15), required=False, metavar="[JOB]"
)


@click.command()
@config_argument
def serve(config: Path) -> None:
    """Own an instrument, work through its queue, and watch folders.

    Ctrl-C or SIGTERM stops it. The running job goes on at the next start.
    """
    from kayser.daemon.service.server import Server

    share_one_heap()
    server = Server(config)
    log = logging.getLogger("kayser")
    log.setLevel(logging.INFO)
    log.addHandler(handler := logging.StreamHandler(sys.stderr))
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.default_int_handler)  # a second one does not wait
        server.stop()

    with server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        log.info("Serving %s, as daemon %s.", config, server.settings.name)
        server.run(warm=True)
    log.info("Stopped.")


@click.command()
@click.argument("plan", type=PATH)
@click.option("--at", default="", metavar="TIME", help="Start at 22:30, or '2031-05-17 22:30'.")
@click.option("--cron", default="", metavar="SCHEDULE", help="Start again and again: '0 22 * * *'.")
@click.option("--arm", is_flag=True, help="Permit arming the laser, for this job only.")
@click.option(
    "--new-slide", is_flag=True, help="A slide has been loaded: cancel the last one's jobs."
)
@click.option("--dry-run", is_flag=True, help="Check and forecast, and queue nothing.")
@click.option("--picture", type=PATH, metavar="FILE", help="With --dry-run, draw the tiles as PNG.")
@click.option(
    "--config", type=PATH, metavar="FILE", help="With --dry-run, ask this instrument, not a daemon."
)
@_daemon_option
@_key_option
@json_option
def submit(
    plan: Path,
    picture: Path | None,
    config: Path | None,
    daemon: str | None,
    key: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Check a plan, and queue it.

    Submitting confirms that the plan's slide is on the stage now.
    """
    from kayser.daemon.night.parcel import read_plan
    from kayser.daemon.service.submission import check_picture_path, rehearse_alone
    from kayser.files.durable import write_atomically
    from kayser.protocol.service_client import ServiceClient

    if (picture or config) and not options["dry_run"]:
        raise click.UsageError("--picture and --config go with --dry-run.")
    if picture:
        check_picture_path(picture)
    parcel, options["picture"] = read_plan(plan), bool(picture)
    if config:
        answer = rehearse_alone(parcel, config, **options)
    else:
        with ServiceClient(daemon, key) as client:
            answer = client.submit_parcel(parcel, **options)
    if picture:
        write_atomically(picture, answer.picture)
    _print_answer(answer, as_json, picture)


@click.command()
@_job_argument
@click.option("-f", "--follow", is_flag=True, help="Go on, with a line for each change.")
@_daemon_option
@_key_option
@json_option
def status(
    job: int | None, follow: bool, daemon: str | None, key: Path | None, as_json: bool
) -> None:
    """Show the queue, the watches and recent alerts.

    --follow also shows a single scan. It ends with that scan's daemon, or with JOB.
    """
    if follow:
        from kayser.cli.follow import follow_status

        follow_status(daemon, key, job, as_json)
        return
    from kayser.protocol.service_client import ServiceClient

    with ServiceClient(daemon, key) as client:
        found = client.status(job)
    if as_json:
        print_json(found)
    else:
        echo(status_lines(found))


def _steering(action: str, summary: str) -> click.Command:
    @click.command(action, help=f"{summary}\n\nJOB is a number, by default the current job's.")
    @_job_argument
    @_daemon_option
    @_key_option
    @json_option
    def steer(job: int | None, daemon: str | None, key: Path | None, as_json: bool) -> None:
        from kayser.protocol.service_client import ServiceClient

        with ServiceClient(daemon, key) as client:
            _print_answer(getattr(client, action)(job), as_json)

    return steer


def _print_answer(answer: "Answer", as_json: bool, picture: Path | None = None) -> None:
    if as_json:
        print_json({"job": answer.job, "notes": answer.notes, "picture": picture})
    else:
        job = job_lines(answer.job) if answer.job else []
        echo([*job, *answer.notes, *[f"Wrote {picture}."] * bool(picture)])


COMMANDS = (
    serve,
    submit,
    status,
    _steering("pause", "Hold a job or a scan. One that is running stops between tiles."),
    _steering("resume", "Let a paused job go on, and arm the laser if it may."),
    _steering("cancel", "End a job, and its schedule. What it has measured is kept."),
)
