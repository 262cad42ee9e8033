import os
import shutil

import numpy as np
import pytest
from support import AXIS, mosaic_files, write_files

import kayser
from kayser.analysis import absorbance, analyze
from kayser.errors import FormatError
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

CUBE = np.random.default_rng(0).random((8, 12, AXIS.size), np.float32)


def stored(path, rows, columns):
    return np.fromfile(path, "<f4", offset=1020).reshape(9, rows, columns).transpose(1, 2, 0)


@pytest.mark.parametrize("suffix", [".dat", ".bsp", ".hdr", ".seq"])
def test_the_real_tile_has_the_vendors_values_top_row_first(data, suffix):
    image = kayser.open(data / f"agilent/4_noimage_agg256{suffix}")
    bottom_up = absorbance(image)[::-1]
    assert (bottom_up[0, 0, 0], bottom_up[1, 2, 3]) == (
        np.float32(1.3126681),
        np.float32(0.30882764),
    )
    np.testing.assert_allclose(image.wavenumber[[0, -1]], [1990.17823, 2113.60013], atol=1e-5)
    assert image.pixel_size_um == (88, 88)


@pytest.mark.parametrize(
    "name", ["5_mosaic_agg1024.dmt", "5_Mosaic_agg1024.dms", "5_Mosaic_agg1024_0000_0001.dmd"]
)
def test_the_real_mosaic_equals_the_vendors_stitching(data, name):
    image = kayser.open(data / "agilent" / name)
    assert (image.name, len(image.pieces), image.pixel_size_um) == (
        "5_Mosaic_agg1024",
        2,
        (176, 176),
    )
    stitched = stored(data / "agilent/5_Mosaic_agg1024.dms", 8, 4)
    np.testing.assert_array_equal(absorbance(image), stitched[::-1])


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("metadata", ["5_mosaic_agg1024.dmt", "IrMosaicInfo.cfg"])
def test_a_missing_real_tile_is_not_scanned(data, tmp_path, missing, metadata):
    tile = f"5_Mosaic_agg1024_0000_000{1 - missing}.dmd"
    for name in (tile, metadata, "background_agg1024.bsp"):
        shutil.copy(data / "agilent" / name, tmp_path)
    image = kayser.open(tmp_path / tile)
    gap = np.arange(8) // 4 == missing
    assert image.shape == (8, 4, 9)
    assert (np.isnan(absorbance(image)) == gap[:, None, None]).all()
    assert ((analyze(image, recipe="plain", clusters=2).labels == -2) == gap[:, None]).all()


def test_a_real_background_is_not_a_sample(data):
    for signal in (None, "absorbance"):
        with pytest.raises(FormatError, match="background"):
            absorbance(kayser.open(data / "agilent/background_agg256.dat", signal=signal))


def test_tiles_are_placed_by_column_then_row(tmp_path):
    image = kayser.open(write_files(tmp_path, mosaic_files(CUBE, 4)))
    np.testing.assert_array_equal(absorbance(image), CUBE)


def test_the_stitched_file_serves_when_there_are_no_tiles(tmp_path):
    write_files(tmp_path, {"A.DMS": tile_bytes(CUBE), "a.dmt": metadata_bytes(AXIS, (2, 3))})
    np.testing.assert_array_equal(absorbance(kayser.open(tmp_path / "a.dmt")), CUBE)


def test_a_tile_with_a_blank_header_takes_its_shape_from_the_metadata(tmp_path):
    files = {
        n: bytes(1020) + c[1020:] if n.endswith("dmd") else c
        for n, c in mosaic_files(CUBE, 4).items()
    }
    np.testing.assert_array_equal(absorbance(kayser.open(write_files(tmp_path, files))), CUBE)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tile: tile[:500],
        lambda tile: tile[:-4],
        lambda tile: tile[:5000].ljust(len(tile), b"\0"),
        lambda tile: bytes(len(tile)),
        lambda tile: tile_bytes(CUBE[:4, :4, :9]),
    ],
    ids=["cut in header", "cut in data", "half filled", "only sized", "other bands"],
)
def test_an_unfinished_tile_is_left_out_and_named(tmp_path, spoil):
    files = mosaic_files(CUBE, 4)
    files["Scan_0002_0001.dmd"] = spoil(files["Scan_0002_0001.dmd"])
    image = kayser.open(write_files(tmp_path, files))
    expected = CUBE.copy()
    expected[4:, 8:] = np.nan
    np.testing.assert_array_equal(absorbance(image), expected)
    assert "Scan_0002_0001.dmd" in image.region.notes[0]


def test_what_remains_of_an_older_larger_mosaic_is_left_out(tmp_path):
    for name in write_files(tmp_path, mosaic_files(CUBE + 1, 4)).iterdir():
        os.utime(name, (1e9, 1e9))
    image = kayser.open(write_files(tmp_path, mosaic_files(CUBE[:4, :8], 4)))
    np.testing.assert_array_equal(absorbance(image), CUBE[:4, :8])


def test_without_its_dmt_a_mosaic_in_per_cent_is_not_taken_for_absorbance(tmp_path):
    files = mosaic_files(100 * CUBE, 4) | {"blank.bsp": metadata_bytes(AXIS, quantity="Response")}
    del files["scan.dmt"]
    with pytest.raises(FormatError, match="--signal"):
        kayser.open(write_files(tmp_path, files) / "Scan_0000_0000.dmd")


def test_without_its_dmt_a_mosaic_takes_the_backgrounds_axis_and_says_so(tmp_path):
    files = mosaic_files(CUBE, 4)
    del files["scan.dmt"]
    tile = write_files(tmp_path / "slide", files) / "Scan_0000_0000.dmd"
    with pytest.raises(FormatError, match="no spectral axis"):
        kayser.open(tile)
    write_files(tmp_path, {"blank.bsp": metadata_bytes(AXIS, quantity="Response")})
    image = kayser.open(tile)
    np.testing.assert_array_equal(image.wavenumber, AXIS)
    assert "blank.bsp" in image.region.notes[0]
    write_files(tmp_path, {"other.bsp": metadata_bytes(AXIS + 100, quantity="Response")})
    with pytest.raises(FormatError, match="no spectral axis"):
        kayser.open(tile)
