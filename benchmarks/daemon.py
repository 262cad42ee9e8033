"""The whole daemon, with durable storage and a subscriber, on frames that were made beforehand."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from benchmarks.fields import FIELD_UM, QCL, simulated_counts
from benchmarks.harness import Harness, verdict
from kayser.analysis import load_recipe
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.scan.engine import Engine
from kayser.drivers.instrument import Instrument
from kayser.drivers.microscopes import Sampling, Sweep
from kayser.drivers.planning.geometry import Rectangle
from kayser.drivers.planning.plan import Plan
from kayser.drivers.registry import driver_settings
from kayser.files.runs.writer import RunWriter
from kayser.simulators import stages
from kayser.tile import Signal

FIELD_S = 45.0  # of a fast commercial QCL microscope
_SWEEP_S = 2.0  # long enough that each field is mapped before the next one ends


class Replay:
    """A microscope that shows the same field everywhere, and notes when each last frame left it."""

    shape = (480, 480)

    def __init__(self, sweep_s: float = _SWEEP_S, field: dict[str, NDArray] | None = None) -> None:
        self._field, self._sweep_s = field or simulated_counts(), sweep_s
        self.first_frame_s = 0.0
        self.sampling = Sampling(
            Signal.COUNTS, np.uint16, QCL.wavenumber, full_scale=int(self._field["full_scale"])
        )
        self.last_frames_s: list[float] = []

    def dark_frame(self) -> NDArray[np.float32]:
        return self._field["dark"]

    def sweep(self, background: bool) -> Sweep:
        frames, started_s = self._field["background" if background else "frames"], time.monotonic()
        if not background and not self.last_frames_s:
            self.first_frame_s = started_s
        for done, frame in enumerate(frames, 1):
            if self._sweep_s:
                time.sleep(
                    max(0, started_s + self._sweep_s * done / len(frames) - time.monotonic())
                )
            if done == len(frames) and not background:
                self.last_frames_s.append(time.monotonic())
            yield frame


@contextmanager
def replaying(
    microscope: Replay, rows: int, columns: int, folder: Path, stage_time_scale: float = 0
) -> Iterator[tuple[Pipeline, Callable[[], object]]]:
    """A daemon whose analysis is ready, and the call that scans so many fields."""
    plan = Plan("bench", Rectangle((0, 0), (columns * FIELD_UM, rows * FIELD_UM)), (-1e4, -1e4))
    table = {"driver": "prior", "x_limits_um": (-1e4, 3e4), "y_limits_um": (-1e4, 3e4)}
    with (
        stages.stand_in("prior", time_scale=stage_time_scale) as controller,
        closing(driver_settings("stage", table | {"port": controller.port}).open()) as stage,
        RunWriter(folder, "benchmark") as run,
        Pipeline(load_recipe()) as pipeline,
    ):
        pipeline.wait_until_ready()
        yield pipeline, lambda: Engine(Instrument(QCL, stage, microscope), plan).run(run, pipeline)


def latency(harness: Harness) -> None:
    microscope, mapped_s = Replay(), {}

    def subscribe(client: kayser.Client) -> None:
        with client:
            for live in client.subscribe():
                if live.lookups and len(live.lookups) not in mapped_s:
                    assert live.labels.max() >= 0
                    mapped_s[len(live.lookups)] = time.monotonic()

    with replaying(microscope, 3, 3, harness.scratch / "run") as (_, scan):
        subscriber = threading.Thread(target=subscribe, args=[kayser.Client()])
        subscriber.start()
        scan()
    subscriber.join()
    delays_s = [mapped_s[n] - at_s for n, at_s in enumerate(microscope.last_frames_s, 1) if n > 1]
    typical_s = statistics.median(delays_s)
    share = typical_s / FIELD_S
    print(
        f"\nFrom a field's last frame to its map at a subscriber, fields 2 to {len(delays_s) + 1}\n"
        f"  median {1e3 * typical_s:.0f} ms, longest {1e3 * max(delays_s):.0f} ms: "
        f"{100 * share:.2f} % of a {FIELD_S:g} s field (target 1 %, {verdict(share <= 0.01)})"
    )
