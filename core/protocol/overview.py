"""Maps cut down to a first picture: every few pixels of the labels and classes, and no layers."""

from collections.abc import Callable, Collection

import msgspec
import numpy as np

from kayser.protocol.layers import CLASSES
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import MapUpdate, Overview, TileCodes
from kayser.tile import Window

_BUDGET_BYTES = 1_000_000
_STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 64, 128, 256)


def overview_of(maps: Collection[LiveMap]) -> Overview:
    windows = [
        tile.window
        for live in maps
        for tile in [*live.tiles.values()] * (1 + bool(live.class_summary))
    ]
    rows, columns = np.array([window.shape for window in windows], int).reshape(-1, 2).T
    fitting = (s for s in _STEPS if -(-rows // s) @ -(-columns // s) <= _BUDGET_BYTES)
    step = next(fitting, _STEPS[-1])

    def thinned(content: bytes, window: Window) -> bytes:
        return np.frombuffer(content, np.uint8).reshape(window.shape)[::step, ::step].tobytes()

    return Overview(step, [_resampled(live.as_update(), thinned) for live in maps])


def widened(overview: Overview) -> list[MapUpdate]:
    """At full size again, each pixel standing for those that were left out."""
    step = overview.step

    def repeated(content: bytes, window: Window) -> bytes:
        small = np.frombuffer(content, np.uint8).reshape(-(-window.rows // step), -1)
        return small.repeat(step, 1).repeat(step, 0)[: window.rows, : window.columns].tobytes()

    return [_resampled(update, repeated) for update in overview.maps]


def _resampled(update: MapUpdate, resample: Callable[[bytes, Window], bytes]) -> MapUpdate:
    replace = msgspec.structs.replace
    tiles = tuple(TileCodes(t.tile, t.window, resample(t.codes, t.window)) for t in update.tiles)
    layers = {
        tile.tile: {CLASSES: replace(layer, values=resample(layer.values, tile.window))}
        for tile in update.tiles
        if (layer := update.layers.get(tile.tile, {}).get(CLASSES))
    }
    return replace(update, tiles=tiles, layers=layers)
