"""What a plan is checked against: all that is known of an instrument once it has been opened."""

import msgspec
import numpy as np

from kayser.axis import ascending
from kayser.drivers.config import Config, MicroscopeSettings
from kayser.drivers.instrument import Instrument

Limits = tuple[float, float]


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    settings: MicroscopeSettings
    field: tuple[int, int]  # rows and columns
    wavenumber: tuple[float, ...]  # ascending
    bytes_per_pixel: int
    x_limits_um: Limits | None  # None where the stage's table states none
    y_limits_um: Limits | None
    focus_limits_um: Limits | None
    chips_cm1: dict[int, Limits]  # empty without a laser


def facts_of(instrument: Instrument, config: Config) -> Facts:
    sampling, stage = instrument.microscope.sampling, config.table("stage")
    return Facts(
        settings=instrument.settings,
        field=instrument.microscope.shape,
        wavenumber=tuple(ascending(sampling.wavenumber)[0].tolist()),
        bytes_per_pixel=sampling.frames * np.dtype(sampling.dtype).itemsize,
        chips_cm1=instrument.laser.chips_cm1 if instrument.laser else {},
        **{
            name: msgspec.convert(stage.get(name), Limits | None)
            for name in ("x_limits_um", "y_limits_um", "focus_limits_um")
        },
    )
