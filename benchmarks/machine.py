"""What the machine itself can do, on Kayser's threads."""

from collections.abc import Callable

import numpy as np

from benchmarks.harness import Harness, median_s
from kayser.analysis.compute.threads import in_shares, thread_count


def limits(harness: Harness) -> None:
    parts = [np.ones(100_000_000 // thread_count(), np.float32) for _ in range(thread_count())]
    square = np.ones((1536, 1536), np.float32)

    def rate(work: Callable[[np.ndarray], object], amount: float) -> float:
        return amount / median_s(lambda: in_shares(lambda share: work(share[0]), parts)) / 1e9

    print(
        f"\nReading {rate(np.max, 4e8):.0f} GB/s; copying into fresh memory "
        f"{rate(np.copy, 4e8):.0f} GB/s; float32 matrix products "
        f"{rate(lambda _: square @ square, 2 * len(square) ** 3 * len(parts)):.0f} GFLOP/s"
    )
