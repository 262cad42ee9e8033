"""A mosaic of ten times the memory that Kayser is allowed, analysed and exported. Linux only."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image as Picture
from scipy.io import loadmat

from benchmarks.harness import Harness
from kayser.simulators.slides import BowelWall
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

CAP_BYTES, SIDE, GRID = 500_000_000, 128, (12, 15)
AXIS = np.arange(950.0, 1801.0, 2.0)
SHAPE = GRID[0] * SIDE, GRID[1] * SIDE, AXIS.size

_CAPPED = (
    f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES},) * 2); "
    "from kayser.cli.main import main; main()"
)


def ten_times_the_cap(harness: Harness) -> None:
    folder = harness.scratch
    for row, column in np.ndindex(GRID):
        (folder / f"m_{column:04}_{row:04}.dmd").write_bytes(tile_bytes(_tile(row, column)))
    (folder / "m.dmt").write_bytes(metadata_bytes(AXIS, GRID))
    size = sum(path.stat().st_size for path in folder.iterdir())
    print(f"\nA mosaic of {size / 1e9:.2f} GB under an RLIMIT_DATA of {CAP_BYTES / 1e6:.0f} MB")
    _analyse_and_export(harness, folder)


def _analyse_and_export(harness: Harness, folder: Path) -> None:
    def step(line: str, is_right: Callable[[], Any]) -> None:
        command = [sys.executable, "-P", "-c", _CAPPED, *line.split()]
        status = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode
        verdict = "FAILED" if status else "ok" if is_right() else "DISAGREES"
        harness.all_agree &= verdict == "ok"
        print(f"  kayser {line}: {verdict}", flush=True)

    def labels(results: str = "found") -> NDArray:
        with h5py.File(folder / results / "maps.h5") as file:
            return next(iter(file.values()))["labels"][:]

    def is_map(values: Any) -> bool:
        return np.array_equal(np.reshape(values, SHAPE[:2]), labels())

    def is_in_hdf5(name: str, check: Callable[[Any], bool]) -> bool:
        with h5py.File(out := folder / name) as file:
            right = check(next(iter(file.values())))
        out.unlink()
        return right

    def is_corrected(group: Any) -> bool:
        lengths = np.linalg.norm(group["corrected"][::97], axis=2)
        return np.allclose(lengths, np.where(labels()[::97] < 0, np.nan, 1), equal_nan=True)

    def traced_pixels() -> int:
        features = json.loads((folder / "a.geojson").read_bytes())["features"]
        rings = (np.array(r).T for f in features for p in f["geometry"]["coordinates"] for r in p)
        return sum(x[:-1] @ y[1:] - x[1:] @ y[:-1] for x, y in rings) // 2

    step("analyze m.dmt --out found", lambda: labels().min() >= -1 and labels().max() == 7)
    step("export found a.h5", lambda: is_in_hdf5("a.h5", lambda g: _is_mosaic(g["absorbance"])))
    step("export found b.h5 --spectra corrected", lambda: is_in_hdf5("b.h5", is_corrected))
    step("export found a.ome.tif", lambda: is_map(tifffile.imread(folder / "a.ome.tif")[-1]))
    step("export found a.geojson", lambda: traced_pixels() == (labels() >= 0).sum())
    step("export found a.png", lambda: is_map(np.int8(Picture.open(folder / "a.png"))))
    step(
        "export found a.mat --band 1650",
        lambda: is_map(loadmat(folder / "a.mat")["clusters"]),
    )
    step(
        "export found a.csv",
        lambda: is_map(np.loadtxt(folder / "a.csv", delimiter=",", skiprows=1, usecols=4)),
    )
    step(
        "export m.dmt a.hdr", lambda: _is_mosaic(np.memmap(folder / "a.img", "<f4", "r", 0, SHAPE))
    )
    # The same as one file, which is read in far larger pieces.
    step("analyze a.hdr --out again", lambda: (labels("again") == labels()).mean() > 0.999)
    step("export again c.h5", lambda: is_in_hdf5("c.h5", lambda g: _is_mosaic(g["absorbance"])))


def _is_mosaic(cube: Any) -> bool:
    return cube.shape == SHAPE and all(
        np.array_equal(cube[SIDE * r : SIDE * (r + 1), SIDE * c : SIDE * (c + 1)], _tile(r, c))
        for r, c in np.ndindex(GRID)
    )


def _tile(row: int, column: int) -> NDArray:
    """One field of tissue, with a baseline that tells each tile from the others."""
    return _field() + np.float32((row * GRID[1] + column) / 4096)


@cache
def _field() -> NDArray:
    across_um = 20.0 * np.arange(SIDE)
    cube = np.stack(list(BowelWall(2560, 2560).absorbance(across_um, across_um, AXIS)), axis=2)
    return cube + 0.001 * np.random.default_rng(0).standard_normal(cube.shape, np.float32)
