from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.metrics import balanced_accuracy_score

from kayser.analysis.classifying.network import Network
from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training_settings import Training
from kayser.errors import TrainingError

torch = pytest.importorskip("torch")

from kayser.analysis.training.learners import cnn_1d, cnn_study, descent  # noqa: E402

pytestmark = pytest.mark.usefixtures("one_torch_thread")
both = pytest.mark.parametrize("learn", [cnn_study.learn, cnn_1d.learn], ids=["cnn", "cnn1d"])
SMALL = {"filters": (5, 7), "dense": 16}


def toy(bands=60, classes=3, pixels=192, draw=0, **settings):
    """Each class has one band of its own, in sections of varied thickness."""
    random, labels, each = (
        np.random.default_rng(draw),
        np.arange(pixels) % classes,
        np.arange(pixels),
    )
    peaks = np.exp(-(((np.linspace(0, 1, bands) - (labels[:, None] + 0.5) / classes) / 0.1) ** 2))
    spectra = (1 + peaks) * random.uniform(0.7, 1, (pixels, 1)) + random.normal(
        0, 0.05, peaks.shape
    )
    return Lesson(spectra.astype(np.float32), labels, each, each, Training(**SMALL | settings))


def answers(trained, features):
    return Network(trained.onnx).run(features).probabilities


@pytest.mark.parametrize("side", [8, 9, 10, 11, 12, 13, 14, 15, 17, 28])
def test_the_small_graph_is_the_literal_network(side):
    lesson = toy(bands=23, classes=4, image_side=side, epochs=5)
    trained = cnn_study.learn(lesson)
    wild = np.random.default_rng(1).normal(1, 1, (50, 23)).astype(np.float32)
    assert np.ptp(trained.reference(wild), axis=0).max() > 1e-3
    np.testing.assert_allclose(answers(trained, wild), trained.reference(wild), atol=2e-6)


@pytest.mark.parametrize("side", [8, 11, 14, 28])
def test_the_study_trains_on_the_literal_networks_values_and_gradients(side):
    run, nn = descent.Descent(toy(), descent.Schedule(1, 1, (1, 1), 1)), torch.nn.functional
    layers = [run.layer(3, 1, 3, 3), run.layer(4, 3, 3, 3)]
    lines = run.tensor(run.random.normal(size=(5, side)))
    image = lines[:, None, None].expand(-1, 1, side, side)
    for layer in layers:
        image = nn.max_pool2d(nn.conv2d(image, *layer, padding=1).relu(), 2)
    mix = run.tensor(run.random.normal(size=image.flatten(1).shape))
    ours, literal = (
        (flat, *torch.autograd.grad((flat * mix).sum(), [*layers[0], *layers[1]]))
        for flat in (cnn_study._convolved(layers, lines), image.flatten(1))
    )
    torch.testing.assert_close(ours, literal, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("bands", "side"), [(426, 28), (28, 28), (5, 8)])
def test_resizing_averages_by_area(bands, side):
    spectrum = np.random.default_rng(0).normal(size=bands)
    expected = spectrum.repeat(side).reshape(side, bands).mean(axis=1)
    np.testing.assert_allclose(spectrum @ cnn_study.area_weights(bands, side), expected, atol=1e-12)


@pytest.mark.parametrize("bands", [1, 8, 129, 426, 2000])
def test_the_1d_graph_gives_torchs_answers(bands):
    lesson = toy(bands, classes=5, epochs=2)
    trained = cnn_1d.learn(lesson)
    expected = trained.reference(lesson.features)
    np.testing.assert_allclose(answers(trained, lesson.features), expected, atol=1e-5)


@both
@pytest.mark.parametrize("scale", [1, 1e-7])
def test_it_learns_at_any_scale(learn, scale):
    lesson, new = toy(epochs=40, image_side=12), toy(draw=1)
    trained = learn(replace(lesson, features=lesson.features * scale))
    assert np.mean(answers(trained, new.features * scale).argmax(axis=1) == new.labels) > 0.97
    assert trained.facts["epochs"] == 40


@both
def test_a_rare_class_weighs_as_much_as_a_common_one(learn):
    lesson = toy(epochs=30, image_side=8)
    blank = np.ones_like(lesson.features)
    trained = learn(replace(lesson, features=blank, labels=(np.arange(len(blank)) < 10) * 1))
    np.testing.assert_allclose(answers(trained, blank[:1]), 0.5, atol=0.03)


@both
def test_the_seed_alone_decides_and_torchs_own_is_left_alone(learn):
    state = torch.get_rng_state()
    first = learn(toy(epochs=1)).onnx
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert learn(toy(epochs=1)).onnx == first != learn(toy(epochs=1, seed=1)).onnx


@both
def test_a_pixels_answer_does_not_depend_on_its_block(learn):
    lesson = toy(epochs=2)
    trained, block = learn(lesson), lesson.features.copy()
    block[::2] = np.nan
    expected = answers(trained, lesson.features)
    np.testing.assert_allclose(answers(trained, block)[1::2], expected[1::2], atol=1e-6)
    np.testing.assert_allclose(answers(trained, block[1:2]), expected[1:2], atol=1e-6)
    assert answers(trained, block[:0]).shape == (0, 3)


def test_a_diverged_network_is_refused():
    run = descent.Descent(toy(epochs=1), descent.Schedule(64, 1, (1, 1), 1))
    layer = run.layer(1, 1)
    with pytest.raises(TrainingError, match="diverged"):
        run.minimise([layer], lambda _: layer.weight.sum() * np.nan, np.ones(192))


def test_the_1d_network_knows_real_spectra_with_default_settings(data):
    table = np.loadtxt(data / "labelled/collagen.csv", str, delimiter=",", skiprows=3)
    labels = np.unique(table[:, 0], return_inverse=True)[1]
    spectra = savgol_filter(table[:, 1:].astype(np.float32), 9, 2, deriv=2)
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True)
    taught, held = np.array_split(np.random.default_rng(0).permutation(len(labels)), 2)
    trained = cnn_1d.learn(Lesson(spectra[taught], labels[taught], taught, taught, Training()))
    given = answers(trained, spectra[held]).argmax(axis=1)
    assert balanced_accuracy_score(labels[held], given) >= 0.96
