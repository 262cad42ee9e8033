import os
import shutil

import h5py
import numpy as np
import PIL.Image
import pytest
from support import AXIS, envi_files, simulated_section, write_files

import kayser
from kayser import KayserError
from kayser.analysis import analyze
from kayser.analysis.training.data.reading import read_labelled

NAMES = {"0": "stroma", "1": "tumour", "2": "stroma"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two images, a label image, and results of the images together and of each alone."""
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate("ab"):
        cube, _ = simulated_section(16, 20, seed)
        write_files(folder / "scans", envi_files(cube, AXIS, name))
    images = [kayser.open(folder / f"scans/{name}.hdr") for name in "ab"]
    analyze(images).save(folder / "both")
    for image in images:
        run = folder / f"run-{image.name}"
        analyze(image).save(run / "results")
        (run / "run.json").touch()
    PIL.Image.new("L", (20, 16), 3).save(folder / "a.png")
    return folder


@pytest.fixture
def cohort(study):
    def read(*lines, **options):
        (path := study / "cohort.csv").write_text("\n".join(lines))
        return read_labelled([path], **options)

    return read


def assert_named_clusters(specimen, image, results, names):
    image = kayser.open(image)
    with h5py.File(results / "maps.h5") as file:
        clusters = file[image.name]["labels"][:]
    found = specimen.annotations(image)
    assert sorted(found.names) == sorted(set(names.values()))
    assert np.array([*found.names, ""])[found.labels].ravel().tolist() == [
        names.get(str(cluster), "") for cluster in clusters.ravel()
    ]


def test_a_row_for_each_image_or_core(cohort, study):
    first, second, third = cohort(
        "File:;cohort.xlsx",
        "Image;Patient;Core;Diagnosis;Annotations;Names;Slide",
        r"scans\a.hdr;007;A1;Tumour;;;S1",
        "scans/a.hdr;012;A2;TUMOUR",
        f"{study / 'scans/b.hdr'};007;;;a.png;3=tumour",
    )
    assert (first.image, first.patient, first.core, first.slide) == (
        study / "scans/a.hdr",
        "007",
        "A1",
        "S1",
    )
    assert [first.label, second.label, third.label] == ["Tumour", "Tumour", ""]
    found = third.annotations(kayser.open(third.image))
    assert found.names == ("Tumour",)
    assert not found.labels.any()


def test_options_name_the_columns(cohort):
    lines = "path,grade,MRN", "scans/a.hdr,low,5", "scans/b.hdr,high,5"
    found = cohort(*lines, label="Grade", group="mrn")
    assert [(s.label, s.patient) for s in found] == [("low", "5"), ("high", "5")]


def test_a_repeating_column_may_be_the_patient(cohort):
    lines = "file,core,label,MRN", "scans/a.hdr,1,x,k", "scans/a.hdr,2,x,l", "scans/b.hdr,1,y,k"
    with pytest.raises(KayserError, match="'MRN' could be one"):
        cohort(*lines)
    assert [specimen.patient for specimen in cohort(*lines, group="")] == [""] * 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "lists no images"),
        (["scans/c.hdr,1,,x"], r"Line 2 .*c\.hdr does not exist"),
        ([",1,,x"], "Line 2 .* names no file"),
        (["scans/a.hdr,1"], "Line 2 .* no label"),
        (["scans/a.hdr,1,,x,a.png"], "both a label"),
        (["scans/a.hdr,1,,,scans/b.hdr"], "holds no annotations"),
        (["scans/a.hdr,1,,x", "scans/b.hdr,,,x"], "Line 3 .* no patient"),
        (["scans/a.hdr,1,A1,x", "scans/a.hdr,2,a01,x"], "Line 3 .* core a01 .* also on line 2"),
        (["scans/a.hdr,1,,x", "both/../scans/a.hdr,2,,x"], "also on line 2, as patient 1"),
        (["scans/a.hdr,1,A1,x", "scans/a.hdr,1,,x"], "also on line 2"),
        (["scans/a.hdr,1,,x", "scans/a.hdr,1,A1,x"], "also on line 2"),
        (["scans/a.hdr,1,,,a.png", "scans/b.hdr,2,,,a.png"], "would label both"),
        (["scans/a.hdr,1,,,both"], "have no names"),
        (["scans/a.hdr,1,,,both,99=x"], "no cluster 99"),
    ],
)
def test_rows_that_leave_doubt_are_refused(cohort, rows, message):
    with pytest.raises(KayserError, match=message):
        cohort("file,patient,core,label,annotations,names", *rows)


def test_images_take_their_own_regions_of_one_result(study, cohort):
    files = sorted((study / "scans").iterdir())
    assert len(files) == 4
    options = {"annotations": study / "both", "names": NAMES}
    listed = cohort("file,patient", "scans/b.hdr,1", "scans/a.hdr,2", **options)
    for specimens in (read_labelled(files, **options), listed):
        assert len(specimens) == 2
        for specimen in specimens:
            assert_named_clusters(specimen, specimen.image, study / "both", NAMES)


def test_runs_take_their_own_results(study, cohort):
    (specimen,) = read_labelled([study / "run-a"], names=NAMES)
    assert_named_clusters(specimen, study / "scans/a.hdr", study / "run-a/results", NAMES)
    _, specimen = cohort("run,names", "run-a,0=x", "run-b,1=x; 2=y")
    assert_named_clusters(
        specimen, study / "scans/b.hdr", study / "run-b/results", {"1": "x", "2": "y"}
    )


def test_names_are_shared_only_by_results_of_one_model(study, tmp_path):
    with pytest.raises(KayserError, match="clustered apart"):
        read_labelled([study / "run-a", study / "run-b"], names=NAMES)
    shutil.copytree(study / "run-b", tmp_path / "run")
    model = kayser.analysis.Model.load(study / "run-a")
    analyze(kayser.open(study / "scans/b.hdr"), model=model).save(tmp_path / "run/results")
    assert len(read_labelled([study / "run-a", tmp_path / "run"], names=NAMES)) == 2


def test_the_clusters_of_the_image_turned_over_or_of_another_are_refused(study, tmp_path):
    path = study / "scans/a.hdr"
    analyze(kayser.open(path, flip="vertical"), clusters=4).save(tmp_path / "flipped")
    other = write_files(tmp_path / "in", envi_files(simulated_section(16, 20, 5)[0], AXIS, "a"))
    os.utime(other / "a.img", (0, 0))
    analyze(kayser.open(other), clusters=4).save(tmp_path / "other")
    for results, cause in ("flipped", "another --flip"), ("other", "was not made from"):
        (specimen,) = read_labelled([path], annotations=tmp_path / results, names={"0": "a"})
        with pytest.raises(KayserError, match=cause):
            specimen.annotations(kayser.open(path))


def test_the_clusters_of_another_size_of_image_are_refused(study):
    (specimen,) = read_labelled([study / "run-a"], names=NAMES)
    with pytest.raises(KayserError, match=r"16 × 20 pixels, but .* 4 × 4"):
        specimen.annotations(kayser.Image.from_array(np.zeros((4, 4, 2)), [1000, 1002]))


@pytest.mark.parametrize(
    ("paths", "annotations", "message"),
    [
        ([], None, "Name a table"),
        (["absent.csv"], None, "does not exist"),
        (["scans/a.hdr"], None, "has no labels. Give --annotations"),
        (["scans/a.hdr", "a.png"], "both", "Give it as --annotations"),
        (["both"], None, "results, but no spectra"),
        (["scans/a.hdr", "scans/b.hdr"], "a.png", "would label both"),
        (["scans/a.hdr", "scans/b.hdr"], "run-a", "Region a .* would label both"),
    ],
)
def test_without_a_sheet_the_message_says_what_is_missing(study, paths, annotations, message):
    with pytest.raises(KayserError, match=message):
        read_labelled(
            [study / p for p in paths], annotations=annotations and study / annotations, names=NAMES
        )
