"""Every recipe, reader, export and method, on inputs that nothing was tuned to. It has no peers."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

import kayser
from benchmarks.command_line import KAYSER, run, write_envi_header
from benchmarks.harness import Bench, median_s
from kayser import Image, KayserError, export
from kayser.analysis import absorbance, analyze
from kayser.analysis.recipe import built_in_recipes
from kayser.analysis.training import train
from kayser.analysis.training_settings import MethodName
from kayser.daemon.push import live_run
from kayser.simulators.agilent_files import metadata_bytes, tile_bytes
from kayser.simulators.cohorts import QCL_AXIS, measured_cores
from kayser.simulators.slides import BowelWall, ColonTma, TmaLayout

AXIS = np.arange(900.0, 1801.0, 2.0)
_NINE = np.array([1030.0, 1080, 1240, 1400, 1462, 1548, 1652, 1740, 1780])


def section(rows: int, columns: int, axis: NDArray = AXIS) -> NDArray[np.float32]:
    """A waxed bowel wall of 3 mm, with noise."""
    x_um, y_um = ((np.arange(count) + 0.5) * 3000 / count for count in (columns, rows))
    cube = np.stack(list(BowelWall(3000, 3000).absorbance(x_um, y_um, axis)), axis=2)
    return cube + 0.001 * np.random.default_rng(0).standard_normal(cube.shape, np.float32)


def _inputs() -> Iterator[tuple[str, NDArray, NDArray]]:
    yield "a line of 100", section(1, 100), AXIS
    yield "211 × 307", (odd := section(211, 307)), AXIS
    yield "float64", odd.astype(np.float64), AXIS
    yield "Fortran order", np.asfortranarray(odd), AXIS
    yield "strided", np.repeat(odd, 2, axis=1)[:, ::2], AXIS
    yield "9 bands", section(211, 307, _NINE), _NINE
    yield "1,641 bands", section(211, 307, wide := np.arange(720.0, 4001, 2)), wide
    empty = 0.001 * np.random.default_rng(0).standard_normal((480, 480, AXIS.size), np.float32)
    empty[200:240, 200:240] = section(40, 40)
    yield "almost empty", empty, AXIS


def _row(title: str, cells: list[str]) -> None:
    print(f"  {title:16}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def _ms(call: Callable[[], object], repeats: int = 1) -> str:
    try:
        return f"{1e3 * median_s(call, repeats):,.0f}"
    except KayserError:
        return "refused"


def recipes(bench: Bench) -> None:
    names = [name for name in built_in_recipes() if name != "spectra"]
    print("\nMilliseconds for each recipe: `analyze` in Python, and then 211 × 307 in other ways")
    _row("", names)
    for title, cube, axis in _inputs():
        image = Image.from_array(cube, axis, pixel_size_um=10)
        _row(title, [_ms(lambda n=name, i=image: analyze(i, recipe=n)) for name in names])

    cube, header, out = section(211, 307), bench.scratch / "odd.hdr", bench.scratch / "odd"
    cube.tofile(header.with_suffix(".img"))
    write_envi_header(header, 211, 307, AXIS)
    command = KAYSER, "analyze", header, "--out", out, "--recipe"
    _row("command line", [_ms(lambda n=name: run(*command, n)) for name in names])
    _row("live, 6 tiles", [f"{1e3 * pushed_s(bench, cube, (106, 103), n):,.0f}" for n in names])


def pushed_s(bench: Bench, cube: NDArray, tile: tuple[int, int], recipe: str = "tissue") -> float:
    """From the first tile into a daemon that is ready, to the end of the final pass."""
    (rows, columns, bands), folder = cube.shape, bench.scratch / "pushed"
    axis = np.linspace(AXIS[0], AXIS[-1], bands)
    with live_run(folder, rows, columns, axis, signal="absorbance", recipe=recipe) as live:
        live.wait_until_ready()
        started_s = time.perf_counter()
        for top in range(0, rows, tile[0]):
            for left in range(0, columns, tile[1]):
                part = cube[top : top + tile[0], left : left + tile[1]]
                live.push(np.moveaxis(part, 2, 0), top=top, left=left)
    took_s = time.perf_counter() - started_s
    shutil.rmtree(folder)
    return took_s


def files(bench: Bench) -> None:
    cube, folder = section(256, 256), bench.scratch / "files"
    folder.mkdir()
    print(f"\nMilliseconds for 256 × 256 × {AXIS.size}, {cube.nbytes / 1e6:.0f} MB")
    _row("Reading", ["absorbance", "analyze", "command"])
    for title, path in _written(cube, folder):
        command = KAYSER, "analyze", path, "--out", folder / "results"
        ways = (absorbance, analyze, lambda _, line=command: run(*line))
        _row(title, [_ms(lambda w=way, p=path: w(kayser.open(p))) for way in ways])
    run(KAYSER, "analyze", source := folder / "bip.hdr", "--out", results := folder / "results")
    _row("Exporting", ["Python", "command"])
    for name in ("a.hdr", "b.mat", "c.h5", "d.ome.tif", "e.png", "f.csv", "g.geojson"):
        paths = results if name[0] in "dg" else source, folder / name
        in_python = _ms(lambda p=paths: export(*p, overwrite=True))
        _row(name[1:], [in_python, _ms(lambda p=paths: run(KAYSER, "export", *p, "--overwrite"))])
    shutil.rmtree(folder)


def _written(cube: NDArray, folder: Path) -> Iterator[tuple[str, Path]]:
    rows, columns, bands = cube.shape
    for interleave, order in (("bip", (0, 1, 2)), ("bil", (0, 2, 1)), ("bsq", (2, 0, 1))):
        write_envi_header(header := folder / f"{interleave}.hdr", rows, columns, AXIS)
        header.write_text(header.read_text().replace("bip", interleave))
        cube.transpose(order).tofile(header.with_suffix(".img"))
        yield f"ENVI {interleave}", header
    for row, column in np.ndindex(2, 2):
        tile = cube[128 * row :, 128 * column :][:128, :128]
        (folder / f"m_{column:04}_{row:04}.dmd").write_bytes(tile_bytes(tile))
    (folder / "m.dmt").write_bytes(metadata_bytes(AXIS, (2, 2)))
    yield "Agilent mosaic", folder / "m.dmt"
    for title, compressed in (("Spero", False), ("Spero, deflated", True)):
        (own := folder / str(compressed)).mkdir()
        variables = {"r": cube, "wn": AXIS[:, None], "stage_X_um": 0.0, "stage_Y_um": 0.0}
        savemat(own / "field.mat", variables, do_compression=compressed)
        yield title, own / "field.mat"
    export(folder / "bip.hdr", folder / "own.h5")
    yield "Kayser's HDF5", folder / "own.h5"
    table = np.vstack([AXIS, cube.reshape(-1, bands)[::8]])
    np.savetxt(folder / "table.csv", table, "%.5f", ",")
    yield "CSV, an eighth", folder / "table.csv"


def training(bench: Bench) -> None:
    cores = measured_cores(ColonTma(TmaLayout(4, 6, 600, 400, missing_fraction=0)), QCL_AXIS, 8)
    print(f"\nSeconds to train and validate on {len(cores)} cores of 50 × 50, and for the report")
    for method in get_args(MethodName):
        started_s = time.perf_counter()
        trained = train(cores, method)
        trained_s = time.perf_counter()
        trained.save_report(bench.scratch / f"{method}.html")
        _row(method, [f"{trained_s - started_s:.1f}", f"{time.perf_counter() - trained_s:.1f}"])
