import io
import json
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import AXIS, envi_files, simulated_section, write_files

from kayser import Image, KayserError
from kayser.analysis import FuzzyCMeans, Model, Reason, analyze
from kayser.analysis.model_file import model_bytes, model_from_bytes
from kayser.errors import FormatError, NewerVersionError, RecipeError
from kayser.simulators.slides.spectra import COMPONENTS, component_spectra

CUBE, TRUTH = simulated_section(32, 40)
IMAGE, OTHER = (
    Image.from_array(c, AXIS, name=n)
    for c, n in ((CUBE, "a"), (simulated_section(24, 24, 5)[0], "b"))
)


@pytest.mark.parametrize("method", ["kmeans", "hca", "hhac", "fcm"])
def test_a_saved_model_labels_as_the_fitted_one_does(tmp_path, method):
    leaves = {"leaves": 100} if method == "hhac" else {}
    result = analyze(IMAGE, recipe="dewax", settings={"method": method} | leaves)
    assert adjusted_rand_score(TRUTH.ravel(), result.labels.ravel()) > 0.8
    result.save(tmp_path)
    again = analyze(IMAGE, model=tmp_path)
    np.testing.assert_array_equal(again.labels, result.labels)
    np.testing.assert_array_equal(again.memberships, result.memberships)
    np.testing.assert_array_equal(
        Model.load(tmp_path / "model.kayser").predict(OTHER), result.model.predict(OTHER)
    )


def test_a_model_needs_none_of_the_files_that_it_learned_from(tmp_path):
    generator = np.random.default_rng(0)
    wax = component_spectra(AXIS)[:, COMPONENTS.index("wax")] * generator.uniform(
        0.3, 0.9, (12, 12, 1)
    )
    write_files(tmp_path, envi_files(wax + generator.normal(0, 1e-3, wax.shape), AXIS, "wax"))
    result = analyze(IMAGE, recipe="dewax", settings={"wax_file": str(tmp_path / "wax.hdr")})
    content = model_bytes(result.model)
    (tmp_path / "wax.hdr").unlink()
    np.testing.assert_array_equal(model_from_bytes(content).predict(IMAGE), result.labels)
    assert str(tmp_path).encode() not in content


def test_every_pixels_memberships_are_the_estimators():
    result = analyze(IMAGE, clusters=4, settings={"method": "fcm", "m": 1.7})
    kept = result.labels >= 0
    features, _ = result.model.program.transform(CUBE[kept])
    expected = FuzzyCMeans(4, m=1.7).fit(features).memberships_
    np.testing.assert_allclose(result.memberships[:, kept].T, expected, atol=0.02)
    assert np.isnan(result.memberships[:, ~kept]).all()


def test_large_layers_live_on_disk_and_are_saved_alike(tmp_path, monkeypatch):
    options = {"clusters": 3, "settings": {"method": "fcm", "maps": ["amide-i"]}}
    expected = analyze(IMAGE, **options)
    monkeypatch.setattr("kayser.analysis.results.result._LARGEST_LAYER_IN_MEMORY_BYTES", 100)
    result = analyze(IMAGE, **options)
    assert isinstance(result.memberships, np.memmap)
    files = result.save(tmp_path)["files"]
    with h5py.File(tmp_path / "maps.h5") as file:
        np.testing.assert_array_equal(file["a/memberships"], expected.memberships)
        np.testing.assert_array_equal(file["a/bands/amide-i"], expected.bands["amide-i"])
    assert {"a-membership-2.png", "a-amide-i.png"} <= set(files)


def test_automatic_k_is_recorded_with_its_curve(tmp_path):
    three = np.where(np.isin(TRUTH, [1, 3, 7])[..., None], CUBE, 0)
    summary = analyze(Image.from_array(three, AXIS), clusters="auto").save(tmp_path)
    assert (summary["clusters"], summary["fit"]["chosen_by"]) == (3, "the PBM index")


def test_chosen_clusters_can_be_clustered_again_within_themselves(tmp_path):
    coarse = analyze(IMAGE, clusters=2)
    chosen = coarse.labels == 0
    fine = analyze(IMAGE, model=coarse.model, within=[0], clusters=len(set(TRUTH[chosen])))
    np.testing.assert_array_equal(fine.labels >= 0, chosen)
    assert (fine.reasons[coarse.labels == 1] == Reason.OTHER_CLUSTER).all()
    assert adjusted_rand_score(TRUTH[chosen], fine.labels[chosen]) > 0.9
    fine.save(tmp_path)
    np.testing.assert_array_equal(Model.load(tmp_path).predict(IMAGE), fine.labels)


def test_per_image_gives_each_image_the_result_it_has_alone(tmp_path):
    result = analyze([IMAGE, OTHER], clusters=3, per_image=True)
    np.testing.assert_array_equal(result.regions[1].labels, analyze(OTHER, clusters=3).labels)
    assert {"a-model.kayser", "b-model.kayser"} <= set(result.save(tmp_path)["files"])
    with pytest.raises(KayserError, match="model of its own"):
        _ = result.model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": 5}, "brings its own"),
        ({"recipe": "plain"}, "brings its own"),
        ({"within": [0], "settings": {"tissue.minimum": 0.2}}, "brings its own"),
        ({"within": [2]}, "0 to 1"),
    ],
)
def test_what_a_model_has_settled_cannot_be_changed(options, message):
    with pytest.raises(RecipeError, match=message):
        analyze(IMAGE, model=analyze(IMAGE, clusters=2).model, **options)


@pytest.fixture(scope="module")
def members():
    with zipfile.ZipFile(
        io.BytesIO(model_bytes(analyze(IMAGE, settings={"method": "hhac", "leaves": 64}).model))
    ) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return memory.getvalue()


@pytest.mark.parametrize(
    "array", [np.full(64, 99, np.int16), np.zeros(3, np.int16), np.array([None] * 64)]
)
def test_a_model_whose_arrays_do_not_fit_is_refused(members, array):
    np.save(memory := io.BytesIO(), array)
    with pytest.raises(FormatError, match="damaged"):
        model_from_bytes(zipped(members | {"rules/0/labels.npy": memory.getvalue()}))


@given(share=st.floats(0, 0.999))
def test_a_torn_model_is_refused(members, share):
    content = zipped(members)
    with pytest.raises(FormatError):
        model_from_bytes(content[: int(share * len(content))])


def test_a_model_that_has_lost_a_member_is_refused(members):
    for lost in members:
        with pytest.raises(FormatError, match="damaged"):
            model_from_bytes(zipped({name: m for name, m in members.items() if name != lost}))


def test_a_newer_model_is_refused_by_name(members):
    manifest = json.dumps({"format": "kayser-model", "version": 2})
    with pytest.raises(NewerVersionError, match="version 2"):
        model_from_bytes(zipped(members | {"manifest.json": manifest}))
