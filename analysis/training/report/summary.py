"""A validation as plain JSON values: its warnings first, and then every figure."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.calls import NO_CALL
from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.report.scoring import scoring
from kayser.analysis.training.report.units import (
    Units,
    call_columns,
    core_name,
    core_units,
    patient_units,
)
from kayser.analysis.training.report.warnings import PLURALS, warnings_of
from kayser.analysis.training.validation.confounding import confounding
from kayser.analysis.training.validation.metrics import Json, plain, results, roc
from kayser.analysis.training.validation.outcome import Outcome
from kayser.errors import KayserError

FORMAT, VERSION = "kayser-validation", 1


def summarise(outcome: Outcome) -> Json:
    """Shares run from 0 to 1, lists by class follow `classes`, and None is "not defined"."""
    if not len(outcome.truth):
        raise KayserError(
            "No pixel was classified, so there is nothing to report. Check that the labels lie on "
            "tissue, and that the recipe does not reject it all."
        )
    classes, given = len(outcome.classes), outcome.probabilities.argmax(axis=1)
    cores = core_units(outcome, given)
    patient = cores.patient[cores.members]
    named = all(origin.patient for origin in outcome.origins)
    by_patient = named and (outcome.frozen or outcome.held_out in ("patient", "slide", "day"))

    def by_pixel(rows: slice | NDArray[np.bool_]) -> Json:
        columns = outcome.truth[rows], given[rows], patient[rows]
        return results(*columns, classes, calls=False, seed=outcome.seed)

    levels: Json = {"pixel": by_pixel(slice(None))}
    tables: Json = {"cores": [], "patients": []}
    for level, units in _called_levels(outcome, cores).items():
        calls = units.calls(outcome)
        columns = units.truth, call_columns(calls, classes), units.patient
        levels[level] = results(*columns, classes, calls=True, seed=outcome.seed)
        tables[PLURALS[level]] = _rows(outcome, level, units, calls)

    without_seen = None
    if seen := set(outcome.seen_patients):
        new = np.array([origin.whose not in seen for origin in outcome.origins])[outcome.core]
        without_seen = by_pixel(new) if new.any() else None
    rejected, foreign = int(sum(outcome.rejected.values())), float(outcome.foreign.sum())
    mapped = len(outcome.truth) + foreign
    resampled = "patients" if named else PLURALS[outcome.held_out]
    resampled_count = int(cores.patient.max()) + 1

    summary: Json = {
        "balanced_accuracy": levels["pixel"]["balanced_accuracy"],
        "interval": levels["pixel"]["interval"],
        "baseline": levels["pixel"]["baseline"]["balanced_accuracy"],
        "method": outcome.method,
        "recipe": outcome.recipe,
        "held_out": outcome.held_out,
        "split": _split(outcome, by_patient, f"{resampled_count:,} {resampled}"),
        "by_patient": by_patient,
        "frozen": outcome.frozen,
        "folds": int(outcome.folds),
        "seed": int(outcome.seed),
        "resampled": resampled,
        "resampled_count": resampled_count,
        "classes": list(outcome.classes),
        "notes": list(outcome.notes),
        "marks": list(outcome.marks),
        "seen_patients": list(outcome.seen_patients),
        "without_seen": without_seen,
        "knows_patients": outcome.knows_patients,
        "confounding": _confounding(outcome, cores, named),
        "unknown_share": (int(outcome.unknown.sum()) + foreign) / mapped,
        "foreign_share": foreign / mapped,
        "rejected_share": rejected / (rejected + mapped),
        "rejected": plain(dict(outcome.rejected)),
        "choices": list(outcome.choices),
        "lines_cm1": plain(list(outcome.lines_cm1)),
        "band_curve": plain([asdict(point) for point in outcome.band_curve]),
        "facts": plain(dict(outcome.facts)),
        "levels": levels,
        "roc": _curves(outcome),
        "scoring": scoring(outcome, cores),
        **tables,
    }
    return {"format": FORMAT, "version": VERSION, "warnings": warnings_of(summary), **summary}


def _called_levels(outcome: Outcome, cores: Units) -> dict[str, Units]:
    levels = {"core": cores}
    if any(origin.patient for origin in outcome.origins):
        levels["patient"] = patient_units(cores)
    repeats = len(cores) in (len(outcome.truth), len(levels.get("patient", ())))
    if repeats and not any(origin.core for origin in outcome.origins):
        del levels["core"]
    return levels


def _rows(outcome: Outcome, level: str, units: Units, calls: Numbers) -> list[Json]:
    names = dict(enumerate(outcome.classes)) | {NO_CALL: None}
    cores = units.core.tolist()
    if level == "core":
        first, firsts = "core", [core_name(outcome, core) for core in cores]
    else:
        first, firsts = "cores", np.bincount(units.members).tolist()
    shares = units.shares.round(4)
    columns = units.truth, calls, units.pixels, shares[:, :-1], shares[:, -1]
    return [
        {
            "patient": outcome.origins[core].patient,
            first: value,
            "slide": outcome.origins[core].slide if level == "core" else "",
            "truth": names[truth],
            "call": names[call],
            "pixels": pixels,
            "shares": known,
            "unknown_share": unknown,
        }
        for core, value, truth, call, pixels, known, unknown in zip(
            cores, firsts, *(column.tolist() for column in columns), strict=True
        )
    ]


def _confounding(outcome: Outcome, cores: Units, named: bool) -> Json:
    origins = [outcome.origins[core] for core in cores.core.tolist()]
    cases, counted = cores.patient, "patients"
    if not named:  # `patient` may then number the slides themselves
        cases, counted = cores.core, "cores" if len(cores) < len(outcome.truth) else "spectra"
    found = {
        batch: confounding([getattr(origin, batch) for origin in origins], cases, cores.truth)
        for batch in ("slide", "day")
    }
    return {batch: each and each | {"counted": counted} for batch, each in found.items()}


def _curves(outcome: Outcome) -> list[Json]:
    labels = range(len(outcome.classes)) if len(outcome.classes) > 2 else [1]
    return [
        {"class": outcome.classes[label], **curve}
        for label in labels
        if (curve := roc(outcome.truth == label, outcome.probabilities[:, label]))
    ]


def _split(outcome: Outcome, by_patient: bool, units: str) -> str:
    if outcome.frozen:
        return f"A finished model was applied to {units}, and nothing was refitted."
    start = f"{outcome.folds}-fold cross-validation"
    if outcome.held_out == "random":
        return f"{start} on {units}, split at random."
    ending = ": no patient is in both training and test" if by_patient else ""
    return f"{start} on {units}, split by {outcome.held_out}{ending}."
