"""Taking one tile, or one look that is not stored, wherever a plan says."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from kayser.axis import ascending
from kayser.daemon.scan.preview import Previewer
from kayser.daemon.scan.recorder import Recorder
from kayser.drivers.devices import Position
from kayser.drivers.instrument import Instrument
from kayser.drivers.microscopes import Frame, Microscope, Sweep
from kayser.drivers.planning.plan import Step
from kayser.errors import DeviceError
from kayser.files.runs.records import now
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.image import Region
from kayser.protocol.messages import Preview
from kayser.tile import Window

_LEAST_DRIFT_UM = 2.0  # that counts as the stage having moved, however small the pixels


def region_of(
    instrument: Instrument, name: str, shape: tuple[int, int], tiles: int, notes: tuple[str, ...]
) -> Region:
    sampling, settings = instrument.microscope.sampling, instrument.settings
    return Region(
        name,
        *shape,
        sampling.signal,
        tuple(ascending(sampling.wavenumber)[0].tolist()),
        (settings.pixel_size_um,) * 2,
        tiles,
        notes,
        sampling.transform,
        instrument=settings.instrument,
        mode=settings.mode or "",
    )


def field_frames(microscope: Microscope, background: bool) -> Frame:
    """One field where the stage stands, as float32 and less its dark frame."""
    dark = microscope.dark_frame()
    with closing(microscope.sweep(background)) as sweep:
        frames = np.array(list(sweep), np.float32)
    return frames if dark is None else frames - dark


@dataclass(frozen=True)
class TileTaker:
    """Each method returns after the last frame, with the tile's number to come."""

    instrument: Instrument
    region: Region
    recorder: Recorder
    show: Callable[[Preview], None]
    beat: Callable[[], None] = lambda: None  # for each frame or field; it may raise to stop
    now: Callable[[], datetime] = now

    def background(self, spot_um: Position) -> Future[int]:
        window = Window(0, 0, *self.instrument.microscope.shape)
        return self._take(Step(window, np.array([spot_um]), False), Role.BACKGROUND, None)

    def sample(self, step: Step, background: Future[int], role: Role = Role.SAMPLE) -> Future[int]:
        return self._take(step, role, background)

    @cached_property
    def _previewer(self) -> Previewer:
        return Previewer(self.instrument.microscope.sampling.wavenumber, self.show)

    def _take(self, step: Step, role: Role, background: Future[int] | None) -> Future[int]:
        microscope = self.instrument.microscope
        sampling, centre_um = microscope.sampling, self.instrument.stage.move_to(step.route_um[0])
        middle_um = tuple(step.centres_um.mean(axis=0).tolist())
        header = TileHeader(
            role=Role.DARK,
            signal=sampling.signal,
            region=self.region.name,
            window=step.window,
            started=self.now(),
            stage_um=centre_um if len(step.centres_um) == 1 else middle_um,
            pixel_size_um=self.region.pixel_size_um,
            full_scale=sampling.full_scale,
            transform=sampling.transform,
        )
        dark_tile = None
        if (dark := microscope.dark_frame()) is not None:
            dark_tile = self.recorder.record(header, Frames([dark], np.float32)).result()
        header = replace(
            header, role=role, dark=dark_tile, background=background and background.result()
        )
        with closing(self._sweep(step, centre_um, background is None)) as sweep:
            frames: Iterable[Frame] = sweep
            if dark is not None and background is None:
                frames = self._previewer.background(sweep, dark)
            elif dark is not None and role is Role.SAMPLE:
                frames = self._previewer.sample(sweep, dark, step.window)
            axis = None if sampling.transform else sampling.wavenumber
            return self.recorder.record(
                header, Frames(frames, sampling.dtype, axis, sampling.frames)
            )

    def _sweep(self, step: Step, centre_um: Position, background: bool) -> Sweep:
        microscope = self.instrument.microscope
        if len(step.centres_um) == 1:
            with closing(microscope.sweep(background)) as sweep:
                for frame in sweep:
                    self.beat()
                    yield frame
            self._require_still(centre_um)
            return
        fields: list[Frame] = []
        for position_um in step.route_um:
            self.beat()
            centre_um = self.instrument.stage.move_to(position_um) if fields else centre_um
            fields.append(np.array(list(microscope.sweep(background))))
            self._require_still(centre_um)
        yield from np.concatenate(fields[:: -1 if step.backward else 1], axis=2)

    def _require_still(self, centre_um: Position) -> None:
        moved_um = math.dist(centre_um, self.instrument.stage.position_um())
        if moved_um > max(self.instrument.settings.pixel_size_um, _LEAST_DRIFT_UM):
            raise DeviceError(
                f"The stage moved {moved_um:.0f} µm during a tile, which was not stored. "
                "Check that nothing touches the stage or its joystick."
            )
