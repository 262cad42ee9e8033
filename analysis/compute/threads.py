"""Kayser's own thread pool. numba's parallel layers abort when two threads enter them at once."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from kayser.errors import KayserError

_MAX_THREADS = 8  # beyond this, memory bandwidth binds

_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")


_hands_of_lone_thread: ContextVar[int] = ContextVar("hands", default=0)


@contextmanager
def on_this_thread(hands: int) -> Iterator[None]:
    """Use no other thread, as on a cluster's worker, and round as `hands` threads would."""
    before = _hands_of_lone_thread.set(hands)
    try:
        yield
    finally:
        _hands_of_lone_thread.reset(before)


def thread_count() -> int:
    if hands := _hands_of_lone_thread.get():
        return hands
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if not (limit := os.environ.get("KAYSER_THREADS", "").strip()):
        return min(_MAX_THREADS, cores)
    if not limit.isdecimal() or not int(limit):
        raise KayserError(f"KAYSER_THREADS must be a whole number from 1; it is {limit!r}.")
    return min(_MAX_THREADS, cores, int(limit))


def in_shares(work: Callable[[Sequence[_Job]], _Outcome], jobs: Sequence[_Job]) -> list[_Outcome]:
    """Deal the jobs out to the threads like cards, and return what `work` made of each hand.

    The deal is fixed, so sums come out the same in every run. `work` must not call this again.
    """

    def quietly(share: Sequence[_Job]) -> _Outcome:
        with np.errstate(all="ignore"):  # rejected pixels ride along as NaN
            return work(share)

    count = max(1, min(thread_count(), len(jobs)))
    with single_threaded_blas():
        if _hands_of_lone_thread.get():
            return [quietly(jobs[i::count]) for i in range(count)]
        others = [_pool(os.getpid()).submit(quietly, jobs[i::count]) for i in range(1, count)]
        return [quietly(jobs[::count]), *(other.result() for other in others)]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process: a user's fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="kayser-analysis")


class _BlasLimit:
    """Holds BLAS to one thread until the last of any overlapping callers has left."""

    def __init__(self) -> None:
        self._controller = ThreadpoolController()
        self._mutex = threading.Lock()
        self._limit = ExitStack()
        self._callers = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._mutex:
            if not self._callers:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._mutex:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


single_threaded_blas = _BlasLimit()
