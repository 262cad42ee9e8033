"""A dry run's picture of a plan, lying as its map will. It names no patient."""

import io
import textwrap

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from kayser.analysis.figures.parts import STYLE
from kayser.analysis.figures.scales import FAINT, INK
from kayser.daemon.night.parcel import sheet_of, unpacked
from kayser.daemon.night.plan import NightPlan, Parcel
from kayser.daemon.night.sketch import Sketch, area_of, sketch_of
from kayser.drivers.planning.facts import Facts
from kayser.drivers.planning.geometry import Points

_TILE, _ROUTE, _CORE, _A1, _SPOT = "#7fb2d9", "#1f5f99", "#f0c9a0", "#c2182b", "#1b7f4b"
_SIDE_IN, _DPI = 8.0, 150
_SMALLEST_NAME_PT = 3.0


def draw(parcel: Parcel, facts: Facts) -> bytes:
    """As PNG, for a plan that `checking.check` has passed."""
    with unpacked(parcel) as folder:
        sheet = sheet_of(parcel.plan, folder)
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = plan_figure(parcel.plan, sketch_of(parcel.plan, sheet, facts))
        figure.savefig(png := io.BytesIO(), format="png", dpi=_DPI)
    return png.getvalue()


def plan_figure(plan: NightPlan, sketch: Sketch) -> Figure:
    figure = Figure(figsize=(_SIDE_IN, _SIDE_IN))
    axes = figure.add_axes((0, 0, 1, 1), aspect="equal", anchor="SW")
    outline = _mm(sketch, area_of(plan).outline_um())
    axes.fill(*outline.T, fill=False, edgecolor=FAINT, linestyle="--", label="area")
    _tiles(axes, sketch)
    _spots(axes, plan, sketch)
    reach_mm = max(axes.dataLim.width, axes.dataLim.height)
    low, high = axes.dataLim.padded(0.07 * reach_mm).get_points()
    axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    axes.set(xlabel="across the map (mm)", ylabel="down the map (mm)")
    if plan.array:
        _cores(axes, sketch, plan.array.core_um / 1000, 72 * _SIDE_IN / (high - low).max())
    _stage_axes(axes, sketch)
    axes.set_title(f"{plan.slide.name}\n{textwrap.fill(_caption(plan, sketch), 110)}", pad=8)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), fontsize=8)
    return figure


def _mm(sketch: Sketch, points_um: ArrayLike) -> Points:
    """Across and down the map."""
    return sketch.canvas.to_pixels(points_um)[:, ::-1] * sketch.canvas.mounting.pixel_size_um / 1000


def _tiles(axes: Axes, sketch: Sketch) -> None:
    if not sketch.steps:
        return
    ends = _mm(sketch, [s.centres_um[[-1, 0] if s.backward else [0, -1]] for s in sketch.steps])
    pairs = ends.reshape(-1, 2, 2)
    half = np.multiply(sketch.canvas.field[::-1], sketch.canvas.mounting.pixel_size_um / 2000)
    (left, top), (right, bottom) = (pairs.min(axis=1) - half).T, (pairs.max(axis=1) + half).T
    boxes = np.transpose([(left, top), (right, top), (right, bottom), (left, bottom)], (2, 0, 1))
    width = 0.8 if len(boxes) < 500 else 0.25
    axes.add_collection(
        PolyCollection(list(boxes), fc=(_TILE, 0.2), ec=_TILE, lw=width, label="tiles", zorder=2)
    )
    axes.plot(*ends.T, color=_ROUTE, linewidth=width, alpha=0.7, label="route", zorder=3)
    axes.plot(*ends[0], "o", color=_ROUTE, markersize=5, label="first tile", zorder=3)


def _spots(axes: Axes, plan: NightPlan, sketch: Sketch) -> None:
    slide = plan.slide
    for label, spots_um, marker, face in (
        ("background", [slide.background_um], "s", _SPOT),
        ("spare background", slide.spare_backgrounds_um, "s", "none"),
        ("paraffin", [slide.paraffin_um] if slide.paraffin_um else [], "D", "gold"),
    ):
        if spots_um:
            x, y = _mm(sketch, spots_um).T
            axes.plot(x, y, marker, color=_SPOT, mfc=face, markersize=8, label=label, zorder=5)


def _cores(axes: Axes, sketch: Sketch, core_mm: float, points_per_mm: float) -> None:
    centres = _mm(sketch, [core.centre_um for core in sketch.cores])
    colours = [_CORE if core.wanted else "white" for core in sketch.cores]
    discs = EllipseCollection(
        core_mm, core_mm, 0, units="xy", offsets=centres, offset_transform=axes.transData,
        fc=colours, ec=FAINT, lw=0.5, ls=":" if sketch.assumed else "-", zorder=1,
    )  # fmt: skip
    axes.add_collection(discs, autolim=False)
    if (size := min(10, 0.33 * core_mm * points_per_mm)) >= _SMALLEST_NAME_PT:
        plate = {"fc": (_CORE, 0.85), "ec": "none", "pad": 0.6}
        for core, (x, y) in zip(sketch.cores, centres.tolist(), strict=True):
            look = {"color": INK, "bbox": plate} if core.wanted else {"color": FAINT}
            axes.text(x, y, core.name, size=size, ha="center", va="center", zorder=4, **look)
    if sketch.a1_um:
        a1, a2 = _mm(sketch, sketch.a1_um)
        turn = np.linspace(0, 2 * np.pi, 64)
        ring = a1 + 0.56 * core_mm * np.column_stack([np.cos(turn), np.sin(turn)])
        axes.plot(*ring.T, color=_A1, linewidth=2.2, label="A1, and the way to A2", zorder=6)
        along = (a2 - a1) / np.linalg.norm(a2 - a1)
        arrow = {"arrowstyle": "-|>", "color": _A1, "lw": 2.2, "shrinkA": 0, "shrinkB": 0}
        head, tail = a2 - 0.25 * core_mm * along, a1 + 0.56 * core_mm * along
        axes.annotate("", tuple(head), tuple(tail), arrowprops=arrow, zorder=6)


def _stage_axes(axes: Axes, sketch: Sketch) -> None:
    rose = axes.inset_axes((1.02, 0, 0.18, 0.3), aspect="equal", xlim=(-2, 2), ylim=(2, -2))
    rose.set_axis_off()
    origin, *ends = _mm(sketch, [(0, 0), (1000, 0), (0, 1000)])
    for name, (x, y) in zip("xy", ends - origin, strict=True):
        rose.arrow(0, 0, x, y, head_width=0.15, color=INK)
        rose.text(1.9 * x, 1.8 * y, f"stage\n+{name}", ha="center", va="center")


def _caption(plan: NightPlan, sketch: Sketch) -> str:
    tiles, array = f"{len(sketch.steps):,} tiles", plan.array
    if array is None:
        return f"The whole area, in {tiles}."
    counts = f"{sum(core.wanted for core in sketch.cores):,} cores in {tiles}."
    if not sketch.assumed:
        return f"{counts} Their places are as given in the plan."
    if not array.sheet:
        return f"{counts} Their number and places are ASSUMED; the survey finds the real ones."
    return (
        f"{counts} Their places are ASSUMED; the survey finds the real ones. Check on the slide "
        f"that A1 is at the {str(array.a1).replace('-', ' ')}, with rows running {array.rows_run}."
    )
