"""Layers that the daemon works out on request. They are fetched tile by tile, and kept a while."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.errors import KayserError
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import Layer, TileCodes
from kayser.protocol.questions import MAX_TILES_ASKED, AskLayer, Layers
from kayser.viewer.squares import LayerSource, counts_of

KEPT_BYTES = 256 << 20
_ALWAYS_KEPT, _MOST_KEPT = 2, 16  # layers; two pages with one each must not evict each other's
_PATIENCE_S = 0.25  # after which the page is given what there is


@dataclass(frozen=True)
class _Answered:
    of: TileCodes
    final: bool
    rejected: bytes  # as `_rejected` gave it
    layer: Layer
    counts: NDArray[np.intp] | None  # of each reason


@dataclass
class AskedLayer:
    answers: dict[int, _Answered] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    fetching: asyncio.Task[None] | None = None
    failure: str = ""

    def missing(self, live: LiveMap) -> set[int]:
        return {
            number
            for number, tile in live.tiles.items()
            if not (held := self.answers.get(number))
            or (held.of, held.final) != (tile, live.final)
            or (held.counts is not None and held.rejected != _rejected(live, number))
        }

    def usable(self, live: LiveMap) -> dict[int, Layer]:
        """An outdated tile stands until its successor comes, if it still fits."""
        return {
            number: held.layer
            for number, held in self.answers.items()
            if (tile := live.tiles.get(number))
            and (held.of == tile if held.layer.by_code else held.of.window == tile.window)
        }

    def pixels(self, live: LiveMap) -> dict[int, int]:
        """Of each reason."""
        counts = (held.counts for n, held in self.answers.items() if n in live.tiles)
        total = sum((each for each in counts if each is not None), np.zeros(256, np.intp))
        return {byte: count for byte, count in enumerate(total.tolist()) if count}

    @property
    def size_bytes(self) -> int:
        return sum(len(held.layer.values) for held in self.answers.values())


def _rejected(live: LiveMap, tile: int) -> bytes:
    """Which of its codes. A scan changes its mind as it learns, and that outdates the reasons."""
    return (np.frombuffer(live.lookups.get(tile, b""), np.int8) < 0).tobytes()


class AskedLayers:
    def __init__(self, ask: Callable[[AskLayer], Awaitable[Any]]) -> None:
        self._ask = ask
        self._layers: dict[tuple[str, LayerSource], AskedLayer] = {}  # the last used is last

    async def get(self, live: LiveMap, source: LayerSource, first: Iterable[int]) -> AskedLayer:
        """The layer as it stands after a moment's fetching, which starts with the tiles `first`."""
        key = live.run, source
        layer = self._layers.pop(key, AskedLayer())
        self._layers[key] = layer
        if not layer.fetching and not layer.failure and (missing := layer.missing(live)):
            wanted = [n for n in dict.fromkeys([*first, *live.tiles]) if n in missing]
            fetch = self._fetch(layer, live, source, wanted[:MAX_TILES_ASKED])
            layer.fetching = asyncio.create_task(fetch)
        if layer.fetching:
            await asyncio.wait([layer.fetching], timeout=_PATIENCE_S)
        if failure := layer.failure:
            layer.failure = ""
            raise KayserError(failure)
        return layer

    async def _fetch(
        self, layer: AskedLayer, live: LiveMap, source: LayerSource, tiles: list[int]
    ) -> None:
        assert source.kind in ("leaves", "reasons", "band")
        question = AskLayer(
            run=live.run,
            kind=source.kind,
            tiles=tiles,
            tree=source.tree,
            band_cm1=source.band_cm1,
            over_cm1=source.over_cm1,
        )
        try:
            reply: Layers = await self._ask(question)
        except KayserError as error:
            layer.failure = str(error)
            return
        finally:
            layer.fetching = None
        layer.names |= reply.names
        for number in reply.tiles.keys() & live.tiles.keys():
            tile, answer = live.tiles[number], reply.tiles[number]
            counts = counts_of(answer, tile.codes) if source.kind == "reasons" else None
            layer.answers[number] = _Answered(
                tile, live.final, _rejected(live, number), answer, counts
            )
        self._evict()

    def _evict(self) -> None:
        while len(self._layers) > _ALWAYS_KEPT and (
            len(self._layers) > _MOST_KEPT
            or sum(layer.size_bytes for layer in self._layers.values()) > KEPT_BYTES
        ):
            del self._layers[next(iter(self._layers))]
