"""The acquisition engine: it takes an instrument through a plan, and owns the scan's state."""

import math
import shutil
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from kayser.analysis.model import Classification, Method
from kayser.daemon.bus.herald import Herald, layout_of
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.scan.control import Control
from kayser.daemon.scan.measuring import TileTaker, region_of
from kayser.daemon.scan.recorder import Recorder
from kayser.drivers.config import Config, QclSettings
from kayser.drivers.instrument import Instrument
from kayser.drivers.planning.plan import Plan, Step, lay_out
from kayser.errors import ConfigError, RunFolderError
from kayser.files.runs.records import Ending, now
from kayser.files.runs.writer import RunWriter


class Engine:
    """Checks a plan against an instrument without moving it. `arm` is the operator's permission
    to arm its laser for this one scan, and `clock` is what backgrounds age by.
    """

    def __init__(
        self,
        instrument: Instrument,
        plan: Plan,
        *,
        arm: bool = False,
        notes: tuple[str, ...] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        require_permission(instrument, arm)
        self.instrument, self.plan, self.clock = instrument, plan, clock
        self.control = Control()
        self.layout = lay_out(plan.area, instrument.settings.mounting, *instrument.microscope.shape)
        instrument.stage.require_reachable(plan.background_um)
        for step in self.layout.steps:
            for x_um, y_um in step.centres_um[[0, -1]].tolist():
                instrument.stage.require_reachable((x_um, y_um))
        shape = self.layout.rows, self.layout.columns
        self.region = region_of(instrument, plan.name, shape, len(self.layout.steps), notes)

    @property
    def source(self) -> str:
        """Only a scan of the same area with the same settings may resume a run."""
        settings = (
            replace(self.instrument.settings, field_s=None),
            self.instrument.detector_settings,
        )
        return "scan: " + msgspec.json.encode((self.plan.name, self.plan.area, *settings)).decode()

    def run(self, run: RunWriter, pipeline: Pipeline) -> Ending:
        """Measure the tiles that the run lacks, and return after its final pass.

        After an error, the tiles so far are kept and the run can be resumed.
        """
        steps, laser = self._remaining(run), self.instrument.laser
        run.declare(self.region)
        pipeline.announce(run)
        herald = Herald(pipeline.hub, self.control, has_laser=laser is not None)
        herald.begin(run.path, layout_of(self.instrument, self.layout.steps))
        herald.follow(laser)
        try:
            if steps and self.plan.focus_um is not None:
                self.instrument.stage.focus_to(self.plan.focus_um)
            if steps and laser:
                pipeline.announce(run, "Arming the laser")
                laser.arm()
            with Recorder(run, lambda: pipeline.announce(run)) as recorder:
                ending = self._follow(steps, run, pipeline, recorder, herald)
        finally:
            self.control.end()
            if laser:
                laser.disarm()
        pipeline.announce(run, "", ending)
        pipeline.wait()
        return ending

    def _follow(
        self,
        steps: list[Step],
        run: RunWriter,
        pipeline: Pipeline,
        recorder: Recorder,
        herald: Herald,
    ) -> Ending:
        """The stage moves on while the last tile is being stored."""

        def rest() -> None:
            recorder.wait()
            pipeline.announce(run, "Paused")

        taker = TileTaker(self.instrument, self.region, recorder, partial(pipeline.preview, run))
        background, due_s, total = None, -math.inf, len(self.layout.steps)
        fields, done, spent_s = sum(len(step.centres_um) for step in steps), 0, 0.0
        for number, step in enumerate(steps, total - len(steps) + 1):
            if not self.control.checkpoint(on_pause=rest):
                return "cancelled"
            if background is None or self.clock() >= due_s:
                pipeline.announce(run, "Measuring the background")
                herald.tell(measuring=None)
                background = taker.background(self.plan.background_um)
                due_s = self.clock() + self.plan.background_age_s
                if not self.control.checkpoint(on_pause=rest):
                    return "cancelled"
            pipeline.announce(run, f"Measuring tile {number} of {total}")
            finish = now() + timedelta(seconds=spent_s * (fields / done - 1)) if done else None
            herald.tell(measuring=step.window, finish=finish)
            started_s = time.monotonic()
            taker.sample(step, background)
            done, spent_s = done + len(step.centres_um), spent_s + time.monotonic() - started_s
        return "complete"

    def _remaining(self, run: RunWriter) -> list[Step]:
        if (
            run.region
            and run.samples
            and replace(run.region, notes=()) != replace(self.region, notes=())
        ):
            raise RunFolderError(
                f"{run.path} was measured on another grid or axis. Choose a new folder."
            )
        measured = {run.headers[tile].window for tile in run.usable_tiles()}
        steps = [step for step in self.layout.steps if step.window not in measured]
        if not steps and run.closed and not run.closed.analysis_error:
            raise RunFolderError(
                f"{run.path} is complete, and is left as it is. Choose a new folder, or run "
                "`kayser analyze` on this one."
            )
        sampling, field_pixels = (
            self.instrument.microscope.sampling,
            math.prod(self.instrument.microscope.shape),
        )
        pixels = sum(step.window.pixels for step in steps) + field_pixels * bool(steps)
        needed_bytes = pixels * sampling.frames * np.dtype(sampling.dtype).itemsize
        if (free_bytes := shutil.disk_usage(run.path).free) < needed_bytes:
            raise RunFolderError(
                f"The scan needs {needed_bytes / 1e9:.1f} GB, and the disk of {run.path} has "
                f"{free_bytes / 1e9:.1f} GB free. Make room, or choose another folder."
            )
        return steps


def with_lines_of(method: Method, config: Config) -> Config:
    """A laser measures only the lines that a classifier has selected."""
    classifier = method.classifier if isinstance(method, Classification) else None
    if classifier and classifier.selected_lines and isinstance(config.microscope, QclSettings):
        return replace(
            config, microscope=replace(config.microscope, bands_cm1=classifier.wavenumber)
        )
    return config


def require_permission(instrument: Instrument, arm: bool) -> None:
    if instrument.laser and not arm:
        raise ConfigError("This needs the laser. Check that the beam is enclosed, then give --arm.")
