"""Every recipe, reader, export and method, on inputs that nothing was tuned to. It has no peers."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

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
from kayser.daemon.live.push import live_run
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
    _row(
        "live, 6 tiles",
        [f"{1e3 * pushed_s(bench, cube, (106, 103), recipe=n):,.0f}" for n in names],
    )


def pushed_s(bench: Bench, cube: NDArray, tile: tuple[int, int], **method: Any) -> float:
    """From the first tile into a daemon that is ready, to the end of the final pass."""
    (rows, columns, _), folder = cube.shape, bench.scratch / "pushed"
    with live_run(folder, rows, columns, AXIS, signal="absorbance", **method) as live:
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
    _row("Reading", ["absorbance", "analyze", "command", "watch"])
    for title, path in _written(cube, folder):
        command = KAYSER, "analyze", path, "--out", folder / "results"
        cells = [_ms(lambda w=way, p=path: w(kayser.open(p))) for way in (absorbance, analyze)]
        cells.append(_ms(lambda line=command: run(*line)))
        options = ["--headless", "--until-idle", "0.5", "--settle", "0.1", "--out"]
        watch = KAYSER, "watch", path.parent, *options, folder / f"runs-{path.stem}"
        _row(title, [*cells, f"{1e3 * _timed(run, *watch)[1]:,.0f}"])
    run(KAYSER, "analyze", source := folder / "bip/bip.hdr", "--out", results := folder / "results")
    _row("Exporting", ["Python", "command"])
    for name in ("a.hdr", "b.mat", "c.h5", "d.ome.tif", "e.png", "f.csv", "g.geojson"):
        paths = results if name[0] in "dg" else source, folder / name
        in_python = _ms(lambda p=paths: export(*p, overwrite=True))
        _row(name[1:], [in_python, _ms(lambda p=paths: run(KAYSER, "export", *p, "--overwrite"))])
    shutil.rmtree(folder)


def _written(cube: NDArray, folder: Path) -> Iterator[tuple[str, Path]]:
    """Each in a folder of its own, for the watcher."""
    rows, columns, bands = cube.shape

    def alone(name: str) -> Path:
        (own := folder / name.partition(".")[0]).mkdir()
        return own / name

    for interleave, order in (("bip", (0, 1, 2)), ("bil", (0, 2, 1)), ("bsq", (2, 0, 1))):
        write_envi_header(header := alone(f"{interleave}.hdr"), rows, columns, AXIS)
        header.write_text(header.read_text().replace("bip", interleave))
        cube.transpose(order).tofile(header.with_suffix(".img"))
        yield f"ENVI {interleave}", header
    (mosaic := alone("m.dmt")).write_bytes(metadata_bytes(AXIS, (2, 2)))
    for row, column in np.ndindex(2, 2):
        tile = cube[128 * row :, 128 * column :][:128, :128]
        mosaic.with_name(f"m_{column:04}_{row:04}.dmd").write_bytes(tile_bytes(tile))
    yield "Agilent mosaic", mosaic
    for title, name in (("Spero", "plain.mat"), ("Spero, deflated", "deflated.mat")):
        variables = {"r": cube, "wn": AXIS[:, None], "stage_X_um": 0.0, "stage_Y_um": 0.0}
        savemat(field := alone(name), variables, do_compression="deflated" in name)
        yield title, field
    export(folder / "bip/bip.hdr", own := alone("own.h5"))
    yield "Kayser's HDF5", own
    values = np.vstack([AXIS, cube.reshape(-1, bands)[::8]])
    np.savetxt(table := alone("table.csv"), values, "%.5f", ",")
    yield "CSV, an eighth", table


def training(bench: Bench) -> None:
    cores = measured_cores(ColonTma(TmaLayout(4, 6, 600, 400, missing_fraction=0)), QCL_AXIS, 8)
    (folder := bench.scratch / "cohort").mkdir()
    for core in cores:
        export(core.image, folder / f"{core.image.name}.hdr")
    lines = [f"{core.image.name}.hdr,{core.patient},{core.label}" for core in cores]
    (sheet := folder / "cohort.csv").write_text("\n".join(["file,patient,label", *lines]))
    cube, model = section(211, 307), folder / "model.kayser"
    export(image := Image.from_array(cube, AXIS, pixel_size_um=8), header := folder / "odd.hdr")

    print(f"\nSeconds to train on {len(cores)} cores of 50 × 50, and then to classify 211 × 307")
    _row("", ["train", "its report", "command", "analyze", "command", "live"])
    for method in get_args(MethodName):
        trained, training_s = _timed(train, cores, method)
        times_s = [training_s, _timed(trained.save_report, folder / f"{method}.html")[1]]
        model.unlink(missing_ok=True)
        times_s += [
            _timed(run, KAYSER, "train", sheet, "--method", method, "--out", model)[1],
            median_s(lambda: analyze(image, model=model), 1),
            _timed(run, KAYSER, "analyze", header, "--model", model, "--out", folder / "out")[1],
            pushed_s(bench, cube, (106, 103), model=model),
        ]
        _row(method, [f"{each:.2f}" for each in times_s])
    run(KAYSER, "demo", "--tma", "--headless", "--fast", "--out", folder / "night")
    report_ms = _ms(lambda: run(KAYSER, "report", folder / "night"))
    print(f"  The morning report of the demo: {report_ms} ms")


def _timed(call: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    started_s = time.perf_counter()
    return call(*arguments), time.perf_counter() - started_s
