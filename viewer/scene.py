"""What the gateway knows of its daemon, and the parts of it that a page is told."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import State
from kayser.protocol.service import Alert, ServiceStatus
from kayser.viewer.squares import Painter


@dataclass(frozen=True)
class Sight:
    maps: Mapping[str, LiveMap] = field(default_factory=dict)
    alerts: tuple[Alert, ...] = ()
    service: ServiceStatus | None = None
    connected: bool = False
    may_control: bool = False
    trouble: str = ""


@dataclass(frozen=True)
class Drawing:
    """A run's map as of the last change to its pixels."""

    live: LiveMap
    revision: int

    @cached_property
    def painter(self) -> Painter:
        return Painter(self.live)

    def shows(self, live: LiveMap) -> bool:
        def outline(m: LiveMap) -> object:
            classes = m.class_summary and m.class_summary.names
            return m.status.rows, m.status.columns, m.final, m.legend, classes

        old = self.live
        same = old.tiles is live.tiles and old.lookups is live.lookups and old.layers is live.layers
        return same and outline(old) == outline(live)


class Scene:
    """Only the event loop's thread may use it."""

    def __init__(self, watch_only: bool) -> None:
        self._watch_only = watch_only
        self._sight = Sight()
        self._changed = asyncio.Event()
        self.revision = 0
        self.drawings: dict[str, Drawing] = {}

    def update(self, **news: Any) -> None:
        if (sight := replace(self._sight, **news)) == self._sight:
            return
        self._sight, self.revision = sight, self.revision + 1
        self.drawings = {
            run: old
            if (old := self.drawings.get(run)) and old.shows(live)
            else Drawing(live, self.revision)
            for run, live in sight.maps.items()
        }
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed(self, limit_s: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), limit_s)

    def parts(self, pinned: str) -> dict[str, object]:
        """By their names in the page's store. The run is the `pinned` one, or else the newest."""
        sight, maps = self._sight, list(self._sight.maps.values())
        scanning = [live for live in maps if live.status.state is State.SCANNING]
        live = sight.maps.get(pinned) or next(reversed(scanning or maps), None)
        return {
            "connected": sight.connected,
            "trouble": sight.trouble,
            "mayControl": sight.may_control and not self._watch_only,
            "service": sight.service,
            "alerts": sight.alerts,
            "runs": [{"run": each.run, "name": each.status.name} for each in maps],
            "run": live and live.run,
            "status": live and live.status,
            "legend": live.legend if live else (),
            "classes": live and live.class_summary,
            "layerUnits": self.drawings[live.run].live.layer_units if live else {},
            "layout": live and live.layout,
            "activity": live and live.activity,
            "preview": live and live.preview,
            "taught": live and live.taught,
            "coarse": bool(live and live.coarse),
            "drawn": self.drawings[live.run].revision if live else 0,
        }
