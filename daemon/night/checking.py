"""Everything that can be known to be wrong with a plan before the stage moves."""

from datetime import UTC

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from kayser.analysis.arrays.sheet import CoreSheet
from kayser.analysis.gauges.beams import SURVEY_LINES_CM1
from kayser.analysis.gauges.focus import fit_plane
from kayser.analysis.model import Method, Model, recipe_of, require_suited
from kayser.analysis.preprocessing.learned_steps import EmscStep
from kayser.analysis.preprocessing.wax import HEIGHT_RANGES_CM1
from kayser.axis import within
from kayser.daemon.night.forecast import Forecast, forecast
from kayser.daemon.night.parcel import hand_placed, method_of, sheet_of, unpacked
from kayser.daemon.night.plan import ArrayPlan, Grid, NightPlan, Parcel
from kayser.daemon.night.sketch import Sketch, area_of, sketch_of
from kayser.daemon.scan.engine import with_lines_of
from kayser.daemon.service.timing import first_start
from kayser.drivers.config import Config, QclSettings
from kayser.drivers.laser.chips import describe_chips, reached
from kayser.drivers.planning.facts import Facts, Limits
from kayser.errors import ConfigError
from kayser.files.runs.records import now
from kayser.image import Region
from kayser.tile import Signal

_FARTHEST_UM = 1e7
_LEAST_FOCUS_PIXELS = 16


def check(parcel: Parcel, facts: Facts, *, arm: bool, free_bytes: int) -> Forecast:
    """Raise a `KayserError` at the first fault. `arm` is the permission to arm a laser."""
    plan = parcel.plan
    _require_finite(msgspec.to_builtins(plan), "")
    if plan.schedule.cron:  # whether `at` has passed is for the queue's clock to say
        first_start(plan.schedule, now(), UTC)
    _check_slide(plan, facts)
    _check_focus(plan, facts)
    with unpacked(parcel) as folder:
        sheet = sheet_of(plan, folder)
        lines_cm1 = _check_method(plan, method_of(plan, folder), facts)
    if plan.array:
        _check_array(plan.array, sheet, facts)
    sketch = sketch_of(plan, sheet, facts)
    _check_sketch(plan, sketch, facts)
    expected = forecast(plan, sketch, facts, lines_cm1)
    if expected.bytes + 1e9 * (reserve_gb := plan.supervision.reserve_gb) > free_bytes:
        raise ConfigError(
            f"The job needs {expected.bytes / 1e9:.1f} GB and keeps {reserve_gb:g} GB in reserve, "
            f"but the disk has {free_bytes / 1e9:.1f} GB free. Make room, or measure less."
        )
    if facts.chips_cm1 and not arm:
        raise ConfigError("This needs the laser. Check that the beam is enclosed, then give --arm.")
    return expected


def _require_finite(value: object, key: str) -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _require_finite(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_finite(item, key)
    elif isinstance(value, float) and not abs(value) < (_FARTHEST_UM if "_um" in key else 1e100):
        raise ConfigError(f"`{key}` holds {value:g}. Give a finite number of a likely size.")


def _check_slide(plan: NightPlan, facts: Facts) -> None:
    slide, corners_um = plan.slide, area_of(plan).outline_um()
    if np.ptp(corners_um, axis=0).min() < facts.settings.pixel_size_um:
        raise ConfigError(
            "`slide.area_um` is empty. Give two opposite corners, x0, y0, x1, y1, in µm."
        )
    _require_reachable("`slide.area_um`", corners_um, facts)
    if slide.paraffin_um:
        _require_reachable("`slide.paraffin_um`", slide.paraffin_um, facts)
    half_um = np.abs(facts.settings.mounting.matrix) @ facts.field[::-1] / 2  # of a field
    spares = (("spare_backgrounds_um", spot_um) for spot_um in slide.spare_backgrounds_um)
    for key, spot_um in (("background_um", slide.background_um), *spares):
        _require_reachable(f"`slide.{key}`", spot_um, facts)
        if (
            np.abs(spot_um - corners_um.mean(axis=0)) < np.ptp(corners_um, axis=0) / 2 + half_um
        ).all():
            raise ConfigError(
                f"`slide.{key}` has ({spot_um[0]:g}, {spot_um[1]:g}), where the field sees inside "
                f"`slide.area_um`. Choose bare substrate over {half_um.max():.0f} µm outside it."
            )


def _check_focus(plan: NightPlan, facts: Facts) -> None:
    focus, limits_um = plan.focus, facts.focus_limits_um
    if focus.height_um is None and not (focus.search_um or focus.points_um):
        return
    if limits_um is None:
        raise ConfigError(
            "The stage may not move its focus. Set `focus_limits_um` under [stage] in the "
            "instrument's configuration, or focus by hand and leave [focus] out of the plan."
        )
    if focus.search_um and min(facts.field) < _LEAST_FOCUS_PIXELS:
        raise ConfigError(
            f"`focus.search_um` needs a camera of {_LEAST_FOCUS_PIXELS} × {_LEAST_FOCUS_PIXELS} "
            f"pixels or more, not {facts.field[0]} × {facts.field[1]}. Give `focus.points_um`."
        )
    middle_um = sum(limits_um) / 2 if focus.height_um is None else focus.height_um
    subject = "`focus.height_um` with `focus.search_um`" if focus.search_um else "`focus.height_um`"
    _require_within(subject, "focus", middle_um + focus.search_um * np.array([-1, 1]), limits_um)
    if focus.points_um:
        points_um = np.array(focus.points_um)
        _require_reachable("`focus.points_um`", points_um[:, :2], facts)
        height_um, *slopes = fit_plane(points_um)
        heights_um = np.append(points_um[:, 2], height_um + area_of(plan).outline_um() @ slopes)
        _require_within("The plane through `focus.points_um`", "focus", heights_um, limits_um)


def _check_method(plan: NightPlan, method: Method, facts: Facts) -> tuple[float, ...]:
    """Returns the lines that a laser keeps to, if it does."""
    lines_cm1: tuple[float, ...] = ()
    settings = with_lines_of(method, Config(facts.settings)).microscope
    if isinstance(settings, QclSettings):
        if plan.analysis.bands == "model" and settings is not facts.settings:
            lines_cm1 = tuple(settings.wavenumber[::-1].tolist())
            _require_lines("The model", lines_cm1, facts, "Train one on this laser's range.")
        if plan.array or plan.focus.search_um:
            remedy = "Leave out [array] and `focus.search_um`."
            _require_lines("Finding tissue", SURVEY_LINES_CM1, facts, remedy)
    axis = lines_cm1 or facts.wavenumber
    require_suited(method, Region("The scan", 1, 1, Signal.COUNTS, axis))
    if plan.slide.paraffin_um:
        steps = () if isinstance(method, Model) else recipe_of(method).steps
        if not any(isinstance(s, EmscStep) and s.wax and not s.wax_file for s in steps):
            raise ConfigError(
                "`slide.paraffin_um` needs a recipe with a wax model that names no file, such as "
                "dewax. Set `analysis.recipe`, or leave the spot out."
            )
        if not all(within(np.array(axis), span).any() for span in HEIGHT_RANGES_CM1):
            raise ConfigError(
                "`slide.paraffin_um` needs a spectrum over 1456–1800 cm⁻¹, to tell wax from "
                "tissue. Measure that range, or leave the spot out."
            )
    return lines_cm1


def _require_lines(subject: str, lines_cm1: tuple[float, ...], facts: Facts, remedy: str) -> None:
    if missed := set(lines_cm1) - set(reached(lines_cm1, facts.chips_cm1)):
        chips = describe_chips(facts.chips_cm1)
        raise ConfigError(
            f"{subject} needs {min(missed):g} cm⁻¹, and the laser's chips cover {chips}. {remedy}"
        )


def _check_array(array: ArrayPlan, sheet: CoreSheet | None, facts: Facts) -> None:
    if (grid := array.grid) and array.cores_um:
        raise ConfigError("Cores are placed by `array.grid` or by `array.cores_um`. Give only one.")
    if sheet and not (grid or array.cores_um or (array.a1 and array.rows_run)):
        raise ConfigError(
            "With a sheet, state `array.a1`, the corner of the map where A1 is (such as "
            '"top-left"), and `array.rows_run`, the way from A1 to A2 ("across" or "down").'
        )
    if grid and sheet and (grid.rows, grid.columns) != (sheet.rows, sheet.columns):
        raise ConfigError(
            f"`array.grid` has {grid.rows} rows of {grid.columns}, and the sheet {sheet.rows} of "
            f"{sheet.columns}. A row is A1, A2 and so on. Correct the grid, or the sheet."
        )
    if grid:
        _check_directions(array, grid, facts)
    elif sheet:
        held = {(entry.row, entry.column) for entry in sheet.entries} | set(sheet.unsure)
        if empty := sorted(hand_placed(array, sheet).keys() - held):
            raise ConfigError(
                f"`array.cores_um` has {sheet.name_at(*empty[0])}, where the sheet has no core. "
                "Correct the list, or the sheet."
            )


def _check_directions(array: ArrayPlan, grid: Grid, facts: Facts) -> None:
    """A grid needs no orientation, but one that is stated must be the grid's."""
    if min(grid.rows, grid.columns) == 1:
        return
    sides_um = np.subtract([grid.row_end_um, grid.column_end_um], grid.a1_um)
    sides = sides_um @ np.linalg.inv(facts.settings.mounting.matrix).T  # across and down the map
    across, down = sides[np.abs(sides).argmax(axis=0), [0, 1]]
    a1 = f"{'top' if down > 0 else 'bottom'}-{'left' if across > 0 else 'right'}"
    rows_run = "across" if abs(sides[0, 0]) > abs(sides[0, 1]) else "down"
    if array.a1 not in (None, a1) or array.rows_run not in (None, rows_run):
        raise ConfigError(
            f"On the map, `array.grid` has A1 at the {a1} and rows running {rows_run}, unlike "
            "`array.a1` and `array.rows_run`. Look at the slide, and correct one or the other."
        )


def _check_sketch(plan: NightPlan, sketch: Sketch, facts: Facts) -> None:
    canvas, array = sketch.canvas, plan.array
    if array:  # its survey goes all over the canvas
        half, size = np.divide(facts.field, 2), (canvas.rows, canvas.columns)
        centres_um = canvas.to_stage(half + np.array(list(np.ndindex(2, 2))) * (size - 2 * half))
    else:
        centres_um = np.concatenate([step.centres_um[[0, -1]] for step in sketch.steps])
    _require_reachable("A field that overhangs `slide.area_um`", centres_um, facts)
    if array is None or sketch.assumed:
        return
    names, centres_um = (
        [c.name for c in sketch.cores],
        np.array([c.centre_um for c in sketch.cores]),
    )
    corners_um = area_of(plan).outline_um()
    depths_um = np.minimum(centres_um - corners_um.min(axis=0), corners_um.max(axis=0) - centres_um)
    if (outside := np.flatnonzero(depths_um.min(axis=1) < array.core_um / 2 - 1)).size:
        raise ConfigError(
            f"The core {names[outside[0]]} is not wholly inside `slide.area_um`. Correct its "
            "position, or widen the area."
        )
    tree = KDTree(centres_um)
    gaps_um, nearest = tree.query(centres_um, [1, 2])
    if (gap_um := gaps_um[:, 1].min()) < array.core_um - 1:
        one, other = sorted(nearest[gaps_um[:, 1].argmin()])
        raise ConfigError(
            f"The cores {names[one]} and {names[other]} would overlap: they are {gap_um:.0f} µm "
            "apart. Correct their positions, or `array.core_um`, which is a diameter."
        )
    if plan.slide.paraffin_um and (on := tree.query(plan.slide.paraffin_um))[0] < array.core_um / 2:
        raise ConfigError(f"`slide.paraffin_um` is on {names[on[1]]}. Choose wax without tissue.")


def _require_reachable(subject: str, points_um: ArrayLike, facts: Facts) -> None:
    x_um, y_um = np.reshape(points_um, (-1, 2)).T
    _require_within(subject, "x", x_um, facts.x_limits_um)
    _require_within(subject, "y", y_um, facts.y_limits_um)


def _require_within(
    subject: str, axis: str, values_um: ArrayLike, limits_um: Limits | None
) -> None:
    for value_um in (np.min(values_um), np.max(values_um)):
        if limits_um and not limits_um[0] <= value_um <= limits_um[1]:
            raise ConfigError(
                f"{subject} takes the stage to {axis} = {value_um:.0f} µm, and `{axis}_limits_um` "
                f"allows {limits_um[0]:g} to {limits_um[1]:g}. Correct the plan, or move the slide."
            )
