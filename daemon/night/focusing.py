"""The plane in which the slide is in focus."""

from collections.abc import Callable

import numpy as np

from kayser.analysis.gauges.focus import best_height, fit_plane, sharpness_of
from kayser.daemon.night.duty import Duty
from kayser.daemon.night.survey import QuickLook
from kayser.drivers.devices import Position, Stage
from kayser.drivers.geometry import Points

Plane = tuple[float, float, float]

_HEIGHTS = 7
_CORNERS = np.array([(0.5, 0.5), (0, 0), (1, 0), (1, 1), (0, 1)])


def find_plane(
    duty: Duty, stage: Stage, prepare: Callable[[], QuickLook], spots_um: Points
) -> Plane | None:
    """Search on the spots nearest the middle and the corners. None leaves the focus as it is."""
    plan = duty.plan.focus
    points = list(plan.points_um)
    if plan.search_um:
        quick = prepare()
        middle_um = stage.focus_um() if plan.height_um is None else plan.height_um
        heights_um = middle_um + np.linspace(-plan.search_um, plan.search_um, _HEIGHTS)
        targets_um = spots_um.min(axis=0) + _CORNERS * np.ptp(spots_um, axis=0)
        nearest = np.linalg.norm(spots_um - targets_um[:, None], axis=2).argmin(axis=1)
        for x_um, y_um in spots_um[np.unique(nearest)].tolist():
            duty.say("Finding the focus")
            scores = [_score(duty, stage, quick, (x_um, y_um), z) for z in heights_um.tolist()]
            if (best_um := best_height(heights_um, scores)) is not None:
                points.append((x_um, y_um, best_um))
        stage.focus_to(middle_um)
        if not points:
            duty.tell(f"No height was sharpest, so the focus stays at {middle_um:g} µm.", "focus")
    return fit_plane(np.array(points)) if points else None


def _score(duty: Duty, stage: Stage, quick: QuickLook, at_um: Position, height_um: float) -> float:
    duty.checkpoint()
    stage.focus_to(height_um)
    return sharpness_of(quick.at(at_um)) or 0.0
