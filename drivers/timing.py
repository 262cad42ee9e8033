"""How long an instrument takes, at typical rates or from the time that its settings state."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from kayser.drivers.config import MicroscopeSettings, PointSettings, QclSettings
from kayser.drivers.facts import Facts
from kayser.drivers.microscopes import chip_for

_TUNE_S, _TUNING_CM1_PER_S, _CHIP_CHANGE_S, _LIGHTING_S = 0.25, 1000.0, 1.5, 0.5
_BOLOMETER_HZ, _ARRAY_HZ = 60.0, 1250.0
_POINT_SCAN_S, _POINT_COADDS, _POINT_BACKGROUND_COADDS = 0.2, 16, 64
_START_S, _ACCELERATION_UM_S2, _SPEED_UM_S = 0.016, 98_000.0, 32_000.0
_SURVEY_LINES_CM1 = (1656.0, 1780.0)  # amide I and its baseline


@dataclass(frozen=True)
class Pace:
    """Seconds for one field."""

    sample_s: float
    background_s: float
    survey_s: float  # two laser lines, or one sweep of the mirror


def pace_of(facts: Facts, lines_cm1: tuple[float, ...] = ()) -> Pace:
    """`lines_cm1` are a laser's, in place of those that its settings give."""
    settings = facts.settings
    stated = _typical(settings, facts)
    scale = settings.field_s / stated.sample_s if settings.field_s else 1.0
    if lines_cm1 and isinstance(settings, QclSettings):
        stated = _typical(replace(settings, bands_cm1=lines_cm1), facts)
    return Pace(scale * stated.sample_s, scale * stated.background_s, scale * stated.survey_s)


def move_s(distance_um: ArrayLike) -> NDArray[np.float64]:
    """A stage speeds up evenly, to its top speed if there is room, and slows down again."""
    distance_um = np.maximum(distance_um, 1e-9)
    speed = np.minimum(_SPEED_UM_S, np.sqrt(distance_um * _ACCELERATION_UM_S2))
    return np.asarray(_START_S + distance_um / speed + speed / _ACCELERATION_UM_S2)


def _typical(settings: MicroscopeSettings, facts: Facts) -> Pace:
    if isinstance(settings, QclSettings):
        lines = settings.wavenumber.tolist()
        field_s = _sweep_s(settings, lines, len({chip_for(v, facts.chips_cm1) for v in lines}))
        return Pace(field_s, field_s, _sweep_s(settings, list(_SURVEY_LINES_CM1), 1))
    if isinstance(settings, PointSettings):
        return Pace(*(_POINT_SCAN_S * n for n in (_POINT_COADDS, _POINT_BACKGROUND_COADDS, 1)))
    sweeps = settings.coadds, settings.background_coadds, 1
    # On average, half of a sweep passes before the first whole one begins.
    return Pace(*((count + 0.5) * settings.points / _ARRAY_HZ for count in sweeps))


def _sweep_s(settings: QclSettings, lines_cm1: list[float], chips: int) -> float:
    """It includes the dark frames, and the way back to the first line."""
    frames = len(lines_cm1) * (settings.settle_frames + 2) + settings.dark_frames
    tuning_s = len(lines_cm1) * _TUNE_S + 2 * (max(lines_cm1) - min(lines_cm1)) / _TUNING_CM1_PER_S
    return frames / _BOLOMETER_HZ + tuning_s + _CHIP_CHANGE_S * chips * (chips > 1) + _LIGHTING_S
