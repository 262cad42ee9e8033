"""A run's map as the daemon and each subscriber hold it: codes, and tables that label them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.palette import NOT_SCANNED, REJECTED
from kayser.protocol.messages import Cluster, MapUpdate, Preview, State, Status, TileCodes


@dataclass(frozen=True, eq=False, repr=False)
class LiveMap:
    """The whole map of a run at one moment. It never changes; an update makes a new one."""

    run: str  # the run folder
    status: Status
    legend: tuple[Cluster, ...] = ()
    tiles: Mapping[int, TileCodes] = field(default_factory=dict)
    lookups: Mapping[int, bytes] = field(default_factory=dict)
    preview: Preview | None = None

    @property
    def final(self) -> bool:
        """Whether this is the final pass's map. Any other is provisional."""
        return self.status.state is State.FINISHED

    @cached_property
    def labels(self) -> NDArray[np.int16]:
        """Rows × columns: 0 … K − 1, −1 rejected, −2 not scanned."""
        return self.reduced(1)

    def reduced(self, step: int) -> NDArray[np.int16]:
        """``labels[::step, ::step]``, without making the whole map."""
        shape = (-(-self.status.rows // step), -(-self.status.columns // step))
        labels = np.full(shape, NOT_SCANNED, np.int16)
        for number, tile in self.tiles.items():
            if (lookup := self.lookups.get(number)) is None:
                continue
            window, table = tile.window, np.full(256, REJECTED, np.int16)
            table[: len(lookup)] = np.frombuffer(lookup, np.int8)
            codes = np.frombuffer(tile.codes, np.uint8).reshape(window.rows, window.columns)
            codes = codes[-window.top % step :: step, -window.left % step :: step]
            area = labels[-(-window.top // step) :, -(-window.left // step) :]
            area = area[: codes.shape[0], : codes.shape[1]]
            area[:] = table[codes[: area.shape[0], : area.shape[1]]]
        return labels

    def as_update(self) -> MapUpdate:
        tiles, lookups = tuple(self.tiles.values()), dict(self.lookups)
        return MapUpdate(self.run, True, self.status, self.legend, (), tiles, lookups, self.preview)

    def __repr__(self) -> str:
        status = self.status
        return f"<LiveMap {status.name!r}: {status.state}, {status.tiles_mapped} tiles mapped>"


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
    legend = old.legend if update.legend is None else update.legend
    status, preview = update.status or old.status, update.preview or old.preview
    if status.state is not State.SCANNING or any(
        preview and t.window == preview.window for t in update.tiles
    ):
        preview = None
    maps[update.run] = LiveMap(update.run, status, legend, tiles, lookups, preview)
    return maps[update.run]
