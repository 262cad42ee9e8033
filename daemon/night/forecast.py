"""How long a plan will take, and how much it will store, if nothing goes wrong."""

import math

import msgspec
import numpy as np

from kayser.analysis.gauges.beams import GAUGE_LINES_CM1, SURVEY_LINES_CM1
from kayser.daemon.night.plan import NightPlan
from kayser.daemon.night.sketch import Sketch, area_of
from kayser.drivers.planning.facts import Facts
from kayser.drivers.planning.timing import Pace, move_s, pace_of

_SAMPLES_PER_CORE = 8  # of the survey, along a diameter
_FOCUS_LOOKS = 5 * 7  # cores, and heights on each
_DARK_BYTES = 4  # for each pixel of a laser's field


class Forecast(msgspec.Struct, frozen=True, kw_only=True):
    """It leaves out the wait for the purge, full spectra of unsure cores, and the analysis."""

    cores: int  # to be measured; 0 where the whole area is
    assumed: bool  # their places, until the survey finds them
    tiles: int
    fields: int
    survey_s: float  # with the search for the focus
    measuring_s: float  # with moves, backgrounds and checks
    total_s: float
    bytes: int  # of raw data
    raster_s: float  # for the whole area, with every band that is configured


def forecast(
    plan: NightPlan, sketch: Sketch, facts: Facts, lines_cm1: tuple[float, ...] = ()
) -> Forecast:
    """`lines_cm1` are those that a laser keeps to."""
    pace, pixel_um = pace_of(facts, lines_cm1), facts.settings.pixel_size_um
    steps = sketch.steps
    fields = sum(len(step.centres_um) for step in steps)
    ends_um = [step.centres_um[[-1, 0] if step.backward else [0, -1]] for step in steps]
    ends = np.reshape(ends_um, (-1, 2, 2))
    along_s = float(move_s(facts.field[1] * pixel_um))
    moves_s = move_s(np.linalg.norm(ends[1:, 0] - ends[:-1, 1], axis=1)).sum()
    work_s = fields * pace.sample_s + (fields - len(steps)) * along_s + float(moves_s)
    measuring_s, backgrounds = _supervised(plan, facts, pace, work_s, len(steps))
    stored = fields + backgrounds
    if plan.slide.paraffin_um:
        measuring_s, stored = measuring_s + pace.background_s + pace.sample_s, stored + 2
    bytes_per_pixel = facts.bytes_per_pixel * (len(lines_cm1) / len(facts.wavenumber) or 1)
    bytes_per_pixel += _DARK_BYTES * bool(facts.chips_cm1)

    extent = np.ptp(sketch.canvas.to_pixels(area_of(plan).outline_um()), axis=0)
    rows, columns = map(int, np.ceil(np.round(extent / facts.field, 6)))
    full, tiles = pace_of(facts), rows * math.ceil(columns / sketch.canvas.fields_per_tile)
    raster_s, _ = _supervised(plan, facts, full, rows * columns * (full.sample_s + along_s), tiles)
    survey_s = _survey_s(plan, sketch, facts)
    return Forecast(
        cores=sum(core.wanted for core in sketch.cores),
        assumed=sketch.assumed,
        tiles=len(steps),
        fields=fields,
        survey_s=survey_s,
        measuring_s=measuring_s,
        total_s=survey_s + measuring_s,
        bytes=round(stored * math.prod(facts.field) * bytes_per_pixel),
        raster_s=raster_s,
    )


def _supervised(
    plan: NightPlan, facts: Facts, pace: Pace, work_s: float, tiles: int
) -> tuple[float, int]:
    """The time with backgrounds and checks, which come only between tiles; and the backgrounds."""
    tile_s, limits = work_s / max(tiles, 1), plan.supervision

    def times(every_s: float) -> int:
        return math.ceil(tiles / math.ceil(every_s / tile_s)) if tiles else 0

    away_um = math.dist(plan.slide.background_um, area_of(plan).outline_um().mean(axis=0))
    trip_s = 2 * float(move_s(away_um))
    backgrounds, checks = times(limits.background_age_s), times(limits.check_every_s) + 1
    check_s = pace_of(facts, GAUGE_LINES_CM1).sample_s + trip_s
    return work_s + backgrounds * (pace.background_s + trip_s) + checks * check_s, backgrounds


def _survey_s(plan: NightPlan, sketch: Sketch, facts: Facts) -> float:
    pace, pixel_um = pace_of(facts, SURVEY_LINES_CM1), facts.settings.pixel_size_um
    focus_s = _FOCUS_LOOKS * pace.quick_s * bool(plan.focus.search_um)
    if plan.array is None:
        return focus_s
    stride = np.maximum(facts.field, round(plan.array.core_um / _SAMPLES_PER_CORE / pixel_um))
    looks = np.ceil(np.divide((sketch.canvas.rows, sketch.canvas.columns), stride)).prod()
    return float(focus_s + (looks + 1) * (pace.quick_s + move_s(stride[1] * pixel_um)))
