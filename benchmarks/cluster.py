"""A cohort on one Dask worker and on two, the rates for sizing a cluster, and memory. Linux only.

Slides are hard links to a few simulated tiles, so they come from the page cache.
"""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import xxhash

from benchmarks.harness import Harness, verdict
from kayser.analysis import load_recipe
from kayser.analysis.cohorts.analysing import analyze_cohort
from kayser.daemon.cluster import cluster_at
from kayser.simulators.slides import BowelWall
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

SLIDES, GRID, SIDE, REPEATS = 20, (8, 8), 128, 3
AXIS = np.arange(950.0, 1801.0, 2.0)
TARGET = 1.7
# The cohort that the estimate is for: a thousand slides of a hundred QCL fields.
SIZED_SLIDES, SIZED_PIXELS = 1000, 100 * 480 * 480

_DISTINCT_SIDE = 4  # tiles
_STATUS = Path("/proc/self/status")
_MEASURED = (
    f"import atexit; atexit.register(lambda: print(open('{_STATUS}').read())); "
    "from kayser.cli.main import main; main()"
)


def throughput(harness: Harness) -> None:
    slides = _write_slides(harness.scratch / "slides", SLIDES, GRID, SIDE)
    pixels, out = SLIDES * GRID[0] * GRID[1] * SIDE**2, harness.scratch / "out"
    print(f"\n{SLIDES} slides, {pixels / 1e6:.1f} million pixels × {AXIS.size} bands, float32")
    times_s: dict[int, list[float]] = {0: [], 1: [], 2: []}  # by workers
    digests = set()
    with _cluster(1, harness.scratch) as one, _cluster(2, harness.scratch) as two:
        options = {0: [], 1: ["--scheduler", one.address], 2: ["--scheduler", two.address]}
        for workers in (1, 2):
            _analyze(slides[:4], out, *options[workers])  # they load their kernels
        for _ in range(REPEATS):
            for workers, own_s in times_s.items():
                own_s.append(_analyze(slides, out, *options[workers])[0])
                digests.add(_digest(out))
        stages_s = _stage_times_s(slides, out, one.address)
        worker_bytes = _peak_bytes(*one.client.run(_STATUS.read_text).values())
    here_s, one_s, two_s = map(statistics.median, times_s.values())
    harness.all_agree &= len(digests) == 1
    print(
        f"  the whole command: {here_s:.1f} s in one process, {one_s:.1f} s on one worker of one "
        f"thread, {two_s:.1f} s on two: {one_s / two_s:.2f}× "
        f"(target {TARGET}×, {verdict(one_s / two_s >= TARGET)})\n"
        f"  {'agrees' if len(digests) == 1 else 'DISAGREES'}: every dataset, and the table"
    )
    _print_sizing(stages_s, pixels, (out / "maps.h5").stat().st_size, worker_bytes)
    shutil.rmtree(slides[0].parent)
    _print_memory(harness.scratch / "small", out)


def _print_sizing(stages_s: dict[str, float], pixels: int, size: int, worker_bytes: int) -> None:
    scale = SIZED_SLIDES * SIZED_PIXELS / pixels
    for stage, spent_s in stages_s.items():
        rate, hours = pixels / spent_s / 1e6, scale * spent_s / 3600
        print(f"  {stage}: {rate:.3g} million pixels a second; {hours:.2f} h for a thousand slides")
    working_h = scale * (stages_s["Fitting"] + stages_s["Labelling"]) / 3600
    serial_h = scale * (stages_s["Opening"] + stages_s["Saving"]) / 3600
    read_bytes = 2 * SIZED_SLIDES * SIZED_PIXELS * AXIS.size * 4
    for threads in (1, 8, 32):
        print(
            f"  on {threads} threads: {serial_h + working_h / threads:.1f} h, "
            f"reading {read_bytes / (3600 * working_h / threads) / 1e9:.1f} GB a second"
        )
    print(
        f"  results: {size / pixels:.1f} bytes a pixel; a worker: {worker_bytes / 1e6:.0f} MB",
        flush=True,
    )


def _print_memory(folder: Path, out: Path) -> None:
    slides = _write_slides(folder, SIZED_SLIDES, (1, 1), 32)
    for count in (SIZED_SLIDES // 10, SIZED_SLIDES):
        _, peak_bytes = _analyze(slides[:count], out)
        print(f"  {count} slides of 32 × 32 in one process: at most {peak_bytes / 1e6:.0f} MB")


def _write_slides(folder: Path, count: int, grid: tuple[int, int], side: int) -> list[Path]:
    folder.mkdir()
    section = BowelWall(*[5.5 * side * _DISTINCT_SIDE] * 2)
    random, tiles = np.random.default_rng(0), []
    for row, column in np.ndindex(_DISTINCT_SIDE, _DISTINCT_SIDE):
        x_um, y_um = (5.5 * (side * at + np.arange(side) + 0.5) for at in (column, row))
        cube = np.stack(list(section.absorbance(x_um, y_um, AXIS)), axis=2)
        cube += 0.001 * random.standard_normal(cube.shape, np.float32)
        tiles.append(folder / f"tile-{row}-{column}")
        tiles[-1].write_bytes(tile_bytes(cube))
    slides = [folder / f"slide{number}" for number in range(count)]
    for slide in slides:
        slide.mkdir()
        (slide / f"{slide.name}.dmt").write_bytes(metadata_bytes(AXIS, grid))
        for row, column in np.ndindex(grid):
            (slide / f"{slide.name}_{column:04}_{row:04}.dmd").hardlink_to(random.choice(tiles))
    return slides


@contextmanager
def _cluster(workers: int, scratch: Path) -> Iterator[SimpleNamespace]:
    from distributed import LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs=quiet, local_directory=scratch, memory_limit=0,
        ) as cluster,
        cluster.get_client() as client,
    ):  # fmt: skip
        yield SimpleNamespace(address=cluster.scheduler_address, client=client)


def _analyze(slides: list[Path], out: Path, *options: str) -> tuple[float, int]:
    """The command's time from its start to its exit, and its peak memory."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-P", "-c", _MEASURED, "analyze", *slides, "--out", out, *options]
    started_s = time.perf_counter()
    said = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
    return time.perf_counter() - started_s, _peak_bytes(said)


def _stage_times_s(slides: list[Path], out: Path, address: str) -> dict[str, float]:
    times_s = {}

    @contextmanager
    def stage(title: str) -> Iterator[Callable[[float], None]]:
        started_s = time.perf_counter()
        yield lambda done: None
        times_s[title] = time.perf_counter() - started_s

    shutil.rmtree(out)
    with cluster_at(address, print) as executor:
        analyze_cohort(load_recipe(), slides, out, executor, stage=stage)
    return times_s


def _peak_bytes(status: str) -> int:
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def _digest(out: Path) -> str:
    digest = xxhash.xxh3_128((out / "results.csv").read_bytes())
    with h5py.File(out / "maps.h5") as file:
        file.visititems(
            lambda name, item: digest.update(item[()]) if isinstance(item, h5py.Dataset) else None
        )
    return digest.hexdigest()
