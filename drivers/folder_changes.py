"""Which files in a folder tree have stopped changing.

Notifications get lost, and shares send none, so they only hasten a scan that also runs on a timer.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from watchdog import events
from watchdog.observers import Observer

from kayser.errors import explain
from kayser.files.fileset import FileSet, group_files
from kayser.files.raw import Stamp

_SYSTEM_FOLDERS = ("System Volume Information", "lost+found")
_RESCAN_S = 2.0
_LONGEST_RESCAN_S = 30.0
_SHORTEST_PAUSE_S = 0.1

Regroup = Callable[[list[FileSet]], list[FileSet]]


@dataclass(frozen=True)
class SeenSet:
    """An acquisition's files as one scan found them."""

    files: FileSet
    stamps: dict[Path, Stamp]
    steady_s: dict[Path, float]  # how long each has been seen unchanged


class FolderChanges(events.FileSystemEventHandler):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.unreadable: tuple[str, ...] = ()  # folders in it that the last scan could not list
        self.outage = ""  # why the last scan did not find the folder itself
        self._identity: tuple[int, int] | None = None  # its device and inode
        self._since: dict[str, tuple[Stamp, float]] = {}  # a `Path` weighs three times as much
        self._stirred = threading.Event()
        self._scan_s = 0.0
        self._observer = Observer()

    def __enter__(self) -> Self:
        self._observer.start()
        self._listen()
        return self

    def __exit__(self, *exception: object) -> None:
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self.wake()

    def wake(self) -> None:
        self._stirred.set()

    def wait(self, longest_s: float) -> None:
        """Return when something may have changed. Large trees are scanned less often."""
        time.sleep(max(_SHORTEST_PAUSE_S, 4 * self._scan_s))
        timer_s = min(max(_RESCAN_S, 200 * self._scan_s), _LONGEST_RESCAN_S)
        self._stirred.wait(min(longest_s, timer_s))
        self._stirred.clear()

    def scan(self, regroup: Regroup = list) -> list[SeenSet]:
        """`regroup` is given each folder's sets, and may join some."""
        started_s = time.monotonic()
        since, found = {}, []
        for files in self._file_sets(regroup):
            try:
                stamps = {path: Stamp.of(path.stat()) for path in files.paths}
            except OSError:  # renamed or removed a moment ago
                continue
            now_s, steady_s = time.monotonic(), {}
            for path, stamp in stamps.items():
                held = self._since.get(name := str(path))
                since[name] = held = held if held and held[0] == stamp else (stamp, now_s)
                stamps[path], steady_s[path] = held[0], now_s - held[1]
            found.append(SeenSet(files, stamps, steady_s))
        self._since, self._scan_s = since, time.monotonic() - started_s
        self.outage = self._find_root()
        if self.outage:
            self._since, self.unreadable = {}, ()
        return [] if self.outage else found

    def _listen(self) -> None:
        kinds = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent,
                 events.DirCreatedEvent, events.DirMovedEvent]  # fmt: skip
        self._observer.unschedule_all()
        with suppress(OSError):  # out of watches, say; the timer still finds everything
            self._observer.schedule(self, str(self.root), recursive=True, event_filter=kinds)

    def _find_root(self) -> str:
        """Why it is away, if it is. A share that is unmounted leaves another, empty folder."""
        try:
            status, is_empty = self.root.stat(), not any(self.root.iterdir())
        except OSError as error:
            return str(error.strerror)
        identity = status.st_dev, status.st_ino
        is_another = self._identity not in (None, identity)
        if is_another and is_empty:
            return "An empty folder has taken its place"
        if (is_another or self.outage) and self._observer.is_alive():
            self._listen()
        self._identity = identity
        return ""

    def _file_sets(self, regroup: Regroup) -> Iterator[FileSet]:
        errors: list[OSError] = []
        for folder, subfolders, names in os.walk(self.root, onerror=errors.append):
            subfolders[:] = sorted(
                name
                for name in subfolders
                if not name.startswith((".", "$")) and name not in _SYSTEM_FOLDERS
            )
            try:
                files = (name for name in names if Path(folder, name).is_file())
                yield from regroup(group_files(Path(folder), files))
            except OSError as error:  # as when a share goes while it is being listed
                errors.append(error)
        self.unreadable = tuple(f"A folder cannot be read. {explain(error)}" for error in errors)
