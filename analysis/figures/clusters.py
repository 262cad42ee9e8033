"""Cluster maps side by side: of several results, regions, or cuts of a hierarchy."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import NDArray

from kayser.analysis.clustering.hierarchy import cut
from kayser.analysis.figures.panels import (
    View,
    bounded,
    inch_down,
    panel_axes,
    panel_width_in,
    pixel_tables,
    show_map,
    title_panel,
)
from kayser.analysis.figures.parts import Choices, Drawing, unbroken_runs
from kayser.analysis.figures.scales import FAINT
from kayser.analysis.results.stored import StoredRegion
from kayser.errors import KayserError
from kayser.palette import (
    MAX_CLUSTERS,
    NOT_SCANNED,
    NOT_SCANNED_COLOUR,
    REJECTED,
    REJECTED_COLOUR,
    cluster_colour,
    indexed_palette,
)

_LEGEND_COLUMN_IN, _LEGEND_ROW_IN = 0.76, 0.135


def cluster_maps(regions: Sequence[StoredRegion], choices: Choices) -> Drawing:
    cuts: Sequence[int | None] = choices.clusters or [None]
    views = bounded([View.of(region, choices.crop) for region in regions for _ in cuts])
    counts = [len(region.colours) if cut is None else cut for region in regions for cut in cuts]
    legend_columns = int(panel_width_in(len(views)) / _LEGEND_COLUMN_IN)
    legend_in = _LEGEND_ROW_IN * math.ceil((max(counts) + 2) / legend_columns)
    figure, panels = panel_axes(views, below_in=0.25 + legend_in, beside_in=0.25)

    columns = []
    for axes, view, count in zip(panels, views, counts, strict=True):
        region = view.region
        whole = region.labels if choices.clusters is None else _cut_map(region, count)
        colours = _colours(region, count)
        palette = np.frombuffer(indexed_palette(colours), np.uint8).reshape(-1, 3)
        labels = whole[view.slices].copy()
        show_map(axes, view, palette[labels - NOT_SCANNED])
        title = f"{_window_text(region)}, K = {count}"
        title_panel(axes, title, f"{region.result} · {region.name}", len(views))
        shown = whole[view.rows.start : view.rows.stop, view.columns.start : view.columns.stop]
        _legend(axes, shown, colours, legend_columns)
        columns.append((view, f"cluster in {region.result}, K = {count}", labels))
    return Drawing(figure, pixel_tables(columns), views[0].notes)


def _window_text(region: StoredRegion) -> str:
    """The bands that were clustered."""
    axis = region.part("centre_wavenumber")[:]
    runs = [axis[run] for run in reversed(unbroken_runs(axis))]
    if len(runs) > 2 or min(map(len, runs)) < 2:
        return f"{axis.size} bands in {axis[-1]:.0f}–{axis[0]:.0f} cm⁻¹"
    return ", ".join(f"{run[-1]:.0f}–{run[0]:.0f}" for run in runs) + " cm⁻¹"


def _colours(region: StoredRegion, count: int) -> list[str]:
    """The stored colours, and unused ones for a finer cut."""
    stored = region.colours
    spare = [c for c in map(cluster_colour, range(MAX_CLUSTERS)) if c not in stored]
    return stored + spare[: max(count - len(stored), 0)]


def _cut_map(region: StoredRegion, count: int) -> NDArray[np.int16]:
    linkage, pixels = region.part("linkage")[:], region.part("leaf_pixels")[:]
    most = min(len(pixels), MAX_CLUSTERS)
    if not 1 <= count <= most:
        raise KayserError(f"The hierarchy of {region.result} cuts into 1 to {most} clusters.")
    branches = cut(linkage, pixels, count)
    numbers = _inherited_numbers(branches, region.part("leaf_labels")[:], pixels)
    leaves = region.part("leaves")[:]
    inside = leaves >= 0
    labels = region.labels.copy()
    labels[inside] = numbers[branches][leaves[inside]]
    return labels


def _inherited_numbers(
    branches: NDArray[np.integer], stored: NDArray[np.integer], pixels: NDArray[np.number]
) -> NDArray[np.int16]:
    """A branch takes the number of the stored cluster that it shares most with, if that is free.

    So a tissue keeps its colour from cut to cut, and in the other figures.
    """
    shared = np.zeros((branches.max() + 1, stored.max() + 1))
    np.add.at(shared, (branches, stored), pixels)
    numbers: dict[int, int] = {}
    for branch in np.argsort(-shared.max(axis=1), kind="stable"):
        heir = int(shared[branch].argmax())
        taken = numbers.values()
        numbers[branch] = max(shared.shape[1] - 1, *taken) + 1 if heir in taken else heir
    return np.array([numbers[branch] for branch in range(len(shared))], np.int16)


def _legend(axes: Axes, labels: NDArray[np.int16], colours: Sequence[str], columns: int) -> None:
    """Clusters as shares of the kept pixels, all of them counted even if not all are drawn."""
    pixels = np.zeros(len(colours) - NOT_SCANNED, np.int64)
    for row in labels:  # bincount would copy a whole slide at eight bytes a pixel
        pixels += np.bincount(row - NOT_SCANNED, minlength=len(pixels))
    kept = pixels[-NOT_SCANNED:]
    entries = [
        (colours[label], f"{label}: {100 * kept[label] / kept.sum():.1f} %")
        for label in np.flatnonzero(kept).tolist()
    ]
    others = (REJECTED, REJECTED_COLOUR, "Rejected"), (NOT_SCANNED, NOT_SCANNED_COLOUR, "No scan")
    entries += [(colour, name) for label, colour, name in others if pixels[label - NOT_SCANNED]]
    axes.legend(
        [Patch(facecolor=colour, edgecolor=FAINT, linewidth=0.3) for colour, _ in entries],
        [text for _, text in entries],
        loc="upper left", bbox_to_anchor=(0, -0.23 * inch_down(axes)), ncols=columns,
        fontsize=6.5, borderpad=0, borderaxespad=0, handlelength=0.9, handletextpad=0.4,
        columnspacing=0.9, labelspacing=0.35,
    )  # fmt: skip
