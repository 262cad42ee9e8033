"""The whole daemon, with durable storage and a subscriber, on frames that were made beforehand."""

import statistics
import threading
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import kayser
from benchmarks.fields import simulated_counts
from benchmarks.harness import Bench, verdict
from kayser.analysis import load_recipe
from kayser.daemon.pipeline import Pipeline
from kayser.daemon.scan import run_scan
from kayser.drivers.microscope import Position, Raster, Scan
from kayser.files.run_writer import RunWriter
from kayser.simulators.qcl import FIELD_S, QCL_OPTICS

_SWEEP_S = 2.0  # long enough that each field is mapped before the next one ends


class Replay:
    """A microscope that shows the same field everywhere, and notes when each last frame left it."""

    optics = QCL_OPTICS

    def __init__(self) -> None:
        self.last_frames_s: list[float] = []
        self._on_sample = False

    def move_to(self, position_um: Position) -> None:
        self._on_sample = position_um[0] > 0

    def dark_frame(self) -> NDArray[np.float32]:
        return simulated_counts()["dark"]

    def sweep(self) -> Iterator[NDArray[np.uint16]]:
        frames, started_s = (
            simulated_counts()["frames" if self._on_sample else "background"],
            time.monotonic(),
        )
        for done, frame in enumerate(frames, 1):
            time.sleep(max(0, started_s + _SWEEP_S * done / len(frames) - time.monotonic()))
            if done == len(frames) and self._on_sample:
                self.last_frames_s.append(time.monotonic())
            yield frame


def latency(bench: Bench) -> None:
    microscope, mapped_s = Replay(), {}
    simulated_counts()

    def subscribe(client: kayser.Client) -> None:
        with client:
            for live in client.subscribe():
                if live.lookups and len(live.lookups) not in mapped_s:
                    assert live.labels.max() >= 0
                    mapped_s[len(live.lookups)] = time.monotonic()

    scan = Scan(microscope, Raster("bench", 3, 3, (-1e4, -1e4)), "benchmark")
    with RunWriter(bench.scratch / "run", scan.source) as run, Pipeline(load_recipe()) as pipeline:
        subscriber = threading.Thread(target=subscribe, args=[kayser.Client()])
        subscriber.start()
        while pipeline.worker_process_id is None:
            time.sleep(0.05)
        run_scan(scan, run, pipeline)
    subscriber.join()
    delays_s = [mapped_s[n] - at_s for n, at_s in enumerate(microscope.last_frames_s, 1) if n > 1]
    typical_s = statistics.median(delays_s)
    share = typical_s / FIELD_S
    print(
        f"\nFrom a field's last frame to its map at a subscriber, fields 2 to {len(delays_s) + 1}\n"
        f"  median {1e3 * typical_s:.0f} ms, longest {1e3 * max(delays_s):.0f} ms: "
        f"{100 * share:.2f} % of a {FIELD_S:g} s field (target 1 %, {verdict(share <= 0.01)})"
    )
