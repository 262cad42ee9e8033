import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from cohort_support import COARSE_AXIS, QUICK, colon_cores, mosaic_of, patient_table, tiled
from hypothesis import given
from hypothesis import strategies as st
from support import envi_files, write_files

import kayser
from kayser.analysis import absorbance, load_recipe
from kayser.analysis.arrays.identities import attach
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.training import Specimen, evaluate, train
from kayser.analysis.training.data.labelled import Annotation
from kayser.analysis.training.sampling.cohort import Cohort
from kayser.analysis.training.sampling.examples import even_quotas
from kayser.analysis.training_settings import Training
from kayser.daemon.watching.vendor_run import take_in
from kayser.errors import RecipeError, TrainingError
from kayser.files.runs.journal import CoresLocated, PlacedCore, journal_of
from kayser.files.runs.writer import RunWriter
from kayser.tile import Window


def gather(data, samples=1000, halo=0):
    program = compile_recipe(load_recipe(), tuple(COARSE_AXIS))
    bands, settings = np.arange(COARSE_AXIS.size), Training(samples=samples)
    return Cohort.of(data).examples([program], COARSE_AXIS, bands, settings, halo, lambda _: None)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=20), st.integers(20, 3000))
def test_quotas_are_even_and_use_the_budget(available, total):
    available = np.array(available)
    quotas = even_quotas(available, total)
    assert (quotas == np.minimum(available, quotas.max())).all()
    assert min(total - len(available), available.sum() - 1) < quotas.sum() <= total


def test_a_patient_with_more_cores_counts_no_more():
    cores = [
        replace(c, patient="many" if n < 8 else c.patient)
        for n, c in enumerate(colon_cores(3)[:12])
    ]
    found = gather(cores, samples=1200)
    strata = Counter(zip((found.origins[c].patient for c in found.core), found.labels, strict=True))
    assert set(strata.values()) == {200}


def test_a_large_table_is_sampled_evenly_and_only_those_rows_are_read():
    table, asked = patient_table(0, patients=4, each=100), []
    origins = [
        replace(o, patient=o.patient if n % 100 < 10 else "many")
        for n, o in enumerate(table.origins)
    ]
    spied = replace(
        table, origins=origins, read=lambda rows: asked.append(len(rows)) or table.read(rows)
    )
    assert sorted(np.bincount(gather(spied, samples=100).core)) == [10, 10, 10, 10, 60]
    assert max(asked) == 100


@pytest.mark.parametrize("halo", [0, 7])
def test_the_examples_do_not_depend_on_tiling(halo):
    cores = colon_cores(3)[:3]
    whole = gather(cores, halo=halo)
    parts = gather([replace(core, image=tiled(core.image, 1, 17)) for core in cores], halo=halo)
    np.testing.assert_array_equal(parts.spectra, whole.spectra)


@pytest.mark.parametrize("halo", [0, 7])
def test_each_example_has_the_spectrum_and_label_of_its_pixel(halo):
    rows, columns = np.indices((40, 50))
    cube = np.exp(-(((COARSE_AXIS - 1650) / 40) ** 2)) * np.ones((40, 50, 1), np.float32)
    cube[..., 0], cube[..., 1] = rows, columns
    labels = np.where(rows > 30, -1, columns // 20).astype(np.int16)
    drawn = Annotation(labels, ("z", "y", "x"))
    images = [kayser.Image.from_array(cube, COARSE_AXIS, name=name) for name in "ab"]
    found = gather([Specimen(image=i, annotations=lambda _: drawn) for i in images], halo=halo)
    row, column = found.spectra[found.rows, :2].astype(int).T
    assert found.classes == ("x", "y", "z")
    assert row.max() == 30
    np.testing.assert_array_equal(found.labels, 2 - column // 20)


def test_a_cohort_is_never_in_memory(tmp_path):
    cube = np.tile(absorbance(colon_cores(3)[0].image), (3, 3, 1))
    for number in range(24):
        write_files(tmp_path, envi_files(cube + number / 1000, COARSE_AXIS, f"c{number}"))
    cohort = [
        Specimen(image=tmp_path / f"c{n}.hdr", patient=f"P{n}", label="ab"[n % 2])
        for n in range(24)
    ]
    gather(cohort[:2])
    tracemalloc.start()
    gather(cohort)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * cube.nbytes


def test_files_on_other_axes_are_resampled_or_refused():
    first, second = colon_cores(3)[:2]
    cube = absorbance(second.image)
    coarser = kayser.Image.from_array(cube[..., ::2], COARSE_AXIS[::2], name="coarser")
    found, exact = gather([first, replace(second, image=coarser)]), gather([first, second])
    assert (
        np.nanmedian(
            np.abs(found.spectra[found.core == 1].mean(0) - exact.spectra[exact.core == 1].mean(0))
        )
        < 0.01
    )
    kept = abs(COARSE_AXIS - 1300) > 50
    holed = kayser.Image.from_array(cube[..., kept], COARSE_AXIS[kept], name="holed")
    with pytest.raises(RecipeError, match=r"holed .* lacks 21 of"):
        gather([first, replace(second, image=holed)])


def test_cores_of_one_image_are_found_by_their_places():
    cores = colon_cores(3)[:6]
    image = mosaic_of(cores, 3)
    named = [
        replace(c, image=image, core=f"R{n // 3 + 1}C{n % 3 + 1}") for n, c in enumerate(cores)
    ]
    found = gather(named[::-1])
    for origin, site in zip(found.origins, found.sites, strict=True):
        place = site.window.top // 42 * 3 + site.window.left // 42
        assert origin.patient == cores[place].patient
    for core, cause in (("A1", "cannot tell which core is A1"), ("r3c1", "has no core r3c1")):
        with pytest.raises(TrainingError, match=f"{cause}.* r1c1, r1c2"):
            gather([replace(named[0], core=core)])


def test_a_runs_cores_keep_the_places_and_names_of_its_report(tmp_path):
    run = RunWriter(tmp_path / "run", "test")
    path = write_files(
        tmp_path, envi_files(absorbance(mosaic_of(colon_cores(3)[:6], 3)), COARSE_AXIS)
    )
    take_in(run, kayser.open(path / "cube.hdr"), True, lambda: None)
    run.release()
    placed = tuple(  # as by a plan whose first row is lost
        PlacedCore(
            row=r + 1,
            column=c,
            centre=(42 * r + 21, 42 * c + 21),
            radius=(18, 18),
            window=Window(42 * r, 42 * c, 42, 42),
        )
        for r, c in np.ndindex(2, 3)
    )
    journal_of(run.path).add(CoresLocated(placed, by_name=True))

    def corners(*cores):
        found = gather([Specimen(image=run.path, core=core, label="a") for core in cores])
        return [(site.window.top, site.window.left) for site in found.sites]

    assert corners("r2c1", "r3c3") == [(0, 0), (42, 84)]
    with pytest.raises(TrainingError, match="cannot tell which core is B2"):
        corners("B2")
    lines = [f"{row}{column},P{row}{column}" for row in "ABC" for column in "123"]
    (tmp_path / "sheet.csv").write_text("\n".join(["position,patient", *lines]))
    attach(run.path, read_core_sheet(tmp_path / "sheet.csv"))
    assert corners("b-02", "C1") == [(0, 42), (42, 0)]
    for cores, cause in (["A1"], "has no core A1"), (["B2", "r2c2"], "the same core"):
        with pytest.raises(TrainingError, match=cause):
            corners(*cores)


def test_an_array_and_its_cores_are_known_again_and_its_other_cores_are_not():
    cores = colon_cores(3)[:6]
    image = mosaic_of(cores, 3)
    named = [
        Specimen(image=image, label="ab"[n % 2], core=f"r{n // 3 + 1}c{n % 3 + 1}")
        for n in range(6)
    ]
    model = train(named[:4], "lda", settings=QUICK).classifier
    seen = evaluate(model, named[3:], samples=500).report["seen_patients"]
    assert seen == ["array r2c1"]
    whole = [Specimen(image=each, label="a") for each in (image, colon_cores(4)[0].image)]
    assert evaluate(model, whole, samples=500).report["seen_patients"] == ["array"]


def test_a_copy_of_an_image_cannot_pass_for_another_patient():
    first, second = colon_cores(3)[:2]
    copy = replace(first, image=replace(first.image, pieces=list(first.image.pieces)), patient="X")
    with pytest.raises(TrainingError, match="A1 of P3-001 and A1 of X hold the same measurement"):
        gather([first, second, copy])


def test_a_class_that_is_not_tissue_is_not_dropped_in_silence():
    image = colon_cores(3)[0].image
    labels = np.zeros(image.shape[:2], np.int16)
    labels[0, 0] = 1
    drawn = Annotation(labels, ("tissue", "glass"))
    found = gather([Specimen(image=image, annotations=lambda _: drawn)])
    assert found.classes == ("tissue",)
    assert "The class glass is left out" in found.notes[0]


def test_patches_do_not_cover_a_small_core_hundreds_of_times():
    assert gather(colon_cores(3)[:2], samples=100_000, halo=7).patches <= 14


def test_a_table_of_more_patients_than_samples_is_still_sampled():
    found = gather(patient_table(0, patients=300, each=1), samples=100)
    assert np.bincount(found.labels).tolist() == [50, 50]


def test_one_annotated_image_is_validated_on_parts_of_itself():
    image = colon_cores(3)[0].image
    stripes = Annotation((np.indices((30, 30))[1] % 2).astype(np.int16), ("even", "odd"))
    trained = train([Specimen(image=image, annotations=lambda _: stripes)], "lda", settings=QUICK)
    assert trained.report["held_out"] == "core"
    assert "not by patient" in trained.report["warnings"][0]
    assert trained.balanced_accuracy < 0.6
