"""A daemon that measures nothing, and publishes what is stored. So the viewer has one path."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kayser.analysis.model import Method
from kayser.daemon.bus.desk import explain_discreetly
from kayser.daemon.bus.hub import Hub
from kayser.daemon.showing.exhibits import Exhibit, exhibits_at
from kayser.protocol.messages import MapUpdate, State

_HEAD_START_S = 1.0  # in which most stored results are published whole


class _StoppedError(Exception):
    pass


@contextmanager
def showing(path: Path, method: Method | None = None, **reading: Any) -> Iterator[str]:
    """Show a run, a results folder or any file that Kayser reads. Gives the daemon's name.

    Results that exist are shown as they are, unless there is a `method`. Any analysis goes to
    Kayser's state folder.
    """
    exhibits, stopping = exhibits_at(path, method, reading), threading.Event()
    with Hub(private=True) as hub:
        for exhibit in exhibits:
            hub.publish(_meanwhile(exhibit, "Analysing" if exhibit.due else "Loading"))
        thread = threading.Thread(
            target=_publish_all, args=[hub, exhibits, stopping], name="kayser-showing", daemon=True
        )
        thread.start()
        try:
            thread.join(0 if exhibits[0].due else _HEAD_START_S)
            yield hub.address.daemon
        finally:
            stopping.set()
            thread.join()


def _publish_all(hub: Hub, exhibits: Sequence[Exhibit], stopping: threading.Event) -> None:
    for exhibit in exhibits:
        try:
            _publish(hub, exhibit, stopping)
        except _StoppedError:
            return
        except Exception as error:  # of any kind, or the page would wait for ever
            hub.publish(_meanwhile(exhibit, explain_discreetly(error), State.FAILED))


def _publish(hub: Hub, exhibit: Exhibit, stopping: threading.Event) -> None:
    def publish(update: MapUpdate) -> None:
        if stopping.is_set():
            raise _StoppedError
        hub.publish(update)

    if exhibit.due:
        exhibit.analyse(lambda done: publish(_meanwhile(exhibit, f"Analysing: {100 * done:.0f} %")))
    for update in exhibit.updates():
        publish(update)


def _meanwhile(exhibit: Exhibit, message: str, state: State = State.FINISHING) -> MapUpdate:
    return MapUpdate(exhibit.run, status=replace(exhibit.status, state=state, message=message))
