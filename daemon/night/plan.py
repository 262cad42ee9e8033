"""A plan for an unattended scan, as its TOML file states it. Positions are the stage's, in µm."""

from datetime import datetime, time
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from kayser.drivers.devices import Position
from kayser.errors import ConfigError
from kayser.protocol.night import Corner, Direction

_Seconds = Annotated[float, Meta(gt=0, le=7 * 86400)]
_Absorbance = Annotated[float, Meta(gt=0, le=1)]


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class SlidePlan(_Table, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=80)]  # as on its label
    area_um: tuple[float, float, float, float]  # two opposite corners, around all of the tissue
    background_um: Position  # bare substrate
    spare_backgrounds_um: tuple[Position, ...] = ()  # tried in turn if that is not clean
    paraffin_um: Position | None = None  # wax without tissue, to be imaged for EMSC


class Grid(_Table, frozen=True, kw_only=True):
    """The centres of three corners, in the sheet's terms."""

    a1_um: Position
    row_end_um: Position  # the last place of A1's row
    column_end_um: Position  # the last place of A1's column
    rows: Annotated[int, Meta(ge=1, le=200)]
    columns: Annotated[int, Meta(ge=1, le=200)]


class ArrayPlan(_Table, frozen=True, kw_only=True):
    core_um: Annotated[float, Meta(ge=200, le=4000)]  # diameter
    sheet: str = ""  # without one, cores are known by position alone
    a1: Corner | None = None  # on the map
    rows_run: Direction | None = None  # from A1 to A2, on the map
    a1_confirmed: bool = False  # a person has checked it on this loading
    grid: Grid | None = None  # in place of finding the cores, as is the next
    cores_um: dict[str, Position] = {}  # by the sheet's names
    only: tuple[str, ...] = ()  # this and the next take the sheet's names, or places such as r1c2
    first: tuple[str, ...] = ()
    order: Literal["shortest", "shuffled"] = "shortest"
    seed: int = 0


class FocusPlan(_Table, frozen=True, kw_only=True):
    """With nothing given, the focus is left alone."""

    height_um: float | None = None
    search_um: Annotated[float, Meta(ge=0, le=500)] = 0  # to either side, on several cores
    points_um: tuple[tuple[float, float, float], ...] = ()  # x, y and height, found by hand


class AnalysisPlan(_Table, frozen=True, kw_only=True):
    recipe: str | None = None
    clusters: int | Literal["auto"] | None = None
    settings: dict[str, Any] = {}
    model: str = ""
    bands: Literal["model", "all"] = "model"  # a laser can keep to a model's selected lines
    # Then a core gets a full spectrum too if its call rests on less than this share of its pixels.
    unsure_below: Annotated[float, Meta(ge=0, le=1)] = 0.6


class SupervisionPlan(_Table, frozen=True, kw_only=True):
    background_age_s: _Seconds = 20 * 60
    check_every_s: _Seconds = 5 * 60
    most_vapour: _Absorbance = 0.02  # at 1772 cm⁻¹, for the purge to count as done
    vapour_change: _Absorbance = 0.003  # since the background
    drift: _Absorbance = 0.005  # since the background, at which it is renewed
    light_loss: Annotated[float, Meta(gt=0, lt=1)] = 0.04  # from one check to the next
    reserve_gb: Annotated[float, Meta(ge=0)] = 1.0  # of disk, kept free
    patience_s: _Seconds = 6 * 3600  # for a fault to pass
    attempts: Annotated[int, Meta(ge=1, le=20)] = 6  # at a tile, or at reaching a device


class SchedulePlan(_Table, frozen=True, kw_only=True):
    """With nothing given, the job starts as soon as the instrument is free."""

    at: str = ""  # as typed: the daemon's clock and zone say what moment a time of day is
    cron: str = ""
    latest_s: _Seconds = 3600  # a start that was missed by more than this is not made up

    def start(self) -> datetime | time | None:
        at = self.at
        try:
            if ":" in at[:3]:
                return time.fromisoformat(at if at[2:3] == ":" else f"0{at}")
            if at and ":" not in at:  # a date alone would mean midnight, unasked
                raise ValueError
            return datetime.fromisoformat(at) if at else None
        except ValueError:
            raise ConfigError(
                f"{at!r} is not a start, for --at or `schedule.at`. Give a time of day, such as "
                '"22:30", or a date and time: "2031-05-17 22:30".'
            ) from None


class NightPlan(_Table, frozen=True, kw_only=True):
    slide: SlidePlan
    array: ArrayPlan | None = None  # without it, the whole area is scanned
    focus: FocusPlan = FocusPlan()
    analysis: AnalysisPlan = AnalysisPlan()
    supervision: SupervisionPlan = SupervisionPlan()
    schedule: SchedulePlan = SchedulePlan()
    priority: Annotated[int, Meta(ge=-100, le=100)] = 0  # of jobs that are due, the highest first


class Parcel(msgspec.Struct, frozen=True):
    """A plan with a copy of every file that it names. Its paths are keys of `files`."""

    plan: NightPlan
    files: dict[str, bytes] = {}
