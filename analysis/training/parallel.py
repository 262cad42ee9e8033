"""Fitting folds side by side, on one thread each.

The problems are too small for a library's own threads to gain much, and on a busy machine those
spin while they wait for each other, which has made training twenty times slower.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from kayser.analysis.compute.threads import thread_count

_MOST_AT_ONCE = 4  # each holds its own copy of the features

_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")


@contextmanager
def one_thread_each() -> Iterator[None]:
    """It holds for the libraries that are loaded by now."""
    with threadpool_limits(1, "blas"), ExitStack() as restoring:
        if torch := sys.modules.get("torch"):
            restoring.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def side_by_side(
    work: Callable[[_Job], _Outcome], jobs: Sequence[_Job], progress: Callable[[float], None]
) -> list[_Outcome]:
    outcomes = []
    pool = ThreadPoolExecutor(min(thread_count(), _MOST_AT_ONCE), "kayser-training")
    try:
        for outcome in pool.map(work, jobs):
            outcomes.append(outcome)
            progress(len(outcomes) / len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return outcomes
