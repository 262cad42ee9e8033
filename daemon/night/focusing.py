"""The plane in which the slide is in focus."""

import numpy as np

from kayser.analysis.gauges.focus import best_height, fit_plane, sharpness_of
from kayser.daemon.night.duty import Duty
from kayser.daemon.night.supervisor import Supervisor
from kayser.daemon.night.survey import QuickLook
from kayser.drivers.instrument import Instrument
from kayser.drivers.planning.geometry import Points

Plane = tuple[float, float, float]

_HEIGHTS = 7
_CORNERS = np.array([(0.5, 0.5), (0, 0), (1, 0), (1, 1), (0, 1)])


def find_plane(
    duty: Duty, instrument: Instrument, supervisor: Supervisor, spots_um: Points
) -> Plane | None:
    """None leaves the focus as it is."""
    points = list(duty.plan.focus.points_um)
    if duty.plan.focus.search_um:
        points += supervisor.vouched(lambda: _search(duty, instrument, supervisor, spots_um))
        if not points:
            height_um = instrument.stage.focus_um()
            duty.tell(f"No height was sharpest, so the focus stays at {height_um:g} µm.", "focus")
    return fit_plane(np.array(points)) if points else None


def _search(
    duty: Duty, instrument: Instrument, supervisor: Supervisor, spots_um: Points
) -> list[tuple[float, float, float]]:
    """On the spots nearest the middle and the corners. A pause leaves the focus where it was."""
    plan, stage, quick = (
        duty.plan.focus,
        instrument.stage,
        QuickLook(instrument, supervisor.spot_um),
    )
    middle_um = stage.focus_um() if plan.height_um is None else plan.height_um
    heights_um = (middle_um + np.linspace(-plan.search_um, plan.search_um, _HEIGHTS)).tolist()
    targets_um = spots_um.min(axis=0) + _CORNERS * np.ptp(spots_um, axis=0)
    nearest = np.linalg.norm(spots_um - targets_um[:, None], axis=2).argmin(axis=1)
    points = []
    try:
        for x_um, y_um in spots_um[np.unique(nearest)].tolist():
            duty.say("Finding the focus")
            scores = []
            for height_um in heights_um:
                duty.checkpoint()
                stage.focus_to(height_um)
                scores.append(sharpness_of(quick.at((x_um, y_um))) or 0.0)
            if (best_um := best_height(heights_um, scores)) is not None:
                points.append((x_um, y_um, best_um))
    finally:
        stage.focus_to(middle_um)
    return points
