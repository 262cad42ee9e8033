"""What the suites with no peer share. They print tables in which to look for the worst gap."""

import shutil
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields import CUBE_AXIS
from benchmarks.harness import Harness, median_s
from kayser import KayserError
from kayser.daemon.live.push import live_run


def print_row(title: str, cells: list[str]) -> None:
    print(f"  {title:16}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def ms_cell(call: Callable[[], object], repeats: int = 1) -> str:
    try:
        return f"{1e3 * median_s(call, repeats):,.0f}"
    except KayserError:
        return "refused"


def pushed_s(harness: Harness, cube: NDArray, tile: tuple[int, int], **method: Any) -> float:
    """From the first tile into a daemon that is ready, to the end of the final pass."""
    (rows, columns, _), folder = cube.shape, harness.scratch / "pushed"
    with live_run(folder, rows, columns, CUBE_AXIS, signal="absorbance", **method) as live:
        live.wait_until_ready()
        started_s = time.perf_counter()
        for top in range(0, rows, tile[0]):
            for left in range(0, columns, tile[1]):
                part = cube[top : top + tile[0], left : left + tile[1]]
                live.push(np.moveaxis(part, 2, 0), top=top, left=left)
    took_s = time.perf_counter() - started_s
    shutil.rmtree(folder)
    return took_s


def timed(call: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    started_s = time.perf_counter()
    return call(*arguments), time.perf_counter() - started_s
