"""Made-up outcomes for the report's tests."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from kayser.analysis.training.data.labelled import Origin
from kayser.analysis.training.validation.outcome import CorePicture, Outcome
from kayser.palette import REJECTED, UNKNOWN, cluster_colour


def outcome_of(truth, given, core, origins, classes=("normal", "tumour"), **changes):
    """Exactly these answers. Patients are numbered by name, and without names by core."""
    names = [origin.patient or number for number, origin in enumerate(origins)]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    fields = {
        "method": "lda",
        "recipe": "tissue",
        "classes": tuple(classes),
        "colours": tuple(map(cluster_colour, range(len(classes)))),
        "frozen": False,
        "held_out": "patient",
        "folds": 5,
        "seed": 0,
        "truth": np.array(truth, np.intp),
        "probabilities": np.eye(len(classes), dtype=np.float32)[given],
        "unknown": np.zeros(len(truth), bool),
        "scores": None,
        "components": np.zeros((len(truth), 2), np.float32),
        "core": np.array(core, np.intp),
        "origins": origins,
        "patient": np.array([numbers[name] for name in names]),
        "call_shares": [None] * len(origins),
        "foreign": np.zeros((len(origins), len(classes))),
    }
    return Outcome(**fields | changes)


def cohort(
    classes=("normal", "tumour"), patients=20, cores=2, pixels=50, skill=3.0, seed=0, **changes
):
    """Patients of each class in turn, on two slides. All pixels of a patient share a bias."""
    random, count = np.random.default_rng(seed), len(classes)
    core = np.repeat(np.arange(patients * cores), pixels)
    truth = core // cores % count
    logits = random.normal(size=(len(core), count)) + skill * np.eye(count)[truth]
    logits += random.normal(size=(patients, count))[core // cores]
    origins = [
        Origin(patient=f"P{patient:02}", core=f"C{number}", slide=f"S{patient // count % 2}")
        for number, patient in enumerate(np.arange(patients * cores) // cores)
    ]
    made = {
        "probabilities": softmax(logits, axis=1).astype(np.float32),
        "unknown": random.random(len(core)) < 0.02,
        "components": (logits @ random.normal(size=(count, 2))).astype(np.float32),
    }
    return outcome_of(truth, truth, core, origins, classes, **made | changes)


def bare_table(rows=400, **options):
    table = cohort(patients=rows, cores=1, pixels=1, held_out="random", **options)
    return replace(table, origins=[Origin()] * rows)


def scoring(**options):
    """As `pls` gives it."""
    base = cohort(("non-responder", "responder"), method="pls", recipe="bladder-pls", **options)
    scores = (5 + 0.8 * np.diff(np.log(base.probabilities))[:, 0]).astype(np.float32)
    axis = np.r_[900:1340:4.0, 1500:1801:4.0]
    thresholds, shares = np.linspace(0, 10, 41), np.linspace(0, 1, 21)
    level = thresholds[:, None] - 4 * (shares - 0.5)
    return replace(
        base,
        scores=scores,
        probabilities=expit(np.column_stack([5 - scores, scores - 5])),
        call_shares=[0.45] * len(base.origins),
        feature_wavenumber=axis,
        facts={
            "components": 4,
            "rmse": 2.41,
            "rmse_of_mean": 4.0,
            "score_threshold": 5.0,
            "call_share": 0.45,
            "selected_share": 0.96,
            "targets": [1.0, 9.0],
        },
        details={
            "rmse": np.array([3.6, 3.0, 2.6, 2.41, 2.45, 2.44, 2.6, 2.7]),
            "latent_variables": np.sin(np.outer(1 + np.arange(4), axis / 60)) * 0.1,
            "coefficients": np.cos(axis / 25),
            "thresholds": thresholds,
            "shares": shares,
            "sensitivity": expit(2 * (7 - level)),
            "specificity": expit(2 * (level - 3)),
        },
    )


def pictured(outcome, count=12, side=40, pixel_size_um=(25.0, 25.0)):
    """With round pictures of the first cores, drawn from their own pixels."""
    random, pictures = np.random.default_rng(0), []
    outside = np.hypot(*(np.indices((side, side)) - side / 2 + 0.5)) > 0.47 * side
    given = np.where(outcome.unknown, UNKNOWN, outcome.probabilities.argmax(axis=1))
    for core in range(count):
        rows = random.choice(np.flatnonzero(outcome.core == core), (side, side))
        scores = None if outcome.scores is None else np.where(outside, np.nan, outcome.scores[rows])
        classes = np.where(outside, REJECTED, given[rows]).astype(np.int16)
        pictures.append(CorePicture(core, classes, scores, pixel_size_um))
    return replace(outcome, pictures=pictures)
