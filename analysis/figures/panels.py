"""Maps side by side: which of their pixels are drawn, where each goes, and their table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from kayser.analysis.csv_text import Table
from kayser.analysis.figures.parts import caption
from kayser.analysis.figures.scales import FAINT, INK, scale_bar
from kayser.analysis.results.stored import StoredRegion
from kayser.errors import KayserError
from kayser.palette import MAX_CLUSTERS

_LARGEST_SIDE = 2000
_MOST_ROWS = 1_000_000  # a spreadsheet holds no more
_MOST_VALUES = 4_000_000
_TITLE_IN = 0.55


@dataclass(frozen=True)
class View:
    """The rows and columns of a region that are drawn. Values are picked, never blended."""

    region: StoredRegion
    rows: range
    columns: range

    @classmethod
    def of(cls, region: StoredRegion, crop: tuple[int, int, int, int] | None) -> "View":
        height, width = region.labels.shape
        top, left, rows, columns = crop or (0, 0, height, width)
        if not (0 <= top < top + rows <= height and 0 <= left < left + columns <= width):
            raise KayserError(
                f"--crop must lie within the {height} rows × {width} columns of {region.name}. "
                "Give TOP,LEFT,ROWS,COLUMNS in pixels."
            )
        return cls(region, range(top, top + rows), range(left, left + columns))

    def thinned(self, step: int) -> "View":
        return View(self.region, self.rows[::step], self.columns[::step])

    @property
    def slices(self) -> tuple[slice, slice]:
        rows, columns = (slice(r.start, r.stop, r.step) for r in (self.rows, self.columns))
        return rows, columns

    @property
    def grid(self) -> tuple[str, range, range]:
        """Equal for views whose pixels can share the rows of a table."""
        return self.region.name, self.rows, self.columns

    @property
    def size(self) -> tuple[float, float]:
        """Height and width in µm, or in pixels if their size is unknown."""
        down, across = self.region.pixel_size_um or (1, 1)
        return (
            len(self.rows) * self.rows.step * down,
            len(self.columns) * self.columns.step * across,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        if (step := self.rows.step) == 1:
            return ()
        return (
            f"One row and column in {step} is drawn and tabulated. --crop shows a part in full.",
        )


def bounded(views: Sequence[View]) -> list[View]:
    """The views of a figure's panels, thinned alike until picture and table are of a fair size."""
    if len(views) > MAX_CLUSTERS:
        raise KayserError(
            f"That is {len(views)} maps, and a figure holds {MAX_CLUSTERS}. "
            "Name fewer results, or choose a --region."
        )
    step = math.ceil(max(max(len(v.rows), len(v.columns)) for v in views) / _LARGEST_SIDE)
    while True:
        thinned = [view.thinned(step) for view in views]
        pixels = [(view.grid, len(view.rows) * len(view.columns)) for view in thinned]
        if sum(dict(pixels).values()) <= _MOST_ROWS and sum(n for _, n in pixels) <= _MOST_VALUES:
            return thinned
        step += 1


def panel_width_in(panels: int) -> float:
    return 4.0 if panels == 1 else 2.3 if panels <= 16 else 1.6


def panel_axes(
    views: Sequence[View], below_in: float, beside_in: float
) -> tuple[Figure, list[Axes]]:
    """Axes of true proportions in a grid, with this much room below and beside each."""
    count = len(views)
    across = count if count <= 4 else max(3, math.ceil(math.sqrt(count)))
    width_in = panel_width_in(count)
    scales = [min(width_in / view.size[1], 1.4 * width_in / view.size[0]) for view in views]
    sizes = [(v.size[0] * scale, v.size[1] * scale) for v, scale in zip(views, scales, strict=True)]
    cell_width = width_in + beside_in
    cell_height = _TITLE_IN + max(height for height, _ in sizes) + below_in
    page_width, page_height = across * cell_width, math.ceil(count / across) * cell_height
    figure, axes = Figure((page_width, page_height)), []
    for index, (height, width) in enumerate(sizes):
        left = index % across * cell_width
        bottom = page_height - index // across * cell_height - _TITLE_IN - height
        box = left / page_width, bottom / page_height, width / page_width, height / page_height
        axes.append(figure.add_axes(box))
    return figure, axes


def show_map(axes: Axes, view: View, values: NDArray[Any], **colouring: Any) -> AxesImage:
    """Draw a map, framed, with a scale bar under its left corner."""
    height, width = view.size
    image = axes.imshow(
        values, extent=(0, width, height, 0), aspect="auto", interpolation="none", **colouring
    )
    axes.set(xticks=[], yticks=[])
    for spine in axes.spines.values():
        spine.set(visible=True, color=FAINT, linewidth=0.4)

    length, text = scale_bar(max(width / 3, min(width, 1)), bool(view.region.pixel_size_um))
    inch = inch_down(axes)
    bar = Rectangle((0, -0.125 * inch), length / width, 0.03 * inch, facecolor=INK, clip_on=False)
    bar.set_transform(axes.transAxes)
    axes.add_artist(bar)
    end = (length / width, -0.11 * inch)
    axes.annotate(
        text, end, (4, 0), "axes fraction", "offset points", va="center_baseline", fontsize=7
    )
    return image


def inch_down(axes: Axes) -> float:
    """An inch as a fraction of the axes' height."""
    return float(axes.figure.dpi / axes.bbox.height)


def title_panel(axes: Axes, title: str, detail: str, panels: int) -> None:
    letters = round(panel_width_in(panels) * 17)
    detail = caption(detail, letters)
    axes.annotate(
        detail, (0, 1), (0, 3), "axes fraction", "offset points",
        va="bottom", fontsize=7, color=FAINT,
    )  # fmt: skip
    axes.set_title(caption(title, letters * 5 // 6), pad=5 + 9 * len(detail.splitlines()))


def pixel_tables(panels: Sequence[tuple[View, str, NDArray[Any]]]) -> list[Table]:
    """A row for each drawn pixel, and a column for each panel under the heading given with it."""
    tables: dict[object, dict[str, NDArray[Any] | str]] = {}
    for view, heading, values in panels:
        if view.grid not in tables:
            rows, columns = np.meshgrid(view.rows, view.columns, indexing="ij")
            place = {"row": rows.ravel(), "column": columns.ravel()}
            tables[view.grid] = {"region": view.region.name, **place}
        table, unique, copy = tables[view.grid], heading, 1
        while unique in table:
            copy += 1
            unique = f"{heading} ({copy})"
        table[unique] = values.ravel()
    return list(tables.values())
