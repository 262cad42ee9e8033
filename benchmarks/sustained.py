"""The whole daemon at full tilt: its rate, its memory, and what it does when idle. Linux only."""

import os
import shutil
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import kayser
from benchmarks.daemon import FIELD_S, Replay, replaying
from benchmarks.fields import simulated_counts
from benchmarks.harness import Harness, verdict

_IDLE_S = 20
_FIELD_PIXELS = 480 * 480


@dataclass
class Scan:
    mapped_s: float  # from the first field's first frame to the last one's map at the subscriber
    final_s: float
    peak_bytes: int
    idle_share: float
    read_bytes: int  # from the disk itself


def full_tilt(harness: Harness) -> None:
    field = harness.scratch / "field"
    field.mkdir()
    for name, values in simulated_counts().items():
        np.save(field / name, values)
    scans = {}
    for grid in ((1, 2), (2, 5), (10, 10)):  # the first only compiles
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            scans[grid] = fresh.submit(scan, field, grid, harness.scratch / "run").result()
    few, many = scans[2, 5], scans[10, 10]
    plain_s = _plain_write_s(harness.scratch / "plain", 100)
    rate, share = 100 * FIELD_S / many.mapped_s, plain_s / many.mapped_s
    further = (many.peak_bytes - few.peak_bytes) / (90 * _FIELD_PIXELS)
    growth = (many.mapped_s + many.final_s) / (few.mapped_s + few.final_s)
    print(
        f"\n100 fields from frames made beforehand, stored and mapped in {many.mapped_s:.1f} s\n"
        f"  {rate:.0f}× the instrument's rate, and {100 * share:.0f} % of a plain write and fsync "
        f"(target 50× or 80 %, {verdict(rate >= 50 or share >= 0.8)})\n"
        f"  final pass {many.final_s:.1f} s; {many.read_bytes / 1e9:.1f} GB came from the disk\n"
        f"  10 fields: {few.mapped_s:.1f} s and {few.final_s:.1f} s, so {growth:.1f}× in all "
        f"(limit 12, {verdict(growth <= 12)})\n"
        f"  anonymous memory of daemon, analysis and subscriber: {many.peak_bytes / 1e6:.0f} MB, "
        f"and {further:.1f} bytes for each further pixel "
        f"({verdict(many.peak_bytes < 1.5e9 and further < 10)})\n"
        f"  idle: {100 * few.idle_share:.2f} % of a core ({verdict(few.idle_share < 0.01)})"
    )


def scan(field: Path, grid: tuple[int, int], run: Path) -> Scan:
    """The frames are mapped from files, so that they do not count as the daemon's memory."""
    microscope = Replay(0, {p.stem: np.load(p, mmap_mode="r") for p in field.iterdir()})
    tiles, mapped_s, peak_bytes, ended = grid[0] * grid[1], [], 0, threading.Event()

    def subscribe(client: kayser.Client) -> None:
        with client:
            mapped_s.extend(time.monotonic() for m in client.subscribe() if len(m.lookups) == tiles)

    def weigh() -> None:
        nonlocal peak_bytes
        while not ended.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                held = (process.memory_info() for process in family)
                peak_bytes = max(peak_bytes, sum(memory.rss - memory.shared for memory in held))

    with replaying(microscope, *grid, run) as (_, take):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        subscriber = threading.Thread(target=subscribe, args=[kayser.Client()])
        subscriber.start()
        threading.Thread(target=weigh, daemon=True).start()
        take()
        finished_s = time.monotonic()
        ended.set()
        read_bytes = sum(process.io_counters().read_bytes for process in family)
        used_s = -sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(_IDLE_S if tiles == 10 else 0)
        used_s += sum(sum(process.cpu_times()[:2]) for process in family)
    subscriber.join()
    shutil.rmtree(run)
    started_s = microscope.first_frame_s
    return Scan(
        mapped_s[0] - started_s, finished_s - mapped_s[0], peak_bytes, used_s / _IDLE_S, read_bytes
    )


def _plain_write_s(folder: Path, fields: int) -> float:
    folder.mkdir()
    frames, started_s = simulated_counts()["frames"], time.monotonic()
    for number in range(fields):
        with (folder / str(number)).open("wb") as file:
            file.write(frames.data)
            os.fsync(file.fileno())
    took_s = time.monotonic() - started_s
    shutil.rmtree(folder)
    return took_s
