"""An existing Dask cluster as a cohort's executor."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import metadata
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import kayser
from kayser.analysis.cohorts.executor import Failure, Outcome, Task
from kayser.analysis.compute.threads import on_this_thread, thread_count
from kayser.errors import DaemonError
from kayser.extras import require_extra

_CONNECTING_S = 10
_COUNTING_S = 5  # between looks at how many workers there are
_TASKS_A_THREAD = 2  # so that none waits for this process between two
_REMEDY = "What is finished is kept: run the same command again."


@contextmanager
def cluster_at(address: str, tell: Callable[[str], None]) -> Iterator["Cluster"]:
    require_extra("cluster", "--scheduler")
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # errors are raised as well
    try:
        client = distributed.Client(address, timeout=_CONNECTING_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DaemonError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.run_on_scheduler(metadata.version, "kayser")  # it unpacks each task
        except ImportError:
            _require_version("The scheduler", None)
        yield Cluster(client, tell)


class Cluster:
    """Dask runs a task again if its worker dies. Each task keeps to the thread that it is given."""

    def __init__(self, client: Any, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        self._threads: dict[str, int] | None = None  # by worker
        self._counted_s = -math.inf

    def run(
        self, step: Callable[[Task], Outcome], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Outcome | Failure]]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        waiting = iter(tasks)
        running: dict[Any, Task] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                for task in islice(waiting, max(0, self._capacity() - len(running))):
                    key = f"kayser-{step.__name__}-{secrets.token_hex(16)}"
                    future = self._client.submit(_alone, step, task, thread_count(), key=key)
                    running[future] = task
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=_COUNTING_S)
                except Empty:
                    continue
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = Failure("It ended each worker that tried it. Give them more memory.")
                yield running.pop(future), outcome
        except (CancelledError, CommClosedError):
            raise DaemonError(f"The Dask scheduler went away. {_REMEDY}") from None

    def _capacity(self) -> int:
        """Workers may come and go. With none, tasks wait, which is what makes a cluster grow."""
        if time.monotonic() > self._counted_s + _COUNTING_S:
            threads = self._client.nthreads()
            if joined := [worker for worker in threads if worker not in (self._threads or ())]:
                self._require_same_kayser(joined)
            if not threads and self._threads != {}:
                self._tell("The cluster has no workers. Waiting for one; Ctrl-C stops.")
            self._threads, self._counted_s = threads, time.monotonic()
        return _TASKS_A_THREAD * max(1, sum((self._threads or {}).values()))

    def _require_same_kayser(self, workers: list[str]) -> None:
        found = self._client.run(metadata.version, "kayser", workers=workers, on_error="return")
        for worker, version in found.items():
            if not isinstance(version, OSError):  # of one that has just left
                _require_version(f"The worker {worker}", version)


def _require_version(who: str, version: object) -> None:
    if version != kayser.__version__:
        has = f"Kayser {version}" if isinstance(version, str) else "no Kayser"
        raise DaemonError(f"{who} has {has}. Install Kayser {kayser.__version__} on all machines.")


def _alone(step: Callable[[Task], Outcome], task: Task, hands: int) -> Outcome:
    with on_this_thread(hands):
        return step(task)
