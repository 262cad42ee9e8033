"""Committing tiles on a thread of their own, so that a slow disk never holds the light on."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, Self

from numpy.typing import NDArray

from kayser.errors import RunFolderError
from kayser.files.runs.tile_file import Frames, TileHeader
from kayser.files.runs.writer import RunWriter

_Frame = NDArray[Any]


class Recorder:
    """At most one tile is on its way to the disk. Leaving the context waits for it."""

    def __init__(self, run: RunWriter, on_commit: Callable[[], None]) -> None:
        self._run, self._on_commit = run, on_commit
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="kayser-recorder")
        self._pending: Future[int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._thread.shutdown()
        if error is None:
            self.wait()

    def record(self, header: TileHeader, content: Frames) -> Future[int]:
        """Return after the last frame has been measured, with the tile's number to come.

        If measuring fails at any point, the tile is not committed.
        """
        self.wait()
        queue: SimpleQueue[_Frame | bool] = SimpleQueue()
        whole = False
        try:
            pending = self._pending = self._thread.submit(
                self._commit, header, replace(content, frames=_drain(queue))
            )
            for frame in content.frames:
                if pending.done():
                    pending.result()  # the disk has failed, so the sweep need not go on
                queue.put(frame)
            whole = True
        finally:
            queue.put(whole)
        return pending

    def wait(self) -> None:
        if self._pending is not None:
            self._pending.result()

    def _commit(self, header: TileHeader, content: Frames) -> int:
        number = self._run.commit(header, content)
        self._on_commit()
        return number


def _drain(queue: SimpleQueue[_Frame | bool]) -> Iterable[_Frame]:
    while not isinstance(item := queue.get(), bool):
        yield item
    if not item:
        raise RunFolderError("The tile was abandoned.")
