"""What the analysis still owes one run. It is decided from the run folder's index alone."""

import time
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from msgspec.structs import replace

from kayser.daemon.live.tasks import Done, FinalPass, MapTile, Task
from kayser.files.runs.records import Closed, Ending, TileSetAside
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.protocol.messages import MapUpdate, State, Status

_KILLS_TO_SET_ASIDE = 2
_FINAL_PASS_ATTEMPTS = 5
_RECOLOUR_EVERY_S = 0.5  # while there is a backlog; otherwise after every tile
_KILLER = "ended the analysis process twice"
_HOPELESS = (
    "The final pass kept ending the analysis process. The tiles are kept. Run `kayser analyze` on "
    "the run folder, with more memory free."
)


@dataclass
class Agenda:
    run: RunWriter
    region: Region
    state: State = State.SCANNING
    message: str = ""
    closed: bool = False  # in the run folder
    _usable: dict[int, None] = field(default_factory=dict)  # a set, in the order of arrival
    _revision: tuple[int, int] = (0, 0)
    _ending: Ending | None = None
    _known: set[int] = field(default_factory=set)  # to the present analysis process
    _shown: set[int] = field(default_factory=set)  # to subscribers
    _failed: dict[int, str] = field(default_factory=dict)
    # These three follow from the above. Keeping them stops a tile's cost growing with the run.
    _waiting: OrderedDict[int, None] = field(default_factory=OrderedDict)
    _replaying: set[int] = field(default_factory=set)  # waiting, though already shown
    _gone: set[int] = field(default_factory=set)  # shown, but no longer usable
    _kills: Counter[int | None] = field(default_factory=Counter)  # by tile; None is the final pass
    _recoloured_s: float = 0.0
    _finishing: tuple[int, int] | None = None  # the revision that the final pass was given

    def refresh(self) -> None:
        """Take in the run's new tiles and records."""
        with self.run.mutex:
            region, revision = self.run.region, (self.run.last_tile, self.run.last_record)
            assert region is not None
            if revision[1] == self._revision[1]:
                for number in range(self._revision[0] + 1, revision[0] + 1):
                    self._take_in(number)
            else:
                self._usable = dict.fromkeys(self.run.usable_tiles())
                if region.spectral_identity != self.region.spectral_identity:
                    self._known.clear()
                    self._failed.clear()
                self._recount()
        if revision != self._revision:
            self.state, self._ending = State.SCANNING, None
        self.region, self._revision = region, revision

    def retry_unread(self) -> None:
        self._failed = {tile: why for tile, why in self._failed.items() if why == _KILLER}
        self._recount()

    def finish(self, ending: Ending) -> None:
        self._ending = self._ending or ending

    @property
    def ending(self) -> bool:
        return self._ending is not None

    def next_task(self) -> Task | None:
        waiting, gone = self._waiting, tuple(self._gone)
        if (waiting or gone) and self.region.wavenumber:
            tile = next(iter(waiting), None)
            # Recolouring halfway through a catch-up would forget the tissue not yet replayed.
            catching_up = len(self._replaying) > (tile in self._replaying)
            due = time.monotonic() > self._recoloured_s + _RECOLOUR_EVERY_S and not catching_up
            return MapTile(str(self.run.path), self.region, tile, gone, due or len(waiting) <= 1)
        if self._ending is None:
            return None
        self.state, self.message, self._finishing = State.FINISHING, "Final pass", self._revision
        return FinalPass(str(self.run.path), tuple(self._usable))

    def done(self, task: Task, done: Done) -> MapUpdate:
        if isinstance(task, FinalPass):
            unread = set(done.unread)
            if done.error is None:
                set_aside = {t: why for t, why in self._failed.items() if t not in task.tiles}
                self._failed = set_aside | dict.fromkeys(unread, "could not be read")
                self._shown = set(task.tiles) - unread
            self._close(done.error, done.unread, done.unwritable)
            self._recount()
            return MapUpdate(
                task.run, status=self.status(), removed=() if done.error else done.unread
            )
        self._shown.difference_update(task.remove)
        if task.recolour:
            self._recoloured_s = time.monotonic()
        current = task.region.spectral_identity == self.region.spectral_identity
        if task.add is not None and done.error is None:
            self._shown.add(task.add)
            if current:
                self._known.add(task.add)
        elif task.add is not None and done.error and current:
            self._failed[task.add] = done.error
        for tile in {task.add, *task.remove}:
            if tile is not None:
                self._recount_tile(tile)
        return replace(
            done.update or MapUpdate(task.run), status=self.status(), removed=task.remove
        )

    def lost(self, task: Task | None) -> None:
        """The analysis process is gone, and was at `task` if that was this run's."""
        self._known.clear()
        if isinstance(task, MapTile) and task.add is not None:
            self._kills[task.add] += 1
            if self._kills[task.add] >= _KILLS_TO_SET_ASIDE:
                self._failed[task.add] = _KILLER
        elif isinstance(task, FinalPass):
            self._kills[None] += 1
            # The final pass gives the suspects more chances, in case they were only unlucky.
            suspects = [t for t in self._usable if self._failed.get(t) == _KILLER]
            for tile in suspects if self._kills[None] >= _KILLS_TO_SET_ASIDE else ():
                ending = self._ending
                self.run.record(TileSetAside(tile, _KILLER))
                self.refresh()
                self._ending = ending
            if self._kills[None] >= _FINAL_PASS_ATTEMPTS:
                self._close(_HOPELESS)
        self._recount()

    def status(self) -> Status:
        region = self.region
        failed = {t: why for t, why in self._failed.items() if self._has_place(t)}
        reasons = dict.fromkeys(f"A tile {w}." if w[0].islower() else w for w in failed.values())
        no_axis = "Tiles are kept; maps wait for the .dmt file, a background's .bsp file or --axis"
        return Status(
            name=region.name,
            state=self.state,
            rows=region.rows,
            columns=region.columns,
            pixel_size_um=region.pixel_size_um,
            tiles_planned=region.planned_tiles,
            tiles_stored=len(self._usable),
            tiles_mapped=len(self._shown),
            failed=tuple(self.run.headers[tile].window for tile in failed),
            message=self.message if region.wavenumber or self.state is State.FAILED else no_axis,
            notes=(*region.notes, *[r for r in reasons if r != self.message][:5]),
        )

    def _has_place(self, tile: int) -> bool:
        """One that is set aside leaves a hole in the map, until another supersedes it."""
        return tile in self._usable or (tile in self.run.set_aside and tile in self.run.samples)

    def _take_in(self, number: int) -> None:
        if (header := self.run.headers.get(number)) is None:
            return  # it is damaged or lost
        for tile in (*header.supersedes, number):
            if self.run.is_usable(tile):
                self._usable[tile] = None
            else:
                self._usable.pop(tile, None)
            self._recount_tile(tile)

    def _recount(self) -> None:
        self._waiting, self._replaying, self._gone = OrderedDict(), set(), set()
        for tile in (*self._usable, *self._shown):
            self._recount_tile(tile)

    def _recount_tile(self, tile: int) -> None:
        usable, shown = tile in self._usable, tile in self._shown
        if waits := usable and tile not in self._known and tile not in self._failed:
            self._waiting[tile] = None
        else:
            self._waiting.pop(tile, None)
        for held, belongs in (
            (self._replaying, waits and shown),
            (self._gone, shown and not usable),
        ):
            (held.add if belongs else held.discard)(tile)

    def _close(
        self, error: str | None, unread: tuple[int, ...] = (), unwritable: bool = False
    ) -> None:
        """End the run, unless something arrived during its final pass or a disk stopped that."""
        with self.run.mutex:
            revision = self.run.last_tile, self.run.last_record
            if self._ending is None or self._finishing != revision:
                self._known.clear()  # the final pass has used up the live analysis
                self.state, self.message = State.SCANNING, ""
                self.refresh()
                return
            self.state = State.FINISHED if error is None else State.FAILED
            self.message = error or ""
            if not unwritable:
                self.run.record(Closed(self._ending, self.run.last_tile, error, unread))
                self.closed = True
