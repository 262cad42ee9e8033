"""Watching over a vendor's instrument, by its tiles: it can only be told of, never suspended.

What has been gauged and told is in the journals, so a restart repeats neither.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from kayser.analysis.gauges.tiles import TileGauges, Trend, gauge_tile
from kayser.daemon.watching.errands import Errands
from kayser.errors import KayserError
from kayser.files.runs.journal import Event, Reading, journal_of
from kayser.files.runs.tile_store import TileStore
from kayser.files.runs.writer import RunWriter

_RESERVE_BYTES = 1e9
_COMING_AGAIN = "Tiles are coming again."


class RunEvent(Event, frozen=True, tag="event"):
    """As a watch passes it on."""

    run: str = ""  # the folder whose journal has it


class Teller:
    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self._on_event = on_event

    def __call__(self, folder: Path, event: Event) -> None:
        with suppress(KayserError, OSError):  # a full disk must not silence its own alert
            journal_of(folder).add(event)
        self._on_event(
            RunEvent(time=event.time, text=event.text, alert=event.alert, run=str(folder))
        )


@dataclass
class _Series:
    """The tiles of one mosaic, or of all the files of a set."""

    trend: Trend
    tiles: int
    disk_told: bool
    gauged: dict[Path, set[int | None]] = field(default_factory=dict)  # by run

    @classmethod
    def of(cls, folder: Path) -> Self:
        """As its journal left it."""
        journal, trend = journal_of(folder), Trend()
        for reading in (readings := journal.all(Reading)):
            trend.add(TileGauges(*(getattr(reading, name) for name in TileGauges._fields)))
        return cls(trend, len(readings), any(event.alert == "disk" for event in journal.all(Event)))


class Lookout:
    """Tiles are gauged on a thread of its own. A series is known by the folder of its journal."""

    def __init__(self, tell: Teller, notify: Callable[[str], None], stall_s: float) -> None:
        self.tell, self._stall_s = tell, stall_s
        self.errands = Errands("gauges", lambda run, why: notify(f"{run} is not gauged: {why}"))
        self._series: dict[Path, _Series] = {}
        self._awaited: dict[Path, tuple[float, str]] = {}  # since when, and how far it has come
        self._stalled: dict[Path, bool] = {}

    def gauge(self, run: RunWriter, series: Path) -> None:
        """Whichever of its tiles have no reading yet."""
        self.errands.start(run.path, lambda: self._gauge(run, series))

    def forget(self, run: Path) -> None:
        self.errands.start(run, lambda: self._forget(run))

    def arrived(self, series: Path) -> None:
        self._awaited.pop(series, None)
        if self._is_stalled(series):
            self._stalled[series] = False
            self.tell(series, Event(text=_COMING_AGAIN))

    def expect(self, series: Path, progress: str | None) -> None:
        """More tiles, after so much `progress`; or with None, no more."""
        since_s, _ = self._awaited.pop(series, (time.monotonic(), ""))
        if progress is not None:
            self._awaited[series] = since_s, progress

    def notice_stalls(self) -> None:
        for series, (since_s, progress) in list(self._awaited.items()):
            if time.monotonic() - since_s >= self._stall_s:
                del self._awaited[series]
                if not self._is_stalled(series):
                    self._stalled[series] = True
                    text = f"No tile has come for {self._stall_s:g} s, after {progress}."
                    self.tell(series, Event(text=f"{text} Check the instrument.", alert="stalled"))

    def _is_stalled(self, series: Path) -> bool:
        if series not in self._stalled:
            self._stalled[series] = False
            with suppress(KayserError, OSError):
                for event in journal_of(series).all(Event):
                    if event.alert == "stalled" or event.text == _COMING_AGAIN:
                        self._stalled[series] = bool(event.alert)
        return self._stalled[series]

    def _forget(self, run: Path) -> None:
        self._series.pop(run, None)

    def _gauge(self, run: RunWriter, folder: Path) -> None:
        with run.mutex:
            region, headers = run.region, {tile: run.headers[tile] for tile in run.usable_tiles()}
        if region is None or not region.wavenumber:
            return
        journal, store = journal_of(run.path), TileStore(run.path)
        series = self._series[folder] = self._series.get(folder) or _Series.of(folder)
        if run.path not in series.gauged:
            series.gauged[run.path] = {reading.tile for reading in journal.all(Reading)}
        for tile in [tile for tile in headers if tile not in series.gauged[run.path]]:
            series.gauged[run.path].add(tile)
            if (vendor := headers[tile].vendor) and not series.disk_told:
                to_come = (region.planned_tiles or 0) - len(headers)
                needs = {Path(vendor.cube.path).parent: to_come * vendor.cube.stamp.size}
                series.disk_told = self._check_disks(folder, needs | {run.path: 0})
            try:
                gauges = gauge_tile(store.piece(tile, headers[tile], region), region)
            except (KayserError, OSError):
                continue  # the analysis names a tile that cannot be read
            for kind, text in series.trend.add(gauges):
                self.tell(folder, Event(text=f"Tile {tile} of {region.name}: {text}", alert=kind))
            reading = partial(Reading, good=not series.trend.faulty, **gauges._asdict())
            journal.add(reading(tile=tile))
            series.tiles += 1
            if folder != run.path:  # a set numbers its tiles through
                journal_of(folder).add(reading(tile=series.tiles))

    def _check_disks(self, series: Path, needed_bytes: dict[Path, int]) -> bool:
        """Whether one is filling."""
        for place, needed in needed_bytes.items():
            with suppress(OSError):
                if (free := shutil.disk_usage(place).free) < max(needed, 0) + _RESERVE_BYTES:
                    text = f"The disk of {place} has only {free / 1e9:.1f} GB free"
                    text += f", and tiles to come need {needed / 1e9:.1f} GB" * (needed > 1e8)
                    self.tell(series, Event(text=f"{text}. Make room on it.", alert="disk"))
                    return True
        return False
