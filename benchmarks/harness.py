"""Timing a call, running a peer in its own environment, and printing the comparison."""

import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


def median_s(call: Callable[[], object], repeats: int = 9) -> float:
    """After one call that is not counted."""
    call()
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        call()
        times_s.append(time.perf_counter() - started_s)
    return statistics.median(times_s)


@dataclass
class Harness:
    peer_python: str
    scratch: Path
    all_agree: bool = True

    def peer(self, job: str, **arrays: Any) -> dict[str, Any]:
        """Run ``module.function`` of ``benchmarks.peers`` on arrays."""
        given, made = self.scratch / "given.npz", self.scratch / "made.npz"
        np.savez(given, **arrays)
        subprocess.run([self.peer_python, "-m", "benchmarks.peers", job, given, made], check=True)
        given.unlink()
        with np.load(made) as results:
            return dict(results)

    def compare(
        self, work: str, ours_s: float, peer_s: float, target: float, agrees: bool, evidence: str
    ) -> None:
        self.all_agree &= bool(agrees)
        ratio = peer_s / ours_s
        print(
            f"\n{work}\n  Kayser {1e3 * ours_s:.1f} ms, peer {1e3 * peer_s:.0f} ms: {ratio:.1f}× "
            f"(target {target:g}×, {verdict(ratio >= target)})\n"
            f"  {'agrees' if agrees else 'DISAGREES'}: {evidence}",
            flush=True,
        )


def inertia(features: np.ndarray, labels: np.ndarray) -> float:
    groups = (features[labels == label] for label in np.unique(labels))
    return sum(len(group) * group.var(axis=0, dtype=np.float64).sum() for group in groups)


def verdict(met: bool) -> str:
    return "met" if met else "NOT MET"
