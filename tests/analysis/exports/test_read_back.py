"""Each format, read by another's library. Quasar's turn is `make bench ARGS=exports`."""

import csv
import json
from contextlib import suppress
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import tifffile
from class_support import ARRAY_AXIS, array_cube, scoring_classifier
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image as Picture
from scipy.io import loadmat
from spectral.io import envi
from support import reference_features, simulated_section

import kayser
from kayser.analysis import Model, absorbance, analyze, shapes
from kayser.analysis.exports import geojson
from kayser.errors import FormatError, NewerVersionError

# spectral leaves its files for the collector to close.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
OME = {"": "http://www.openmicroscopy.org/Schemas/OME/2016-06"}


def test_envi_holds_the_spectra(slide, tmp_path):
    slide.export(tmp_path / "a.hdr")
    read = envi.open(tmp_path / "a.hdr")
    assert_array_equal(read.open_memmap(), slide.cube)
    assert_array_equal(read.bands.centers, slide.axis)
    assert read.metadata["pixel size"] == ["4e-06", "5e-06", "units=Meters"]
    assert json.loads(read.metadata["kayser.source.path"]) == slide.image.source.path


def test_envi_holds_labels_as_integers_or_several_maps_by_name(slide, tmp_path):
    slide.export(tmp_path / "a.dat", maps="clusters")
    labels = envi.open(tmp_path / "a.hdr").read_band(0)
    assert labels.dtype == np.int16
    assert_array_equal(labels, slide.result.labels)
    slide.export(tmp_path / "b.hdr", maps=["amide-i", "Membership-2", "clusters"])
    read, found = envi.open(tmp_path / "b.hdr"), slide.result
    assert read.metadata["band names"] == ["amide-i", "membership-2", "clusters"]
    expected = np.dstack([found.bands["amide-i"], found.memberships[2], found.labels])
    assert_array_equal(read.open_memmap(), expected)


def test_matlab_holds_a_row_for_each_pixel(slide, tmp_path):
    slide.export(tmp_path / "a.mat")
    read = loadmat(tmp_path / "a.mat", simplify_cells=True)
    rows, columns = (read["map_y"] / 5).astype(int), (read["map_x"] / 4).astype(int)
    assert_array_equal(rows * 24 + columns, np.arange(16 * 24))
    assert_array_equal(read["y"], slide.cube[rows, columns])
    assert_array_equal(read["wavenumber"], slide.axis)
    assert_array_equal(read["clusters"], slide.result.labels[rows, columns])
    assert_array_equal(read["amide_i"], slide.result.bands["amide-i"][rows, columns])
    assert_array_equal(read["y_info"]["pixel_size_um"], (5, 4))
    assert json.loads(read["y_info"]["provenance"])["analysis"]["recipe"]["name"] == "dewax"


def test_matlab_holds_maps_alone_as_matrices_of_any_length(tmp_path, slide):
    slide.export(tmp_path / "a.mat", spectra="none")
    read = loadmat(tmp_path / "a.mat")
    assert_array_equal(read["clusters"], slide.result.labels)
    assert_array_equal(read["membership_1"], slide.result.memberships[1])
    assert_array_equal(read["map_x"], [4 * np.arange(24)])
    odd = slide.cube[9:12, :5, :7]  # whose bytes are no multiple of eight
    kayser.export(kayser.Image.from_array(odd, slide.axis[:7]), tmp_path / "b.mat")
    assert_array_equal(loadmat(tmp_path / "b.mat")["y"], odd.reshape(15, 7))


def test_hdf5_needs_no_other_file(slide, tmp_path):
    slide.export(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        (group,) = file.values()
        assert_array_equal(group["absorbance"], slide.cube)
        y, x, axis = (dimension[0][:] for dimension in group["absorbance"].dims)
        assert_array_equal(np.r_[y, x, axis], np.r_[0:80:5, 0:96:4, slide.axis])
        assert_array_equal(group.attrs["pixel_size_um"], (5, 4))
        assert_array_equal(group["maps/clusters"], slide.result.labels)
        assert_array_equal(group["maps/reasons"], slide.result.reasons)
        assert_array_equal(group["clustering/mean_spectra"], slide.result.mean_spectra)
        group["model"][:].tofile(tmp_path / "model")
    again = kayser.open(tmp_path / "a.h5")
    assert again.pixel_size_um == (5, 4)
    assert_array_equal(again.wavenumber, slide.axis)
    assert_array_equal(absorbance(again), slide.cube)
    labels = Model.load(tmp_path / "model").predict(again)
    assert_array_equal(labels[8:], slide.result.labels[8:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spectra": "none"}, "no spectra"),
        ({"spectra": "corrected"}, "--signal"),
        ({}, "cut short"),
    ],
)
def test_kayser_says_why_it_does_not_open_an_hdf5_file(slide, tmp_path, options, message):
    slide.export(path := tmp_path / "a.h5", **options)
    if not options:
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FormatError, match=message):
        kayser.open(path)


def test_damage_to_an_hdf5_file_is_refused_unless_it_is_in_a_value(slide, tmp_path):
    cube = slide.cube[8:11, :5, :7]
    kayser.export(kayser.Image.from_array(cube, slide.axis[:7]), path := tmp_path / "a.h5")
    whole = np.fromfile(path, np.uint8)
    anywhere = np.random.default_rng(0).choice(np.flatnonzero(whole), 150)
    for at in (*anywhere, *range(whole.size - 53, whole.size)):
        (whole ^ np.uint8(16) * (np.arange(whole.size) == at)).tofile(path)
        with suppress(FormatError, NewerVersionError):
            assert (absorbance(kayser.open(path)) != cube).sum() == 1


def test_corrected_spectra_are_those_that_were_clustered(tmp_path):
    cube = simulated_section(9, 14)[0]
    image = kayser.Image.from_array(cube, axis := np.arange(950.0, 1801.0, 2.0))
    analyze(image, clusters=2).save(tmp_path)
    kayser.export(image, tmp_path / "a.hdr", spectra="corrected", results=tmp_path)
    read, (kept, features) = envi.open(tmp_path / "a.hdr"), reference_features(cube)
    assert_array_equal(read.bands.centers, axis[(axis < 1340) | (axis > 1500)])
    assert_allclose(read.open_memmap()[kept], features, atol=2e-5)
    assert (~kept).any()
    assert np.isnan(read.open_memmap()[~kept]).all()


def test_ome_tiff_names_its_channels_and_gives_both_pitches(slide, tmp_path):
    slide.export(tmp_path / "a.ome.tif", bands_cm1=[1652, 1080], maps="clusters,amide-i")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        planes, xml = file.asarray(), ElementTree.fromstring(file.ome_metadata)
        assert file.pages[0].get_resolution("micrometer") == pytest.approx((1 / 4, 1 / 5))
    bands = np.moveaxis(slide.cube[..., np.isin(slide.axis, (1080, 1650))], 2, 0)
    assert_array_equal(planes, [*bands, slide.result.labels, slide.result.bands["amide-i"]])
    pixels = xml.find("Image/Pixels", OME)
    names = [channel.get("Name") for channel in pixels.findall("Channel", OME)]
    assert names == ["Absorbance at 1080 cm-1", "Absorbance at 1650 cm-1", "clusters", "amide-i"]
    size = [pixels.get(f"PhysicalSize{key}") for key in ("X", "XUnit", "Y", "YUnit")]
    assert size == ["4.0", "µm", "5.0", "µm"]


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_a_pyramid_averages_numbers_and_picks_labels(tmp_path):
    cube = np.random.default_rng(0).random((261, 530, 3), np.float32)
    cube[100:111, 301:320] = np.nan
    image = kayser.Image.from_array(cube, [1000, 1100, 1200])
    labels = (result := analyze(image, recipe="plain", clusters=3)).labels
    result.save(tmp_path)
    kayser.export(image, tmp_path / "a.ome.tiff", results=tmp_path)
    with tifffile.TiffFile(tmp_path / "a.ome.tiff") as file:
        assert all(page.is_tiled and len(page.subifds) == 2 for page in file.pages)
        levels = [level.asarray() for level in file.series[0].levels]
    for level, step in zip(levels, (1, 2, 4), strict=True):
        padded = np.pad(cube, [(0, -261 % step), (0, -530 % step), (0, 0)], constant_values=np.nan)
        means = np.nanmean(padded.reshape(len(padded) // step, step, -1, step, 3), axis=(1, 3))
        assert_allclose(level[:3], np.moveaxis(means, 2, 0), rtol=1e-5)
        assert_array_equal(level[3], labels[::step, ::step])


@pytest.mark.parametrize("side", [7, 1024])
def test_geojson_gives_back_the_map_as_annotations(slide, tmp_path, monkeypatch, side):
    monkeypatch.setattr(geojson, "SQUARE_SIDE", side)
    slide.export(path := tmp_path / "a.geojson")
    labels, painted = slide.result.labels, np.full((16, 24), -1)
    for shape in shapes.read_shapes(path):
        patch = shapes.rasterise(shape, labels.shape)
        painted[patch.window][patch.inside] = int(shape.name.removeprefix("Cluster "))
    assert_array_equal(painted, labels.clip(-1))
    read = json.loads(path.read_bytes())
    assert read["kayser"]["geometry"]["pixel_size_um"] == [5, 4]
    areas = [each["properties"]["measurements"]["Area µm^2"] for each in read["features"]]
    assert sum(areas) == 20 * (labels >= 0).sum()


def test_png_has_the_images_own_pixels(slide, tmp_path):
    for name in ("clusters", "amide-i"):
        slide.export(tmp_path / f"{name}.png", maps=name)
    slide.export(tmp_path / "band.png")
    with Picture.open(tmp_path / "clusters.png") as picture:
        assert_array_equal(np.asarray(picture).view(np.int8), slide.result.labels)
        assert f"#{bytes(picture.getpalette()[3:6]).hex()}" == slide.result.model.colours[1]
        assert picture.info["dpi"] == pytest.approx((25400 / 4, 25400 / 5))
    band = -slide.cube[..., slide.axis == 1650][..., 0]
    for name, values in (("band", band), ("amide-i", slide.result.bands["amide-i"])):
        with Picture.open(tmp_path / f"{name}.png") as picture:
            levels, known = np.asarray(picture), np.isfinite(values)
        assert np.corrcoef(levels[known], values[known])[0, 1] > 0.999
        assert (levels[~known] == 255).all()


def test_csv_keeps_every_digit(slide, tmp_path):
    slide.export(tmp_path / "a.csv", spectra="raw", maps="clusters")
    with (tmp_path / "a.csv").open(newline="") as file:
        headings, *lines = csv.reader(file)
    assert headings[:5] == ["row", "column", "x_um", "y_um", "clusters"]
    assert_array_equal(np.array(headings[5:], float), slide.axis)
    assert "nan" not in {cell for line in lines for cell in line}
    table = np.array([[cell or "nan" for cell in line] for line in lines], np.float32)
    row, column = np.indices((16, 24))
    expected = np.dstack([row, column, 4 * column, 5 * row, slide.result.labels, slide.cube])
    assert_array_equal(table.reshape(16, 24, -1), expected)
    assert json.loads((tmp_path / "a.csv.json").read_text())["geometry"]["rows"] == 16


def test_a_classifiers_maps_come_first(tmp_path):
    image = kayser.Image.from_array(array_cube()[:24, :30], ARRAY_AXIS)
    (result := analyze(image, clusters=2, model=scoring_classifier())).save(tmp_path / "found")
    found = result.classified
    made = kayser.export(tmp_path / "found", tmp_path / "a.tif")
    assert "bands are left out" in made.notes[0]
    expected = [found.classes, result.labels, found.confidence, found.scores]
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), expected)
    kayser.export(tmp_path / "found", tmp_path / "a.geojson")
    names = {shape.name for shape in shapes.read_shapes(tmp_path / "a.geojson")}
    assert names == {*found.classifier.classes, "Unknown"}
