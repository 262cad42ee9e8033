"""Compiling the kernels at a daemon's start, so that its first tile does not wait for that."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from kayser.analysis.recipe import load_recipe
from kayser.daemon.live.worker_link import WorkerLink, WorkerLostError
from kayser.errors import KayserError

_log = logging.getLogger(__name__)

_LIMIT_S = 240.0  # within the unit's TimeoutStartSec
_LOOK_S = 0.1


def warm_kernels(stopping: Callable[[], bool]) -> None:
    """Start an analysis process, which fills the kernels' cache, and close it. It may fail."""
    given_up, deadline_s = threading.Event(), time.monotonic() + _LIMIT_S
    with ThreadPoolExecutor(1) as thread:
        warmed = thread.submit(lambda: WorkerLink(load_recipe(), given_up).close())
        try:
            while not (wait([warmed], _LOOK_S).done or stopping() or time.monotonic() > deadline_s):
                pass
        finally:
            given_up.set()
    try:
        warmed.result()
    except (WorkerLostError, KayserError, OSError):
        if not stopping():
            _log.warning(
                "The analysis could not be warmed up, so the first map may be late or fail. "
                "Measuring does not depend on it. `kayser demo --headless` tries the analysis."
            )
