"""Every reader and export: in Python, as a command, and through `watch`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

import kayser
from benchmarks.command_line import KAYSER, run
from benchmarks.fields import CUBE_AXIS, bowel_cube, write_envi_header
from benchmarks.harness import Harness
from benchmarks.wide import ms_cell, print_row, timed
from kayser import export
from kayser.analysis import absorbance, analyze
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes


def files(harness: Harness) -> None:
    cube, folder = bowel_cube(256, 256), harness.scratch / "files"
    folder.mkdir()
    print(f"\nMilliseconds for 256 × 256 × {CUBE_AXIS.size}, {cube.nbytes / 1e6:.0f} MB")
    print_row("Reading", ["absorbance", "analyze", "command", "watch"])
    for title, path in _written(cube, folder):
        command = KAYSER, "analyze", path, "--out", folder / "results"
        cells = [ms_cell(lambda w=way, p=path: w(kayser.open(p))) for way in (absorbance, analyze)]
        cells.append(ms_cell(lambda line=command: run(*line)))
        options = ["--headless", "--until-idle", "0.5", "--settle", "0.1", "--out"]
        watch = KAYSER, "watch", path.parent, *options, folder / f"runs-{path.stem}"
        print_row(title, [*cells, f"{1e3 * timed(run, *watch)[1]:,.0f}"])
    run(KAYSER, "analyze", source := folder / "bip/bip.hdr", "--out", results := folder / "results")
    print_row("Exporting", ["Python", "command"])
    for name in ("a.hdr", "b.mat", "c.h5", "d.ome.tif", "e.png", "f.csv", "g.geojson"):
        paths = results if name[0] in "dg" else source, folder / name
        in_python = ms_cell(lambda p=paths: export(*p, overwrite=True))
        print_row(
            name[1:], [in_python, ms_cell(lambda p=paths: run(KAYSER, "export", *p, "--overwrite"))]
        )


def _written(cube: NDArray, folder: Path) -> Iterator[tuple[str, Path]]:
    """Each in a folder of its own, for the watcher."""
    rows, columns, bands = cube.shape

    def alone(name: str) -> Path:
        (own := folder / name.partition(".")[0]).mkdir()
        return own / name

    for interleave, order in (("bip", (0, 1, 2)), ("bil", (0, 2, 1)), ("bsq", (2, 0, 1))):
        write_envi_header(header := alone(f"{interleave}.hdr"), rows, columns, CUBE_AXIS)
        header.write_text(header.read_text().replace("bip", interleave))
        cube.transpose(order).tofile(header.with_suffix(".img"))
        yield f"ENVI {interleave}", header
    (mosaic := alone("m.dmt")).write_bytes(metadata_bytes(CUBE_AXIS, (2, 2)))
    for row, column in np.ndindex(2, 2):
        tile = cube[128 * row :, 128 * column :][:128, :128]
        mosaic.with_name(f"m_{column:04}_{row:04}.dmd").write_bytes(tile_bytes(tile))
    yield "Agilent mosaic", mosaic
    for title, name in (("Spero", "plain.mat"), ("Spero, deflated", "deflated.mat")):
        variables = {"r": cube, "wn": CUBE_AXIS[:, None], "stage_X_um": 0.0, "stage_Y_um": 0.0}
        savemat(field := alone(name), variables, do_compression="deflated" in name)
        yield title, field
    export(folder / "bip/bip.hdr", own := alone("own.h5"))
    yield "Kayser's HDF5", own
    values = np.vstack([CUBE_AXIS, cube.reshape(-1, bands)[::8]])
    np.savetxt(table := alone("table.csv"), values, "%.5f", ",")
    yield "CSV, an eighth", table
