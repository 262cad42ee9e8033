"""The acquisition engine: it takes an instrument through a plan, and owns the scan's state."""

import math
import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing

import msgspec
import numpy as np
from msgspec.structs import replace

from kayser.analysis.model import Classification, Method
from kayser.axis import ascending
from kayser.daemon.control import Control
from kayser.daemon.pipeline import Pipeline
from kayser.daemon.preview import Previewer
from kayser.daemon.recorder import Recorder
from kayser.drivers.config import Config, QclSettings
from kayser.drivers.devices import Position
from kayser.drivers.instrument import Instrument
from kayser.drivers.microscopes import Frame, Sweep
from kayser.drivers.plan import Plan, Step, lay_out
from kayser.errors import ConfigError, DeviceError, RunFolderError
from kayser.files.records import Ending, now
from kayser.files.run_writer import RunWriter
from kayser.files.tile_file import Frames, Role, TileHeader
from kayser.image import Region
from kayser.protocol.messages import MapUpdate
from kayser.tile import Window

_LEAST_DRIFT_UM = 2.0  # that counts as the stage having moved, however small the pixels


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
        sampling = instrument.microscope.sampling
        self.region = Region(
            plan.name,
            self.layout.rows,
            self.layout.columns,
            sampling.signal,
            tuple(ascending(sampling.wavenumber)[0].tolist()),
            (instrument.settings.pixel_size_um,) * 2,
            len(self.layout.steps),
            notes,
            sampling.transform,
            instrument=instrument.settings.instrument,
            mode=instrument.settings.mode or "",
        )

    @property
    def source(self) -> str:
        """Only a scan of the same area with the same settings may resume a run."""
        settings = self.instrument.settings, self.instrument.detector_settings
        return "scan: " + msgspec.json.encode((self.plan.name, self.plan.area, *settings)).decode()

    def run(self, run: RunWriter, pipeline: Pipeline) -> Ending:
        """Measure the tiles that the run lacks, and return after its final pass.

        After an error, the tiles so far are kept and the run can be resumed.
        """
        steps, laser = self._remaining(run), self.instrument.laser
        run.declare(self.region)
        try:
            if steps and self.plan.focus_um is not None:
                self.instrument.stage.focus_to(self.plan.focus_um)
            if steps and laser:
                pipeline.announce(run, "Arming the laser")
                laser.arm()
            with Recorder(run, lambda: pipeline.announce(run)) as recorder:
                ending = _Acquisition(self, run, pipeline, recorder).follow(steps)
        finally:
            self.control.end()
            if laser:
                laser.disarm()
        pipeline.announce(run, "", ending)
        pipeline.wait()
        return ending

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


class _Acquisition:
    """One pass through a plan's steps. The stage moves on while the last tile is being stored."""

    def __init__(
        self, engine: Engine, run: RunWriter, pipeline: Pipeline, recorder: Recorder
    ) -> None:
        self._engine, self._run, self._pipeline, self._recorder = engine, run, pipeline, recorder
        self._stage, self._microscope = engine.instrument.stage, engine.instrument.microscope
        self._previewer = Previewer(
            self._microscope.sampling.wavenumber,
            lambda preview: pipeline.hub.publish(MapUpdate(str(run.path), preview=preview)),
        )

    def follow(self, steps: list[Step]) -> Ending:
        engine, total = self._engine, len(self._engine.layout.steps)
        blank = Step(
            Window(0, 0, *self._microscope.shape), np.array([engine.plan.background_um]), False
        )
        background, due_s = None, -math.inf
        for number, step in enumerate(steps, total - len(steps) + 1):
            if not engine.control.checkpoint(on_pause=self._rest):
                return "cancelled"
            if engine.clock() >= due_s:
                self._say("Measuring the background")
                background = self._measure(blank, None)
                due_s = engine.clock() + engine.plan.background_age_s
                if not engine.control.checkpoint(on_pause=self._rest):
                    return "cancelled"
            self._say(f"Measuring tile {number} of {total}")
            self._measure(step, background)
        return "complete"

    def _measure(self, step: Step, background: Future[int] | None) -> Future[int]:
        """A sample's tile if it has a `background`, and otherwise a background's."""
        sampling, region = self._microscope.sampling, self._engine.region
        centre_um = self._stage.move_to(step.route_um[0])
        header = TileHeader(
            role=Role.DARK,
            signal=sampling.signal,
            region=region.name,
            window=step.window,
            started=now(),
            stage_um=centre_um
            if len(step.centres_um) == 1
            else tuple(step.centres_um.mean(axis=0).tolist()),
            pixel_size_um=region.pixel_size_um,
            full_scale=sampling.full_scale,
            transform=sampling.transform,
        )
        dark_tile = None
        if (dark := self._microscope.dark_frame()) is not None:
            dark_tile = self._recorder.record(header, Frames([dark], np.float32)).result()
        header = replace(
            header,
            role=Role.BACKGROUND if background is None else Role.SAMPLE,
            dark=dark_tile,
            background=background and background.result(),
        )
        with closing(self._sweep(step, centre_um, background is None)) as sweep:
            frames: Iterable[Frame] = sweep
            if dark is not None and background is None:
                frames = self._previewer.background(sweep, dark)
            elif dark is not None:
                frames = self._previewer.sample(sweep, dark, step.window)
            axis = None if sampling.transform else sampling.wavenumber
            return self._recorder.record(
                header, Frames(frames, sampling.dtype, axis, sampling.frames)
            )

    def _sweep(self, step: Step, centre_um: Position, background: bool) -> Sweep:
        if len(step.centres_um) == 1:
            yield from self._microscope.sweep(background)
            self._require_still(centre_um)
            return
        fields: list[Frame] = []
        for position_um in step.route_um:
            centre_um = self._stage.move_to(position_um) if fields else centre_um
            fields.append(np.array(list(self._microscope.sweep(background))))
            self._require_still(centre_um)
        yield from np.concatenate(fields[:: -1 if step.backward else 1], axis=2)

    def _require_still(self, centre_um: Position) -> None:
        moved_um = math.dist(centre_um, self._stage.position_um())
        if moved_um > max(self._engine.instrument.settings.pixel_size_um, _LEAST_DRIFT_UM):
            raise DeviceError(
                f"The stage moved {moved_um:.0f} µm during a tile, which was not stored. "
                "Check that nothing touches the stage or its joystick."
            )

    def _rest(self) -> None:
        self._recorder.wait()
        self._say("Paused")

    def _say(self, message: str) -> None:
        self._pipeline.announce(self._run, message)
