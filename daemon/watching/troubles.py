"""What a watch cannot read or store for now. Each trouble is told once, and tried again."""

import time
from collections.abc import Callable

from kayser.drivers.folder import FolderWatcher, Key
from kayser.errors import KayserError, explain, is_unwritable
from kayser.files.runs.journal import Event

_FIRST_DISK_RETRY_S, _RETRY_S = 2.0, 30.0
_MEANWHILE = "The watch keeps trying. Leave the vendor's files where they are."
_NO_ANALYSIS = (
    "The analysis process cannot run, so no maps are made. The runs are kept. See its errors in "
    "the daemon's output, and whether the computer runs out of memory."
)


class Troubles:
    def __init__(
        self,
        watcher: FolderWatcher,
        notify: Callable[[str], None],
        on_event: Callable[[Event], None],
    ) -> None:
        self.outage = ""  # of the whole folder
        self.unstored: dict[Key, str] = {}  # why, until something of it has been stored again
        self._watcher, self._notify, self._on_event = watcher, notify, on_event
        self._problems: dict[Key, tuple[str, ...]] = {}
        self._no_analysis = ""
        self._retry_s: dict[Key, float] = {}
        self._disk_retry_s = _FIRST_DISK_RETRY_S

    @property
    def unresolved(self) -> list[str]:
        texts = (text for each in self._problems.values() for text in each)
        return [*filter(None, [self.outage, self._no_analysis]), *texts, *self.unstored.values()]

    def before_look(self) -> None:
        for key in [key for key, due_s in self._retry_s.items() if due_s <= time.monotonic()]:
            del self._retry_s[key]
            self._watcher.forget(key)

    def after_look(self) -> None:
        """Notice the folder's own troubles, and drop those of files that have gone."""
        changes, present = self._watcher.changes, self._watcher.present
        self.report(folder := (changes.root, ""), changes.unreadable)
        for key in self._problems.keys() - present - {folder}:
            del self._problems[key]
        for key in self.unstored.keys() - present:
            del self.unstored[key]
        if changes.outage and not self.outage:
            self.outage = (
                f"The watched folder {changes.root} is gone ({changes.outage.lower()}). The runs "
                "are kept, and go on when it is back. Connect its drive or share again, or put it "
                "back."
            )
            self._on_event(Event(self.outage, "watch"))
        elif self.outage and not changes.outage:
            self.outage = ""
            self._on_event(Event(f"The watched folder {changes.root} is back."))

    def notice_analysis(self, is_down: bool) -> None:
        if is_down and not self._no_analysis:
            self._on_event(Event(f"{_NO_ANALYSIS} {_MEANWHILE}", "analysis"))
        elif self._no_analysis and not is_down:
            self._on_event(Event("The analysis runs again."))
        self._no_analysis = _NO_ANALYSIS * is_down

    def report(
        self, key: Key, problems: tuple[str, ...], error: KayserError | OSError | None = None
    ) -> None:
        """All that is now wrong with an acquisition, and any error in taking it in."""
        if error and is_unwritable(error):
            self.await_disk(key, explain(error))
        elif error:
            problems = (*problems, explain(error))
            self._retry_s[key] = time.monotonic() + _RETRY_S
        for problem in set(problems) - set(self._problems.pop(key, ())):
            self._notify(problem)
        if problems:
            self._problems[key] = problems

    def await_disk(self, key: Key, cause: str) -> None:
        """One alert stands for all the acquisitions that wait."""
        if not self.unstored:
            self._disk_retry_s = _FIRST_DISK_RETRY_S
            self._on_event(Event(f"{cause} {_MEANWHILE}", "disk"))
        self.unstored[key] = cause
        self._retry_s[key] = time.monotonic() + self._disk_retry_s
        self._disk_retry_s = min(2 * self._disk_retry_s, _RETRY_S)

    def stored(self, key: Key) -> None:
        if self.unstored.pop(key, None) and not self.unstored:
            self._on_event(Event("The disk can be written again, and the watch goes on."))
