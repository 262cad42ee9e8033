"""The spot of bare substrate on which backgrounds are taken, and the instrument is checked."""

import math
from collections.abc import Iterator
from contextlib import suppress

from kayser.analysis.gauges.beams import GAUGE_LINES_CM1, Look, dirt
from kayser.daemon.night.duty import Duty, GivenUpError
from kayser.daemon.scan.measuring import field_frames
from kayser.drivers.devices import Position
from kayser.drivers.instrument import Instrument
from kayser.drivers.microscopes import Microscope
from kayser.errors import DeviceError

_LEAST_STEP_UM = 150.0


def look(microscope: Microscope) -> Look:
    sampling = microscope.sampling
    return Look(field_frames(microscope, background=False), sampling.wavenumber, sampling.transform)


def gauge_look(instrument: Instrument, at_um: Position) -> Look:
    instrument.stage.move_to(at_um)
    return look(instrument.microscope.on_lines(GAUGE_LINES_CM1))


def clean_spot(duty: Duty, instrument: Instrument) -> Position:
    """The plan's spot, or else the first of its spares that is clean."""
    slide = duty.plan.slide
    found: list[str] = []
    for spot_um in (slide.background_um, *slide.spare_backgrounds_um):
        here, there = gauge_look(instrument, spot_um), ""
        for beside_um in _neighbours(instrument, spot_um):  # the dirt may be the neighbour's
            duty.checkpoint()
            if not (there := dirt(here, gauge_look(instrument, beside_um))):
                break
        if not there:
            if found:
                duty.tell(f"{'; '.join(found)}. A spare spot is used.", "background")
            return spot_um
        found.append(f"The background spot ({spot_um[0]:g}, {spot_um[1]:g}) shows {there}")
    raise GivenUpError(
        f"{'; '.join(found)}. Clean the slide or choose another spot, and submit the plan again."
    )


def _neighbours(instrument: Instrument, spot_um: Position) -> Iterator[Position]:
    field_um = max(instrument.microscope.shape) * instrument.settings.pixel_size_um
    step_um = max(field_um / 2, _LEAST_STEP_UM)
    for quarter in range(4):
        turn = quarter * math.pi / 2
        beside_um = spot_um[0] + step_um * math.cos(turn), spot_um[1] + step_um * math.sin(turn)
        with suppress(DeviceError):
            instrument.stage.require_reachable(beside_um)
            yield beside_um
