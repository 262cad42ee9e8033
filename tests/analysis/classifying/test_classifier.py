import base64
import csv
import io
import json
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import onnx
import pytest
from class_support import looking_around
from cohort_support import (
    COARSE_AXIS,
    QUICK,
    colon_cores,
    colon_model,
    colon_tma,
    mosaic_of,
    tiled,
)
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

import kayser
from kayser.analysis import Classifier, Model, absorbance, analyze
from kayser.analysis.archive import MANIFEST, Archive
from kayser.analysis.classifying.calls import NO_CALL, call
from kayser.analysis.classifying.classifier_file import classifier_bytes
from kayser.analysis.training import train
from kayser.errors import FormatError, NewerVersionError, RecipeError
from kayser.palette import NOT_SCANNED, REJECTED, UNKNOWN
from kayser.simulators.cohorts import measured_cores
from kayser.simulators.slides import Intruder, Soiled


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in members.items():
            archive.writestr(each, change(content) if each == name else content)


@pytest.mark.parametrize("spatial", [False, True])
def test_a_saved_classifier_gives_the_same_answers(tmp_path, spatial):
    model = looking_around(colon_model()) if spatial else colon_model()
    model.save(tmp_path / "m.kayser")
    loaded, image = Classifier.load(tmp_path / "m.kayser"), colon_cores(4)[0].image
    np.testing.assert_array_equal(loaded.predict(image).confidence, model.predict(image).confidence)
    assert loaded.provenance == model.provenance
    content = (tmp_path / "m.kayser").read_bytes()
    assert b"P3-0" not in content
    onnx.checker.check_model(zipfile.ZipFile(io.BytesIO(content)).read("network.onnx"))
    with pytest.raises(FormatError, match="holds a classifier"):
        Model.load(tmp_path / "m.kayser")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("network.onnx", lambda content: content[:-40], "damaged"),
        ("novelty/basis.npy", lambda content: content.replace(b"(20,", b"(10,"), "damaged"),
        ("manifest.json", lambda text: text.replace(b'"halo":0', b'"halo":2'), "damaged"),
        ("manifest.json", lambda text: text.replace(b'"normal",', b'"normal","x",'), "damaged"),
        ("manifest.json", lambda text: text.replace(b'"version":1', b'"version":2'), "version 2"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, name, change, cause):
    colon_model().save(tmp_path / "m.kayser")
    rewritten(tmp_path / "m.kayser", name, change)
    with pytest.raises((FormatError, NewerVersionError), match=cause):
        Classifier.load(tmp_path / "m.kayser")


def test_a_graph_cannot_read_weights_from_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colon_model().save("m.kayser")
    graph = onnx.load_from_string(colon_model().network.onnx)
    onnx.save(graph, "g.onnx", save_as_external_data=True, location="beside", size_threshold=0)
    rewritten("m.kayser", "network.onnx", lambda _: (tmp_path / "g.onnx").read_bytes())
    with pytest.raises(FormatError, match="damaged"):
        Classifier.load("m.kayser")


@pytest.mark.parametrize("shape", [(1, 30), (7, 11), (16, 2)])
@pytest.mark.parametrize("spatial", [False, True])
def test_tiles_give_the_classes_of_the_whole_image(shape, spatial):
    model = looking_around(colon_model()) if spatial else colon_model()
    image = colon_cores(4)[1].image
    whole, parts = model.predict(image), model.predict(tiled(image, *shape))
    assert set(np.unique(whole.classes)) >= {REJECTED, 0, 1}
    np.testing.assert_array_equal(parts.classes, whole.classes)
    np.testing.assert_allclose(parts.confidence, whole.confidence, atol=1e-5)


def test_a_pixel_does_not_depend_on_the_rest_of_the_image():
    """It would, if EMSC's target or wax were fitted again."""
    model = train(colon_cores(3), "lda", recipe="dewax", settings=QUICK).classifier
    image = tiled(colon_cores(4)[0].image, 10, 30)
    whole, part = model.predict(image), model.predict(replace(image, pieces=image.pieces[:1]))
    assert (part.classes[:20] == NOT_SCANNED).all()
    np.testing.assert_array_equal(part.confidence[20:], whole.confidence[20:])


@pytest.mark.parametrize("axis", [np.arange(1801.3, 949, -3.857), np.arange(900.0, 1900, 1)])
def test_another_sampling_of_the_range_is_resampled(axis):
    cube = gaussian_filter1d(np.nan_to_num(absorbance(colon_cores(4)[1].image)), 1)
    other = CubicSpline(COARSE_AXIS, cube, axis=2)(axis.clip(950, 1800))
    own, resampled = (
        colon_model().predict(kayser.Image.from_array(*each)).classes
        for each in ((cube, COARSE_AXIS), (other, axis))
    )
    assert np.mean(own >= 0) > 0.5
    assert np.mean(own == resampled) > 0.95


@pytest.mark.parametrize("kept", [COARSE_AXIS > 1000, abs(COARSE_AXIS - 1100) > 20])
def test_data_that_lacks_its_bands_is_refused(kept):
    image = kayser.Image.from_array(np.ones((2, 2, kept.sum())), COARSE_AXIS[kept], name="short")
    with pytest.raises(RecipeError, match=r"short .* lacks \d+ of"):
        analyze(image, model=colon_model())


def test_bands_that_it_drops_need_not_be_there():
    cube, kept = absorbance(colon_cores(4)[1].image), abs(COARSE_AXIS - 1420) > 40
    whole, holed = (
        colon_model().predict(kayser.Image.from_array(cube[..., k], COARSE_AXIS[k])).classes
        for k in (slice(None), kept)
    )
    np.testing.assert_array_equal(holed, whole)


def test_a_model_of_lines_reads_those_alone():
    model, cube = colon_model(bands=8), absorbance(colon_cores(4)[1].image)
    lines = np.isin(COARSE_AXIS, model.wavenumber)
    full = analyze(kayser.Image.from_array(cube, COARSE_AXIS), model=model)
    few = analyze(kayser.Image.from_array(cube[..., lines], COARSE_AXIS[lines]), model=model)
    np.testing.assert_array_equal(few.classified.classes, full.classified.classes)
    assert few.labels.max() == 7


@pytest.mark.parametrize("bands", [0, 16])
def test_what_was_not_in_training_is_unknown_and_ordinary_tissue_is_not(bands):
    model = train(colon_cores(3, 6, 8), "lda", bands=bands, settings=QUICK).classifier
    tma = colon_tma(4, 6, 8)
    slide = Soiled(tma, *(tma.cores[n].centre_um for n in (0, 2, 4)))
    classes, truth = [], []
    for core, found in zip(
        tma.cores, measured_cores(tma, COARSE_AXIS, 20, slide=slide), strict=True
    ):
        x_um, y_um = (centre_um + 20 * (np.arange(30) - 14.5) for centre_um in core.centre_um)
        on_tissue = tma.truth(x_um, y_um) >= 0
        classes.append(model.predict(found.image).classes[on_tissue])
        truth.append(slide.truth(x_um, y_um)[on_tissue])
    classes, truth = np.concatenate(classes), np.concatenate(truth)
    shares = {kind.name: np.mean(classes[truth == kind] == UNKNOWN) for kind in Intruder}
    assert shares.pop("NONE") <= 0.05
    assert min(shares.values()) > 0.5, shares


def test_calls():
    assert call(np.array([0.3, 0.4, 0.3])) == 1
    assert call(np.array([0.3, 0.4, 0.3]), call_share=0.4) == 0
    assert call(np.array([0.1, 0.3, 0.6])) == call(np.zeros(3)) == NO_CALL


def test_results_hold_the_maps_the_cores_and_the_marks(tmp_path):
    cores = colon_cores(4)[:6]
    model = replace(colon_model(), classes=("=1+1", "<b>tumour"))
    image = mosaic_of(cores, 3).made_on("Spero", "transmission")
    summary = analyze(image, model=model, clusters=3).save(tmp_path)
    (mark,) = summary["regions"]["array"]["classified"]["marks"]
    assert mark.startswith("Another instrument")
    assert {"array-classes.png", "array-confidence.png", "array-clusters.png"} < set(
        summary["files"]
    )
    assert json.loads((tmp_path / "summary.json").read_bytes())["classifier"]["method"] == "lda"
    with h5py.File(tmp_path / "maps.h5") as file:
        np.testing.assert_array_equal(file["array/classes"], model.predict(image).classes)
        assert list(file["array/classes"].attrs["marks"]) == [mark]
    rows = list(csv.DictReader((tmp_path / "cores.csv").read_text("utf-8-sig").splitlines()))
    assert [row["core"] for row in rows] == ["r1c1", "r1c2", "r1c3", "r2c1", "r2c2", "r2c3"]
    for row, core in zip(rows, cores, strict=True):
        alone = model.predict(core.image).pixels
        assert float(row["percent =1+1"]) == pytest.approx(100 * alone[0] / sum(alone), abs=1)
        assert (row["call"], row["marks"]) == ("'" + model.classes[np.argmax(alone)], mark)


@pytest.mark.parametrize(
    ("instrument", "mode", "starts"),
    [
        ("SIMULATED qcl microscope", "transmission", []),
        ("simulated QCL microscope", "transflection", ["Another optical mode"]),
        ("", "", ["Perhaps another instrument", "Perhaps another optical mode"]),
    ],
)
def test_marks(instrument, mode, starts):
    assert [m.partition(":")[0] for m in colon_model().provenance.marks(instrument, mode)] == starts


def test_a_classifier_is_stored_alike_by_every_process():
    """A cohort knows its finished work by these bytes."""
    manifest = json.loads(Archive.of(classifier_bytes(colon_model())).members[MANIFEST])
    hashes = list(map(base64.b64decode, manifest["provenance"]["patients"]))
    assert len(hashes) > 12
    assert hashes == sorted(hashes)
