import csv
from dataclasses import replace

import h5py
import numpy as np
import pytest
from class_support import ARRAY_AXIS, ARRAY_PIXEL_UM, array_cube, scoring_classifier
from support import mosaic_files, write_files

import kayser
from kayser.analysis import analyze
from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.locating import located
from kayser.analysis.cores.finding import find_cores
from kayser.analysis.reasons import Reason
from kayser.analysis.results.result import Result
from kayser.analysis.results.stored import open_regions
from kayser.files.runs.journal import PlacedCore
from kayser.tile import Window


def disc(row, column, centre, radius):
    """With a window far larger than its tissue, which takes in its neighbours'."""
    window = Window(round(centre[0]) - 20, round(centre[1]) - 20, 40, 40)
    return PlacedCore(row=row, column=column, centre=centre, radius=(radius,) * 2, window=window)


def whole_image(name="tma"):
    cube = array_cube()
    return kayser.Image.from_array(cube, ARRAY_AXIS, pixel_size_um=ARRAY_PIXEL_UM, name=name)


def test_each_core_gets_its_own_pixels_and_spectra_across_tiles(tmp_path):
    cube, files = array_cube(), mosaic_files(array_cube(), 16, axis=ARRAY_AXIS)
    del files["Scan_0002_0002.dmd"]
    image = kayser.open(write_files(tmp_path / "vendor", files))
    settings = {"method": "fcm", "maps": ["amide-i"]}
    (maps,) = analyze(image, clusters=3, settings=settings).regions
    cores = [disc(r, c, (12.1 + 24 * r, 12.2 + 24 * c), 10) for r, c in np.ndindex(3, 4)]
    summary = Result([file_cores(maps, image, cores)]).save(tmp_path)

    pixels = np.stack(np.indices(maps.labels.shape), axis=-1) + 0.5
    distances = np.array([np.linalg.norm(pixels - core.centre, axis=-1) for core in cores])
    owners = np.where(distances.min(axis=0) <= 13, distances.argmin(axis=0), -1)
    scanned = maps.labels != -2
    with h5py.File(tmp_path / "maps.h5") as file:
        assert list(file) == ["Scan", *(core.name for core in cores)]
        for index, core in enumerate(cores):
            group, facts = file[core.name], summary["regions"]["Scan"]["cores"][core.name]
            part, own = Window(*group.attrs["window"]).slices, owners == index
            expected = np.where(own | ~scanned, maps.labels, -1)
            np.testing.assert_array_equal(group["labels"], expected[part])
            outside = group["reasons"][:] == Reason.OUTSIDE_CORE
            np.testing.assert_array_equal(outside, (~own & scanned)[part])
            for key, layer in ("memberships", maps.memberships), ("bands/amide-i", maps.bands):
                layer = layer["amide-i"] if layer is maps.bands else layer
                np.testing.assert_array_equal(group[key], np.where(own, layer, np.nan)[..., *part])
            for label, mean in enumerate(group["mean_spectra"]):
                spectra = cube[(expected == label)[: len(cube)]]
                assert facts["cluster_pixels"][label] == len(spectra)
                truth = spectra.mean(axis=0, dtype=float) if len(spectra) else np.nan
                np.testing.assert_allclose(mean, truth, atol=1e-6)
            assert facts["kept"] + facts["rejected"] == (own & scanned).sum()
            share = scanned[distances[index] <= 10].mean()
            assert facts["scanned_share"] == group.attrs["scanned_share"] == round(share, 4)
        assert 0 < file["r2c2"].attrs["scanned_share"] < 0.7


def test_a_classifier_reports_the_located_cores_and_does_not_look_again(tmp_path):
    image = whole_image()
    (maps,) = analyze(image, model=scoring_classifier()).regions
    cores = [disc(4, 6, (36, 36), 8), disc(0, 0, (-90, -90), 8), disc(9, 9, (0, 60), 8)]
    summary = Result([file_cores(maps, image, cores)]).save(tmp_path)["regions"]["tma"]

    names = ["r5c7", "r1c1", "r10c10"]
    with (tmp_path / "cores.csv").open(encoding="utf-8-sig") as table:
        assert [row["core"] for row in csv.DictReader(table)] == names
    assert [core["scanned_share"] for core in summary["cores"].values()] == [1, 0, 0.5]
    (found,) = (c for c in maps.classified.summary["cores"] if c["name"] == "r2c2")
    assert summary["cores"]["r5c7"]["percent"] == pytest.approx(found["percent"], abs=1)
    assert summary["cores"]["r5c7"]["call"] == found["call"] is not None
    assert summary["cores"]["r1c1"]["call"] is None
    with h5py.File(tmp_path / "maps.h5") as file:
        outside = file["r5c7/class_reasons"][:] == Reason.OUTSIDE_CORE
        assert (maps.classified.classes[16:56, 16:56][outside] >= 0).any()
        assert (file["r5c7/classes"][:][outside] == -1).all()
        assert np.isnan([file[f"r5c7/{key}"][:][outside] for key in ("scores", "confidence")]).all()


def test_readers_take_the_whole_image_unless_a_core_is_named(tmp_path):
    image = whole_image("r1c1")
    (maps,) = analyze(image, clusters=3).regions
    cores = located(find_cores(maps.labels >= 0, image.pixel_size_um)).cores
    filed = file_cores(maps, image, cores)
    assert sum(core.sums.pixels.sum() for core in filed.cores) == (maps.labels >= 0).sum()
    Result([filed]).save(tmp_path / "one")
    with open_regions([tmp_path / "one"]) as (whole,):
        np.testing.assert_array_equal(whole.labels, maps.labels)
    with open_regions([tmp_path / "one"], "r2c3") as (core,):
        assert core.labels.shape == cores[6].window.shape
    kayser.export(tmp_path / "one", tmp_path / "map.hdr")
    np.testing.assert_array_equal(np.fromfile(tmp_path / "map.img", "<i2"), maps.labels.ravel())

    Result([filed, replace(filed, region=whole_image().region)]).save(tmp_path / "two")
    with open_regions([tmp_path / "two"], "tma r2c3") as (core,):
        assert core.group.attrs["image"] == "tma"
