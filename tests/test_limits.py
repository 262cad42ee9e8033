"""The manual's table of limits, and the refusals of files that no reader's own test covers."""

import pkgutil
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support import AXIS, envi_files, write_files

import kayser
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.analysis.model_file import load_model
from kayser.analysis.shapes import read_shapes
from kayser.analysis.training import read_labelled
from kayser.errors import KayserError
from kayser.files.toml import parse_toml, read_toml

ROOT = Path(__file__).parent.parent
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "million": 10**6}
# Each row's figures in their order. A bare name is of the module before it.
CONSTANTS = {
    "A question": "protocol.service:MAX_REQUEST_BYTES",
    "A command, with its files": "protocol.service:MAX_COMMAND_BYTES",
    "A question to the viewer, as JSON": "viewer.gateway:MAX_QUESTION_JSON_BYTES",
    "A command to the viewer, as JSON": "viewer.gateway:MAX_COMMAND_JSON_BYTES",
    "A polygon": "protocol.questions:MAX_CORNERS",
    "One request for a layer": "protocol.questions:MAX_TILES_ASKED viewer.gateway:MAX_SQUARES",
    "Their rate": "protocol.turnstile:MAX_REQUESTS_PER_S",
    "Questions that wait in a daemon": "daemon.inquiry.link:MAX_WAITING",
    "Commands that wait in a daemon": "daemon.bus.desk:MAX_SLOW_COMMANDS MAX_STEERS",
    "Requests that wait in a viewer": "viewer.gateway:MAX_OPEN_QUESTIONS MAX_OPEN_COMMANDS",
    "A connection that has shown no key": "protocol.keys:HANDSHAKE_LIMIT_S",
    "A plan, recipe or configuration": "files.toml:MAX_TOML_BYTES MAX_KEY_PARTS",
    "The files that a plan names": "daemon.night.parcel:MAX_PARCEL_BYTES",
    "A plan's array": "daemon.night.sketch:MAX_CORES MAX_CORE_FIELDS",
    "A whole area": "drivers.planning.plan:MAX_FIELDS",
    "The queue": "daemon.service.store:MAX_UNFINISHED MAX_QUEUED_BYTES",
    "An image or a map": "image:MAX_REGION_PIXELS axis:MAX_BANDS",
    "One row of an image": "image:MAX_PIECE_BYTES",
    "A tile that is pushed from Python": "image:MAX_PIECE_PIXELS",
    "A Spero mosaic": "files.vendors.spero:MAX_FIELDS",
    "An ENVI header": "files.vendors.envi:MAX_HEADER_BYTES",
    "A table": "files.tables.cells:MAX_ROWS files.tables.sheet:MAX_LINE_CHARACTERS",
    "A workbook": "files.tables.workbook:MAX_ROWS MAX_CELLS MAX_UNPACKED_BYTES",
    "A sheet of cores": "analysis.arrays.sheet:MAX_BYTES MAX_TABS "
    "analysis.arrays.sheet_layouts:MAX_ROWS MAX_COLUMNS",
    "A sheet's positions": "analysis.arrays.names:MAX_LINES",
    "A cohort sheet": "analysis.training.data.cohort_sheet:MAX_ROWS MAX_COLUMNS",
    "A GeoJSON file": "analysis.shapes:MAX_BYTES",
    "A file that is sent for teaching": "protocol.teaching:MAX_FILE_BYTES",
    "A photograph": "analysis.teaching.photograph:MAX_DECODED_PIXELS "
    "protocol.teaching:MAX_LANDMARKS",
    "What is taught of a run": "daemon.inquiry.teaching_commands:MAX_CLASSES MAX_REGIONS "
    "MAX_SHAPES",
    "A model": "analysis.archive:MAX_MODEL_BYTES",
}


def values(names):
    module = ""
    for word in names.split():
        named, _, constant = word.rpartition(":")
        yield pkgutil.resolve_name(f"kayser.{(module := named or module)}:{constant}")


def read_cohort(path):
    return read_labelled([path])


def figures(text):
    found = re.findall(rf"(\d+(?:,\d\d\d)*)(?: ({'|'.join(filter(None, UNITS))}))?", text)
    return [int(number.replace(",", "")) * UNITS[unit] for number, unit in found]


def test_the_manual_states_the_limits_that_the_code_keeps():
    rows = re.findall(r"^\| (.+) \| (\d.*) \|$", (ROOT / "docs/limits.md").read_text("utf-8"), re.M)
    stated = {subject: figures(text) for subject, text in rows}
    assert stated == {subject: list(values(names)) for subject, names in CONSTANTS.items()}
    (file_bytes,) = stated["A file that is sent for teaching"]
    page = (ROOT / "viewer/static/teaching-state.js").read_text("utf-8")
    assert f"MAX_FILE_MIB = {file_bytes >> 20};" in page


@pytest.mark.parametrize(
    ("name", "read", "row"),
    [
        ("a.toml", read_toml, "A plan, recipe or configuration"),
        ("a.csv", read_core_sheet, "A sheet of cores"),
        ("a.geojson", read_shapes, "A GeoJSON file"),
        ("a.kayser", load_model, "A model"),
        ("cube.hdr", kayser.open, "An ENVI header"),
    ],
)
def test_a_file_one_byte_too_large_is_refused_by_its_size(tmp_path, name, read, row):
    write_files(tmp_path, envi_files(np.ones((1, 1, AXIS.size)), AXIS))
    with (tmp_path / name).open("ab") as file:
        file.truncate((limit := next(values(CONSTANTS[row]))) + 1)
    with pytest.raises(KayserError, match=f"{limit:,} bytes"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "name", "read"),
    [
        ("analysis.arrays.sheet.MAX_TABS", "tabs.xlsx", read_core_sheet),
        ("analysis.arrays.sheet_layouts.MAX_COLUMNS", "cohort.csv", read_core_sheet),
        ("analysis.training.data.cohort_sheet.MAX_ROWS", "cohort.csv", read_cohort),
        ("analysis.training.data.cohort_sheet.MAX_COLUMNS", "cohort.csv", read_cohort),
        ("files.tables.cells.MAX_ROWS", "spectra.csv", kayser.open),
        ("files.raw.MAX_PIECE_BYTES", "cube.hdr", kayser.open),
    ],
)
def test_too_much_in_a_file_is_refused(tmp_path, monkeypatch, limit, name, read):
    cube = np.random.default_rng(0).random((3, 3, AXIS.size))
    write_files(tmp_path, envi_files(cube, AXIS))
    np.savetxt(tmp_path / "spectra.csv", [AXIS, *cube[0]], delimiter=",")
    (tmp_path / "cohort.csv").write_text("file,patient,label\n" + "cube.hdr,P,a\n" * 3)
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet(), book.create_sheet()):
        sheet.append(["position", "patient"])
    book.save(tmp_path / "tabs.xlsx")
    monkeypatch.setattr(f"kayser.{limit}", 2)
    with pytest.raises(KayserError, match=r"(limit (of|is)|over|or) 2\b"):
        read(tmp_path / name)


@pytest.mark.parametrize("part", ["a", " a-1\t", r'"a.\"b"', "'a b'", '""'])
@pytest.mark.parametrize("line", ["{} = 1.5", "[{}]", "b = {{ {} = 1 }}"])
def test_a_key_of_too_many_parts_is_refused_however_it_is_spelt(part, line):
    assert parse_toml(line.format(".".join([part] * 16)) + "  # " + "." * 99, "A plan")
    for parts in (17, 20_000):
        with pytest.raises(KayserError, match="limit of 16 dotted parts"):
            parse_toml(line.format(".".join([part] * parts)), "A plan")


@pytest.mark.parametrize("value", ["[" * 5000, "1" * 5000], ids=["deep", "long"])
def test_toml_that_python_itself_cannot_hold_is_refused(tmp_path, value):
    (path := tmp_path / "a.toml").write_text(f"a = {value}")
    with pytest.raises(KayserError, match="Check that it is the file"):
        read_toml(path)
