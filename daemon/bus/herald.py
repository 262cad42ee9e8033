"""Telling subscribers where a scan's tiles will lie, and what the instrument is doing."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from kayser.daemon.bus.hub import Hub
from kayser.daemon.scan.control import Control, Phase
from kayser.drivers.devices import Laser
from kayser.drivers.instrument import Instrument
from kayser.drivers.laser.guarded import GuardedLaser
from kayser.drivers.planning.plan import Step
from kayser.protocol.messages import Activity, Layout, MapUpdate


class Herald:
    """For one scan or job, from any thread. A job's runs all share its instrument."""

    def __init__(self, hub: Hub, control: Control, has_laser: bool) -> None:
        self._hub, self._control = hub, control
        self._activity = Activity(phase="running", laser="unknown" if has_laser else "none")
        self._runs: dict[str, Activity] = {}  # as each was last told; the last is being measured
        self._ended = False
        self._mutex = threading.Lock()
        control.listen(self.tell)

    def begin(self, run: Path, layout: Layout | None = None) -> None:
        """Once the run has a status."""
        with self._mutex:
            self._runs.pop(str(run), None)
            self._runs[str(run)] = activity = self._present()
            self._hub.publish(MapUpdate(str(run), layout=layout, activity=activity))

    def follow(self, laser: Laser | None) -> None:
        if isinstance(laser, GuardedLaser):
            laser.on_change = lambda state: self.tell(laser=state)
            laser.on_change(laser.state)

    def end(self) -> None:
        self._ended = True
        self.tell()

    def tell(self, **changes: Any) -> None:
        """Of an `Activity`. Its `phase` holds unless the control has been told something."""
        with self._mutex:
            self._activity = replace(self._activity, **changes)
            activity = self._present()
            for run, told in reversed(list(self._runs.items())):
                if activity != told:
                    self._runs[run] = activity
                    self._hub.publish(MapUpdate(run, activity=activity))
                activity = replace(activity, measuring=None)

    def _present(self) -> Activity:
        activity, phase = self._activity, Phase.ENDED if self._ended else self._control.phase
        if phase is not Phase.RUNNING:
            activity = replace(activity, phase=phase.value)
        if activity.phase in ("suspended", "paused", "ended"):
            return replace(activity, measuring=None, finish=None)
        return activity


def layout_of(instrument: Instrument, steps: Sequence[Step]) -> Layout | None:
    if not steps:
        return None
    matrix, window = instrument.settings.mounting.matrix, steps[0].window
    middle = np.add((window.left, window.top), np.divide(instrument.microscope.shape[::-1], 2))
    per_column_um, per_row_um = map(tuple, matrix.T.tolist())
    return Layout(
        planned=tuple(step.window for step in steps),
        origin_um=tuple((steps[0].centres_um[0] - matrix @ middle).tolist()),
        per_row_um=per_row_um,
        per_column_um=per_column_um,
    )
