"""Maps of a quantity: bands, memberships, and one membership in relief."""

import math
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kayser.analysis.figures.panels import (
    View,
    bounded,
    panel_axes,
    pixel_tables,
    show_map,
    title_panel,
)
from kayser.analysis.figures.parts import Choices, Drawing, caption
from kayser.analysis.figures.scales import usual_range
from kayser.analysis.results.stored import StoredRegion
from kayser.errors import KayserError
from kayser.palette import REJECTED_COLOUR

_RELIEF_SIDE = 128


def band_maps(region: StoredRegion, choices: Choices) -> Drawing:
    bands = region.part("bands")
    names = list(bands)
    if choices.band is not None:
        if choices.band not in names:
            raise KayserError(
                f"{region.result} has no band {choices.band}. It has {', '.join(names)}."
            )
        names = [choices.band]
    views = bounded([View.of(region, choices.crop)] * len(names))
    figure, panels = panel_axes(views, below_in=0.2, beside_in=1.0)
    columns = []
    for axes, view, name in zip(panels, views, names, strict=True):
        values, unit = bands[name][view.slices], str(bands[name].attrs.get("unit", ""))
        low, high = usual_range(values)
        image = show_map(axes, view, values, cmap=_scale(), vmin=low, vmax=high)
        figure.colorbar(image, _bar_beside(axes), label=caption(unit, 30), extend="both")
        title_panel(axes, name, region.name, len(names))
        columns.append((view, f"{name} ({unit})" if unit else name, values))
    return Drawing(figure, pixel_tables(columns), views[0].notes)


def membership_maps(region: StoredRegion, choices: Choices) -> Drawing:
    memberships = region.part("memberships")
    clusters = region.chosen_clusters(choices.cluster)
    views = bounded([View.of(region, choices.crop)] * len(clusters))
    figure, panels = panel_axes(views, below_in=0.15, beside_in=0.15)
    columns = []
    for axes, view, cluster in zip(panels, views, clusters, strict=True):
        values = memberships[(cluster, *view.slices)]
        show_map(axes, view, values, cmap=_scale(), vmin=0, vmax=1)
        title_panel(axes, f"Cluster {cluster}", _fuzzy_text(region), len(clusters))
        columns.append((view, f"membership {cluster}", values))
    top_right = max(panels, key=lambda axes: axes.get_position().x0)
    figure.colorbar(top_right.images[0], _bar_beside(top_right), label="Membership")
    return Drawing(figure, pixel_tables(columns), views[0].notes)


def relief(region: StoredRegion, choices: Choices) -> Drawing:
    memberships = region.part("memberships")
    if choices.cluster is None:
        raise KayserError(
            f"A relief shows one membership. Give --cluster, from 0 to {len(memberships) - 1}."
        )
    (cluster,) = region.chosen_clusters(choices.cluster)
    view = View.of(region, choices.crop)
    view = view.thinned(math.ceil(max(len(view.rows), len(view.columns)) / _RELIEF_SIDE))
    values = memberships[(cluster, *view.slices)]
    if min(values.shape) < 2 or not np.isfinite(values).any():
        raise KayserError(
            "A relief needs tissue in two rows and two columns at least. Choose another --crop."
        )
    down, across = region.pixel_size_um or (1, 1)
    unit = "µm" if region.pixel_size_um else "pixels"
    x, y = np.meshgrid(np.array(view.columns) * across, np.array(view.rows) * down)

    figure = Figure((6, 4.6))
    axes: Any = figure.add_axes((0, 0, 0.8, 1), projection="3d")
    surface = axes.plot_surface(
        x, y, values, rstride=1, cstride=1, cmap=_scale(), vmin=0, vmax=1,
        linewidth=0, antialiased=False, rasterized=True,
    )  # fmt: skip
    axes.set(xlabel=f"Across ({unit})", ylabel=f"Down ({unit})", zlim=(0, 1), zticks=[0, 0.5, 1])
    axes.set(xlim=(x.min(), x.max()), ylim=(y.max(), y.min()))  # row 0 at the back, as in a map
    height, width = np.maximum(np.array(view.size) / max(view.size), 0.1)
    axes.set_box_aspect((width, height, 0.3))
    axes.view_init(elev=42, azim=-62)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5))
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_pane_color("white")
    axes.set_title(f"Membership of cluster {cluster}\n{caption(_fuzzy_text(region))}", y=1)
    figure.colorbar(surface, figure.add_axes((0.86, 0.28, 0.02, 0.44)), label="Membership")
    return Drawing(figure, pixel_tables([(view, f"membership {cluster}", values)]), view.notes)


def _fuzzy_text(region: StoredRegion) -> str:
    memberships = region.part("memberships")
    return f"K = {len(memberships)}, m = {memberships.attrs['m']:.3g} · {region.name}"


def _scale() -> Colormap:
    return matplotlib.colormaps["viridis"].with_extremes(bad=REJECTED_COLOUR)


def _bar_beside(axes: Axes) -> Axes:
    """Room for a colour bar, which stays legible beside a low map."""
    figure, box = axes.figure, axes.get_position()
    across, down = figure.dpi / figure.bbox.width, figure.dpi / figure.bbox.height
    height = max(box.height, 0.6 * down)
    return figure.add_axes((box.x1 + 0.07 * across, box.y1 - height, 0.09 * across, height))
