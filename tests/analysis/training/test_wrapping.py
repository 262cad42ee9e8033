from dataclasses import replace

import numpy as np
import onnx
import pytest
from cohort_support import COARSE_AXIS, patient_table
from scipy.special import softmax

from kayser.analysis import Classifier
from kayser.analysis.training import wrap
from kayser.errors import FormatError, TrainingError
from kayser.palette import UNKNOWN

WEIGHTS = np.random.default_rng(0).standard_normal((COARSE_AXIS.size, 2)).astype(np.float32)
MANIFEST = """
classes = ["a", "b"]
wavenumber = { first = 1800, last = 950, count = 171 }
output = "logits"
instrument = "Spero"

[[steps]]
step = "normalise"
"""


@pytest.fixture
def files(tmp_path):
    """As torch exports a 1-D network: an axis for channels, and the weights in a second file."""
    value, node = onnx.helper.make_tensor_value_info, onnx.helper.make_node
    graph = onnx.helper.make_graph(
        [node("Flatten", ["x"], ["features"]), node("MatMul", ["features", "w"], ["y"])],
        "own",
        [value("x", onnx.TensorProto.FLOAT, ["n", 1, COARSE_AXIS.size])],
        [value("y", onnx.TensorProto.FLOAT, ["n", 2])],
        [onnx.numpy_helper.from_array(WEIGHTS, "w")],
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    )
    onnx.save(model, tmp_path / "own.onnx", save_as_external_data=True, location="own.data")
    (tmp_path / "own.toml").write_text(MANIFEST)
    return tmp_path / "own.onnx", tmp_path / "own.toml"


def test_a_wrapped_network_is_fed_in_its_own_order_and_needs_no_other_file(files, tmp_path):
    wrap(*files).save(tmp_path / "own.kayser")
    (tmp_path / "own.data").unlink()
    model, spectra = Classifier.load(tmp_path / "own.kayser"), patient_table(0).read(np.arange(50))
    expected = softmax(
        spectra[:, ::-1] @ WEIGHTS / np.linalg.norm(spectra, axis=1)[:, None], axis=1
    )
    np.testing.assert_allclose(
        model.predict_spectra(spectra, COARSE_AXIS).probabilities, expected, atol=1e-5
    )
    assert model.provenance.instruments == ("Spero",)


def test_with_its_training_data_it_knows_the_unknown(files):
    strange = np.random.default_rng(0).random((5, COARSE_AXIS.size))
    assert (wrap(*files).predict_spectra(strange, COARSE_AXIS).classes >= 0).all()
    guarded = wrap(*files, patient_table(0))
    assert (guarded.predict_spectra(strange, COARSE_AXIS).classes == UNKNOWN).all()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("171", "170", "170 bands into 2 classes"),
        ('"b"', '"b", "c"', "into 3 classes"),
        ('"b"', '"a"', "a name of its own"),
        ('"b"', '"A"', "a name of its own"),
        ("instrument", 'colours = ["red", "blue"]\ninstrument', 'such as "#ff8000"; got "red"'),
        ("logits", "probabilities", "do not sum to 1"),
        ("output", "outpt", "unknown field"),
        ("normalise", "emsc", "learns from data"),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_cause(files, old, new, cause):
    files[1].write_text(MANIFEST.replace(old, new))
    with pytest.raises((FormatError, TrainingError), match=cause):
        wrap(*files)


def test_colours_may_be_capitals_and_the_data_may_lack_a_class(files, tmp_path):
    files[1].write_text('colours = ["#FF0000", "#00ff00"]' + MANIFEST)
    wrap(*files, replace(patient_table(0), labels=["b"] * 240)).save(tmp_path / "own.kayser")
    assert Classifier.load(tmp_path / "own.kayser").colours == ("#ff0000", "#00ff00")


def test_weights_that_were_left_behind_are_named(files, tmp_path):
    (tmp_path / "own.data").unlink()
    with pytest.raises(FormatError, match=r"own\.data"):
        wrap(*files)


def test_another_kind_of_file_is_refused(files):
    files[0].write_bytes(b"PK\x03\x04 a checkpoint")
    with pytest.raises(FormatError, match="not an ONNX network"):
        wrap(*files)
