"""Outlines drawn in QuPath, from GeoJSON to labelled pixels.

x runs along a row and y down a column, from the top-left corner of the top-left pixel. A pixel
belongs to a shape when its centre does.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.errors import FormatError, TrainingError

SUFFIXES = (".geojson", ".json")
MAX_BYTES = 1 << 27
MAX_CROSSINGS = 1 << 24  # of one shape's outline with rows of pixels

_OVERHANG = 0.1  # of the image's side, which a loosely drawn outline may pass it by
_NESTED = 0.9  # of a shape's pixels, which must lie in another for it to count as inside


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    rings: Sequence[NDArray[np.float64]]  # the outline and then its holes, each points × (x, y)

    @cached_property
    def area(self) -> float:
        twice = [abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) for x, y in (r.T for r in self.rings)]
        return float(twice[0] - sum(twice[1:])) / 2


@dataclass(frozen=True, eq=False)
class Patch:
    window: tuple[slice, slice]
    inside: NDArray[np.bool_]

    def share_within(self, other: "Patch") -> float:
        rows, columns = np.nonzero(self.inside)
        rows += self.window[0].start - other.window[0].start
        columns += self.window[1].start - other.window[1].start
        height, width = other.inside.shape
        near = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.count_nonzero(other.inside[rows[near], columns[near]]) / len(rows)


def read_shapes(path: Path) -> list[Shape]:
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(
            f"{path} is over the limit of {MAX_BYTES:,} bytes for GeoJSON. Export only the "
            "annotations, without cells and measurements."
        )
    return parse_shapes(path.read_bytes(), str(path))


def parse_shapes(content: bytes, source: str) -> list[Shape]:
    """The classified areas. Points and lines have none, and QuPath ignores a class ending in *."""
    try:
        shapes = list(_shapes(json.loads(content)))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as e:
        where = f" at line {e.lineno}" if isinstance(e, json.JSONDecodeError) else ""
        raise FormatError(
            f"{source} is not valid GeoJSON{where}. Export the objects from QuPath again."
        ) from None
    if not shapes:
        raise TrainingError(
            f"{source} has no area with a class. Set the class of each annotation in QuPath, and "
            "export them again."
        )
    return shapes


def bounds(shapes: Sequence[Shape]) -> NDArray[np.float64]:
    """The least x and y, and the greatest."""
    points = np.concatenate([shape.rings[0] for shape in shapes])
    return np.array([points.min(axis=0), points.max(axis=0)])


def lie_within(shapes: Sequence[Shape], width: float, height: float) -> bool:
    (low, high), sides = bounds(shapes), np.array([width, height])
    return bool((np.maximum(-low, high - sides) <= _OVERHANG * sides + 1).all())


def require_within(shapes: Sequence[Shape], size: tuple[int, int], path: Path, image: str) -> None:
    if not lie_within(shapes, *size[::-1]):
        low, high = bounds(shapes)
        raise TrainingError(
            f"The shapes in {path} span x = {low[0]:g} to {high[0]:g} and y = {low[1]:g} to "
            f"{high[1]:g}, but {image} is {size[1]} pixels wide and {size[0]} high. They were "
            "drawn on another picture, which is not registered. Lay that picture over the map in "
            "`kayser view` and add them there, or draw them on one with the image's own pixels."
        )


def paint(
    shapes: Sequence[Shape],
    classes: Sequence[int],
    size: tuple[int, int],
    over: NDArray[np.int16] | None = None,
) -> NDArray[np.int16]:
    """Each pixel's class, or −1. Labels that they are painted `over` are changed in place.

    A shape inside a larger one wins. Where two classes only overlap, neither is believed.
    """
    patch_of = lru_cache(32)(lambda index: rasterise(shapes[index], size))
    labels = np.full(size, -1, np.int16) if over is None else over
    owners = np.full(size, -1, np.int32)
    for index in sorted(range(len(shapes)), key=lambda index: -shapes[index].area):
        patch, own = patch_of(index), classes[index]
        painted, beneath = labels[patch.window], owners[patch.window]
        for owner in np.unique(beneath[patch.inside]).tolist():
            shared = patch.inside & (beneath == owner)
            if owner < 0 or (
                shapes[index].area < _NESTED * shapes[owner].area
                and patch.share_within(patch_of(owner)) >= _NESTED
            ):
                painted[shared] = own
            else:
                painted[shared & (painted != own)] = -1
        beneath[patch.inside] = index
    return labels


def rasterise(shape: Shape, size: tuple[int, int]) -> Patch:
    """By the even-odd rule. A centre on a border goes to the shape right of it or below it."""
    starts = np.concatenate(shape.rings)
    ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in shape.rings])
    # Every edge runs downwards, so that two shapes round the border between them alike.
    rising = starts[:, 1:] > ends[:, 1:]
    (x0, y0), (x1, y1) = np.where(rising, ends, starts).T, np.where(rising, starts, ends).T
    top, bottom = _first_centre(y0, 0, size[0]), _first_centre(y1, 0, size[0])
    left, right = _first_centre(np.array([starts[:, 0].min(), starts[:, 0].max()]), 0, size[1])
    spans = bottom - top
    if spans.sum() > MAX_CROSSINGS:
        raise FormatError(f"A shape of class {shape.name!r} is too intricate. Simplify it.")
    edge = np.repeat(np.arange(len(spans)), spans)
    row = np.arange(len(edge)) + (top - (np.cumsum(spans) - spans))[edge]
    x = x0[edge] + (row + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    flips = np.zeros((bottom.max() - top.min(), right - left + 1), np.bool_)
    np.logical_xor.at(flips, (row - top.min(), _first_centre(x, left, right) - left), True)
    window = slice(top.min(), bottom.max()), slice(left, right)
    return Patch(window, np.logical_xor.accumulate(flips, axis=1)[:, :-1])


def _first_centre(at: NDArray[np.float64], lowest: int, highest: int) -> NDArray[np.intp]:
    """The first pixel whose centre is at or after each coordinate."""
    return np.clip(np.ceil(at - 0.5), lowest, highest).astype(np.intp)


def _shapes(node: Any) -> Iterator[Shape]:
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for feature in node if isinstance(node, list) else node["features"]:
            yield from _shapes(feature)
        return
    properties = node.get("properties") or {}
    name = _class_name(properties.get("classification") or {})
    if name and not name.endswith("*") and node["geometry"]:
        for rings in filter(None, _polygons(node["geometry"])):
            yield Shape(name, [_ring(points) for points in rings])
    yield from _shapes(properties.get("childObjects") or [])


def _class_name(classification: Any) -> str:
    """QuPath shows a derived class, saved as a list of names, as "Tumor: Positive"."""
    if isinstance(classification, str):
        return classification.strip()
    name = classification.get("name") or ": ".join(classification.get("names") or [])
    return "" if name == "Unclassified" else str(name).strip()


def _polygons(geometry: Any) -> list[Any]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in _polygons(part)]
    if kind in ("Point", "MultiPoint", "LineString", "MultiLineString"):
        return []
    return list(
        {"Polygon": [geometry["coordinates"]], "MultiPolygon": geometry["coordinates"]}[kind]
    )


def _ring(points: Any) -> NDArray[np.float64]:
    ring = np.array([(x, y) for x, y, *_ in points], np.float64)
    if ring.ndim != 2 or not (np.abs(ring) < 1e12).all():
        raise ValueError
    return ring
