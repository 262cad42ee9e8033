"""A simulated night under a real queue, so that a viewer can steer it and add jobs to it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from kayser.daemon.night.host import Host
from kayser.daemon.night.job import run_night
from kayser.daemon.night.parcel import read_plan
from kayser.daemon.night.plan import Parcel
from kayser.daemon.service.server import Server
from kayser.daemon.service.settings import settings_of
from kayser.errors import KayserError
from kayser.files.runs.journal import Ended, Event
from kayser.protocol.service import Submit, new_id


@contextmanager
def demo_server(
    scene: Any, out: Path, say: Callable[[Event], None], on_end: Callable[[Path, Ended], None]
) -> Iterator[Server]:
    """With the scene's plan as its first job, into `out`. The queue lasts as long as the scene.

    An error that ends the first job stops the server, and is raised on leaving.
    """
    errors: list[Exception] = []

    def run_job(parcel: Parcel, folder: Path, host: Host, *, arm: bool) -> Ended:
        def tell(event: Event) -> None:
            say(event)
            host.on_event(event)

        try:
            told = replace(host, notes=scene.notes, on_event=tell)
            on_end(folder, ended := run_night(parcel, folder, told, arm=arm))
        except (KayserError, OSError) as error:
            if folder == out.absolute():
                errors.append(error)
                server.stop()
            raise
        return ended

    # `say` tells of each alert, and nobody needs this computer to stay awake.
    for name in ("kayser.daemon.alerts", "kayser.daemon.awake"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    first = read_plan(scene.plan)
    settings = replace(
        settings_of(scene.config), demo=scene.plan.parent, demo_slide=first.plan.slide.name
    )
    with Server(settings, clock=scene.clock, run_job=run_job) as server:
        parcel = msgspec.msgpack.encode(first)
        server.submit(Submit(id=new_id(), parcel=parcel), into=out.absolute())
        yield server
    if errors:
        raise errors[0]
