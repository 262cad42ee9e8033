"""Every built-in recipe, on inputs that nothing was tuned to."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from benchmarks.command_line import KAYSER, run
from benchmarks.fields import CUBE_AXIS, bowel_cube, write_envi_header
from benchmarks.harness import Harness
from benchmarks.wide import ms_cell, print_row, pushed_s
from kayser import Image
from kayser.analysis import analyze
from kayser.analysis.recipe import built_in_recipes

_NINE = np.array([1030.0, 1080, 1240, 1400, 1462, 1548, 1652, 1740, 1780])


def _inputs() -> Iterator[tuple[str, NDArray, NDArray]]:
    yield "a line of 100", bowel_cube(1, 100), CUBE_AXIS
    yield "211 × 307", (odd := bowel_cube(211, 307)), CUBE_AXIS
    yield "float64", odd.astype(np.float64), CUBE_AXIS
    yield "Fortran order", np.asfortranarray(odd), CUBE_AXIS
    yield "strided", np.repeat(odd, 2, axis=1)[:, ::2], CUBE_AXIS
    yield "9 bands", bowel_cube(211, 307, _NINE), _NINE
    yield "1,641 bands", bowel_cube(211, 307, wide := np.arange(720.0, 4001, 2)), wide
    empty = 0.001 * np.random.default_rng(0).standard_normal((480, 480, CUBE_AXIS.size), np.float32)
    empty[200:240, 200:240] = bowel_cube(40, 40)
    yield "almost empty", empty, CUBE_AXIS


def recipes(harness: Harness) -> None:
    names = [name for name in built_in_recipes() if name != "spectra"]
    print("\nMilliseconds for each recipe: `analyze` in Python, and then 211 × 307 in other ways")
    print_row("", names)
    for title, cube, axis in _inputs():
        image = Image.from_array(cube, axis, pixel_size_um=10)
        print_row(title, [ms_cell(lambda n=name, i=image: analyze(i, recipe=n)) for name in names])

    cube, header, out = bowel_cube(211, 307), harness.scratch / "odd.hdr", harness.scratch / "odd"
    cube.tofile(header.with_suffix(".img"))
    write_envi_header(header, 211, 307, CUBE_AXIS)
    command = KAYSER, "analyze", header, "--out", out, "--recipe"
    print_row("command line", [ms_cell(lambda n=name: run(*command, n)) for name in names])
    print_row(
        "live, 6 tiles",
        [f"{1e3 * pushed_s(harness, cube, (106, 103), recipe=n):,.0f}" for n in names],
    )
