import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from kayser.analysis import Preprocessor
from kayser.analysis.classifying.calls import call
from kayser.analysis.classifying.network import Network
from kayser.analysis.training.learners import pls_scoring
from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training.learners.rule_maps import SHARES, THRESHOLDS, rule_maps
from kayser.analysis.training_settings import Training
from kayser.errors import TrainingError
from kayser.simulators.slides import BladderTma, Tissue, TmaLayout

AXIS = np.arange(900.0, 1801.0, 8.0)


def toy(patients=12, pixels=20, gap=2.0, classes=2, **settings):
    """Two cores for each patient, too small to cluster."""
    generator = np.random.default_rng(0)
    core = np.arange(2 * patients).repeat(pixels)
    patient = core // 2
    labels = patient % classes
    features = generator.normal(size=(len(core), 8)) + gap * np.eye(8)[labels]
    features += generator.normal(size=(len(core), 1)) * np.linspace(6, 0, 8)
    features += 0.5 * generator.normal(size=(patients, 8))[patient]
    return Lesson(features.astype(np.float32), labels, patient, core, Training(**settings))


def scanned(seed):
    """Spectra, and for each its label, patient, core and tissue."""
    tma = BladderTma(TmaLayout(5, 8, pitch_um=1150), seed)
    x_um, y_um = np.arange(0, tma.width_um, 80), np.arange(0, tma.height_um, 80)
    place = tma.place_at(x_um, y_um)
    spectra = np.stack(list(tma.absorbance(x_um, y_um, AXIS)), axis=2)[place >= 0]
    spectra += np.random.default_rng(seed).normal(0, 0.002, spectra.shape)
    core = place[place >= 0]
    labels = np.array([each.label == "responder" for each in tma.places], np.intp)[core]
    return spectra, labels, core // 2, core, tma.truth(x_um, y_um)[place >= 0]


def test_the_chain_calls_the_patients_of_another_simulated_slide():
    spectra, *known, _ = scanned(0)
    emsc = Preprocessor(AXIS, "skin-fcm").fit(spectra)
    trained = pls_scoring.learn(Lesson(emsc.transform(spectra), *known, Training()))
    assert trained.facts["rmse"] < trained.facts["rmse_of_mean"]
    assert 0.93 < trained.facts["selected_share"] < 1

    spectra, labels, patients, cores, tissue = scanned(1)
    features = emsc.transform(spectra)
    answers = Network(trained.onnx).run(features)
    assert answers.probabilities == pytest.approx(trained.reference(features), abs=1e-5)
    assert answers.selected[tissue == Tissue.TUMOUR].mean() > 0.98
    assert answers.selected[tissue == Tissue.LYMPHOID].mean() < 0.8

    classes = np.eye(3)[answers.probabilities.argmax(axis=1)]
    right = []
    for patient in np.unique(patients):
        own = np.unique(cores[patients == patient])
        shares = np.mean([classes[answers.selected & (cores == c)].mean(axis=0) for c in own], 0)
        right.append(call(shares, trained.call_share) == labels[patients == patient][0])
    assert np.mean(right) >= 0.75


def test_scores_curve_and_maps_are_scikit_learns_with_patients_left_out():
    lesson = toy(targets=(2, 7))
    trained, wanted = pls_scoring.learn(lesson), np.where(lesson.labels, 7.0, 2.0)
    facts, details, features = trained.facts, trained.details, lesson.features.astype(float)
    peer = PLSRegression(facts["components"], scale=False).fit(features, wanted)
    answers = Network(trained.onnx).run(lesson.features)
    assert answers.score == pytest.approx(peer.predict(features), abs=1e-5)
    assert answers.selected.tolist() == [True] * len(wanted)
    assert details["coefficients"] == pytest.approx(peer.coef_[0])
    assert np.abs(details["latent_variables"]) == pytest.approx(np.abs(peer.x_loadings_.T))

    held_out = cross_val_predict(
        peer, features, wanted, groups=lesson.patients, cv=LeaveOneGroupOut()
    )
    assert facts["rmse"] ** 2 == pytest.approx(((held_out - wanted) ** 2).sum() / (len(wanted) - 1))
    assert facts["rmse"] == details["rmse"][: facts["components"] + 1].min()
    assert facts["rmse_of_mean"] == pytest.approx(wanted.std(ddof=1))
    maps = rule_maps(held_out, lesson.cores, lesson.labels[::20], lesson.patients[::20])
    assert np.array_equal(maps, [details["sensitivity"], details["specificity"]])
    chosen = sum(maps)[facts["score_threshold"] == THRESHOLDS, trained.call_share == SHARES]
    assert chosen == sum(maps).max()
    assert json.loads(json.dumps(facts)) == facts


@pytest.mark.parametrize("gap", [0, 2])
def test_the_class_turns_exactly_at_the_threshold(gap):
    trained = pls_scoring.learn(toy(gap=gap))
    network, threshold = Network(trained.onnx), trained.facts["score_threshold"]
    step = trained.details["coefficients"] / np.sum(trained.details["coefficients"] ** 2)
    distance = threshold - network.run(np.zeros((1, 8), np.float32)).score[0]
    offsets = np.r_[-40, np.linspace(-1e-5, 1e-5, 2001), 40]
    answers = network.run(np.outer(distance + offsets, step).astype(np.float32))
    assert (answers.score == threshold).any()
    assert ((answers.probabilities.argmax(axis=1) == 0) == (answers.score < threshold)).all()
    assert answers.probabilities[1:-1] == pytest.approx(0.5, abs=1e-3)
    assert answers.score[[0, -1]] == pytest.approx([threshold - 40, threshold + 40], 1e-5)


def test_the_rule_lies_deep_within_the_widest_plateau():
    youden = np.zeros((THRESHOLDS.size, SHARES.size))
    youden[20:41, 59:80] = youden[48:52] = 0.8
    assert pls_scoring.choose_rule(youden, 5) == (3.0, 0.7)
    youden[80, 4] = 0.9
    assert pls_scoring.choose_rule(youden, 5) == (8.0, 0.05)
    assert pls_scoring.choose_rule(-youden, 4.5) == (4.5, 0.5)


def test_a_bare_table_is_scored_row_by_row():
    rows = np.arange(480)
    trained = pls_scoring.learn(replace(toy(gap=4, components=3), patients=rows, cores=rows))
    assert trained.facts["score_threshold"] == pytest.approx(5, abs=1)
    assert (trained.call_share, trained.facts["selected_share"]) == (0.5, 1)
    assert trained.details["latent_variables"].shape == (3, 8)


def test_selection_that_would_lose_a_class_is_dropped():
    lesson = toy(pixels=100, patients=4, gap=0)
    lesson.features[::40, 7] += 200  # outliers,
    lesson.features[lesson.labels == 1, 7] += 300  # which class 1's two pixels resemble
    kept = (lesson.labels == 0) | (np.arange(800) % 200 == 0)
    columns = lesson.features, lesson.labels, lesson.patients, lesson.cores
    trained = pls_scoring.learn(Lesson(*(column[kept] for column in columns), Training()))
    assert trained.facts["selected_share"] == 1


@pytest.mark.parametrize(
    ("lesson", "message"), [(toy(classes=3), "there are 3"), (toy(3), "two patients of each")]
)
def test_what_cannot_be_scored_is_refused_with_the_remedy(lesson, message):
    with pytest.raises(TrainingError, match=f"{message}.*plsda"):
        pls_scoring.learn(lesson)
