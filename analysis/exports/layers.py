"""Maps as exports see them: named, with a legend, and read a rectangle at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser import palette
from kayser.analysis.reasons import Reason

Grid = Callable[[slice, slice], NDArray[Any]]  # from rows and columns to their values

BLOCK_BYTES = 1 << 23


class Category(msgspec.Struct, frozen=True):
    value: int
    name: str
    colour: str  # as #rrggbb


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    read: Grid
    legend: tuple[Category, ...] = ()  # present exactly when the values are labels
    unit: str = ""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("<i2" if self.legend else "<f4")

    @property
    def is_of_reasons(self) -> bool:
        return self.legend == _REASONS


_NO_LABEL = (
    Category(palette.NOT_SCANNED, "Not scanned", palette.NOT_SCANNED_COLOUR),
    Category(palette.REJECTED, "Rejected", palette.REJECTED_COLOUR),
)
_UNKNOWN = Category(palette.UNKNOWN, "Unknown", palette.UNKNOWN_COLOUR)
_MAPS_OF_REASONS = ("reasons", "class-reasons")
_REASONS = tuple(
    Category(int(reason), reason.key, palette.cluster_colour(index) if reason else "#ffffff")
    for index, reason in enumerate(Reason, -1)
)


def stored_layers(group: Any) -> dict[str, Layer]:
    """Every map in a group of ``maps.h5``. The first is the one that says most."""
    layers = []

    def add(name: str, key: str, *legend: Category, plane: tuple[int, ...] = ()) -> None:
        if key in group:
            unit = group[key].attrs.get("unit", "")
            layers.append(Layer(name, partial(_read, group[key], plane), legend, unit))

    if "classes" in group:
        named = group["classes"].attrs
        add("classes", "classes", _UNKNOWN, *_NO_LABEL, *_legend(named["names"], named["colours"]))
    colours = group["labels"].attrs["colours"]
    names = [f"Cluster {label}" for label in range(len(colours))]
    add("clusters", "labels", *_NO_LABEL, *_legend(names, colours))
    add("confidence", "confidence")
    add("score", "scores")
    for label in range(len(colours)):
        add(f"membership-{label}", "memberships", plane=(label,))
    for name in _MAPS_OF_REASONS:
        add(name, name.replace("-", "_"), *_REASONS)
    for name in group.get("bands", ()):
        add(f"band-{name}" if name in _MAPS_OF_REASONS else name, f"bands/{name}")
    return {layer.name: layer for layer in layers}


def common_dtype(layers: Sequence[Layer]) -> np.dtype[Any]:
    """For a format whose planes are all of one type."""
    return np.result_type(*(layer.dtype for layer in layers))


def row_spans(rows: int, row_bytes: int, multiple: int = 1) -> Iterator[slice]:
    """Runs of rows that are small enough to hold."""
    step = multiple * max(1, BLOCK_BYTES // (row_bytes * multiple))
    return (slice(top, min(top + step, rows)) for top in range(0, rows, step))


def _read(dataset: Any, plane: tuple[int, ...], rows: slice, columns: slice) -> NDArray[Any]:
    return np.asarray(dataset[*plane, rows, columns])


def _legend(names: Sequence[str], colours: Sequence[str]) -> Iterator[Category]:
    return map(Category, range(len(names)), names, colours)
