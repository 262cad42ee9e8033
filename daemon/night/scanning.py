"""Measuring the tiles that a run lacks. A tile counts once a good check has followed it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from datetime import timedelta

import numpy as np
from msgspec import structs

from kayser.analysis.gauges.place import TOO_PLAIN, same_place
from kayser.analysis.gauges.tiles import TileGauges, gauge_tile
from kayser.daemon.night.duty import Duty, Released
from kayser.daemon.night.supervisor import Supervisor
from kayser.daemon.scan.measuring import TileTaker
from kayser.drivers.planning.plan import Step
from kayser.errors import FormatError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Beam, Reading, journal_of
from kayser.files.runs.records import TileSetAside
from kayser.files.runs.tile_file import Role
from kayser.files.runs.writer import RunWriter
from kayser.image import Image
from kayser.tile import Window

_LEAST_TISSUE = 0.02  # of a tile, for it to tell one slide from another
_LEAST_BASELINE = -0.05  # absorbance; a tile that outshines its background had a dim one
_SAME_BASELINE = 0.02
_RECENT_TILES = 24
_MOST_COMPARED = 12  # tiles, or as many more as a point detector needs for these pixels:
_PIXELS_COMPARED = 800


def set_aside_unchecked(duty: Duty, run: RunWriter, why: str) -> None:
    """The tiles since the last good check."""
    if tiles := _unchecked(run):
        for tile in tiles:
            run.record(TileSetAside(tile, why, time=duty.host.clock.now()))
        duty.tell(f"{len(tiles)} tile(s) since the last good check were set aside.")


def lacking(run: RunWriter) -> int:
    """How many of its planned tiles a run is without."""
    return (run.region.planned_tiles or 0) - len(run.usable_tiles()) if run.region else 0


def is_measured(run: RunWriter) -> bool:
    """Whether it needs the instrument no more."""
    return run.region is not None and not lacking(run) and not _unchecked(run)


def _remaining(run: RunWriter, steps: Sequence[Step]) -> list[Step]:
    measured = {run.headers[tile].window for tile in run.usable_tiles()}
    return [step for step in steps if step.window not in measured]


def _unchecked(run: RunWriter) -> list[int]:
    beam = journal_of(run.path).last(Beam)
    return [tile for tile in run.usable_tiles() if tile > (beam.last_tile if beam else 0)]


class Scan:
    """One run, while the devices are open. `focus` is called before each step."""

    def __init__(
        self,
        duty: Duty,
        supervisor: Supervisor,
        run: RunWriter,
        taker: TileTaker,
        focus: Callable[[Step], None],
    ) -> None:
        self._duty, self._supervisor, self._run, self._taker = duty, supervisor, run, taker
        self._focus = focus
        self._clock, self._limits = duty.host.clock, duty.plan.supervision
        self._journal = journal_of(run.path)
        self._background: Future[int] | None = None
        self._background_s = self._checked_s = -np.inf
        self._doubted: dict[Window, TileGauges] = {}
        self._proven_background: int | None = None

    def take_over(self) -> None:
        """Settle the tiles that an interruption left unchecked."""
        beam, limit_s = self._journal.last(Beam), 3 * self._limits.check_every_s
        if not beam or abs(self._clock.now() - beam.time).total_seconds() > limit_s:
            # A fault may have come and gone meanwhile.
            set_aside_unchecked(self._duty, self._run, "could not be checked in time")
        gauged = {reading.tile for reading in self._journal.all(Reading) if reading.good}
        for tile in set(_unchecked(self._run)) - gauged:
            self._gauge(tile)
        self.check()

    def check(self) -> None:
        """Return with the instrument well, and every tile either vouched for or set aside."""
        if fault := self._supervisor.check():
            set_aside_unchecked(self._duty, self._run, f"was measured before a {fault.alert} fault")
            tiles_done = len(self._run.usable_tiles())
            self._duty.progress = replace(self._duty.progress, tiles_done=tiles_done)
            self._supervisor.recover(fault)
            self._background = None
        self._journal.add(self._supervisor.as_entry(self._run.last_tile))
        self._checked_s = self._clock.elapsed_s()

    def difference(self, steps: Sequence[Step], run: RunFolder) -> str | None:
        """Empty if a fresh look at a spot of `run` shows the same slide in the same place.

        It begins with the fullest recent tile, and adds neighbours until it can tell. None means
        that no tile holds tissue.
        """
        step_of, readings = {step.window: step for step in steps}, journal_of(run.path).all(Reading)
        windows = {t: w for t in run.usable_tiles() if (w := run.headers[t].window) in step_of}
        shares = {reading.tile: reading.tissue_share for reading in readings}
        tissue_pixels = {
            tile: (share or 0) * window.pixels
            for tile, window in windows.items()
            if (share := shares.get(tile)) is None or share >= _LEAST_TISSUE
        }
        if not tissue_pixels:
            return None
        fullest = windows[max(list(tissue_pixels)[-_RECENT_TILES:], key=tissue_pixels.__getitem__)]
        near = sorted(windows, key=lambda tile: _distance(windows[tile], fullest))
        again: list[int] = []
        pixels = np.cumsum([windows[tile].pixels for tile in near])
        for tile in near[: max(_MOST_COMPARED, int((pixels < _PIXELS_COMPARED).sum()))]:
            self._duty.checkpoint()
            self._duty.say("Checking that the slide has not moved")
            again.append(self._measure(step_of[windows[tile]], Role.CHECK))
            found = same_place(_together(run, near[: len(again)]), _together(self._run, again))
            if found != TOO_PLAIN:
                break
        return found

    def follow(self, steps: Sequence[Step]) -> None:
        """Until every step has a good tile, or has had all its attempts."""
        while todo := self._to_try(steps):
            spoiled, started_s, done = len(self._run.set_aside), self._clock.elapsed_s(), 0
            fields = sum(len(step.centres_um) for step in todo)
            for number, step in enumerate(todo, len(steps) - len(todo)):
                pace_s = (self._clock.elapsed_s() - started_s) / done if done else None
                self._report(number, len(steps), pace_s and pace_s * (fields - done))
                self._next(step)
                done += len(step.centres_um)
                if len(self._run.set_aside) > spoiled:  # go back, to keep a core's tiles together
                    break
            else:
                self.check()
        self._report(len(steps) - lacking(self._run), len(steps), 0)

    def _to_try(self, steps: Sequence[Step]) -> list[Step]:
        tries = Counter(self._run.headers[tile].window for tile in self._run.set_aside)
        return [s for s in _remaining(self._run, steps) if tries[s.window] < self._limits.attempts]

    def _next(self, step: Step) -> None:
        if not self._duty.running:
            self._duty.beat()
            self.check()
            raise Released
        self._await_disk(step)
        tile = self._measure(step, Role.SAMPLE)
        self._duty.tiles_taken += 1
        if not self._gauge(tile):
            self.check()

    def _measure(self, step: Step, role: Role) -> int:
        now_s = self._clock.elapsed_s()
        aged = now_s - self._background_s >= self._limits.background_age_s
        if now_s - self._checked_s >= (1 if aged else self._limits.check_every_s):
            self.check()
        if self._background is None or aged or self._supervisor.drifted:
            self._background = self._taker.background(self._supervisor.spot_um)
            self._background_s = self._clock.elapsed_s()
            self._supervisor.background_taken()
        self._focus(step)
        self._duty.herald.tell(measuring=step.window)
        try:
            return self._taker.sample(step, self._background, role).result()
        finally:
            self._duty.herald.tell(measuring=None)

    def _gauge(self, tile: int) -> bool:
        """Whether the tile looks well. What shows alike on two backgrounds is the tissue's own."""
        header, region = self._run.headers[tile], self._taker.region
        try:
            seen = gauge_tile(self._run.store.piece(tile, header, region), region)
        except FormatError:
            self._reject(tile, "has a background without light")
            return False
        flaw = ""
        if abs(seen.vapour or 0) > self._limits.vapour_change:
            flaw = "shows water vapour"
        elif (
            header.background != self._proven_background and (seen.baseline or 0) < _LEAST_BASELINE
        ):
            flaw = "is brighter than its background"
        good = not flaw or self._alike(seen, self._doubted.get(header.window))
        self._journal.add(
            Reading(
                tile,
                good,
                seen.vapour,
                noise=seen.noise,
                sharpness=seen.sharpness,
                tissue_share=seen.tissue_share,
                time=header.started,
            )
        )
        if not good:
            self._doubted[header.window] = seen
            self._reject(tile, flaw)
        else:
            self._proven_background = header.background
        return not flaw

    def _alike(self, seen: TileGauges, earlier: TileGauges | None) -> bool:
        return (
            earlier is not None
            and abs((seen.vapour or 0) - (earlier.vapour or 0)) <= self._limits.vapour_change
            and abs((seen.baseline or 0) - (earlier.baseline or 0)) <= _SAME_BASELINE
        )

    def _reject(self, tile: int, why: str) -> None:
        """Its background is in doubt too."""
        self._run.record(TileSetAside(tile, why, time=self._clock.now()))
        self._background = None

    def _await_disk(self, step: Step) -> None:
        microscope = self._taker.instrument.microscope
        pixels = step.window.pixels + math.prod(microscope.shape)  # with a background
        if self._duty.lacks_room(needed_bytes := 4 * microscope.sampling.frames * pixels):
            self.check()
            self._duty.await_room(needed_bytes)

    def _report(self, done: int, total: int, left_s: float | None) -> None:
        finish = None if left_s is None else self._clock.now() + timedelta(seconds=left_s)
        duty = self._duty
        duty.progress = replace(duty.progress, tiles_done=done, tiles_planned=total, finish=finish)
        duty.say(f"Measuring tile {min(done + 1, total)} of {total}")


def _together(run: RunFolder, tiles: list[int]) -> Image:
    """An image no larger than they need."""
    assert run.region is not None
    headers = [run.headers[tile] for tile in tiles]
    top, left = np.min([(h.window.top, h.window.left) for h in headers], axis=0).tolist()
    moved = [Window(h.window.top - top, h.window.left - left, *h.window.shape) for h in headers]
    rows, columns = np.max([(window.bottom, window.right) for window in moved], axis=0).tolist()
    region = structs.replace(run.region, rows=rows, columns=columns)
    pieces = [
        run.store.piece(tile, structs.replace(header, window=window), region)
        for tile, header, window in zip(tiles, headers, moved, strict=True)
    ]
    return Image(region, pieces)


def _distance(one: Window, other: Window) -> float:
    return math.dist(*((w.top + w.rows / 2, w.left + w.columns / 2) for w in (one, other)))
