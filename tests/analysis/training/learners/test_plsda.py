import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from kayser.analysis.classifying.network import Network
from kayser.analysis.training.learners import plsda
from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training_settings import Training


def cohort(classes=3, patients=30, pixels=20, gap=1.0, seed=0, **settings):
    """Classes differ in one feature each, under a large nuisance that all features share."""
    generator = np.random.default_rng(seed)
    patient = np.arange(patients).repeat(pixels)
    labels = patient % classes
    features = generator.normal(size=(len(labels), 12)) + gap * np.eye(12)[labels] + 100
    features += generator.normal(size=(len(labels), 1)) * np.linspace(10, 0, 12)
    features += 0.2 * generator.normal(size=(patients, 12))[patient]
    return Lesson(features.astype(np.float32), labels, patient, patient, Training(**settings))


def probabilities(trained, lesson):
    return Network(trained.onnx).run(lesson.features).probabilities


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_new_patients_are_classified_and_the_graph_agrees(classes):
    trained, new = plsda.learn(cohort(classes, gap=6)), cohort(classes, gap=6, seed=1)
    given = probabilities(trained, new)
    assert np.mean(given.argmax(axis=1) == new.labels) > 0.93
    assert given == pytest.approx(trained.reference(new.features), abs=1e-5)
    assert classes <= trained.facts["components"] <= classes + 2


def test_set_components_give_scikit_learns_classes():
    lesson = cohort(components=2)
    peer = PLSRegression(2, scale=False, tol=1e-14).fit(lesson.features, np.eye(3)[lesson.labels])
    trained = plsda.learn(lesson)
    assert trained.facts == {"components": 2}
    given = trained.reference(lesson.features).argmax(axis=1)
    assert (given == peer.predict(lesson.features).argmax(axis=1)).all()


@pytest.mark.parametrize("gap", [0, 1, 2, 4])
def test_confidence_is_about_the_accuracy_on_new_patients(gap):
    new = cohort(patients=300, gap=gap, seed=1)
    given = probabilities(plsda.learn(cohort(patients=60, gap=gap)), new)
    accuracy = np.mean(given.argmax(axis=1) == new.labels)
    assert given.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_a_rare_class_weighs_as_much_as_a_common_one():
    whole, new = cohort(2, 60, gap=2), cohort(2, 200, gap=2, seed=1)
    kept = (whole.labels == 0) | (whole.patients < 12)
    lesson = Lesson(
        whole.features[kept],
        whole.labels[kept],
        whole.patients[kept],
        whole.cores[kept],
        Training(),
    )
    assert probabilities(plsda.learn(lesson), new).argmax(axis=1).mean() == pytest.approx(0.5, 0.15)


@pytest.mark.parametrize(("patients", "pixels", "count"), [(6, 5, 6), (45, 5, 10), (600, 1, 10)])
def test_groups_hold_whole_patients_and_share_out_the_classes(patients, pixels, count):
    lesson = cohort(3, patients, pixels)
    groups = plsda.patient_groups(lesson, 10)
    assert len(set(groups)) == count
    assert len(set(zip(groups, lesson.patients, strict=True))) == patients
    for label in range(3):
        assert np.ptp(np.bincount(groups[lesson.labels == label], minlength=count)) <= pixels


def test_one_patient_for_each_class_still_finds_the_components():
    trained, new = plsda.learn(cohort(3, 3, 100, gap=6)), cohort(gap=6, seed=1)
    assert np.mean(probabilities(trained, new).argmax(axis=1) == new.labels) > 0.93


@pytest.mark.parametrize("features", [np.ones((2, 3)), np.eye(2), np.ones((8, 1))])
def test_next_to_no_data_gives_probabilities(features):
    rows = np.arange(len(features))
    lesson = Lesson(features.astype(np.float32), rows % 2, rows, rows, Training(components=9))
    assert probabilities(plsda.learn(lesson), lesson).sum(axis=1) == pytest.approx(1)
