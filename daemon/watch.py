"""Turning what appears in a vendor's folder into runs.

Each acquisition has a run folder named after its path. The run folders are the only ledger, so a
watcher that starts again takes up exactly what is missing from them.
"""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import xxhash
from msgspec.structs import replace

from kayser.daemon.pipeline import Pipeline
from kayser.drivers.folder import Acquisition, FolderWatcher, Key, WatchSettings
from kayser.drivers.folder_changes import FolderChanges
from kayser.errors import KayserError, explain
from kayser.files.durable import safe_name
from kayser.files.fileset import FileImage
from kayser.files.raw import FilePiece, Stamp, checksum_of, has_blank_stretch
from kayser.files.records import now
from kayser.files.run_writer import RunWriter
from kayser.files.tile_file import Role, TileHeader, VendorRows
from kayser.tile import Signal

_MAX_BACKLOG = 8  # runs that wait, open, for their final pass
_RETRY_S = 30.0


def check_folders(folder: Path, out: Path) -> None:
    if not folder.is_dir():
        raise KayserError(f"{folder} is not a folder.")
    if out.resolve().is_relative_to(folder.resolve()):
        raise KayserError(
            f"The runs would go to {out}, inside the watched folder, where Kayser never writes. "
            "Give --out a folder outside it."
        )


class Watch:
    """`notify` hears of each file that cannot be read; `problems` keeps the unresolved ones."""

    def __init__(
        self,
        folder: Path,
        out: Path,
        pipeline: Pipeline,
        settings: WatchSettings,
        notify: Callable[[str], None] = lambda text: None,
    ) -> None:
        check_folders(folder, out)
        self.problems: dict[Key, tuple[str, ...]] = {}
        self.earlier_runs: set[Path] = set()  # found finished, and left as they are
        self._out, self._pipeline, self._notify = out.absolute(), pipeline, notify
        self._watcher = FolderWatcher(FolderChanges(folder.resolve()), settings)
        self._open: dict[Key, RunWriter] = {}
        self._tried: set[Key] = set()
        self._retry_s: dict[Key, float] = {}
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        self._watcher.changes.wake()

    def run(self, until_idle_s: float = math.inf) -> None:
        """Follow the folder until stopped, or until it has been quiet for `until_idle_s`."""
        watcher, started_s = self._watcher, time.monotonic()
        limit_s = max(until_idle_s, watcher.settings.settle_s)
        with watcher.changes:
            while not self._stopping.is_set():
                all_seen = self._look()
                quiet_s = min(watcher.quiet_s, time.monotonic() - started_s)
                if all_seen and quiet_s >= limit_s:
                    self._end_everything()
                    return
                waits_s = (watcher.next_look_s, limit_s - quiet_s, math.inf if all_seen else 0)
                watcher.changes.wait(max(0, min(waits_s)))

    def release(self) -> None:
        """Unlock the runs that are still open, once the pipeline has stopped writing to them."""
        while self._open:
            self._open.popitem()[1].release()

    def _end_everything(self) -> None:
        self._watcher.settings = dataclasses.replace(self._watcher.settings, idle_s=0)
        while not self._look():
            self._pipeline.wait()
        for run in self._open.values():  # their files have been taken away
            if self._pipeline.holds(run):
                self._pipeline.announce(run, ending="idle")
        self._pipeline.wait()

    def _look(self) -> bool:
        """Take in what has changed. False if a backlog made some of it wait."""
        for key in [key for key, due_s in self._retry_s.items() if due_s <= time.monotonic()]:
            del self._retry_s[key]
            self._watcher.forget(key)
        for acquisition in self._watcher.poll():
            self._release_finished()
            if acquisition.key not in self._open and self._pipeline.finishing() >= _MAX_BACKLOG:
                return False
            problems = acquisition.problems if acquisition.idle or acquisition.complete else ()
            try:
                self._follow(acquisition)
            except (KayserError, OSError) as error:
                problems = (*problems, explain(error))
                self._retry_s[acquisition.key] = time.monotonic() + _RETRY_S
            for problem in set(problems) - set(self.problems.pop(acquisition.key, ())):
                self._notify(problem)
            if problems:
                self.problems[acquisition.key] = problems
        self._release_finished()
        return True

    def _release_finished(self) -> None:
        for key, run in list(self._open.items()):
            if not self._pipeline.holds(run):
                self._open.pop(key).release()

    def _follow(self, acquisition: Acquisition) -> None:
        key, image = acquisition.key, acquisition.image
        if key not in self._open:
            if image is None or image.region.signal is Signal.SINGLE_BEAM:
                return
            self._open[key] = RunWriter(self._run_path(key), f"folder: {key[0] / key[1]}")
        run = self._open[key]
        all_taken = image is not None and self._record(run, image, acquisition.idle)
        # A run whose analysis failed gets another try after a restart, perhaps with another recipe.
        if run.closed and (run.closed.analysis_error is None or key in self._tried):
            if key not in self._tried:
                self.earlier_runs.add(run.path)
            return
        self._tried.add(key)
        if acquisition.complete and all_taken:
            self._pipeline.announce(run, "", "complete")
        elif acquisition.idle:
            self._pipeline.announce(run, "", "idle")
        else:
            self._pipeline.announce(run, "Waiting for tiles")

    def _record(self, run: RunWriter, image: FileImage, idle: bool) -> bool:
        """Commit the tiles that are new or rewritten. False if one has to wait."""
        run.declare(image.region)
        recorded = {h.window: h.vendor.cube for h in run.samples.values() if h.vendor}
        checksum, in_doubt = cache(checksum_of), cache(has_blank_stretch)
        all_taken = True
        for piece in image.pieces:
            cube, path = piece.cube, Path(piece.cube.path)
            old = recorded.get(piece.window)
            if old and replace(old, checksum=None) == cube:
                continue
            # Zeros may be a part that is still to be filled in; only time can tell.
            if not idle and in_doubt(cube):
                all_taken = False
                continue
            cube = replace(cube, checksum=checksum(path))
            if Stamp.of(path.stat()) != cube.stamp:
                all_taken = False  # it changed meanwhile, and the next scan will see that
            elif not old or replace(old, stamp=cube.stamp) != cube:  # not merely touched
                run.commit(_header(image, piece, VendorRows(cube, piece.first_row)))
                self._pipeline.announce(run)
        return all_taken

    def _run_path(self, key: Key) -> Path:
        place = key[0] / key[1]
        name = safe_name(str(place.relative_to(self._watcher.changes.root)))
        return self._out / f"{name}-{xxhash.xxh3_64_hexdigest(bytes(place))[:8]}"


def _header(image: FileImage, piece: FilePiece, rows: VendorRows) -> TileHeader:
    return TileHeader(
        role=Role.SAMPLE,
        signal=piece.signal,
        region=image.name,
        window=piece.window,
        started=now(),
        pixel_size_um=image.pixel_size_um,
        vendor=rows,
    )
