"""A quick look over the whole area, and the cores that it shows."""

import math

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.cores.finding import find_cores
from kayser.analysis.gauges.beams import SURVEY_LINES_CM1
from kayser.analysis.gauges.pixels import amide_heights
from kayser.analysis.preprocessing.quality_steps import TissueMask
from kayser.daemon.night.clean_spot import look
from kayser.daemon.night.duty import Duty, GivenUpError
from kayser.daemon.night.parcel import hand_placed, sheet_of
from kayser.daemon.night.supervisor import Supervisor
from kayser.daemon.night.survey_picture import SurveyPicture
from kayser.drivers.devices import Position
from kayser.drivers.instrument import Instrument
from kayser.drivers.planning.covering import SCANNED_RADIUS, Canvas
from kayser.drivers.planning.geometry import Rectangle
from kayser.files.runs.journal import CoresLocated, PlacedCore
from kayser.tile import Window

Mask = NDArray[np.bool_]

_CELLS_PER_CORE = 8
_LEAST_TISSUE = 0.15  # of a place given by hand, for it to hold a core


class QuickLook:
    """Pictures of amide I, which are not stored as tiles."""

    def __init__(self, instrument: Instrument, spot_um: Position) -> None:
        self._stage = instrument.stage
        self._microscope = instrument.microscope.on_lines(SURVEY_LINES_CM1).quick()
        self._stage.move_to(spot_um)
        self._background = look(self._microscope)

    def at(self, position_um: Position) -> NDArray[np.float32]:
        self._stage.move_to(position_um)
        return amide_heights(look(self._microscope).against(self._background))


def survey(
    duty: Duty,
    instrument: Instrument,
    supervisor: Supervisor,
    canvas: Canvas,
    picture: SurveyPicture | None = None,
) -> CoresLocated:
    array, pixel_um = duty.plan.array, instrument.settings.pixel_size_um
    assert array is not None
    cell = max(1, round(array.core_um / _CELLS_PER_CORE / pixel_um))  # in pixels
    tissue = _tissue(duty, instrument, supervisor, canvas, cell, picture)
    if not tissue.any():
        raise GivenUpError("The survey found no tissue. Check `area_um`, and the focus.")
    radius = array.core_um / 2 / pixel_um
    if placed := hand_placed(array, sheet_of(duty.plan, duty.folder / "plan")):
        centres = dict(zip(placed, canvas.to_pixels(np.array(list(placed.values()))), strict=True))
        held = {
            p: c
            for p, c in centres.items()
            if _share(tissue, c / cell, radius / cell) > _LEAST_TISSUE
        }
        return CoresLocated(_placed(held, radius, canvas), by_name=True, time=duty.host.clock.now())
    found = find_cores(tissue, (cell * pixel_um,) * 2)
    strays = np.reshape(found.strays, (-1, 2))
    if not found.cores:
        duty.tell(
            "The survey shows no array of cores, so all of the tissue is scanned.", "identity"
        )
        lattice = _CELLS_PER_CORE // 2
        strays = (np.unique(np.argwhere(tissue) // lattice, axis=0) + 0.5) * lattice
    elif found.diameter * cell / 2 > 1.1 * radius:
        radius = found.diameter * cell / 2
        duty.tell(f"The cores are {2 * radius * pixel_um:.0f} µm across, and are scanned as such.")
    centres = {(core.row, core.column): cell * np.array(core.centre) for core in found.cores}
    return CoresLocated(
        _placed(centres, radius, canvas),
        found.doubts,
        strays=tuple(map(tuple, (cell * strays).tolist())),
        time=duty.host.clock.now(),
    )


def _tissue(
    duty: Duty,
    instrument: Instrument,
    supervisor: Supervisor,
    canvas: Canvas,
    cell: int,
    picture: SurveyPicture | None,
) -> Mask:
    """For each cell, whether most of what was seen of it is tissue.

    A dim detector would miss cores, so what was seen before a failed check is seen again.
    """
    sides, field, clock = (canvas.rows, canvas.columns), canvas.field, duty.host.clock
    corners_um = duty.plan.slide.area_um
    outline = canvas.to_pixels(Rectangle(corners_um[:2], corners_um[2:]).outline_um())
    tops, lefts = (_starts(outline[:, axis], sides[axis], field[axis], cell) for axis in (0, 1))
    corners = [(top, left) for n, top in enumerate(tops) for left in lefts[:: -1 if n % 2 else 1]]
    votes, done = np.zeros([math.ceil(side / cell) for side in sides]), 0

    def stretch() -> tuple[NDArray[np.float64], int]:
        """Until a check is due."""
        quick = QuickLook(instrument, supervisor.spot_um)
        due_s, new, seen = clock.elapsed_s() + duty.plan.supervision.check_every_s, 0 * votes, 0
        duty.say(f"Surveying, {100 * done // len(corners)} % done")
        while done + seen < len(corners) and (not seen or clock.elapsed_s() < due_s):
            duty.checkpoint()
            corner, seen = np.array(corners[done + seen]), seen + 1
            heights = quick.at(tuple(canvas.to_stage([corner + np.divide(field, 2)])[0].tolist()))
            if picture:
                picture.add(corner, heights, cell)
            cells = (np.indices(field) + corner[:, None, None]) // cell
            np.add.at(new, tuple(cells), np.nan_to_num(np.sign(heights - TissueMask().minimum)))
        return new, seen

    while done < len(corners):
        new, seen = supervisor.vouched(stretch)
        votes, done = votes + new, done + seen
        if picture:
            picture.save()
    return np.asarray(votes > 0)


def _starts(outline: NDArray[np.float64], side: int, field: int, cell: int) -> list[int]:
    """Fields meet edge to edge; one that is smaller than a cell is taken in the middle of each."""
    first = int(outline.min()) if field >= cell else int(outline.min()) // cell * cell
    starts = np.arange(
        first + max(0, cell - field) // 2, math.ceil(outline.max()), max(field, cell)
    )
    return list(dict.fromkeys(starts.clip(0, side - field).tolist()))


def _share(tissue: Mask, centre: NDArray[np.float64], radius: float) -> float:
    inside = np.hypot(*(np.indices(tissue.shape) + 0.5 - centre[:, None, None])) < radius
    return float(tissue[inside].mean()) if inside.any() else 0.0


def _placed(
    centres: dict[tuple[int, int], NDArray[np.float64]], radius: float, canvas: Canvas
) -> tuple[PlacedCore, ...]:
    def core(place: tuple[int, int], centre: NDArray[np.float64]) -> PlacedCore:
        sides = (canvas.rows, canvas.columns)
        low, high = (
            np.rint(centre + s * 2 * SCANNED_RADIUS * radius).clip(0, sides).astype(int)
            for s in (-1, 1)
        )
        return PlacedCore(
            row=place[0],
            column=place[1],
            centre=tuple(centre.tolist()),
            radius=(radius, radius),
            window=Window(*low.tolist(), *(high - low).tolist()),
            stage_um=tuple(canvas.to_stage(centre[None])[0].tolist()),
        )

    return tuple(core(place, centres[place]) for place in sorted(centres))
