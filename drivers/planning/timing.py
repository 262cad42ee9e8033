"""How long an instrument takes, at typical rates or from the time that its settings state."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from kayser.drivers.config import MicroscopeSettings, PointSettings, QclSettings
from kayser.drivers.laser.chips import chip_for, reached
from kayser.drivers.planning.facts import Facts

_TUNE_S, _TUNING_CM1_PER_S, _CHIP_CHANGE_S, _LIGHTING_S = 0.25, 1000.0, 1.5, 0.5
_BOLOMETER_HZ, _ARRAY_HZ = 60.0, 1250.0
_POINT_S, _POINT_BACKGROUND_S = 3.2, 12.8  # 16 and 64 scans
_START_S, _ACCELERATION_UM_S2, _SPEED_UM_S = 0.016, 98_000.0, 32_000.0


@dataclass(frozen=True)
class Pace:
    """Seconds for one field."""

    sample_s: float
    background_s: float
    quick_s: float  # with the least averaging that Kayser can set


def pace_of(facts: Facts, lines_cm1: tuple[float, ...] = ()) -> Pace:
    """A laser takes those of `lines_cm1` that it reaches, in place of its settings' lines."""
    settings = facts.settings
    stated = _typical(settings, facts)
    scale = settings.field_s / stated.sample_s if settings.field_s else 1.0
    if isinstance(settings, QclSettings) and (lines := reached(lines_cm1, facts.chips_cm1)):
        stated = _typical(replace(settings, bands_cm1=lines), facts)
    return Pace(scale * stated.sample_s, scale * stated.background_s, scale * stated.quick_s)


def move_s(distance_um: ArrayLike) -> NDArray[np.float64]:
    """A stage speeds up evenly, to its top speed if there is room, and slows down again."""
    distance_um = np.maximum(distance_um, 1e-9)
    speed = np.minimum(_SPEED_UM_S, np.sqrt(distance_um * _ACCELERATION_UM_S2))
    return np.asarray(_START_S + distance_um / speed + speed / _ACCELERATION_UM_S2)


def _typical(settings: MicroscopeSettings, facts: Facts) -> Pace:
    if isinstance(settings, QclSettings):
        lit_s, dark_s = _sweep_s(settings, facts), settings.dark_frames / _BOLOMETER_HZ
        return Pace(lit_s + dark_s, lit_s + dark_s, lit_s)
    if isinstance(settings, PointSettings):
        return Pace(_POINT_S, _POINT_BACKGROUND_S, _POINT_S)
    sweeps = settings.coadds, settings.background_coadds, 1
    # On average, half of a sweep passes before the first whole one begins.
    return Pace(*((count + 0.5) * settings.points / _ARRAY_HZ for count in sweeps))


def _sweep_s(settings: QclSettings, facts: Facts) -> float:
    """It includes the way back to the first line."""
    lines = settings.wavenumber.tolist()
    chips = len({chip_for(line, facts.chips_cm1) for line in lines})
    line_s = _TUNE_S + (settings.settle_frames + 2) / _BOLOMETER_HZ
    travel_s = 2 * (lines[0] - lines[-1]) / _TUNING_CM1_PER_S + _CHIP_CHANGE_S * chips * (chips > 1)
    return float(_LIGHTING_S + len(lines) * line_s + travel_s)
