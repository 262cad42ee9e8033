"""A layer of a map as squares of bytes, at any level of detail. The page gives each byte a colour.

A byte is a label, a leaf, a reason, or a level between two limits. Those above `TOP` are the
negative labels, as bytes, and `PENDING`.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from kayser.palette import NOT_SCANNED, REJECTED, UNKNOWN
from kayser.protocol.layers import CLASSES, CONFIDENCE, SCORE, class_table, layer_table
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import Layer
from kayser.tile import Window

SIDE = 256
TOP, PENDING = 250, 252
NONE_BYTE, NOT_SCANNED_BYTE, UNKNOWN_BYTE = REJECTED % 256, NOT_SCANNED % 256, UNKNOWN % 256

_USUAL_PERCENTILES = (1, 99)
_SAMPLED_PIXELS = 100_000

Bytes = NDArray[np.uint8]
Limits = tuple[float, float]
_Count = Annotated[int, Meta(ge=0, le=1 << 20)]
_Cut = Callable[[bytes], Bytes]  # from a value for each of a tile's pixels, to those in a square


class LayerSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which layer. The first three kinds come with the map, and the others are asked for."""

    kind: Literal["clusters", "classes", "numbers", "leaves", "reasons", "band"]
    name: str = ""  # of a layer of numbers
    tree: str = ""  # this and the rest as in `AskLayer`
    band_cm1: Limits | None = None
    over_cm1: Limits | None = None


class Square(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """``map[::step, ::step]`` is cut into squares of `SIDE`, counted from the top left."""

    step: Annotated[int, Meta(ge=1, le=1 << 20)]
    row: _Count
    column: _Count
    tag: str = ""  # of the bytes that the page holds for it


class Painter:
    """Of one map. `asked` holds what has come of a layer that is asked for, by tile."""

    def __init__(self, live: LiveMap) -> None:
        self._live = live
        self._numbers = np.array(list(live.tiles), np.int64)
        windows = [tile.window for tile in live.tiles.values()]
        self._edges = np.array([(w.top, w.left, w.bottom, w.right) for w in windows]).reshape(-1, 4)
        self._usual: dict[str, Limits | None] = {}

    def tiles_in(self, square: Square) -> list[int]:
        area, (tops, lefts, bottoms, rights) = self._area(square), self._edges.T
        down = (tops < area.bottom) & (bottoms > area.top)
        found: list[int] = self._numbers[
            down & (lefts < area.right) & (rights > area.left)
        ].tolist()
        return found

    def paint(
        self, square: Square, source: LayerSource, asked: Mapping[int, Layer], limits: Limits | None
    ) -> Bytes:
        area, step = self._area(square), square.step
        picture = np.full([-(-side // step) for side in area.shape], NOT_SCANNED_BYTE, np.uint8)
        for number in self.tiles_in(square):
            window = self._live.tiles[number].window
            rows = _overlap(area.top, area.bottom, window.top, window.bottom, step)
            columns = _overlap(area.left, area.right, window.left, window.right, step)
            cut = partial(_cut, window, (rows[1], columns[1]))
            picture[rows[0], columns[0]] = self._tile(
                number, cut, source, asked.get(number), limits
            )
        return picture

    def usual_limits(self, source: LayerSource, asked: Mapping[int, Layer]) -> Limits | None:
        """The fixed limits of a layer with no unit; else round ones about nearly all its values."""
        if source.kind == "band":
            return self._limits_of(asked)
        if source.kind != "numbers":
            return None
        if source.name not in self._usual:
            held = self._live.layers.items()
            layers = {n: named[source.name] for n, named in held if source.name in named}
            fixed = (layer.limits for layer in layers.values() if layer.limits and not layer.unit)
            self._usual[source.name] = next(fixed, None) or self._limits_of(layers)
        return self._usual[source.name]

    def _limits_of(self, layers: Mapping[int, Layer]) -> Limits | None:
        tiles = [(self._live.tiles[n], held) for n, held in layers.items() if n in self._live.tiles]
        every = sum(tile.window.pixels for tile, _ in tiles) // _SAMPLED_PIXELS | 1
        samples = [
            layer_table(layer)[np.frombuffer(content, np.uint8)[::every]]
            for tile, layer in tiles
            if (content := tile.codes if layer.by_code else layer.values)
        ]
        values = np.concatenate([np.empty(0), *samples])
        if not (values := values[np.isfinite(values)]).size:
            return None
        return round_limits(*np.percentile(values, _USUAL_PERCENTILES).tolist())

    def _area(self, square: Square) -> Window:
        size, status = SIDE * square.step, self._live.status
        top, left = square.row * size, square.column * size
        rows, columns = min(size, status.rows - top), min(size, status.columns - left)
        return Window(top, left, max(rows, 0), max(columns, 0))

    def _tile(
        self,
        number: int,
        cut: _Cut,
        source: LayerSource,
        asked: Layer | None,
        limits: Limits | None,
    ) -> Bytes | int:
        live = self._live
        held, codes = live.layers.get(number, {}), cut(live.tiles[number].codes)
        labels: Bytes | int = NOT_SCANNED_BYTE
        if live.class_summary and (source.kind == "classes" or source.name in (CONFIDENCE, SCORE)):
            if CLASSES in held:
                table = class_table(len(live.class_summary.names)).astype(np.uint8)
                labels = table[cut(held[CLASSES].values)]
        elif (lookup := live.lookups.get(number)) is not None:
            labels = _padded(lookup)[codes]
        if source.kind in ("clusters", "classes"):
            return labels

        if (layer := held.get(source.name) if source.kind == "numbers" else asked) is None:
            return np.where(np.equal(labels, NOT_SCANNED_BYTE), labels, PENDING).astype(np.uint8)
        shown = np.full(codes.shape, NONE_BYTE, np.uint8)
        if layer.values:
            table = _levels(layer, limits) if source.kind in ("numbers", "band") else _own(layer)
            shown = table[codes if layer.by_code else cut(layer.values)]
        explained = np.greater(labels, TOP) & (shown == NONE_BYTE)
        return np.where(explained, labels, shown).astype(np.uint8)


def round_limits(low: float, high: float) -> Limits:
    """Widened to round numbers, which a further tile seldom moves. So its neighbours stay put."""
    span = (high - low) or abs(low) or 1.0
    decade = 10.0 ** math.floor(math.log10(span / 10))
    unit = decade * max(
        factor for factor in (1, 2, 5) if factor == 1 or factor * decade <= span / 10
    )
    first, last = math.floor(low / unit), math.ceil(high / unit)
    return float(f"{first * unit:.12g}"), float(f"{max(last, first + 1) * unit:.12g}")


def counts_of(layer: Layer, codes: bytes) -> NDArray[np.intp]:
    """How many of a tile's pixels have each byte."""
    own = np.frombuffer(codes if layer.by_code else layer.values, np.uint8)
    return np.bincount(_own(layer)[own], minlength=256)


def _overlap(
    start: int, stop: int, tile_start: int, tile_stop: int, step: int
) -> tuple[slice, slice]:
    """Along one axis: a square's samples that lie in a tile, and the same among its pixels."""
    first = -(-max(tile_start - start, 0) // step)
    end = -(-(min(stop, tile_stop) - start) // step)
    offset = start - tile_start
    return slice(first, end), slice(offset + first * step, offset + end * step, step)


def _cut(window: Window, part: tuple[slice, slice], content: bytes) -> Bytes:
    return np.frombuffer(content, np.uint8).reshape(window.shape)[part]


def _padded(table: bytes) -> Bytes:
    return np.frombuffer(table.ljust(256, bytes([NONE_BYTE])), np.uint8)


def _own(layer: Layer) -> Bytes:
    return _padded(layer.values) if layer.by_code else np.arange(256, dtype=np.uint8)


def _levels(layer: Layer, limits: Limits | None) -> Bytes:
    values, (low, high) = layer_table(layer).astype(np.float64), limits or (0, 1)
    with np.errstate(over="ignore"):
        levels = np.rint(np.clip((values - low) / ((high - low) or 1), 0, 1) * TOP)
    return np.where(np.isfinite(levels), levels, NONE_BYTE).astype(np.uint8)
