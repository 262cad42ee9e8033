"""Small simulated files, to stand under the names that the manual uses."""

import csv
import tomllib
from pathlib import Path

import array_files
import numpy as np
import onnx
import openpyxl
from class_support import ARRAY_AXIS, pixel_classifier
from report_support import EVENING, PLAN, write_sheet
from support import AXIS, fsm_bytes, mosaic_files, simulated_section, write_files
from vendor_files import opus_spectrum

from kayser.files.runs.records import Closed
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.simulators.slides import BowelWall
from kayser.simulators.vendor.mosaic import Mosaic
from kayser.simulators.vendor.writing import write_mosaic
from kayser.tile import Signal, Window


def write_fsm(name, cube, axis=AXIS):
    write_files(Path(name).parent, {Path(name).name: fsm_bytes(100 * 10**-cube, axis)})


def section(name, seed=0, rows=24, columns=32):
    write_fsm(name, simulated_section(rows, columns, seed)[0])


def mosaic(name, seed):
    cube = simulated_section(16, 32, seed)[0]
    write_files(Path(name).parent, mosaic_files(cube, 16, Path(name).name))


def run_folder(name):
    cube = simulated_section(16, 32, seed=9)[0].astype(np.float32)
    header = TileHeader(
        role=Role.SAMPLE,
        signal=Signal.ABSORBANCE,
        region="slide",
        window=Window(0, 0, 16, 32),
        started=EVENING,
    )
    with RunWriter(Path(name).absolute(), "a test") as run:
        run.declare(Region("slide", 16, 32, Signal.ABSORBANCE, (*AXIS.tolist(),), (5, 5)))
        run.commit(header, Frames(np.moveaxis(cube, 2, 0), np.float32, AXIS))
        run.record(Closed("complete", run.last_tile))


def points(stem, rows, columns):
    spectra = simulated_section(rows, columns)[0].reshape(-1, AXIS.size)
    files = {f"{Path(stem).name}.{n}": opus_spectrum(s, AXIS) for n, s in enumerate(spectra)}
    write_files(Path(stem).parent, files)


def interferograms():
    """mosaic.dmt, with blank.seq as another background, and its one tile as tile.seq."""
    layout = Mosaic(1, 1, 8, pixel_size_um=80, coadds=4)
    list(write_mosaic(Path(), BowelWall(640, 640), layout, name="mosaic"))
    copies = {
        "blank.seq": "mosaic-background.seq",
        "blank.bsp": "mosaic-background.bsp",
        "tile.seq": "mosaic_0000_0000.drd",
        "tile.bsp": "mosaic.dmt",
    }
    write_files(Path(), {new: Path(old).read_bytes() for new, old in copies.items()})


def array(watched, stem, cores):
    """The same array as a mosaic in two places, and as a file for each core."""
    files = array_files.mosaic(cube := array_files.tma())
    write_files(Path(watched), files)
    write_files(Path(), {stem + name[len("scan") :]: data for name, data in files.items()})
    for name in set(array_files.NAMES) - set(array_files.GAPS):
        write_fsm(f"{cores}/{name}.fsm", cube[array_files.cell(name)], ARRAY_AXIS)


def workbook(name, table):
    book = openpyxl.Workbook()
    for row in csv.reader(table.read_text("utf-8").splitlines()):
        book.active.append(row)
    book.save(name)


def plan(name):
    Path(name).write_text(PLAN.partition("[schedule]")[0])
    write_sheet(Path("cores.csv"), {f"{r}{c}": f"P{r}{c}" for r in "ABC" for c in range(1, 5)})


def cohort(name, patients):
    """A file for each patient. Every other one has a band of its own."""
    rows = ["file,patient,label"]
    for number in patients:
        cube = simulated_section(8, 12, number, waxed=False)[0]
        band = 0.1 * np.exp(-(((AXIS - 1080) / 30) ** 2))
        write_fsm(f"{number}.fsm", cube + number % 2 * band)
        rows.append(f"{number}.fsm,P{number:03},{('normal', 'tumour')[number % 2]}")
    Path(name).write_text("\n".join(rows))


def classifier(name):
    pixel_classifier().save(name)


def network(name):
    helper, weights = onnx.helper, np.random.default_rng(0).random((AXIS.size, 2), np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "own",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", AXIS.size])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 2])],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), name
    )


def package(folder, pyproject):
    """What installing a package leaves of its entry points."""
    ((group, entries),) = tomllib.loads(pyproject)["project"]["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    files = {"METADATA": b"Name: own\nVersion: 1", "entry_points.txt": "\n".join(lines).encode()}
    write_files(Path(folder) / "own-1.dist-info", files)
