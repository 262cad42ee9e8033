"""LDA, the SVM and the random forest."""

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from kayser.analysis.classifying.network import Network
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.training.learners import forest, lda, svm
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training_settings import Training

each_learner = pytest.mark.parametrize("learner", [lda, svm, forest], ids=["lda", "svm", "forest"])


@pytest.fixture(autouse=True)
def one_thread():
    with single_threaded_blas():  # on a loaded machine, BLAS's threads wait for each other
        yield


def lesson_of(features, labels, patients=None, trees=8, **options):
    patients = np.arange(len(labels)) if patients is None else patients
    options = Training(trees=trees, **options)
    return Lesson(features.astype(np.float32), labels, patients, patients, options)


def clouds(labels, width, apart=1.0, seed=0):
    generator = np.random.default_rng(seed)
    centres = apart * generator.standard_normal((labels.max() + 1, width))
    return (centres[labels] + generator.standard_normal((len(labels), width))).astype(np.float32)


def answers(trained, features):
    return Network(trained.onnx).run(features.astype(np.float32)).probabilities


@each_learner
@settings(max_examples=12)
@example(rows=60, width=2000, classes=30, unit=1.0, level=0)
@given(
    rows=st.integers(20, 700),
    width=st.integers(3, 60),
    classes=st.integers(2, 9),
    unit=st.sampled_from([1e-7, 1.0, 1e4]),
    level=st.sampled_from([0, 1000]),
)
def test_the_graph_gives_the_trained_models_answers(learner, rows, width, classes, unit, level):
    labels = np.append(np.arange(rows + 99) % (classes - 1), classes - 1)  # the last is alone
    features = unit * (level + clouds(labels, width, 0.5, seed=rows))
    features[:, 0] = unit
    trained = learner.learn(lesson_of(features[100:], labels[100:], np.arange(rows) % 7))
    onnx.checker.check_model(trained.onnx, full_check=True)
    ours = answers(trained, features)
    assert ours.shape == (len(features), classes)
    np.testing.assert_allclose(ours, trained.reference(features), atol=1e-3)
    np.testing.assert_allclose(answers(trained, features[:1]), ours[:1], atol=1e-3)


@each_learner
@pytest.mark.parametrize("classes", [2, 3])
def test_identical_spectra_give_no_confidence(learner, classes):
    features = np.full((300, 5), 0.3)
    trained = learner.learn(lesson_of(features, np.arange(300) % classes))
    np.testing.assert_allclose(answers(trained, features), 1 / classes, atol=0.05)


@each_learner
def test_classes_without_any_spread_are_told_apart(learner):
    labels = np.arange(30) % 3
    features = 1e-8 * np.eye(3)[labels]
    trained = learner.learn(lesson_of(features, labels))
    assert (answers(trained, features).argmax(axis=1) == labels).all()


@each_learner
@pytest.mark.parametrize("classes", [2, 4])
def test_wild_and_rejected_pixels_disturb_no_others(learner, classes):
    labels = np.arange(200) % classes
    features = clouds(labels, 6)
    trained = learner.learn(lesson_of(features, labels))
    spoilt = features.copy()
    spoilt[0], spoilt[1] = np.nan, 1e9
    ours = answers(trained, spoilt)
    assert ours[1].sum() == pytest.approx(1)
    np.testing.assert_array_equal(ours[2:], answers(trained, features)[2:])
    assert answers(trained, features[:0]).shape == (0, classes)


@each_learner
def test_classes_and_their_patients_weigh_equally(learner):
    # At 0, class 0 has one of its four patients and class 1 one of its two. At 1 it is the reverse.
    pixels = [900, 20, 20, 20, 30, 200]
    places, labels = np.repeat([0, 1, 1, 1, 0, 1], pixels), np.repeat([0, 0, 0, 0, 1, 1], pixels)
    lesson = lesson_of(np.outer(places, np.ones(3)), labels, np.repeat(np.arange(6), pixels))
    assert answers(learner.learn(lesson), np.outer([0, 1], np.ones(3))).argmax(1).tolist() == [1, 0]


@each_learner
def test_training_repeats_exactly_and_takes_the_components_asked_for(learner, monkeypatch):
    monkeypatch.setattr(svm, "MAX_ROWS", 100)
    labels = np.arange(300) % 3
    first, second = (
        learner.learn(lesson_of(clouds(labels, 30), labels, components=4)) for _ in range(2)
    )
    assert first.onnx == second.onnx
    assert first.facts["components"] == 4


@pytest.mark.parametrize("classes", [2, 5])
def test_lda_is_the_usual_pipeline(classes):
    labels = np.arange(500) % classes
    features = clouds(labels, 40, 0.3)
    peer = make_pipeline(PCA(20, svd_solver="full"), LinearDiscriminantAnalysis("lsqr"))
    expected = peer.fit(features, labels).predict_proba(features)
    ours = answers(lda.learn(lesson_of(features, labels)), features)
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_lda_weighs_a_row_as_if_it_were_repeated():
    patients = np.repeat(np.arange(4), [120, 30, 60, 40])
    labels = patients // 2
    features = clouds(patients, 5)
    rows = np.repeat(np.arange(250), np.array([1, 4, 2, 3])[patients])
    peer = LinearDiscriminantAnalysis("lsqr").fit(features[rows], labels[rows])
    ours = answers(lda.learn(lesson_of(features, labels, patients)), features)
    np.testing.assert_allclose(ours, peer.predict_proba(features), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3, 8])
def test_the_svm_is_the_usual_pipeline_also_where_votes_tie(classes):
    labels = np.arange(2400) % classes
    features = clouds(labels, 15, 0.15).astype(float)
    peer = make_pipeline(PCA(10, svd_solver="full"), SVC(C=3, break_ties=True))
    expected = peer.fit(features[:720], labels[:720]).predict(features)
    trained = svm.learn(lesson_of(features[:720], labels[:720], svm_c=3))
    given = answers(trained, features).argmax(axis=1)
    assert (given == trained.reference(features).argmax(axis=1)).all()
    assert np.mean(given == expected) > 0.997  # two fits agree only to the solver's tolerance
    if classes > 2:  # ties are common enough here for that tolerance not to hide them
        assert np.mean(peer.set_params(svc__break_ties=False).predict(features) != expected) > 0.006


def test_the_svm_is_surer_further_from_its_boundary():
    labels = np.arange(400) % 2
    features = 0.5 * clouds(labels, 3, 0) + (2 * labels[:, None] - 1) * [1, 0, 0]
    path = np.outer(np.linspace(-0.8, 0.8, 9), [1, 0, 0])
    second = answers(svm.learn(lesson_of(features, labels)), path)[:, 1]
    assert (np.diff(second) > 0).all()
    assert second[0] < 0.15 < 0.85 < second[-1]


def test_the_svm_samples_a_large_lesson_and_keeps_its_rarest_class(monkeypatch):
    monkeypatch.setattr(svm, "MAX_ROWS", 300)
    labels = np.append(np.arange(50_000) % 2, 2)
    features = clouds(labels, 4, 0)
    features[-1] = 5
    trained = svm.learn(lesson_of(features, labels))
    assert trained.facts["support_vectors"] <= 300
    assert answers(trained, features[-1:]).argmax() == 2


def test_the_forest_branches_as_scikit_learn_does_between_neighbouring_floats():
    values = (1000 + np.spacing(np.float32(1000)) * np.arange(64, dtype=np.float32))[:, None]
    model = RandomForestClassifier(5, random_state=0).fit(values, np.arange(64) % 3)
    graph = Graph("pixels", 1)
    network = Network(graph.finish(probabilities=forest.add_forest(graph, INPUT, model)))
    ours = network.run(values).probabilities
    np.testing.assert_allclose(ours, model.predict_proba(values), atol=1e-6)
