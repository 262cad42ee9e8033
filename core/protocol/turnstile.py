"""The limit on the rate of requests, which a daemon and a viewer both keep."""

import time
from collections import Counter
from collections.abc import Callable, Hashable

MAX_REQUESTS_PER_S = 500


class Turnstile:
    """It counts each caller's requests, and starts afresh every second. For one thread."""

    def __init__(self, clock_s: Callable[[], float] = time.monotonic) -> None:
        self._clock_s, self._until_s = clock_s, clock_s()
        self._counts: Counter[Hashable] = Counter()

    @property
    def cause(self) -> str:
        return (
            f"The limit is {MAX_REQUESTS_PER_S} requests a second. Nothing was done. Ask again in "
            "a second."
        )

    def wait_s(self, caller: Hashable) -> float:
        """0 lets a request pass. Otherwise it is refused, and may come again after so long."""
        if (now_s := self._clock_s()) >= self._until_s:
            self._counts.clear()
            self._until_s = now_s + 1
        self._counts[caller] += 1
        return self._until_s - now_s if self._counts[caller] > MAX_REQUESTS_PER_S else 0
