"""Bad files, under a memory cap."""

import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import fuzz
import pytest
from fuzz import AXIS, CUBE, LIST, SEEDS, SQUARE
from support import envi_files, fsm_bytes, write_files
from vendor_files import opus_map, opus_series, opus_spectrum, sp_bytes, spero_bytes, spero_files

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

HUGE = (1 << 31) - 1
CAPPED = """
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
from click.testing import CliRunner
from kayser.cli.main import commands
import brukeropus, kayser.files.opening
found = []
for path in sys.argv[1:]:
    started_s = time.process_time()
    done = CliRunner().invoke(commands, ["info", path])
    cpu_s = time.process_time() - started_s
    found.append([done.exit_code, done.output or repr(done.exception), cpu_s])
print(json.dumps(found))
"""


def swapped(content, code, old, new):
    assert struct.pack(code, *old) in content
    return content.replace(struct.pack(code, *old), struct.pack(code, *new), 1)


def inflating_bomb():
    """A field that says it holds 4 GB."""
    field = swapped(spero_bytes(SQUARE, AXIS, ()), "<2i", (16, 6), (13000**2, 6))
    start = field.rindex(struct.pack("<4I", 6, 8, 7, 0))
    variable = swapped(field[start:], "<2I", (7, SQUARE.nbytes), (7, 13000**2 * 24))
    packed = zlib.compress(struct.pack("<2I", 14, 13000**2 * 24 + 48) + variable)
    return field[: start - 8] + struct.pack("<2I", 15, len(packed)) + packed


def absurd_sets():
    fsm, sp, tile = fsm_bytes(CUBE, AXIS), sp_bytes(LIST[0], AXIS), tile_bytes(SQUARE)
    opus, blank = opus_spectrum(LIST[0], AXIS), metadata_bytes(AXIS)
    far = spero_files(CUBE[:2, :4], 2, AXIS) | {
        "z.mat": spero_bytes(CUBE[:2, :2], AXIS, (9e6, 9e6))
    }
    return [
        {"a.fsm": swapped(fsm, "<3i", (6, 4, 6), (HUGE, HUGE, 6))},
        {"a.fsm": swapped(fsm, "<3i", (6, 4, 6), (6, 4, HUGE))},
        {"a.fsm": swapped(fsm, "<3i", (6, 4, 6), (6, 2, 6))},
        {"a.sp": swapped(sp, "<2si", (b"+u", 6), (b"+u", HUGE))},
        envi_files(CUBE, AXIS, lines=10**9, samples=10**9),
        envi_files(CUBE, AXIS, bands=10**12),
        envi_files(CUBE, AXIS, header_offset=10**30),
        {"a.dat": swapped(tile, "<2H", (4, 4), (65535, 65535)), "a.bsp": blank},
        {"a.dat": tile, "a.bsp": swapped(blank, "<i4xi", (500, 6), (500, HUGE))},
        {"a_0000_0000.dmd": tile, "a.dmt": metadata_bytes(AXIS, (8000, 8000))},
        {"a_0000_0000.dmd": tile, "a_8000_8000.dmd": tile, "a.dmt": blank},
        {"a.0": opus_spectrum(LIST[0], AXIS, NPT=HUGE)},
        {"a.0": swapped(opus, "<3i", (24, 4, 3), (24, HUGE, HUGE))},
        {"a.0": swapped(opus, "<4s2h", (b"NPT", 0, 2), (b"NPT", 0, -4))},  # an endless list
        {"a.0": opus_map(CUBE, AXIS, NPX=30000, NPY=30000)},
        {"a.0": opus_series(LIST, AXIS, announced=30000**2, NPX=30000, NPY=30000)},
        {"a.mat": swapped(spero_bytes(SQUARE, AXIS), "<2i", (16, 6), (HUGE, 6))},
        {"a.mat": inflating_bomb()},
        far,
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_absurd_sizes_are_refused_at_once_under_a_memory_cap(tmp_path):
    folders = [write_files(tmp_path / str(n), files) for n, files in enumerate(absurd_sets())]
    for name in ("a.fsm", "a.sp", "a.0", "a.mat", "a.hdr", "a.bsp", "a.csv", "a.xlsx", "a.h5"):
        folders.append(write_files(tmp_path / f"vast-{name}", {name: b"", "a.dat": b"1234"}) / name)
        os.truncate(folders[-1], 8 << 30)  # sparse
    command = [sys.executable, "-c", CAPPED, *map(str, folders)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=one_thread())
    for folder, (status, message, cpu_s) in zip(folders, json.loads(done.stdout), strict=True):
        assert (status, message[:7]) == (2, "Error: "), (folder.name, message)
        assert cpu_s < 5, folder.name


@pytest.mark.parametrize(
    "kind", [kind for kind in SEEDS if len(SEEDS[kind][0]) == 1 and "table" not in kind]
)
def test_a_file_that_is_cut_anywhere_is_refused_or_has_lost_nothing(tmp_path, kind):
    ((name, content),) = SEEDS[kind][0].items()
    whole = absorbance(kayser.open(path := write_files(tmp_path, {name: content}) / name))
    for length in range(0, len(content), 1 + len(content) // 150):
        path.write_bytes(content[:length])
        try:
            assert (absorbance(kayser.open(path)) == whole).all()  # a field without its position
        except FormatError as error:
            assert name in str(error)  # noqa: PT017


@pytest.mark.parametrize("suffix", [".fsm", ".sp", ".mat", ".csv", ".h5", ".0", ".dat", ".doc"])
@pytest.mark.parametrize(
    ("content", "own", "what"),
    [
        (fsm_bytes(CUBE, AXIS), ".fsm", "a PerkinElmer image"),
        (sp_bytes(LIST[0], AXIS), ".sp", "a PerkinElmer spectrum"),
        (spero_bytes(SQUARE, AXIS), ".mat", "a MATLAB file"),
        (tile_bytes(SQUARE), ".dat", "Agilent data"),
        (b"Spectral Data File".ljust(400), "", "a Thermo OMNIC file"),
    ],
    ids=["fsm", "sp", "mat", "agilent", "omnic"],
)
def test_a_file_with_another_formats_extension_is_called_what_it_is(
    tmp_path, content, own, what, suffix
):
    path = write_files(tmp_path, {f"a{suffix}": content}) / f"a{suffix}"
    if suffix != own:
        with pytest.raises(FormatError, match=f"is {what}"):
            kayser.open(path)


def test_a_short_run_of_the_fuzzer_finds_nothing():
    command = [sys.executable, Path(fuzz.__file__), "--cases", "60"]
    done = subprocess.run(command, capture_output=True, text=True, env=one_thread(), check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("refused") == len(SEEDS)


def one_thread():
    """Each of OpenBLAS's threads reserves memory."""
    return os.environ | {"OPENBLAS_NUM_THREADS": "1"}
