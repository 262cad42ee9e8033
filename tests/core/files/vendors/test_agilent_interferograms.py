import shutil

import numpy as np
import pytest

import kayser
from kayser.analysis import absorbance, analyze
from kayser.errors import FormatError

TILE, MOSAIC = "4_noimage_agg256.seq", "5_Mosaic_agg1024_0000_0000.drd"


@pytest.fixture
def folder(data, tmp_path):
    """The real interferograms and their metadata, without the vendor's spectra."""
    (folder := tmp_path / "day" / "slide").mkdir(parents=True)
    for path in (data / "agilent").iterdir():
        if path.suffix in (".seq", ".drd", ".bsp", ".dmt"):
            shutil.copyfile(path, folder / path.name)
    return folder


def assert_like_the_vendors(image, data, name):
    vendors = kayser.open(data / "agilent" / name)
    assert (image.region.signal, vendors.region.signal) == ("interferogram", "absorbance")
    assert (image.name, image.pixel_size_um) == (vendors.name, vendors.pixel_size_um)
    np.testing.assert_array_equal(image.wavenumber, vendors.wavenumber)
    np.testing.assert_allclose(absorbance(image), absorbance(vendors), atol=2e-4, equal_nan=False)


@pytest.mark.parametrize("name", [TILE, MOSAIC])
@pytest.mark.parametrize("piece_pixels", [1 << 18, 12])
def test_the_real_interferograms_give_the_vendors_absorbance(data, monkeypatch, name, piece_pixels):
    monkeypatch.setattr("kayser.image.MAX_PIECE_PIXELS", piece_pixels)
    image = kayser.open(data / "agilent" / name, from_interferograms=True)
    assert_like_the_vendors(image, data, name)


@pytest.mark.parametrize("name", [TILE, MOSAIC])
def test_a_set_without_spectra_opens_from_its_interferograms(data, folder, name):
    for path in list(folder.glob("background*")):
        path.rename(folder.parent / path.name.upper())
    image = kayser.open(folder / name)
    assert_like_the_vendors(image, data, name)
    assert set(analyze(image, recipe="plain", clusters=2).labels.flat) == {0, 1}


def test_a_background_that_is_not_found_is_asked_for(data, folder):
    (folder / "background_agg256.seq").rename(folder / "blank.seq")
    with pytest.raises(FormatError, match=r"background_agg256\.seq.*--background"):
        kayser.open(folder / TILE)
    assert_like_the_vendors(kayser.open(folder / TILE, background=folder / "blank.seq"), data, TILE)


@pytest.mark.parametrize(
    ("background", "message"),
    [
        ("agilent/background_agg1024.dat", "4 × 4 pixels of 311 points, and the sample 8 × 8"),
        ("agilent/5_mosaic_agg1024.dmt", "not an Agilent background"),
        ("opus/file.0", "not an Agilent background"),
        ("agilent/nothing.seq", "does not exist"),
    ],
)
def test_a_background_that_does_not_fit_is_refused(data, background, message):
    with pytest.raises(FormatError, match=message):
        kayser.open(data / "agilent" / TILE, background=data / background)


def test_without_its_dmt_a_mosaic_takes_the_one_background_that_fits_and_says_so(data, folder):
    (folder / "5_mosaic_agg1024.dmt").unlink()
    image = kayser.open(folder / MOSAIC)
    assert_like_the_vendors(image, data, MOSAIC)
    assert "background_agg1024.seq" in image.region.notes[0]
    for suffix in (".seq", ".bsp"):
        shutil.copyfile(folder / f"background_agg1024{suffix}", folder / f"other{suffix}")
    with pytest.raises(FormatError, match="no single background"):
        kayser.open(folder / MOSAIC)


def test_an_unfinished_tile_is_left_out_and_named(folder):
    (folder / MOSAIC).write_bytes((folder / MOSAIC).read_bytes()[:-100])
    image = kayser.open(folder / MOSAIC)
    assert np.isnan(absorbance(image)).all(axis=(1, 2)).tolist() == [True] * 4 + [False] * 4
    assert MOSAIC in image.region.notes[0]


def test_a_backgrounds_interferograms_are_not_a_sample(folder):
    with pytest.raises(FormatError, match="is a background"):
        absorbance(kayser.open(folder / "background_agg256.seq"))


@pytest.mark.parametrize(
    ("file", "after", "old", "new", "message"),
    [
        (TILE, b"Apodization Type", b"Blackman", b"Bessel 2", "Apodization Type is 'Bessel 2"),
        (TILE, b"Phase Correction", b"Auto", b"None", "Phase Correction is 'None'"),
        (TILE, b"Gain Factor", b"1", b"2", "Gain Factor is '2'"),
        (TILE, b"FPA Coordinates", b"Interferogram", b"Interfer-gram", "how they were sampled"),
        ("background_agg256", b"Interferogram", b"\xbc\xff", b"\xbd\xff", "another resolution"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(folder, file, after, old, new, message):
    metadata = (folder / file).with_suffix(".bsp")
    head, mark, tail = metadata.read_bytes().partition(after)
    metadata.write_bytes(head + mark + tail.replace(old, new, 1))
    with pytest.raises(FormatError, match=message):
        kayser.open(folder / TILE)
