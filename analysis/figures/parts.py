"""What all figures share: the request, the outcome, and the look."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure

from kayser.analysis.csv_text import Table
from kayser.analysis.figures.scales import GRID, INK
from kayser.analysis.preprocessing.taps import segment_edges
from kayser.axis import Axis

PAGE_WIDTH_IN = 7.0  # two columns of a journal

STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "grid.color": GRID,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a name is a $
    "savefig.bbox": "tight",
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "kayser",  # the same figure is the same file
}


@dataclass(frozen=True)
class Choices:
    """The options of `save_figure` that say what to draw."""

    cluster: int | None = None
    clusters: tuple[int, ...] | None = None
    band: str | None = None
    corrected: bool = False
    crop: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    tables: Sequence[Table]  # written one below the other
    notes: tuple[str, ...] = ()


def unbroken_runs(wavenumber: Axis) -> list[slice]:
    """The stretches of an axis between its gaps."""
    return [slice(first, last) for first, last in pairwise(segment_edges(wavenumber))]


def caption(text: str, characters: int = 70) -> str:
    """Users' text as at most two lines that any picture format can hold."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    lines = textwrap.wrap(printable, characters)
    return "\n".join(lines[:2]) + ("…" if len(lines) > 2 else "")
