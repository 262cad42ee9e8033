import numpy as np
import pytest
from support import envi_files, fsm_bytes, mosaic_files, write_files

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError
from kayser.files.fileset import group_files
from kayser.files.opening import open_each

CUBE = np.random.default_rng(0).random((2, 4, 5), np.float32)
BANDS = np.arange(1000.0, 1010.0, 2.0)
SETS = {
    "fsm": {"a.fsm": fsm_bytes(100 * CUBE, BANDS)},
    "envi": envi_files(CUBE, BANDS),
    "mosaic": mosaic_files(CUBE, 2, axis=BANDS),
}


def test_files_are_grouped_into_acquisitions(tmp_path):
    names = [
        "M_0000_0000.dmd",
        "M_0000_0000.drd",
        "m.dmt",
        "M.dms",
        "M.dat",
        "m.hdr",
        "a.fsm",
        "A.fsm",
        "a.img",
        "a.img.hdr",
        "b.bsp",
        "B.DAT",
        "photo.bmp",
        "README",
        "._a.fsm",
    ]
    groups = {frozenset(p.name for p in files.paths) for files in group_files(tmp_path, names)}
    expected = [names[:6], ["a.fsm"], ["A.fsm"], ["a.img", "a.img.hdr"], ["b.bsp", "B.DAT"]]
    assert groups == set(map(frozenset, expected))


def test_naming_every_file_of_a_set_opens_it_once(tmp_path):
    assert len(open_each(write_files(tmp_path, SETS["mosaic"]).iterdir())) == 1


def test_what_is_not_an_image_is_refused_by_name(tmp_path):
    write_files(tmp_path, {"notes.doc": b"", "lone.dat": b"1234", **SETS["fsm"], **SETS["envi"]})
    for name, message in [
        ("nothing.fsm", "does not exist"),
        ("notes.doc", "not an image"),
        ("lone.dat", r"no \.hdr"),
        ("", "holds 3 images"),
    ]:
        with pytest.raises(FormatError, match=message):
            kayser.open(tmp_path / name)


def test_a_file_that_changes_after_it_was_opened_is_not_read(tmp_path):
    image = kayser.open(write_files(tmp_path, SETS["fsm"]))
    write_files(tmp_path, {"a.fsm": fsm_bytes(50 * CUBE, BANDS) + b"more"})
    with pytest.raises(FormatError, match="has changed"):
        absorbance(image)
