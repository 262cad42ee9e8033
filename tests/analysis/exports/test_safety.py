import itertools
import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import envi_files, write_files

import kayser
from kayser.analysis import analyze
from kayser.analysis.exports import layers, staging
from kayser.errors import FormatError, KayserError
from kayser.image import Region
from kayser.tile import Signal, Tile, Window

SUFFIXES = (".hdr", ".mat", ".h5", ".ome.tif", ".geojson", ".png", ".csv")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_an_earlier_export_is_replaced_and_only_when_asked(slide, tmp_path, suffix):
    files = slide.export(output := tmp_path / f"a{suffix}").files
    with pytest.raises(KayserError, match="--overwrite"):
        slide.export(output)
    slide.export(output, overwrite=True)
    assert sorted(tmp_path.iterdir()) == sorted(files)
    for path in files:
        path.write_bytes(b"a year's work")
    with pytest.raises(KayserError, match="in the way"):
        slide.export(output, overwrite=True)
    assert set(contents(tmp_path).values()) == {b"a year's work"}


@pytest.mark.parametrize("name", ["a.hdr", "a.h5"])
def test_an_export_that_became_an_input_is_not_replaced(slide, tmp_path, name):
    slide.export(path := tmp_path / name)
    analyze(kayser.open(path), clusters=2).save(tmp_path / "found")
    os.link(path, link := tmp_path / f"link-{name}")
    before = contents(tmp_path)
    for source, output in itertools.product((path, tmp_path / "found"), (path, link)):
        with pytest.raises(KayserError, match="part of the input"):
            kayser.export(source, output, overwrite=True)
    assert contents(tmp_path) == before


def test_a_folder_of_cores_is_replaced_whole_unless_it_holds_something_else(array, tmp_path):
    kayser.export(array, tmp_path / "a.png", cores="B1,B2,B3")
    kayser.export(array, tmp_path / "a.png", cores="C1,C2", overwrite=True)
    assert sorted(contents(tmp_path)) == ["a/export.json", "a/r3c1.png", "a/r3c2.png"]
    (tmp_path / "a/r3c1.qpdata").write_text("annotations")
    with pytest.raises(KayserError, match=r"qpdata is in the way"):
        kayser.export(array, tmp_path / "a.png", cores="all", overwrite=True)


def test_a_file_that_appears_meanwhile_is_left_and_a_second_export_waits(slide, tmp_path):
    def meanwhile(done):
        with pytest.raises(KayserError, match="Another export"):
            slide.export(tmp_path / "a.hdr")
        (tmp_path / "a.img").write_bytes(b"mine")

    with pytest.raises(KayserError, match="in the way"):
        slide.export(tmp_path / "a.hdr", progress=meanwhile, overwrite=True)
    assert contents(tmp_path) == {"a.img": b"mine"}


@pytest.mark.parametrize("cores", ["B3", "B2,B3"])
def test_a_kill_at_any_step_leaves_no_mixture_and_the_next_export_clears_up(
    array, tmp_path, monkeypatch, cores
):
    """A copy of the folder before each rename is what a kill would leave."""
    kayser.export(array, tmp_path / "live/a.hdr", cores=cores)
    old, moments, rename = contents(tmp_path / "live"), [], staging.move

    def copy_and_rename(source, target):
        moments.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(moments))))
        rename(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(staging, "move", copy_and_rename)
        kayser.export(array, tmp_path / "live/a.hdr", cores=cores, spectra="raw", overwrite=True)
    new = contents(tmp_path / "live")
    assert len(moments) >= 3
    for folder in moments:
        seen = {name: data for name, data in contents(folder).items() if name[0] != "."}
        assert seen in (old, new) or not any(name.endswith(".hdr") for name in seen)
        with pytest.raises(KayserError, match="--overwrite"):
            kayser.export(array, folder / "a.hdr", cores=cores)
        assert contents(folder) in (old, new)


def test_a_tile_that_cannot_be_read_stops_the_export_unless_the_analysis_left_it_out(
    slide, tmp_path
):
    class Lost:
        window = Window(0, 16, 8, 8)

        def load(self, bands):
            raise FormatError("The tile is damaged.")

    image = replace(slide.image, pieces=[*slide.image.pieces, Lost()])
    with pytest.raises(FormatError, match="damaged"):
        kayser.export(image, tmp_path / "a.hdr")
    assert not list(tmp_path.iterdir())
    analyze(image, clusters=2).save(tmp_path)
    assert "damaged" in kayser.export(image, tmp_path / "a.hdr", results=tmp_path).notes[0]
    np.testing.assert_array_equal(np.fromfile(tmp_path / "a.img", "<f4"), slide.cube.ravel())


def test_spectra_whose_file_has_gone_are_not_silently_left_out_of_hdf5(slide, tmp_path):
    write_files(tmp_path / "in", envi_files(slide.cube[8:], slide.axis))
    analyze(kayser.open(tmp_path / "in"), clusters=2).save(tmp_path / "found")
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(KayserError, match=r"no longer there.*--spectra none"):
        kayser.export(tmp_path / "found", tmp_path / "a.h5")
    kayser.export(tmp_path / "found", tmp_path / "a.h5", spectra="none")


ON_A_SMALL_DISK = """
import errno, os, subprocess, sys
import numpy as np, kayser
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1500k", "none", sys.argv[1]], check=True)
os.chdir(sys.argv[1])
small, large = (
    kayser.Image.from_array(np.random.default_rng(0).random((side, side, 4)), [1, 2, 3, 1650])
    for side in (2, 700)
)
for name in sys.argv[2:]:
    files = kayser.export(small, name).files
    before = [path.read_bytes() for path in files]
    try:
        kayser.export(large, name, overwrite=True)
    except OSError as error:
        print(error.filename, errno.errorcode[error.errno])
    assert sorted(os.listdir()) == sorted(map(str, files))
    assert [path.read_bytes() for path in files] == before
    list(map(os.remove, files))
"""


def test_a_full_disk_leaves_the_earlier_export_and_nothing_else(tmp_path):
    apart = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"], check=False).returncode:
        pytest.skip("no private mounts")
    names = [f"a{suffix}" for suffix in SUFFIXES if suffix != ".geojson"]
    command = [*apart, sys.executable, "-c", ON_A_SMALL_DISK, tmp_path, *names]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert said.splitlines() == [f"{name} ENOSPC" for name in names]


@dataclass
class Made:
    window: Window

    def load(self, bands):
        values = np.random.default_rng(self.window.left).random((50, 1024), np.float32)
        return Tile(values[bands])


@pytest.mark.parametrize("suffix", [".hdr", ".mat", ".h5", ".ome.tif", ".png"])
def test_memory_is_a_small_share_of_the_image(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(layers, "BLOCK_BYTES", 1 << 20)
    region = Region("large", 256, 1280, Signal.ABSORBANCE, tuple(1610.0 + np.arange(50)))
    pieces = [Made(Window(32 * row, 32 * column, 32, 32)) for row, column in np.ndindex(8, 40)]
    kayser.export(kayser.Image(region, pieces[:1]), tmp_path / "warm.png")
    tracemalloc.start()
    try:
        files = kayser.export(kayser.Image(region, pieces), tmp_path / f"a{suffix}").files
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    list(map(os.remove, files))
    assert peak_bytes < 256 * 1280 * 50 * 4 / 10
