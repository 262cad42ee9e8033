"""What fifty subscribers cost a daemon, when ten of them stall. They run in a process apart."""

import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import h5py
import numpy as np
import psutil
import xxhash
from msgspec.structs import replace
from numpy.typing import NDArray

import kayser
from benchmarks.harness import Harness, verdict
from kayser.daemon.bus.hub import Hub
from kayser.protocol.messages import (
    MAX_BROADCAST_BYTES,
    QUEUED_UPDATES,
    MapUpdate,
    State,
    Status,
    TileCodes,
)
from kayser.tile import Window

SUBSCRIBERS, STALLED = 50, 10
_SIDE = 480


def subscribers(harness: Harness) -> None:
    """About nine minutes."""
    from benchmarks.daemon import FIELD_S  # the crowd's process does without the daemon

    acquisition(harness, 1, 3, FIELD_S)
    acquisition(harness, 3, 3, 2.0)
    flood(harness)


def acquisition(harness: Harness, rows: int, columns: int, sweep_s: float) -> None:
    from benchmarks.daemon import Replay, replaying

    taken_s, peaks, folder = [], [], harness.scratch / "run"
    for crowded in (False, True):
        microscope = Replay(sweep_s)
        with (
            replaying(microscope, rows, columns, folder, stage_time_scale=1) as (pipeline, scan),
            _crowd(pipeline.hub) if crowded else nullcontext() as right_maps,
            _added_memory() as added,
        ):
            started_s = time.monotonic()
            scan()
            taken_s.append(microscope.last_frames_s[-1] - started_s)
            peaks.append(max(added))
            if right_maps:
                with h5py.File(folder / "results/maps.h5") as file:
                    (region,) = file.values()
                    right = right_maps(region["labels"][:])
        shutil.rmtree(folder)
    slower = taken_s[1] / taken_s[0] - 1
    harness.all_agree &= right == SUBSCRIBERS
    print(
        f"\n{rows * columns} QCL fields of {sweep_s:g} s, to the last frame\n"
        f"  alone {taken_s[0]:.2f} s; with {SUBSCRIBERS} subscribers, {STALLED} of them stalled, "
        f"{taken_s[1]:.2f} s: {100 * slower:+.2f} % (target 2 %, {verdict(slower < 0.02)})\n"
        f"  the daemon's memory grew by at most {peaks[0] / 1e6:.0f} MB alone, and "
        f"{peaks[1] / 1e6:.0f} MB with them\n  {right} of {SUBSCRIBERS} end with the stored map",
        flush=True,
    )


def flood(harness: Harness, across: int = 10, rounds: int = 4) -> None:
    """All join a whole slide at once, and then every tile changes until the queues are full."""
    codes = np.random.default_rng(0).integers(0, 8, (across * _SIDE,) * 2, np.uint8)
    windows = [Window(r * _SIDE, c * _SIDE, _SIDE, _SIDE) for r, c in np.ndindex(across, across)]
    tiles = [
        TileCodes(n, w, codes[w.top :, w.left :][:_SIDE, :_SIDE].tobytes())
        for n, w in enumerate(windows)
    ]
    status = Status(
        name="flood", state=State.SCANNING, rows=len(codes), columns=len(codes), pixel_size_um=None,
        tiles_planned=None, tiles_stored=0, tiles_mapped=0, failed=(), message="", notes=(),
    )  # fmt: skip
    with Hub() as hub:
        hub.publish(MapUpdate("flood", status=status, tiles=tuple(tiles)))
        with _added_memory() as added, _crowd(hub) as right_maps:
            for tile in tiles * rounds:
                hub.publish(MapUpdate("flood", tiles=(tile,), lookups={tile.tile: bytes(range(8))}))
                time.sleep(0.05)
            hub.publish(MapUpdate("flood", status=replace(status, state=State.FINISHED)))
            right = right_maps(codes)
            peak = max(added)
    bound = STALLED * QUEUED_UPDATES * MAX_BROADCAST_BYTES
    harness.all_agree &= right == SUBSCRIBERS
    print(
        f"\n{SUBSCRIBERS} join {len(tiles)} fields at once, and {STALLED} stall through "
        f"{rounds * len(tiles)} new tiles\n"
        f"  the daemon's memory grew by at most {peak / 1e6:.0f} MB "
        f"(the queues' bound is {bound / 1e6:.0f} MB, {verdict(peak < bound)})\n"
        f"  {right} of {SUBSCRIBERS} end with the right map",
        flush=True,
    )


@contextmanager
def _added_memory() -> Iterator[list[int]]:
    """Samples of how far this process's resident bytes have grown."""
    process, added, done = psutil.Process(), [0], threading.Event()
    before = process.memory_info().rss

    def sample() -> None:
        while not done.wait(0.02):
            added.append(process.memory_info().rss - before)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(sample)
        try:
            yield added
        finally:
            done.set()


@contextmanager
def _crowd(hub: Hub) -> Iterator[Callable[[NDArray[np.integer]], int]]:
    """Once all have joined: a call that frees the stalled, and counts who ends with some labels."""
    command = [sys.executable, "-m", "benchmarks.subscribers", hub.address.daemon]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as crowd:
        try:
            assert crowd.stdout
            assert crowd.stdout.readline() == "joined\n"
            yield lambda labels: crowd.communicate("\n")[0].split().count(_digest(labels))
        finally:
            crowd.kill()


def _digest(labels: NDArray[np.integer]) -> str:
    return xxhash.xxh3_64_hexdigest(labels.astype(np.int16).data)


def _subscribe_all(daemon: str) -> None:
    joined, released = threading.Barrier(SUBSCRIBERS + 1), threading.Event()
    painting = threading.Lock()  # fifty whole slides at once would not fit

    def follow(number: int) -> str:
        def arrive(runs: list[str]) -> None:
            if not arrived.is_set():
                arrived.set()
                joined.wait()
                if number < STALLED:
                    released.wait()

        arrived = threading.Event()
        with kayser.Client(daemon, timeout_s=120) as client:
            final = next(live for live in client.subscribe(on_runs=arrive) if live.final)
        with painting:
            return _digest(final.reduced(1))

    with ThreadPoolExecutor(SUBSCRIBERS) as threads:
        digests = threads.map(follow, range(SUBSCRIBERS))
        joined.wait(600)
        print("joined", flush=True)
        sys.stdin.readline()
        released.set()
        print(*digests)


if __name__ == "__main__":
    _subscribe_all(sys.argv[1])
