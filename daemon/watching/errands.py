"""Work that must not hold up a watch's tiles."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kayser.errors import KayserError, explain, is_unwritable

_RETRY_S = 30.0


class Errands:
    """Work on a thread of its own, one task at a time. A task that fails is told of."""

    def __init__(self, name: str, on_failure: Callable[[Path, str], None]) -> None:
        self._thread = ThreadPoolExecutor(1, f"kayser-{name}")
        self._on_failure = on_failure
        self._last: Future[None] | None = None
        self._unstored: dict[Path, Callable[[], None]] = {}  # each folder's last, if a disk failed
        self._retry_s = 0.0

    def start(self, folder: Path, task: Callable[[], None]) -> None:
        def guarded() -> None:
            told = self._unstored.pop(folder, None)
            try:
                task()
            except (KayserError, OSError) as error:
                if is_unwritable(error):
                    self._unstored[folder], self._retry_s = task, time.monotonic() + _RETRY_S
                if not (told and is_unwritable(error)):
                    self._on_failure(folder, explain(error))
            except Exception as error:
                self._on_failure(folder, f"{error!r}.")

        self._last = self._thread.submit(guarded)

    def retry(self) -> None:
        """Now and then, what a disk has stopped. Never while a later task may replace it."""
        if self._last and self._last.done() and time.monotonic() >= self._retry_s:
            for folder, task in list(self._unstored.items()):
                self.start(folder, task)

    def wait(self) -> None:
        with suppress(CancelledError):
            if self._last:
                self._last.result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
