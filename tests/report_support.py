"""Run folders of a small array, written without an instrument or a daemon."""

import csv
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import numpy as np
from class_support import ARRAY_AXIS, ARRAY_PIXEL_UM, array_cube

from kayser.analysis import analyze
from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.identities import attach
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.analysis.results.result import Result
from kayser.daemon.night.parcel import read_plan, unpack
from kayser.files.runs.journal import CoresLocated, Ended, PlacedCore, Reading, journal_of
from kayser.files.runs.records import Closed, TileSetAside
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.tile import Signal, Window

EVENING = datetime(2031, 5, 17, 18, tzinfo=UTC)
PITCH = 24
PLAN = """
[slide]
name = "Colon <7>"
area_um = [0, 0, 3600, 2700]
background_um = [-500, 0]
[array]
core_um = 600
sheet = "cores.csv"
a1 = "top-left"
rows_run = "across"
a1_confirmed = true
[schedule]
cron = "0 22 * * *"
"""


def placed(row, column):
    centre = (PITCH * (row + 0.5), PITCH * (column + 0.5))
    window = Window(PITCH * row + 2, PITCH * column + 2, PITCH - 4, PITCH - 4)
    return PlacedCore(row=row, column=column, centre=centre, radius=(8, 8), window=window)


def write_sheet(path, patients):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("position", "patient"), *patients.items()])
    return path


class Night:
    """Each core has a left and a right tile. Neighbours in a row share a patient."""

    def __init__(self, folder, rows=3, columns=4, *, missing=(), patients=(), confirmed=True):
        self.folder, self.cube = folder, array_cube(rows, columns)
        everywhere = [placed(row, column) for row in range(rows) for column in range(columns)]
        self.cores = {core.name: core for core in everywhere if core.name not in missing}
        self.patients = {
            f"{chr(65 + core.row)}{core.column + 1}": f"00{70 + number // 2}"
            for number, core in enumerate(everywhere)
        } | dict(patients)
        self.journal, self.time = journal_of(folder), EVENING
        self.run = self.open(folder)
        sheet = write_sheet(folder.parent / "cores.csv", self.patients)
        (folder.parent / "plan.toml").write_text(PLAN)
        unpack(read_plan(folder.parent / "plan.toml"), folder)
        attach(folder, read_core_sheet(sheet), Orientation("top-left", "across", confirmed))
        self.locate()

    def open(self, folder):
        shape, size_um = self.cube.shape[:2], (ARRAY_PIXEL_UM, ARRAY_PIXEL_UM)
        with RunWriter(folder, "a test") as run:
            run.declare(
                Region("Colon", *shape, Signal.ABSORBANCE, (*ARRAY_AXIS.tolist(),), size_um)
            )
        return run

    def locate(self, **told):
        self.journal.add(CoresLocated(tuple(self.cores.values()), time=self.time, **told))

    def measure(self, place, halves=(0, 1), change=lambda spectra: spectra, run=None, **reading):
        core, tiles = self.cores[place], []
        for half in halves:
            window = Window(PITCH * core.row, PITCH * core.column + 12 * half, PITCH, 12)
            spectra = change(self.cube[window.slices].copy()).astype(np.float32)
            self.time += timedelta(minutes=4)
            header = TileHeader(
                role=Role.SAMPLE, signal=Signal.ABSORBANCE, region="Colon", window=window,
                started=self.time,
            )  # fmt: skip
            frames = Frames(np.moveaxis(spectra, 2, 0), np.float32, ARRAY_AXIS)
            tiles.append((run or self.run).commit(header, frames))
            if run is None:
                self.journal.add(Reading(tiles[-1], **{"sharpness": 0.3} | reading, time=self.time))
        return tiles

    def measure_rest(self, *but):
        for place in self.cores:
            if place not in but:
                self.measure(place)
        return self

    def set_aside(self, tiles, why="shows water vapour"):
        for tile in tiles:
            self.run.record(TileSetAside(tile, why))

    def finish(self, outcome="complete", text="", **method):
        image = self.run.image()
        (maps,) = analyze(image, **(method or {"clusters": 4})).regions
        Result([file_cores(maps, image, list(self.cores.values()))]).save(self.run.results_path)
        self.run.record(Closed("complete", self.run.last_tile))
        self.journal.add(Ended(outcome, text, time=self.time))
        return self


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8").partition("</style>")[2])
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def cells(self):
        """The grid's, by the name that each leads to."""
        cells = (found for _, found in self.tags if found.get("class", "").startswith("cell "))
        return {found["href"][1:]: found for found in cells}


def table_of(folder):
    with (folder / "report/cores.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["place"] or row["position"]: row for row in csv.DictReader(file)}
