import numpy as np
import pytest

from kayser.analysis.classifying.network import Network
from kayser.analysis.training.learners.lesson import HALO, Lesson
from kayser.analysis.training.learners.patient_offsets import PatientOffsets
from kayser.analysis.training_settings import Training

torch = pytest.importorskip("torch")

from kayser.analysis.training.learners.cnn_spatial import learn  # noqa: E402

pytestmark = pytest.mark.usefixtures("one_torch_thread")
INNER = np.s_[..., HALO:-HALO, HALO:-HALO]


def lesson_of(components, labels, patients, **settings):
    """`labels` is one map for each picture. A tenth of the pixels are rejected."""
    mask = np.random.default_rng(0).random(labels.shape) > 0.1
    pictures = np.concatenate([components * mask[:, None], mask[:, None]], 1, dtype=np.float32)
    kept = mask[INNER]
    patches = np.where(kept, kept.cumsum().reshape(kept.shape) - 1, -1)
    owners = patients[np.nonzero(kept)[0]]
    return Lesson(pictures, labels[INNER][kept], owners, owners, Training(**settings), patches)


def striped(patients, each, draw=0, shape=(20, 22), **settings):
    """Three classes differ only in the width of their stripes, and patients by much more."""
    random, owners = np.random.default_rng(draw), np.arange(patients).repeat(each)
    components = random.normal(0, 0.1, (len(owners), 3, *shape))
    components += random.normal(size=(patients, 3, 1, 1))[owners]
    for picture, owner in zip(components, owners, strict=True):
        picture[0] += (np.arange(shape[1]) + random.integers(8)) // 2 ** (owner % 3) % 2
    labels = np.broadcast_to(owners[:, None, None] % 3, (len(owners), *shape))
    return lesson_of(components, labels, owners, **settings)


def answers(trained, pictures):
    return Network(trained.onnx).run(np.ascontiguousarray(pictures)).probabilities


def accuracy(probabilities, lesson):
    return np.mean(probabilities.argmax(axis=1)[lesson.patches >= 0] == lesson.labels)


@pytest.fixture(scope="module")
def trained(one_torch_thread):
    return learn(striped(12, 4, epochs=30))


def test_it_tells_new_patients_by_texture_whichever_way_it_lies(trained):
    new = striped(90, 1, draw=1)
    assert accuracy(answers(trained, new.features), new) > 0.9
    assert accuracy(answers(trained, new.features.swapaxes(2, 3)).swapaxes(2, 3), new) > 0.9


def test_it_follows_annotations_to_the_pixel():
    def speckled(draw):
        random = np.random.default_rng(draw)
        labels = random.integers(2, size=(24, 10, 10)).repeat(2, axis=1).repeat(2, axis=2)
        components = labels[:, None] + random.normal(0, 0.1, (24, 2, 20, 20))
        components += random.normal(0, 0.5, (24, 2, 1, 1))
        return lesson_of(components, labels, np.arange(24), epochs=40)

    new = speckled(1)
    assert accuracy(answers(learn(speckled(0)), new.features), new) > 0.98


@pytest.mark.parametrize("shape", [(15, 15), (16, 41), (50, 33)])
def test_the_graph_gives_torchs_answers_at_any_size(trained, shape):
    pictures = striped(3, 1, shape=shape).features
    pictures[0] = pictures[1, :, :9] = 0
    given = answers(trained, pictures)
    assert given.shape == (3, 3, shape[0] - 2 * HALO, shape[1] - 2 * HALO)
    assert np.isfinite(given).all()
    np.testing.assert_allclose(given, trained.reference(pictures), atol=2e-5)


def test_tiles_leave_no_seam(trained):
    picture = striped(1, 1, shape=(45, 45)).features
    whole = answers(trained, picture)
    for top, left, side in [(0, 0, 20), (1, 2, 15), (3, 7, 31)]:
        tile = answers(trained, picture[..., top : top + side, left : left + side])
        inner = side - 2 * HALO
        np.testing.assert_allclose(tile, whole[..., top:, left:][..., :inner, :inner], atol=1e-6)


def test_the_seed_alone_decides_and_the_lesson_is_left_alone():
    lesson, state = striped(3, 2, epochs=2), torch.get_rng_state()
    lesson.features.flags.writeable = False
    assert learn(lesson).onnx == learn(lesson).onnx != learn(striped(3, 2, epochs=2, seed=1)).onnx
    assert torch.equal(state, torch.get_rng_state())


def test_pictures_without_labels_are_passed_over():
    lesson = striped(6, 1, epochs=5)
    for picture in (0, -1):
        lesson.patches[picture] = -1
    assert np.isfinite(answers(learn(lesson), lesson.features)).all()


def test_offsets_are_like_those_between_patients_and_not_classes():
    random, patients = np.random.default_rng(0), np.arange(600)
    covariance = [[1, 0.4], [0.4, 0.25]]
    levels = random.multivariate_normal([0, 0], covariance, 600) + 5 * (patients[:, None] % 2)
    ones = np.ones((16, 16), int)
    lesson = lesson_of(levels[..., None, None] * ones, patients[:, None, None] % 2 * ones, patients)
    pictures = np.zeros((5000, 3, 1, 2), np.float32)
    pictures[:, -1, :, 0] = 1
    moved = PatientOffsets(lesson, lesson.patches).added_to(pictures, random)
    np.testing.assert_allclose(np.cov(moved[:, :2, 0, 0].T), covariance, rtol=0.15)
    assert not moved[..., 1].any()
    assert np.array_equal(moved[:, -1], pictures[:, -1])
