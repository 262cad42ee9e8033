import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from outcome_support import bare_table, cohort, outcome_of, scoring
from sklearn import metrics as sk

from kayser.analysis.training.data.labelled import Origin
from kayser.analysis.training.report.summary import summarise
from kayser.errors import KayserError


def with_origins(outcome, **makers):
    """Each maker takes a core's number."""
    origins = [
        replace(origin, **{name: make(core) for name, make in makers.items()})
        for core, origin in enumerate(outcome.origins)
    ]
    return replace(outcome, origins=origins)


def test_a_sound_study_has_no_warnings_and_scikit_learns_figures():
    outcome = cohort(("a", "b", "c"), 30, facts={"c": np.float32(2), "loss": float("nan")})
    summary = summarise(outcome)

    assert list(summary)[:10] == [
        "format", "version", "warnings", "balanced_accuracy", "interval", "baseline", "method",
        "recipe", "held_out", "split",
    ]  # fmt: skip
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summary["warnings"] == []
    assert summary["balanced_accuracy"] == pytest.approx(
        sk.balanced_accuracy_score(outcome.truth, outcome.probabilities.argmax(axis=1))
    )
    assert [curve["auc"] for curve in summary["roc"]] == pytest.approx(
        sk.roc_auc_score(outcome.truth, outcome.probabilities, multi_class="ovr", average=None)
    )
    assert [level["count"] for level in summary["levels"].values()] == [3000, 60, 30]
    assert [curve["class"] for curve in summarise(cohort())["roc"]] == ["tumour"]


def test_a_patients_cores_weigh_the_same_and_each_true_class_is_a_unit():
    origins = [Origin(patient="P", core=name) for name in "ABC"]
    core = [0] * 100 + [1] * 4 + [2] * 4
    truth = [1] * 104 + [1, 1, 0, 0]
    answers = [0] * 70 + [1] * 38
    summary = summarise(outcome_of(truth, answers, core, origins))

    assert [(row["core"], row["truth"], row["call"]) for row in summary["cores"]] == [
        ("A", "tumour", "normal"),
        ("B", "tumour", "tumour"),
        ("C", "normal", "tumour"),
        ("C", "tumour", "tumour"),
    ]
    tumour = summary["patients"][1]
    assert (tumour["cores"], tumour["pixels"], tumour["call"]) == (3, 106, "tumour")
    assert tumour["shares"] == pytest.approx([0.7 / 3, 2.3 / 3], abs=1e-4)
    assert summary["levels"]["patient"]["confusion"] == [[0, 1, 0], [0, 1, 0]]


def test_no_call_is_wrong_though_unknown_pixels_count_by_their_likeliest_class():
    origins = [Origin(patient=name, core=name) for name in "AB"]
    truth, unknown = [0, 0, 0, 1, 1, 1], np.array([1, 1, 0, 1, 0, 0], bool)
    summary = summarise(outcome_of(truth, truth, truth, origins, unknown=unknown))
    assert summary["balanced_accuracy"] == 1
    assert summary["levels"]["core"]["confusion"] == [[0, 0, 1], [0, 1, 0]]
    assert summary["levels"]["patient"]["balanced_accuracy"] == 0.5
    assert summary["cores"][0]["call"] is None


def test_each_core_is_called_by_its_own_folds_rule():
    origins = [Origin(patient=name, core=name) for name in "ABC"]
    outcome = outcome_of(
        [0] * 12, [0, 1, 1, 1] * 3, np.arange(12) // 4, origins, call_shares=[0.2, 0.3, None]
    )
    summary = summarise(outcome)
    for table in (summary["cores"], summary["patients"]):
        assert [row["call"] for row in table] == ["normal", "tumour", "tumour"]


@pytest.mark.parametrize(
    ("outcome", "levels"),
    [
        (bare_table(), ["pixel"]),
        (with_origins(cohort(cores=1), core=lambda _: ""), ["pixel", "patient"]),
        (with_origins(cohort(cores=2), core=lambda _: ""), ["pixel", "core", "patient"]),
        (with_origins(cohort(held_out="core"), patient=lambda _: ""), ["pixel", "core"]),
    ],
)
def test_no_level_is_repeated_or_made_up(outcome, levels):
    assert list(summarise(outcome)["levels"]) == levels


@pytest.mark.parametrize("held_out", ["image", "core", "random", "slide", "day"])
def test_a_split_that_is_not_by_patient_leads(held_out):
    outcome = with_origins(cohort(held_out=held_out, marks=["x"]), patient=lambda _: "")
    first = summarise(outcome)["warnings"][0]
    assert all(words in first for words in (held_out, "not by patient", "far too high", "column"))


def test_held_out_slides_keep_named_patients_apart():
    assert summarise(cohort(held_out="slide"))["warnings"] == []
    assert "Hold out patients" in summarise(cohort(held_out="core"))["warnings"][0]


def test_held_out_slides_without_patients_are_still_checked_for_confounding():
    outcome = with_origins(
        cohort(held_out="slide"), patient=lambda _: "", slide=lambda core: str(core // 2)
    )
    assert "fully confounded with slide" in summarise(outcome)["warnings"][1]


def test_the_figure_is_also_given_without_the_training_patients():
    outcome = cohort(skill=1.0, frozen=True, seen_patients=["P00", "P01"])
    summary, new = summarise(outcome), outcome.core >= 4
    expected = sk.balanced_accuracy_score(
        outcome.truth[new], outcome.probabilities[new].argmax(axis=1)
    )
    assert summary["without_seen"]["balanced_accuracy"] == pytest.approx(expected)
    assert "(P00, P01)" in summary["warnings"][0]
    assert f"{100 * expected:.1f} %" in summary["warnings"][0]

    everyone = [f"P{number:02}" for number in range(20)]
    assert "No other patient" in summarise(replace(outcome, seen_patients=everyone))["warnings"][0]


def test_warnings_come_gravest_first():
    outcome = cohort(
        patients=8, skill=0.0, frozen=True, seen_patients=["P00"], marks=["Another mode."],
        unknown=np.arange(800) % 4 == 0, rejected={"thin": 700, "noisy": 100},
    )  # fmt: skip
    outcome = with_origins(outcome, day=lambda core: str(core // 2 % 2))
    expected = [
        "trained on 1", "Another mode.", "fully confounded with day", "trivial baseline of 50.0 %",
        "normal (4), tumour (4)", "25.0 % of the pixels are unknown", "50.0 % of the sampled",
    ]  # fmt: skip
    for warning, words in zip(summarise(outcome)["warnings"], expected, strict=True):
        assert words in warning


def test_too_few_patients_are_said_to_be():
    summary = summarise(cohort(patients=4))
    assert summary["interval"] is None
    assert "too few patients to resample" in summary["warnings"][-1]


def test_data_of_one_class_claims_nothing():
    outcome = cohort(frozen=True)
    summary = summarise(replace(outcome, truth=np.ones_like(outcome.truth)))
    assert "of one class (tumour)" in summary["warnings"][0]
    assert summary["roc"] == []
    assert summary["levels"]["pixel"]["recall"][0] is None


def test_scores_have_their_error_histograms_and_maps():
    outcome = scoring(skill=1.0)
    outcome.scores[::7] = np.nan
    summary, scored = summarise(outcome), np.isfinite(outcome.scores)
    found, wanted = summary["scoring"], 1.0 + 8 * outcome.truth[scored]

    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    correction = np.sqrt(scored.sum() / (scored.sum() - 1))
    for name, predicted in (("rmse", outcome.scores[scored]), ("rmse_of_mean", wanted.mean())):
        expected = sk.root_mean_squared_error(wanted, predicted + 0 * wanted) * correction
        assert found[name] == pytest.approx(expected)
    assert np.sum(found["histograms"], axis=1).tolist() == np.bincount(wanted > 5).tolist()

    below = np.where(scored, outcome.scores < 5, np.nan).reshape(20, 2, 50)
    responds = np.nanmean(below, axis=2).mean(axis=1) < 0.45
    maps = found["held_out_maps"]
    row, column = maps["thresholds"].index(5), maps["shares"].index(0.45)
    assert maps["sensitivity"][row][column] == pytest.approx(responds[1::2].mean())
    assert maps["specificity"][row][column] == pytest.approx(1 - responds[::2].mean())


def test_an_outcome_without_pixels_is_refused():
    with pytest.raises(KayserError, match="No pixel was classified"):
        summarise(outcome_of([], [], [], [Origin()]))


def test_summarising_needs_nothing_that_draws():
    script = "import sys, kayser.analysis.training.report.summary; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not {b"matplotlib", b"jinja2", b"sklearn"} & set(loaded.stdout.split())
