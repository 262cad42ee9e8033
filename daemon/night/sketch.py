"""Where a plan's cores and tiles will lie, as far as that can be told before its survey."""

import math
import re
from dataclasses import dataclass
from itertools import product

import numpy as np

from kayser.analysis.arrays.names import name_of, place_named
from kayser.analysis.arrays.sheet import CoreSheet
from kayser.daemon.night.parcel import hand_placed
from kayser.daemon.night.plan import ArrayPlan, NightPlan
from kayser.drivers.devices import Position
from kayser.drivers.planning.covering import SCANNED_RADIUS, Canvas, cover
from kayser.drivers.planning.facts import Facts
from kayser.drivers.planning.geometry import Points, Rectangle
from kayser.drivers.planning.plan import Step, lay_out
from kayser.drivers.planning.routing import ordered
from kayser.errors import ConfigError, KayserError
from kayser.image import MAX_REGION_PIXELS

Place = tuple[int, int]

MAX_CORES = 10_000
MAX_CORE_FIELDS = 4_000_000
_USUAL_PITCH = 1.5  # in diameters
_LEAST_PITCH = 0.8  # below 1, since a section may lack an edge row that its sheet has
_SPARE_LINES = 4  # that a map may have beyond its sheet's, for marks and gaps between sectors
_PLACE = re.compile(r"r([1-9][0-9]{0,2})c([1-9][0-9]{0,2})")


@dataclass(frozen=True)
class PlannedCore:
    name: str  # the sheet's, or else its place on the map
    place: Place  # what r1c1 counts: the sheet's own if placed by hand, and else the map's
    centre_um: Position
    wanted: bool = True


@dataclass(frozen=True)
class Sketch:
    canvas: Canvas
    cores: tuple[PlannedCore, ...]  # none where the whole area is scanned
    assumed: bool  # their places, until the survey finds them
    steps: list[Step]  # in the order of measuring
    a1_um: tuple[Position, Position] | None = None  # its place, and the next in its row


def area_of(plan: NightPlan) -> Rectangle:
    return Rectangle(plan.slide.area_um[:2], plan.slide.area_um[2:])


def sketch_of(plan: NightPlan, sheet: CoreSheet | None, facts: Facts) -> Sketch:
    area, array, mounting = area_of(plan), plan.array, facts.settings.mounting
    canvas = Canvas.around(area, mounting, facts.field)
    if canvas.rows * canvas.columns > MAX_REGION_PIXELS:
        raise ConfigError(
            f"`slide.area_um` would make a map of {canvas.rows:,} × {canvas.columns:,} pixels, and "
            f"the limit is {MAX_REGION_PIXELS:,}. Divide it between plans. Positions are in µm."
        )
    if array is None:
        return Sketch(canvas, (), False, lay_out(area, mounting, *facts.field).steps)
    placed = hand_placed(array, sheet)
    places = {p: (p, at) for p, at in placed.items()} or _spread(area, array, sheet, canvas)
    held = {(e.row, e.column) for e in sheet.entries} | set(sheet.unsure) if sheet else places
    kept = [place for place in places if place in held]
    _require_few(len(kept), array, facts)
    only, first = (_chosen(key, array, sheet, places, kept) for key in ("only", "first"))
    named = sheet.name_at if sheet else name_of if placed else lambda r, c: f"r{r + 1}c{c + 1}"
    cores = tuple(PlannedCore(named(*p), *places[p], not array.only or p in only) for p in kept)
    wanted = [place for place, core in zip(kept, cores, strict=True) if core.wanted]
    route = ordered(
        cover(canvas, [places[place][1] for place in wanted], SCANNED_RADIUS * array.core_um),
        plan.slide.background_um,
        [wanted.index(place) for place in first if place in wanted],
        array.seed if array.order == "shuffled" else None,
    )
    a1_um = None
    if (sheet or placed) and (0, 0) in places and (0, 1) in places:
        a1_um = places[0, 0][1], places[0, 1][1]
    return Sketch(canvas, cores, not placed, [patch.step for patch in route], a1_um)


def _spread(
    area: Rectangle, array: ArrayPlan, sheet: CoreSheet | None, canvas: Canvas
) -> dict[Place, tuple[Place, Position]]:
    """For each of the sheet's places, that on the map and on the stage, evenly over the area."""
    sides_um = _sides_um(area, canvas)
    lengths_um = np.linalg.norm(sides_um, axis=1)
    turned = sheet is not None and array.rows_run == "down"
    if sheet is None:
        rows, columns = (
            max(1, round(side / (_USUAL_PITCH * array.core_um))) for side in lengths_um
        )
    else:
        rows, columns = (sheet.columns, sheet.rows) if turned else (sheet.rows, sheet.columns)
        if (lengths_um / (rows, columns)).min() < _LEAST_PITCH * array.core_um:
            raise ConfigError(
                f"On the map, the sheet has {rows} cores down and {columns} across, and the area "
                f"only {lengths_um[0]:.0f} by {lengths_um[1]:.0f} µm. Check `slide.area_um`, "
                "`array.core_um` and `array.rows_run`."
            )
    if rows * columns > MAX_CORES and sheet is None:
        raise _too_many(rows * columns)
    a1, middle_um = (sheet and array.a1) or "", area.outline_um().mean(axis=0)
    spread = {}
    for row, column in product(range(rows), range(columns)):
        on_map = (
            rows - 1 - row if "bottom" in a1 else row,
            columns - 1 - column if "right" in a1 else column,
        )
        x_um, y_um = middle_um + (np.add(on_map, 0.5) / (rows, columns) - 0.5) @ sides_um
        spread[(column, row) if turned else (row, column)] = on_map, (float(x_um), float(y_um))
    return spread


def _sides_um(area: Rectangle, canvas: Canvas) -> Points:
    """The side of the area that runs most nearly down the map, and the one that runs across."""
    sides_um = np.diag(np.ptp(area.outline_um(), axis=0))
    across, down = canvas.mounting.matrix.T
    order = [1, 0] if abs(across[0]) >= abs(across[1]) else [0, 1]
    return np.asarray(sides_um[order] * np.sign([down, across]))


def _chosen(
    key: str,
    array: ArrayPlan,
    sheet: CoreSheet | None,
    places: dict[Place, tuple[Place, Position]],
    kept: list[Place],
) -> list[Place]:
    """Only the survey can tell whether a core that is to be found stands at r1c2."""
    by_hand = bool(array.grid or array.cores_um)
    under, chosen = {counted: place for place, (counted, _) in places.items()}, []
    farthest = int(np.max(list(places))) + 1 + _SPARE_LINES
    for name in getattr(array, key):
        try:
            if counted := _PLACE.fullmatch(name):
                place = under.get((int(counted[1]) - 1, int(counted[2]) - 1))
            elif sheet or by_hand:
                place = sheet.place_of(name) if sheet else place_named(name)
            else:
                raise ConfigError(f"Without a sheet, {name!r} names no core. Write r1c1 and so on.")
            if place is not None and place in kept:
                chosen.append(place)
            elif by_hand or not counted or (sheet and max(map(int, counted.groups())) > farthest):
                raise ConfigError(f"The plan has no core at {name!r}. Name another.")
        except KayserError as error:
            raise ConfigError(f"`array.{key}`: {error}") from None
    return chosen


def _require_few(cores: int, array: ArrayPlan, facts: Facts) -> None:
    if cores > MAX_CORES:
        raise _too_many(cores)
    radius = SCANNED_RADIUS * array.core_um / facts.settings.pixel_size_um
    fields = (len(array.only) or cores) * math.pi * radius**2 / math.prod(facts.field)
    if fields > MAX_CORE_FIELDS:
        raise ConfigError(
            f"The cores would take over {fields:,.0f} fields, and the limit is "
            f"{MAX_CORE_FIELDS:,}. Name fewer in `array.only`, or use larger pixels."
        )


def _too_many(cores: int) -> ConfigError:
    return ConfigError(
        f"The area would hold {cores:,} cores, and the limit is {MAX_CORES:,}. Check "
        "`slide.area_um` and `array.core_um`, which are in µm."
    )
