import json
import re
import shutil

import h5py
import numpy as np
import pytest
from array_files import GAPS, NAMES, tma
from numpy.testing import assert_array_equal
from scipy.io import loadmat
from support import running, small_scan, stored_labels

import kayser
from kayser.analysis import Reason, absorbance, analyze
from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.identities import unsettle
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.analysis.results.stored import source_image
from kayser.analysis.teaching.notebook import Notebook
from kayser.analysis.teaching.steps import ClustersNamed, RegionLabelled
from kayser.errors import KayserError
from kayser.files.runs.journal import CoresLocated, journal_of

SUFFIXES = (".hdr", ".mat", ".h5", ".ome.tif", ".geojson", ".png", ".csv")
PEOPLE = rb"(?i)patient-|okafor|lindqvist|tanaka|ller}|surgeon|novak|haddad"


def test_a_core_holds_its_own_pixels_and_no_neighbours(array, tmp_path):
    kayser.export(array, tmp_path / "a.mat", cores="b-03", spectra="raw")
    read = loadmat(tmp_path / "a.mat", simplify_cells=True)
    (core,) = json.loads(read["y_info"]["provenance"])["cores"]
    assert (core["place"], core["position"], core["patient"]) == ("r2c3", "B3", "patient-B3")
    assert core["sheet"] == [["Surgeon", "{Müller}"]]
    rows, columns = (np.rint(read[key] / 37.5).astype(int) for key in ("map_y", "map_x"))
    with h5py.File(array / "maps.h5") as file:
        own = file["r2c3/reasons"][:].ravel() != Reason.OUTSIDE_CORE
        assert_array_equal(read["clusters"], file["r2c3/labels"][:].ravel())
    assert_array_equal(read["y"][own], tma()[rows, columns][own])
    assert (~own).any()
    assert np.isnan(read["y"][~own]).all()


def test_all_cores_go_into_a_folder_or_one_hdf5_file(array, tmp_path):
    made = kayser.export(array, tmp_path / "cores.hdr", cores="all", spectra="raw")
    assert made.folder == tmp_path / "cores"
    assert {*made.folder.iterdir()} == {*made.files, made.folder / "export.json"}
    kayser.export(array, tmp_path / "cores.h5", cores="all")
    with pytest.raises(KayserError, match="holds 15 images or cores"):
        kayser.open(tmp_path / "cores.h5")
    with h5py.File(tmp_path / "cores.h5") as file:
        assert len(file) == len(NAMES) - len(GAPS)
        assert len({group["model"] for group in file.values()}) == 1
        for place, group in file.items():
            spectra = absorbance(kayser.open(made.folder / f"{place}.hdr"))
            assert_array_equal(group["absorbance"], spectra)
            number = 1000 * np.nanmedian(spectra[..., -2] - spectra[..., -1])
            (core,) = json.loads(group["provenance"][()])["cores"]
            assert core["patient"] == f"patient-{NAMES[round(number)]}"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_anonymous_export_names_nobody_in_any_byte(array, tmp_path, suffix):
    kayser.export(array, tmp_path / "named" / f"a{suffix}", cores="B3")
    assert any(b"patient-B3" in path.read_bytes() for path in tmp_path.glob("named/*"))
    folder = tmp_path / "shared"
    kayser.export(array, folder / f"whole{suffix}", anonymous=True)
    spectra = None if suffix == ".geojson" else "corrected"
    kayser.export(array, folder / f"two{suffix}", cores="B3,r1c3", spectra=spectra, anonymous=True)
    for path in folder.rglob("*"):
        assert not re.search(PEOPLE, str(path.relative_to(folder)).encode())
        assert path.is_dir() or not re.search(PEOPLE, path.read_bytes().replace(b"\0", b""))


def test_an_anonymous_export_is_not_named_for_a_patient(array, tmp_path):
    with pytest.raises(KayserError, match="named for a patient"):
        kayser.export(array, tmp_path / "for_Patient B3.png", anonymous=True)
    made = kayser.export(array, tmp_path / "lindqvist.png", anonymous=True)
    assert "names nobody" in made.notes[0]


def test_the_inputs_name_is_noticed_in_the_outputs_however_it_is_spaced(slide, tmp_path):
    image = kayser.Image.from_array(slide.cube, slide.axis, name="Jane Doe")
    assert (
        "names nobody" in kayser.export(image, tmp_path / "jane doe.png", anonymous=True).notes[0]
    )


def test_identities_are_given_only_as_they_stand_now(array, tmp_path):
    def cores():
        kayser.export(folder, tmp_path / "a.geojson", overwrite=True)
        features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
        known = (each["properties"].get("metadata") for each in features)
        return {each["place"]: each.get("patient") for each in known if each}

    folder = shutil.copytree(array, tmp_path / "copy")
    correct(folder, singles={"r2c3": ""})
    assert (cores()["r2c3"], cores()["r2c2"]) == (None, "patient-B2")
    unsettle(folder, read_core_sheet(array.parent / "sheet.csv"), Orientation(), "Another slide?")
    assert set(cores().values()) == {None}
    with pytest.raises(KayserError, match="no core 'b2'"):
        kayser.export(folder, tmp_path / "b.png", cores="B2")

    folder = shutil.copytree(array, tmp_path / "located anew")
    placed = journal_of(folder).last(CoresLocated).cores
    moved = [type(a)(row=a.row, column=a.column, centre=b.centre, radius=b.radius, window=b.window)
             for a, b in zip(placed, placed[1:] + placed[:1], strict=True)]  # fmt: skip
    journal_of(folder).add(CoresLocated(cores=tuple(moved)))
    assert set(cores().values()) == {None}


def test_what_was_taught_is_exported_but_not_anonymously(array, tmp_path):
    def names(**options):
        kayser.export(folder, tmp_path / "a.geojson", overwrite=True, **options)
        features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
        classes = (each["properties"].get("classification") for each in features)
        return [each["name"] for each in classes if each]

    folder = shutil.copytree(array, tmp_path / "copy")
    with h5py.File(folder / "maps.h5") as file:
        labels, own = file["Lindqvist/labels"][:], file["r2c3/labels"][:]
        top, left = file["r2c3"].attrs["window"][:2].tolist()
    seen = labels.astype(np.uint8)
    seen[tuple(np.argwhere(labels == 0)[0])] = 2  # so that 0 was not named as a whole
    notebook = Notebook.of(folder, source_image(folder))
    box = [(top + row, left + column) for row, column in ((-9, -9), (-9, 99), (5, 99), (5, -9))]
    for step in (
        lambda _: ClustersNamed(map=notebook.keep_clusters(seen), names={0: "Fat", 1: "Stroma"}),
        lambda _: RegionLabelled(name="Jane's tumour", polygon=box),
    ):
        notebook.add(repr(notebook.stamp), step)
    assert names() == ["Cluster 0", "Stroma"]
    assert names(maps="taught") == ["Fat", "Stroma", "Jane's tumour"]
    assert names(anonymous=True) == ["Cluster 0", "Cluster 1"]
    kayser.export(folder, tmp_path / "a.mat", cores="r2c3", maps="taught,reasons")
    read = loadmat(tmp_path / "a.mat")
    expected = np.where(np.arange(len(own))[:, None] < 5, 2, np.maximum(own, -1))
    assert_array_equal(
        read["taught"], np.where(read["reasons"] == Reason.OUTSIDE_CORE, -1, expected)
    )


def test_images_that_were_analysed_together_are_exported_apart(slide, tmp_path):
    parts = {"left": slide.cube[:, :9], "lower": slide.cube[8:]}
    images = [kayser.Image.from_array(cube, slide.axis, name=name) for name, cube in parts.items()]
    (result := analyze(images, clusters=2)).save(tmp_path / "found")
    made = kayser.export(tmp_path / "found", tmp_path / "all.MAT", anonymous=True)
    assert [path.name for path in made.files] == ["image-1.MAT", "image-2.MAT"]
    kayser.export(tmp_path / "found", tmp_path / "one.mat", image="lower")
    for path in (made.files[1], tmp_path / "one.mat"):
        assert_array_equal(loadmat(path)["clusters"], result.regions[1].labels)


def test_results_do_not_go_with_the_image_turned_over(slide, tmp_path):
    turned = kayser.open(slide.image.source.path, flip="vertical")
    with pytest.raises(KayserError, match="another image, or of this one read in another way"):
        kayser.export(turned, tmp_path / "a.h5", results=slide.results)


def test_a_finished_run_brings_its_results_wherever_it_has_moved(tmp_path):
    with small_scan(1, 2) as (engine, _), running(engine, tmp_path / "run", clusters=2) as live:
        live.scan()
    run = (tmp_path / "run").rename(tmp_path / "moved")
    for name, source in (("run", run), ("results", run / "results")):
        kayser.export(source, tmp_path / f"{name}.h5")
        with h5py.File(tmp_path / f"{name}.h5") as file:
            assert_array_equal(file["small/absorbance"], absorbance(kayser.open(run)))
            assert_array_equal(file["small/maps/clusters"], stored_labels(run / "results"))
    kayser.export(run, tmp_path / "sized.h5", pixel_size_um=(3, 7))
    with h5py.File(tmp_path / "sized.h5") as file:
        assert tuple(file["small"].attrs["pixel_size_um"]) == (3, 7)
    with pytest.raises(KayserError, match="raw data"):
        kayser.export(run, run / "tiles/000099.h5")
    max((run / "records").iterdir()).unlink()  # the one that closed it
    with pytest.raises(KayserError, match="has changed"):
        kayser.export(run / "results", tmp_path / "stale.h5")
    assert kayser.export(run, tmp_path / "raw.h5").contents == ["Absorbance of small"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.xyz", {}, r"\.ome\.tif \(OME-TIFF\)"),
        (".png", {}, "must be a name"),
        ("..png", {}, "must be a name"),
        ("maps.h5", {}, "taken for results"),
        ("a.hdr", {"spectra": "raw", "maps": "clusters"}, "not both"),
        ("a.hdr", {"spectra": "smooth"}, "raw, corrected, none"),
        ("a.hdr", {"maps": "classes"}, "There are clusters, membership-0"),
        ("a.hdr", {"bands_cm1": [2900]}, "no band near 2900"),
        ("a.hdr", {"bands_cm1": [np.nan]}, "no band near nan"),
        ("a.hdr", {"cores": "all"}, "No cores"),
        ("a.hdr", {"image": "other"}, "There are Scan"),
        ("a.png", {"maps": "all"}, "one map"),
        ("a.geojson", {"maps": "amide-i"}, "map of numbers"),
        ("a.geojson", {"spectra": "corrected"}, "no spectra"),
        ("a.tif", {"bands_cm1": range(1000, 1700, 10)}, "up to 64"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_nothing_left(
    slide, tmp_path, name, options, message
):
    with pytest.raises(KayserError, match=message):
        slide.export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_what_matlab_cannot_hold_is_refused_at_once(tmp_path):
    huge = np.broadcast_to(np.float32(1), (4000, 4000, 50))
    with pytest.raises(KayserError, match=r"3\.2 GB"):
        kayser.export(kayser.Image.from_array(huge, 1000 + np.arange(50)), tmp_path / "a.mat")
