"""The part of a validation that only a scoring model has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.calls import SCORE_RANGE
from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.learners.rule_maps import SHARES, THRESHOLDS, rule_maps
from kayser.analysis.training.report.units import Units
from kayser.analysis.training.validation.metrics import Json, plain
from kayser.analysis.training.validation.outcome import Outcome

SCORE_EDGES = np.linspace(*SCORE_RANGE, 41)

_MOST_MAPPED = 2000  # cores: more are the spectra of a bare table, which have no pixel share


def scoring(outcome: Outcome, cores: Units) -> Json | None:
    """None also for a lab's own network, whose scores come without targets or a rule."""
    if (scores := outcome.scores) is None or "targets" not in outcome.facts:
        return None
    details, scored = outcome.details, np.isfinite(scores)
    calibration = held_out = None
    if "sensitivity" in details:
        calibration = _maps(
            details["thresholds"], details["shares"], details["sensitivity"], details["specificity"]
        )
    if len(cores) <= _MOST_MAPPED and len(cores) < len(scores) and scored.any():
        maps = rule_maps(scores, cores.members, cores.truth, cores.patient)
        held_out = _maps(THRESHOLDS, SHARES, *maps)
    found = {
        **_errors(scores[scored], outcome.truth[scored], outcome.facts["targets"]),
        "rmse_by_components": details.get("rmse"),
        "wavenumber_cm1": outcome.feature_wavenumber,
        "latent_variables": details.get("latent_variables"),
        "coefficients": details.get("coefficients"),
        "histogram_edges": SCORE_EDGES,
        "histograms": [histogram(scores[outcome.truth == label]) for label in (0, 1)],
    }
    return {**plain(found), "calibration_maps": calibration, "held_out_maps": held_out}


def histogram(scores: NDArray[Any]) -> Numbers:
    """Scores beyond the scale fall in its end bins."""
    return np.histogram(scores[np.isfinite(scores)].clip(*SCORE_RANGE), SCORE_EDGES)[0]


def _errors(scores: NDArray[Any], truth: Numbers, targets: list[float]) -> Json:
    """With the divisor n − 1."""
    if len(scores) < 2:
        return {"rmse": None, "rmse_of_mean": None}
    wanted = np.array(targets, np.float64)[truth]
    return {
        "rmse": np.sqrt(((scores - wanted) ** 2).sum() / (len(scores) - 1)),
        "rmse_of_mean": wanted.std(ddof=1),
    }


def _maps(*arrays: NDArray[Any]) -> Json:
    names = "thresholds", "shares", "sensitivity", "specificity"
    return {
        name: plain(np.round(array.astype(np.float64), 4))
        for name, array in zip(names, arrays, strict=True)
    }
