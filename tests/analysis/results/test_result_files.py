import errno
import itertools
import json
import os

import h5py
import numpy as np
import PIL.Image
import pytest
from support import AXIS, simulated_section

from kayser import Image, KayserError
from kayser.analysis import analyze, load_recipe
from kayser.analysis.results import folder as result_files

CUBE = simulated_section(24, 40)[0]


def result(name="slide", **options):
    return analyze(Image.from_array(CUBE, AXIS, name=name, pixel_size_um=40), **options)


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_the_files_hold_the_result(tmp_path):
    found = result(clusters=5)
    found.save(tmp_path)
    with h5py.File(tmp_path / "maps.h5") as file:
        assert file["slide/labels"].dtype == np.int16
        for name in ("labels", "reasons", "wavenumber", "mean_spectra"):
            np.testing.assert_array_equal(file["slide"][name], getattr(found, name))
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    assert (
        summary["regions"]["slide"]["cluster_pixels"]
        == np.bincount(found.labels[found.labels >= 0]).tolist()
    )
    assert summary["regions"]["slide"]["rejections"] == {"no_tissue": (found.labels == -1).sum()}
    assert summary["recipe"]["steps"][0]["minimum"] == load_recipe().steps[0].minimum


def test_the_picture_shows_each_cluster_in_its_colour_the_right_way_up(tmp_path):
    found = result()
    colours = found.save(tmp_path)["colours"]
    with PIL.Image.open(tmp_path / "slide-clusters.png") as picture:
        cells = np.asarray(picture)[48 + 9 :: 18, 16 + 9 :: 18][:24, :40]
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    np.testing.assert_array_equal(
        cells[found.labels >= 0], palette[found.labels[found.labels >= 0]]
    )


def test_a_new_set_replaces_the_old_one_and_nothing_else(tmp_path):
    (tmp_path / "notes.png").touch()
    result("first").save(tmp_path)
    result("second").save(tmp_path)
    assert set(visible(tmp_path)) == {
        "notes.png",
        "maps.h5",
        "model.kayser",
        "second-clusters.png",
        "summary.json",
    }


@pytest.mark.parametrize("renames", range(3))
def test_a_set_that_was_cut_off_is_replaced(tmp_path, monkeypatch, renames):
    def cut_off(source, target):
        if next(count) == renames:
            raise KeyboardInterrupt
        source.replace(target)

    for _ in range(2):  # into an empty folder, and over a set
        count = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(result_files, "replace", cut_off)
            with pytest.raises(KeyboardInterrupt):
                result("other").save(tmp_path)
        assert "summary.json" not in visible(tmp_path)
        assert result_files.unused_folder(tmp_path) == tmp_path
        assert {*result().save(tmp_path)["files"], "summary.json"} == {*visible(tmp_path)}


def test_a_full_disk_leaves_the_old_set_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    result("first").save(tmp_path)
    before = visible(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        result("second").save(tmp_path)
    assert visible(tmp_path) == before


@pytest.mark.parametrize("name", ["summary.json", "maps.h5", "model.kayser"])
def test_another_programs_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(KayserError, match="left as it is"):
        result().save(tmp_path)
    assert visible(tmp_path) == {name: b"[1]"}


def test_names_cannot_leave_the_folder_or_collide(tmp_path):
    images = [Image.from_array(CUBE, AXIS, name=name) for name in ("../a/b", "A_B")]
    files = analyze(images).save(tmp_path / "out")["files"]
    assert files == ["maps.h5", "model.kayser", "a_b-clusters.png", "A_B-2-clusters.png"]
