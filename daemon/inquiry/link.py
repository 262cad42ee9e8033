"""The daemon's side of the inquiry process. Nobody waits for it but the one who asked."""

import threading
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self

import msgspec
import zmq

from kayser.daemon.helper_process import PYTHON_MODULE, SILENCE_LIMIT_S, HelperProcess
from kayser.daemon.inquiry.letters import Letter, Returned
from kayser.protocol import questions
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import MapUpdate
from kayser.protocol.service import Refusal

if TYPE_CHECKING:
    from kayser.analysis.model import Method

INQUIRY_COMMAND = (*PYTHON_MODULE, "kayser.daemon.inquiry.process")
MAX_WAITING = 64  # in each lane

_RUNS_MIRRORED = 4
_IDLE_LIMIT_S = 1800.0  # then its memory is given back
_CHECK_EVERY_MS = 5

_BUSY = "Too many requests are waiting. Try again in a moment."
_LOST = (
    "The process that answers requests ended before it had answered. The run and all that was "
    "taught are kept. Try again."
)
_STOPPING = "The daemon is stopping."


@dataclass(frozen=True)
class _Asked:
    request: questions.OfRun
    live: LiveMap
    method: "Method | None"
    future: Future[bytes]
    repeated: bool = False

    @property
    def lane(self) -> str:
        """Each of the questions on spectra has its own. Any other feature's keep their order."""
        kind = type(self.request)
        return kind.__name__ if kind.__module__ == questions.__name__ else kind.__module__

    def refuse(self, cause: str) -> None:
        self.future.set_result(msgspec.msgpack.encode(Refusal(cause)))


class Inquiry:
    """The process starts with the first request, and again with the first after it has ended."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[_Asked | None] = SimpleQueue()
        self._waiting: Counter[str] = Counter()
        self._mutex = threading.Lock()
        self._stopping = False
        self._sitting: _Sitting | None = None
        self._thread = threading.Thread(target=self._serve, name="kayser-inquiry", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._mutex:
            self._stopping = True
            self._queue.put(None)
        self._thread.join()

    @property
    def process_id(self) -> int | None:
        return sitting.process.process_id if (sitting := self._sitting) else None

    def submit(
        self, request: questions.OfRun, live: LiveMap, method: "Method | None" = None
    ) -> Future[bytes]:
        """It never blocks. The result is the MessagePack of a `Reply` or of a `Refusal`."""
        asked = _Asked(request, live, method, Future())
        asked.future.set_running_or_notify_cancel()
        lane = asked.lane
        with self._mutex:
            if self._stopping or self._waiting[lane] >= MAX_WAITING:
                asked.refuse(_STOPPING if self._stopping else _BUSY)
            else:
                self._waiting[lane] += 1
                asked.future.add_done_callback(lambda _: self._leave(lane))
                self._queue.put(asked)
        return asked.future

    def _leave(self, lane: str) -> None:
        with self._mutex:
            self._waiting[lane] -= 1

    def _serve(self) -> None:
        while True:
            busy = self._sitting is not None and self._sitting.busy
            try:
                asked = self._queue.get(not busy, _IDLE_LIMIT_S)
            except Empty:
                if not (busy and self._sitting and self._sitting.attend()):
                    self._end(_LOST)
                continue
            if asked is None:
                return self._end(_STOPPING)
            self._hand_over(asked)
            del asked  # or its map would be kept for as long as nothing is asked

    def _hand_over(self, asked: _Asked) -> None:
        if self._sitting and not self._sitting.process.alive:
            self._end(_LOST)
        try:
            self._sitting = self._sitting or _Sitting()
        except (OSError, zmq.ZMQError) as error:
            asked.refuse(f"The process that answers requests cannot start: {error}.")
        else:
            self._sitting.take(asked)

    def _end(self, cause: str) -> None:
        """A command may have been carried out or not. Under its id, a repeat settles that."""
        sitting, self._sitting = self._sitting, None
        for asked in sitting.close() if sitting else ():
            if cause == _LOST and hasattr(asked.request, "id") and not asked.repeated:
                self._hand_over(replace(asked, repeated=True))
            else:
                asked.refuse(cause)


class _Sitting:
    """One life of the process: what it has been told, and what it owes."""

    def __init__(self) -> None:
        self.process = HelperProcess(INQUIRY_COMMAND)
        self._ready = False
        self._count = 0
        self._unsent: list[bytes] = []
        self._owed: dict[int, tuple[_Asked, float]] = {}  # with when it was asked, oldest first
        self._told: dict[str, tuple[LiveMap, Method | None]] = {}  # the last asked about is last

    @property
    def busy(self) -> bool:
        return bool(self._owed)

    def take(self, asked: _Asked) -> None:
        from kayser.daemon.live.tasks import method_bytes  # it loads the numerics

        live = replace(asked.live, layers={}, preview=None)
        before, method_before = self._told.pop(live.run, (None, None))
        method = None
        if before is None or asked.method is not method_before:
            method = b"" if asked.method is None else method_bytes(asked.method)
        forget = tuple(self._told)[: 1 - _RUNS_MIRRORED]
        self._told = {run: told for run, told in self._told.items() if run not in forget}
        self._told[live.run] = live, asked.method
        self._count += 1
        request = msgspec.Raw(msgspec.msgpack.encode(asked.request))
        letter = Letter(self._count, asked.lane, request, _change(before, live), method, forget)
        self._unsent.append(msgspec.msgpack.encode(letter))
        self._owed[self._count] = asked, time.monotonic()

    def attend(self) -> bool:
        """Send and receive for a moment. Returns whether the process is still of use."""
        with suppress(zmq.Again):  # it has died, which shows below
            while self._ready and self._unsent:
                self.process.socket.send(self._unsent[0], zmq.NOBLOCK)
                del self._unsent[0]
        if self.process.socket.poll(_CHECK_EVERY_MS):
            returned = msgspec.msgpack.decode(self.process.socket.recv(), type=Returned)
            self._ready = True
            if returned.number:
                self._owed.pop(returned.number)[0].future.set_result(returned.reply)
            return True
        _, oldest_s = next(iter(self._owed.values()))
        return self.process.alive and time.monotonic() < oldest_s + SILENCE_LIMIT_S

    def close(self) -> list[_Asked]:
        """Returns what is still owed."""
        self.process.close()
        return [asked for asked, _ in self._owed.values()]


def _change(before: LiveMap | None, now: LiveMap) -> MapUpdate:
    """Only what is new travels, so a question about a whole slide costs no more than another."""
    whole = now.as_update()
    if before is None or (before.lookups.keys() - now.lookups.keys()) & now.tiles.keys():
        return whole
    return msgspec.structs.replace(
        whole,
        reset=False,
        removed=tuple(before.tiles.keys() - now.tiles.keys()),
        tiles=tuple(tile for tile in whole.tiles if before.tiles.get(tile.tile) is not tile),
        lookups={n: table for n, table in now.lookups.items() if before.lookups.get(n) != table},
    )
