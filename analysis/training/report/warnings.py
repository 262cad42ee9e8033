"""What a reader must know before believing a validation's figures, gravest first."""

from collections.abc import Iterator, Sequence

from kayser.analysis.training.validation.metrics import FEWEST_OF_A_CLASS, FEWEST_PATIENTS, Json
from kayser.errors import listed

PLURALS = {
    "patient": "patients",
    "slide": "slides",
    "day": "days",
    "image": "images",
    "core": "cores",
    "random": "spectra",
}

_MOST_UNKNOWN, _MOST_REJECTED = 0.1, 0.25


def warnings_of(summary: Json) -> list[str]:
    return [
        *_split(summary),
        *_seen(summary),
        *summary["marks"],
        *_confounded(summary),
        *_baseline(summary),
        *_few(summary),
        *_left_out(summary),
    ]


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def _split(summary: Json) -> Iterator[str]:
    if summary["by_patient"]:
        return
    held_out = summary["held_out"]
    remedy = 'Say whose tissue it is in a "patient" column'
    if summary["resampled"] == "patients":
        remedy = "Hold out patients"
    if summary["frozen"]:
        yield (
            "This evaluation is not by patient: the model may have been trained on these very "
            f"patients, and the intervals treat {summary['resampled']} as independent. The "
            f"figures may be far too high, and the intervals too narrow. {remedy}, and evaluate "
            "again."
        )
    else:
        how = "at random" if held_out == "random" else f"by {held_out}"
        yield (
            f"The data was split {how}, not by patient, so one patient's spectra may be in both "
            f"training and test. The figures may be far too high for new patients. {remedy}, and "
            "train again."
        )


def _seen(summary: Json) -> Iterator[str]:
    if summary["by_patient"] and not summary["knows_patients"]:
        yield (
            "The model does not know the ids of the patients that it was trained on. If any of "
            "these is among them, the figures may be far too high: check that none is."
        )
    if not (seen := summary["seen_patients"]):
        return
    named = summary["resampled"] == "patients"
    if rest := summary["without_seen"]:
        ending = f"Without them, the balanced accuracy is {percent(rest['balanced_accuracy'])}"
        if rest["interval"]:
            ending += f" ({_range(rest['interval'])})"
        if sum(map(bool, rest["class_counts"])) < len(_present(summary)):
            ending += ", over fewer classes"
    else:
        ending = f"No other {'patient' if named else 'data'} is left: evaluate it on new patients"
    whom = f"{len(seen)} of these patients" if named else "some of this data"
    yield (
        f"The model was trained on {whom} ({listed(seen)}), so the figures may be far too high. "
        f"{ending}."
    )


def _confounded(summary: Json) -> Iterator[str]:
    for batch, found in summary["confounding"].items():
        if not found or found["verdict"] not in ("full", "partial"):
            continue
        if found["verdict"] == "full":
            finding = (
                f"Class is fully confounded with {batch}: each of the {found['count']} {batch}s "
                "holds one class only."
            )
        else:
            finding = (
                f"Class is partly confounded with {batch}: the {batch} alone predicts it with a "
                f"balanced accuracy of {percent(found['balanced_accuracy'])} over "
                f"{found['counted']}, where chance gives {percent(found['chance'])}."
            )
        remedy = f"Measure every class {'on each slide' if batch == 'slide' else 'on each day'}"
        if summary["held_out"] == batch and not summary["frozen"]:
            yield (
                f"{finding} Whole {batch}s were held out, but what the {batch}s of one class have "
                f"in common cannot be told from the tissue. {remedy}."
            )
        else:
            other = "" if summary["frozen"] else f", or hold out {batch}s"
            yield f"{finding} The model may be telling {batch}s apart, not tissue. {remedy}{other}."


def _baseline(summary: Json) -> Iterator[str]:
    if len(present := _present(summary)) == 1:
        yield (
            f"All of this data is of one class ({present[0]}), so it cannot show that the model "
            "tells classes apart."
        )
        return
    levels = {
        name: level["interval"]
        for name, level in summary["levels"].items()
        if level["interval"] and level["interval"][0] <= summary["baseline"]
    }
    if levels:
        spans = "; ".join(f"by {name}, {_range(span)}" for name, span in levels.items())
        below = all(high < summary["baseline"] for _, high in levels.values())
        yield (
            f"The model is not shown to beat guessing by {' or '.join(levels)}: the 95 % interval "
            f"of the balanced accuracy ({spans}) {'lies below' if below else 'includes'} the "
            f"trivial baseline of {percent(summary['baseline'])}."
        )
    elif not summary["interval"] and summary["balanced_accuracy"] <= summary["baseline"]:
        yield (
            f"The balanced accuracy, {percent(summary['balanced_accuracy'])}, does not beat the "
            f"trivial baseline of {percent(summary['baseline'])}."
        )


def _few(summary: Json) -> Iterator[str]:
    units = summary["resampled"]
    counts = dict(
        zip(summary["classes"], summary["levels"]["pixel"]["class_patients"], strict=True)
    )
    if few := [
        f"{name} ({count})" for name, count in counts.items() if 0 < count < FEWEST_PATIENTS
    ]:
        yield (
            f"Very few {units} stand for {listed(few)}. Figures for a class with fewer than "
            f"{FEWEST_PATIENTS} say little about new ones."
        )
    if not summary["interval"]:
        yield (
            f"There are too few {units} to resample, so the balanced accuracy has no interval. It "
            f"takes {FEWEST_PATIENTS}, and {FEWEST_OF_A_CLASS} of each class."
        )
    if absent := [name for name, count in counts.items() if not count]:
        yield f"This data has no {listed(absent)}: the figures cover the other classes only."


def _left_out(summary: Json) -> Iterator[str]:
    if summary["unknown_share"] > _MOST_UNKNOWN:
        but = (
            f", but leave out the {percent(summary['foreign_share'])} that are saturated, too "
            "thick or unexplained by EMSC"
        )
        yield (
            f"{percent(summary['unknown_share'])} of the pixels are unknown: unlike the training "
            "data. The figures by pixel count them by their likeliest class, which a map would "
            f"not show{but if summary['foreign_share'] else ''}."
        )
    if summary["rejected_share"] > _MOST_REJECTED:
        reason = max(summary["rejected"], key=summary["rejected"].get)
        yield (
            f"{percent(summary['rejected_share'])} of the sampled pixels were rejected (commonest "
            f"reason: {reason}), and no figure covers them. Check that the recipe suits the data."
        )


def _present(summary: Json) -> list[str]:
    counts = summary["levels"]["pixel"]["class_counts"]
    return [name for name, count in zip(summary["classes"], counts, strict=True) if count]


def _range(interval: Sequence[float]) -> str:
    return f"{100 * interval[0]:.1f}–{percent(interval[1])}"
