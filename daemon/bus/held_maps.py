"""A daemon's maps, and when each part of them last changed.

A subscriber that joins or falls behind fetches only what it lacks, a page at a time, and nothing
is kept for it meanwhile. So any number can catch up at once, in little memory.
"""

import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, groupby
from typing import Literal, NamedTuple

import msgspec

from kayser.protocol.live_map import LiveMap, apply_update
from kayser.protocol.messages import PAGE_BYTES, Layer, MapUpdate, SnapshotRequest, TileCodes

_PART_BYTES = 64  # about what the fields around a part's content take


class _Part(NamedTuple):
    run: str
    kind: Literal["start", "removal", "content"]
    tile: int = 0
    layer: str | None = None  # None for the codes


class _Stamp(NamedTuple):
    serial: int
    sequence: int


class HeldMaps:
    def __init__(self) -> None:
        self.maps: dict[str, LiveMap] = {}
        self._stamps: dict[_Part, _Stamp] = {}  # in the order of their last change
        self._changed: dict[str, int] = {}
        self._serials = count(1)

    def apply(self, update: MapUpdate, sequence: int) -> None:
        run, parts = sys.intern(update.run), []  # or each part would keep a copy
        if update.reset or run not in self.maps:
            self._stamps = {part: at for part, at in self._stamps.items() if part.run != run}
            self._changed.pop(run, None)
            parts.append(_Part(run, "start"))
        if apply_update(self.maps, update) is None:
            return
        self._changed[run] = sequence
        parts += [_Part(run, "content", tile.tile) for tile in update.tiles]
        parts += [_Part(run, "removal", tile) for tile in update.removed]
        parts += [_Part(run, "content", t, n) for t, names in update.layers.items() for n in names]
        for part in parts:
            self._stamps.pop(part, None)
            self._stamps[part] = _Stamp(next(self._serials), sequence)

    def moment(self) -> "Moment":
        """A copy that later updates leave alone. It shares every tile with the original."""
        return Moment(dict(self.maps), self._stamps.copy(), dict(self._changed))


@dataclass(frozen=True)
class Moment:
    maps: dict[str, LiveMap]
    stamps: dict[_Part, _Stamp]
    changed: dict[str, int]

    def page(self, request: SnapshotRequest) -> tuple[list[MapUpdate], int]:
        """The updates, and where the next page starts; 0 if they bring a subscriber up to date."""
        parts, stamps = list(self.stamps), list(self.stamps.values())
        first = end = max(
            bisect_right(stamps, request.since, key=lambda stamp: stamp.sequence),
            bisect_right(stamps, request.more, key=lambda stamp: stamp.serial),
        )
        size = 0
        while end < len(parts) and size < PAGE_BYTES:
            size, end = size + self._size(parts[end]), end + 1
        updates = list(self._updates(parts[first:end]))
        if end < len(parts):
            return updates, stamps[end - 1].serial
        stale = [live for run, live in self.maps.items() if self.changed[run] > request.since]
        return [*updates, *map(_heading, stale)], 0

    def _updates(self, parts: list[_Part]) -> Iterator[MapUpdate]:
        for (run, kind), group in groupby(parts, lambda part: (part.run, part.kind)):
            if kind == "start":
                yield MapUpdate(run, reset=True, status=self.maps[run].status)
            elif kind == "removal":
                yield MapUpdate(run, removed=tuple(part.tile for part in group))
            else:
                tiles: list[TileCodes] = []
                layers: dict[int, dict[str, Layer]] = {}
                for part in group:
                    if isinstance(content := self._content(part), TileCodes):
                        tiles.append(content)
                    elif content and part.layer is not None:
                        layers.setdefault(part.tile, {})[part.layer] = content
                yield MapUpdate(run, tiles=tuple(tiles), layers=layers)

    def _content(self, part: _Part) -> TileCodes | Layer | None:
        """None if it has been dropped since."""
        live = self.maps[part.run]
        if part.layer is None:
            return live.tiles.get(part.tile)
        return live.layers.get(part.tile, {}).get(part.layer)

    def _size(self, part: _Part) -> int:
        if part.kind != "content" or (content := self._content(part)) is None:
            return _PART_BYTES
        pixels = content.codes if isinstance(content, TileCodes) else content.values
        return _PART_BYTES + len(pixels)


def _heading(live: LiveMap) -> MapUpdate:
    return msgspec.structs.replace(live.as_update(), reset=False, tiles=(), layers={})
