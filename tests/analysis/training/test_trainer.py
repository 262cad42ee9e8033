from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from cohort_support import (
    COARSE_AXIS,
    QUICK,
    bladder_cores,
    colon_cores,
    colon_model,
    patient_table,
    with_origins,
)
from sklearn.metrics import balanced_accuracy_score

import kayser
from kayser.analysis import absorbance, load_recipe
from kayser.analysis.training import evaluate, read_labelled, syllabus, train
from kayser.errors import RecipeError, TrainingError

QUICK_AUTO = {"folds": 2, "trees": 2}
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the extra `train`")


@pytest.fixture(scope="module")
def brain(data):
    table = read_labelled([data / "labelled/brain.csv"], group="sample")
    return replace(table, read=table.read(np.arange(len(table.labels))).__getitem__)


def test_brain_is_hard_by_sample_and_leaks_at_random(brain):
    found = [
        train(brain, "lda", settings={"training.seed": n}).balanced_accuracy for n in range(10)
    ]
    assert 0.52 <= np.mean(found) <= max(found) < 0.8
    assert train(brain, "forest", settings={"trees": 20}).balanced_accuracy < 0.7
    leaked = train(brain, "forest", settings={"trees": 20}, hold_out="random")
    assert leaked.balanced_accuracy > 0.9
    assert "at random" in leaked.report["warnings"][0]


def test_labels_shuffled_between_samples_give_chance(brain):
    label_of = {o.patient: label for o, label in zip(brain.origins, brain.labels, strict=True)}
    found = []
    for seed in range(20):
        dealt = np.random.default_rng(seed).permutation(list(label_of.values())).tolist()
        shuffled = dict(zip(label_of, dealt, strict=True))
        table = replace(brain, labels=[shuffled[origin.patient] for origin in brain.origins])
        found.append(train(table, "lda", settings={"folds": 2}).balanced_accuracy)
    assert np.mean(found) == pytest.approx(1 / 3, abs=0.06)


def test_the_svm_on_collagen(data):
    table = read_labelled([data / "labelled/collagen.csv"])
    trained = train(table, "svm", settings={"folds": 2})
    assert trained.balanced_accuracy >= 0.96
    assert evaluate(trained.classifier, table).report["seen_patients"] == ["this table"]


def test_the_figure_is_that_of_the_held_out_answers():
    trained = train(patient_table(0.1), "svm")
    outcome = trained.outcome
    expected = balanced_accuracy_score(outcome.truth, outcome.probabilities.argmax(axis=1))
    assert trained.balanced_accuracy == pytest.approx(expected)
    assert trained.classifier.facts["balanced_accuracy"] == pytest.approx(expected)
    assert len(outcome.truth) == 240


@pytest.mark.parametrize(
    "options",
    [
        {"method": "auto", "settings": QUICK_AUTO},
        {"method": "lda", "recipe": "dewax", "settings": {"folds": 2, "tissue.minimum": -9}},
        {"method": "lda", "bands": 6, "settings": {"folds": 2}},
    ],
    ids=["choice", "emsc", "lines"],
)
def test_nothing_is_learned_from_a_held_out_spectrum(options):
    """Garbling one patient changes no answer about the others that were held out with them."""
    table = patient_table(0.1, patients=16, each=6)
    spectra = table.read(np.arange(96))
    spectra[:6] *= np.linspace(0.5, 1.5, COARSE_AXIS.size, dtype=np.float32)
    before = train(table, **options).outcome
    after = train(replace(table, read=lambda rows: spectra[rows]), **options).outcome

    def answers(outcome, cores):
        return outcome.probabilities[np.isin(outcome.core, list(cores))]

    fold, other = sorted(map(set, np.split(before.core, 2)), key=min)
    np.testing.assert_array_equal(answers(after, fold - {0}), answers(before, fold - {0}))
    assert not np.array_equal(answers(after, other), answers(before, other))


def test_auto_finds_a_real_difference_and_says_what_it_chose():
    trained = train(patient_table(0.6), settings=QUICK_AUTO)
    assert trained.balanced_accuracy > 0.9
    assert len(trained.report["choices"]) == 2


def test_slides_can_be_held_out_and_a_confounded_one_is_named():
    mixed = with_origins(
        patient_table(0.6), slide=lambda n: f"S{n // 4}", day=lambda n: f"D{n % 2}"
    )
    trained = train(mixed, "lda", hold_out="slide")
    assert (trained.report["held_out"], trained.report["folds"]) == ("slide", 3)
    assert trained.report["confounding"]["day"]["verdict"] == "full"
    with pytest.raises(TrainingError, match="only one day, so it is confounded"):
        train(mixed, "lda", hold_out="day")
    with pytest.raises(TrainingError, match="hold out one of: patient, random"):
        train(patient_table(0.6), "lda", hold_out="slide")


def test_a_patient_on_two_slides_is_not_trained_on_when_one_is_held_out():
    table = patient_table(0, patients=24, each=10)
    origins = [
        replace(origin, slide=f"S{(row // 20 + row % 2) % 6}")
        for row, origin in enumerate(table.origins)
    ]
    table = replace(table, origins=origins)
    assert train(table, "forest", settings={"trees": 20}, hold_out="slide").balanced_accuracy < 0.75


def test_without_patients_images_are_kept_apart_and_the_report_leads_with_that():
    nameless = [replace(core, patient="") for core in colon_cores(3)]
    trained = train(nameless, "lda", settings=QUICK)
    assert trained.report["held_out"] == "image"
    assert "not by patient" in trained.report["warnings"][0]
    again = evaluate(trained.classifier, [nameless[5], replace(colon_cores(4)[0], patient="")])
    assert again.report["seen_patients"] == ["A6"]


def test_evaluation_flags_training_patients_under_another_spelling_or_name():
    old, new = colon_cores(3), colon_cores(4)
    respelled, renamed = replace(new[0], patient="p3 1"), replace(old[7], patient="somebody")
    report = evaluate(colon_model(), [respelled, renamed, *new[2:]], samples=2000).report
    assert report["seen_patients"] == ["p3 1", "somebody"]
    assert report["without_seen"]["balanced_accuracy"] > 0.6
    assert evaluate(colon_model(), new, samples=2000).report["warnings"] == []


def test_holding_out_images_does_not_make_a_patient_of_each():
    report = train(colon_cores(3), "lda", hold_out="image", settings=QUICK).report
    assert "on 12 patients, split by image" in report["split"]


def test_images_are_not_taken_for_each_other_by_a_band_of_zeros():
    def zeroed(core):
        cube = absorbance(core.image)
        cube[..., [0, COARSE_AXIS.size // 2]] = 0
        return replace(core, image=kayser.Image.from_array(cube, COARSE_AXIS))

    model = train(list(map(zeroed, colon_cores(3)[:8])), "lda", settings=QUICK).classifier
    assert not evaluate(model, [zeroed(colon_cores(4)[0])], samples=500).report["seen_patients"]


def test_every_part_of_a_training_image_is_known_again():
    lone = replace(colon_cores(3)[0], patient="")
    report = evaluate(colon_model(), [lone], samples=500).report
    assert report["seen_patients"]
    assert report["without_seen"] is None


def test_a_model_that_was_told_no_patients_says_that_it_cannot_flag_them():
    table = patient_table(0.6)
    bare = replace(table, origins=[replace(origin, patient="") for origin in table.origins])
    warnings = evaluate(train(bare, "lda").classifier, table).report["warnings"]
    assert warnings[0].startswith("The model does not know the ids")


def test_a_patient_who_is_wholly_rejected_is_named():
    table = patient_table(0.6)
    spectra = table.read(np.arange(240))
    spectra[:20] = np.nan
    (note,) = train(replace(table, read=lambda rows: spectra[rows]), "lda").report["notes"]
    assert note.startswith("No figure covers P0-000")


@pytest.mark.parametrize("bands", [slice(None), slice(0, 20)], ids=["all", "past the tissue test"])
def test_saturated_pixels_are_unknown_in_a_report_as_on_a_map(bands):
    core = colon_cores(4)[0]
    cube = absorbance(core.image)
    tissue = colon_model().predict(core.image).reasons == 0
    cube[:20, :, bands] += 9 * tissue[:20, :, None]
    spoiled = replace(core, image=kayser.Image.from_array(cube, COARSE_AXIS, name="spoiled"))
    report = evaluate(colon_model(), [spoiled, colon_cores(4)[1]], samples=2000).report
    (mapped,) = colon_model().predict(spoiled.image).summary["cores"]
    assert report["cores"][0]["call"] is mapped["call"] is None
    assert 100 * report["cores"][0]["unknown_share"] == pytest.approx(
        mapped["unknown_percent"], abs=0.1
    )
    assert "saturated" not in report["rejected"]
    assert any("that are saturated" in warning for warning in report["warnings"])


def test_auto_goes_on_without_a_rival_recipe_that_rejects_everything(monkeypatch):
    strict = load_recipe("tissue", {"tissue.minimum": 50})
    monkeypatch.setitem(syllabus._RIVALS, "spectra", [("strict", {})])
    monkeypatch.setattr(
        syllabus,
        "load_recipe",
        lambda name, *changes: strict if name == "strict" else load_recipe(name, *changes),
    )
    assert train(patient_table(0.6), settings=QUICK_AUTO).classifier.recipe.name == "spectra"


def test_pls_takes_fewer_lines_than_it_has_components():
    trained = train(patient_table(0.6), "pls", bands=6, settings=QUICK)
    assert trained.report["band_curve"][0]["bands"] == 3


def test_a_method_among_the_settings_takes_its_study_recipe():
    trained = train(patient_table(0.6), settings={"training.method": "pls", "folds": 2})
    assert trained.classifier.recipe.name == "bladder-pls"


def test_evaluation_marks_another_instrument_and_refuses_a_strange_class():
    cores = [replace(core, instrument="Spero") for core in colon_cores(4)[:4]]
    (mark,) = evaluate(colon_model(), cores, samples=500).report["marks"]
    assert mark.startswith("Another instrument: this is Spero")
    with pytest.raises(TrainingError, match="the class polyp"):
        evaluate(colon_model(), [replace(cores[0], label="polyp")])


def test_selected_lines_are_validated_alone_against_their_time():
    trained = train(colon_cores(3), "lda", bands=12, settings=QUICK)
    lines = trained.classifier.wavenumber
    assert len(lines) == 12
    assert {1650, 1780} <= set(lines) <= set(COARSE_AXIS)
    curve = trained.report["band_curve"]
    assert [point["bands"] for point in curve] == [6, 12, 24, COARSE_AXIS.size]
    assert curve[1]["balanced_accuracy"] == pytest.approx(trained.balanced_accuracy)
    assert curve[1]["field_s"] < curve[-1]["field_s"] / 4
    with pytest.raises(TrainingError, match="--bands takes 3 to"):
        train(colon_cores(3), "lda", bands=2)


def test_the_bladder_chain_calls_each_patient_of_an_external_set():
    trained = train(bladder_cores(1), recipe="bladder-pls", settings={**QUICK, "samples": 4000})
    model, external = trained.classifier, bladder_cores(2)
    assert "wax-only pixels" in model.facts["wax_model"] or "built" in model.facts["wax_model"]
    assert model.facts["rmse"] < model.facts["rmse_of_mean"]
    report = evaluate(model, external, samples=8000).report
    assert len(report["patients"]) == 20
    assert {row["call"] for row in report["patients"]} == {"responder", "non-responder"}
    assert report["levels"]["patient"]["balanced_accuracy"] >= 0.7

    maps = model.predict(external[0].image)
    scores = maps.scores[maps.classes >= 0]
    low = np.mean(scores < model.facts["score_threshold"])
    assert maps.cores[0].call == int(low < model.call_share)
    assert np.isnan(maps.scores[maps.classes < 0]).all()


def test_the_positive_class_comes_last():
    assert train(patient_table(0.6), "lda", positive="A").classifier.classes == ("b", "a")


@needs_torch
@pytest.mark.parametrize("method", ["cnn", "cnn1d", "cnn-spatial"])
def test_the_networks_train_from_cores(method):
    trained = train(colon_cores(3), method, settings={**QUICK, "epochs": 4})
    assert trained.classifier.recipe.name == ("colon-cnn" if method == "cnn" else "tissue")
    assert len(trained.outcome.pictures) == 24
    core = colon_cores(4)[0]
    tested = evaluate(trained.classifier, [core], samples=50_000).outcome
    maps = trained.classifier.predict(core.image)
    sampled = np.mean(tested.probabilities[~tested.unknown].argmax(axis=1))
    assert sampled == pytest.approx(maps.classes[maps.classes >= 0].mean(), abs=0.08)


def test_a_missing_torch_is_named_before_anything_is_read(monkeypatch):
    monkeypatch.setattr("kayser.extras.find_spec", lambda name: None)
    with pytest.raises(TrainingError, match="-m pip install torch"):
        train(replace(patient_table(0), read=None), "cnn1d")


def test_what_cannot_be_trained_is_refused_with_the_cause():
    table = patient_table(0.1)
    with pytest.raises(TrainingError, match="labels make 1"):
        train(replace(table, labels=["a"] * 240), "lda")
    with pytest.raises(TrainingError, match="class c comes from only one patient"):
        train(replace(table, labels=["c"] * 20 + table.labels[20:]), "lda")
    with pytest.raises(TrainingError, match="rejects every spectrum"):
        train(table, "lda", recipe="tissue", settings={"tissue.minimum": 50})
    with pytest.raises(RecipeError, match="no setting"):
        train(table, "lda", settings={"leaves_of_tea": 1})
