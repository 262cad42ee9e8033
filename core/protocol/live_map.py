"""A run's map as the daemon and each subscriber hold it: codes, and tables that label them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.image import MAX_REGION_PIXELS
from kayser.palette import MAX_CLUSTERS, NOT_SCANNED, REJECTED
from kayser.protocol.layers import CLASSES, class_table, layer_table
from kayser.protocol.messages import (
    Activity,
    Classes,
    Cluster,
    Layer,
    Layout,
    MapUpdate,
    Preview,
    State,
    Status,
    TileCodes,
)
from kayser.tile import Window


@dataclass(frozen=True, eq=False, repr=False)
class LiveMap:
    """The whole map of a run at one moment. It never changes; an update makes a new one."""

    run: str  # the run folder
    status: Status
    legend: tuple[Cluster, ...] = ()
    tiles: Mapping[int, TileCodes] = field(default_factory=dict)
    lookups: Mapping[int, bytes] = field(default_factory=dict)
    layers: Mapping[int, dict[str, Layer]] = field(default_factory=dict)
    preview: Preview | None = None
    class_summary: Classes | None = None  # only with a classifier
    layout: Layout | None = None  # this and the next only where Kayser drives the instrument
    activity: Activity | None = None
    taught: str = ""  # another whenever somebody has taught
    coarse: bool = False  # a first picture, in blocks of pixels, with no layer but the classes

    @property
    def final(self) -> bool:
        """Whether this is the final pass's map. Any other is provisional."""
        return self.status.state is State.FINISHED

    @cached_property
    def labels(self) -> NDArray[np.int16]:
        """Rows × columns: 0 … K − 1, −1 rejected, −2 not scanned."""
        return self.reduced(1)

    @cached_property
    def classes(self) -> NDArray[np.int16] | None:
        """A classifier's map: 0 … K − 1, −1 rejected, −2 not scanned, −3 unknown."""
        return self.reduced_classes(1)

    @cached_property
    def layer_units(self) -> dict[str, str]:
        """The names of the maps of numbers, with their units. One with none has fixed limits."""
        stale = {f"membership-{label}" for label in range(len(self.legend), MAX_CLUSTERS)}
        found = {n: layer.unit for layers in self.layers.values() for n, layer in layers.items()}
        return {name: unit for name, unit in found.items() if name not in stale and name != CLASSES}

    def reduced(self, step: int) -> NDArray[np.int16]:
        """``labels[::step, ::step]``, without making the whole map."""
        labels = self._blank(step, np.int16(NOT_SCANNED))
        for number, tile in self.tiles.items():
            if (lookup := self.lookups.get(number)) is not None:
                table = np.full(256, REJECTED, np.int16)
                table[: len(lookup)] = np.frombuffer(lookup, np.int8)
                _paint(labels, step, tile.window, tile.codes, table)
        return labels

    def reduced_classes(self, step: int) -> NDArray[np.int16] | None:
        """``classes[::step, ::step]``, without making the whole map."""
        if self.class_summary is None:
            return None
        classes = self._blank(step, np.int16(NOT_SCANNED))
        table = class_table(len(self.class_summary.names))
        for number, tile in self.tiles.items():
            if layer := self.layers.get(number, {}).get(CLASSES):
                _paint(classes, step, tile.window, layer.values, table)
        return classes

    def layer(self, name: str, step: int = 1) -> NDArray[np.float32]:
        """A map that `layer_units` names, to 1 part in 254 of each tile's range; else NaN."""
        values = self._blank(step, np.float32("nan"))
        for number, tile in self.tiles.items():
            if (layer := self.layers.get(number, {}).get(name)) and layer.limits:
                _paint(
                    values,
                    step,
                    tile.window,
                    tile.codes if layer.by_code else layer.values,
                    layer_table(layer),
                )
        return values

    def as_update(self) -> MapUpdate:
        tiles, lookups = tuple(self.tiles.values()), dict(self.lookups)
        return MapUpdate(
            self.run,
            True,
            self.status,
            self.legend,
            (),
            tiles,
            lookups,
            dict(self.layers),
            self.preview,
            self.class_summary,
            self.layout,
            self.activity,
            self.taught,
        )

    def _blank(self, step: int, fill: np.generic) -> NDArray[Any]:
        return np.full((-(-self.status.rows // step), -(-self.status.columns // step)), fill)

    def __repr__(self) -> str:
        status = self.status
        return f"<LiveMap {status.name!r}: {status.state}, {status.tiles_mapped} tiles mapped>"


def strided(
    reduced: NDArray[Any], step: int, window: Window, values: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A window's part of a map reduced by ``[::step, ::step]``, and its values that go there."""
    values = values[-window.top % step :: step, -window.left % step :: step]
    area = reduced[-(-window.top // step) :, -(-window.left // step) :]
    area = area[: values.shape[0], : values.shape[1]]
    return area, values[: area.shape[0], : area.shape[1]]


def _paint(
    whole: NDArray[Any], step: int, window: Window, content: bytes, table: NDArray[Any]
) -> None:
    codes = np.frombuffer(content, np.uint8).reshape(window.shape)
    area, codes = strided(whole, step, window, codes)
    area[:] = table[codes]


def apply_update(maps: dict[str, LiveMap], update: MapUpdate) -> LiveMap | None:
    """Bring `maps` up to date, and return the run's new map unless it is gone."""
    if update.reset:
        maps.pop(update.run, None)
    if (old := maps.get(update.run)) is None:
        if update.status is None:
            return None
        old = LiveMap(update.run, update.status)
    tiles, lookups = old.tiles, old.lookups
    if update.tiles or update.lookups or update.removed:
        tiles = {**tiles, **{tile.tile: tile for tile in update.tiles}}
        lookups = {**lookups, **update.lookups}
        for number in update.removed:
            tiles.pop(number, None)
            lookups.pop(number, None)
    layers = old.layers
    if update.layers or (layers and (update.tiles or update.removed)):
        renewed = {*update.removed, *(tile.tile for tile in update.tiles)}
        layers = {number: held for number, held in layers.items() if number not in renewed}
        for number, new in update.layers.items():
            layers[number] = layers.get(number, {}) | new
    legend = old.legend if update.legend is None else update.legend
    status, preview = update.status or old.status, update.preview or old.preview
    if status.state is not State.SCANNING or any(
        preview and t.window == preview.window for t in update.tiles
    ):
        preview = None
    maps[update.run] = LiveMap(
        update.run,
        status,
        legend,
        tiles,
        lookups,
        layers,
        preview,
        update.classes or old.class_summary,
        update.layout or old.layout,
        update.activity or old.activity,
        update.taught or old.taught,
    )
    return maps[update.run]


def require_drawable(live: LiveMap, update: MapUpdate) -> None:
    """Raises a `ValueError` for what an update has spoilt, which would else show far from here."""
    rows, columns = live.status.rows, live.status.columns
    if not all(0 <= size <= MAX_REGION_PIXELS for size in (rows, columns, rows * columns)):
        raise ValueError(f"no map has {rows} × {columns} pixels")
    if live.class_summary and len(live.class_summary.names) > 255:
        raise ValueError("a map has more classes than a byte can tell apart")
    if max(map(len, update.lookups.values()), default=0) > 256:
        raise ValueError("a table has more entries than there are codes")
    for number in {*update.layers, *(tile.tile for tile in update.tiles)}:
        if (tile := live.tiles.get(number)) and not _fits(tile, update.layers.get(number, {})):
            raise ValueError(f"the bytes of tile {number} do not fit its place")


def _fits(tile: TileCodes, layers: Mapping[str, Layer]) -> bool:
    window = tile.window
    fits = min(window.top, window.left) >= 0 and min(window.shape) > 0
    for name, layer in layers.items():
        if layer.by_code and name != CLASSES:
            fits &= len(layer.values) <= 256
        elif layer.values or layer.limits or name == CLASSES:
            fits &= len(layer.values) == window.pixels
    return fits and len(tile.codes) == window.pixels
