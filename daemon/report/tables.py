"""Results by core, for a spreadsheet, and by patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.calls import NO_CALL, call
from kayser.analysis.csv_text import csv_bytes
from kayser.daemon.report.evidence import Evidence
from kayser.daemon.report.outcome import marks
from kayser.daemon.report.places import Place, State


@dataclass(frozen=True)
class Patient:
    name: str
    label: str  # the sheet's, since tumour and normal tissue of one patient must not be averaged
    used: list[Place]  # cores that were measured well
    unused: list[Place]
    percent: list[float]  # of each class and then of "unknown"; empty without a core to use
    call: str | None


def percent_of(place: Place, classes: Sequence[str]) -> list[float]:
    """Of each class and then of "unknown". Empty where no pixel was classified."""
    if "percent" not in (counts := place.counts):
        return []
    percent = [*(counts["percent"][name] for name in classes), counts["unknown_percent"]]
    return percent if any(percent) else []


def patients_in(evidence: Evidence, places: Sequence[Place]) -> list[Patient]:
    """In the sheet's order. Each of a patient's cores counts alike, whatever its size."""
    if not (classes := evidence.classes):
        return []
    named = [(p.entry, p) for p in places if p.entry and p.entry.patient]
    cores: defaultdict[tuple[str, str], list[Place]] = defaultdict(list)
    for entry, place in sorted(named, key=lambda pair: (pair[0].row, pair[0].column)):
        cores[entry.patient, entry.label].append(place)
    patients = []
    for (name, label), own in cores.items():
        if evidence.located.left_out and not any(p.counts or p.redo for p in own):
            continue  # the plan is about others
        used = [p for p in own if p.state is State.MEASURED and percent_of(p, classes)]
        percent, called = [], NO_CALL
        if used:
            percent = np.mean([percent_of(place, classes) for place in used], axis=0).tolist()
            called = call(np.divide(percent, 100), evidence.results["classifier"].get("call_share"))
        unused = [place for place in own if place not in used]
        patients.append(
            Patient(
                name, label, used, unused, percent, None if called == NO_CALL else classes[called]
            )
        )
    return patients


def cores_csv(evidence: Evidence, places: Sequence[Place]) -> bytes:
    def texts(values: Sequence[str | None]) -> NDArray[Any]:
        return np.array([value or "" for value in values], object)

    def numbers(values: Sequence[float | None], style: str = "d") -> NDArray[Any]:
        return np.array([b"" if v is None else format(v, style).encode() for v in values], "S")

    entries, counts = [p.entry for p in places], [p.counts for p in places]
    table = {
        "place": texts([place.name for place in places]),
        "position": texts([entry.name if entry else "" for entry in entries]),
        "patient": texts([entry.patient if entry else "" for entry in entries]),
        "label": texts([entry.label if entry else "" for entry in entries]),
        "state": texts([place.state for place in places]),
        "reason": texts([place.reason for place in places]),
        "redo": texts(["yes" if place.redo else "no" for place in places]),
        "percent scanned": numbers([100 * place.scanned_share for place in places], ".1f"),
        "pixels kept": numbers([each.get("kept") for each in counts]),
        "pixels rejected": numbers([each.get("rejected") for each in counts]),
        "sharpness": numbers([place.sharpness for place in places], ".3g"),
    }
    if classes := evidence.classes:
        percents = [percent_of(place, classes) for place in places]
        table["call"] = texts([place.call for place in places])
        for index, name in enumerate([*classes, "unlike the training data"]):
            table[f"percent {name}"] = numbers([p[index] if p else None for p in percents], ".2f")
        table["marks"] = texts([" ".join(marks(evidence))] * len(places))
    if evidence.full_spectra:
        table["full spectra"] = texts(["yes" if place.full_spectra else "no" for place in places])
    pixels = [dict(enumerate(each.get("cluster_pixels", ()))) for each in counts]
    for cluster in range(max(map(len, pixels), default=0)):
        table[f"pixels in cluster {cluster}"] = numbers([each.get(cluster) for each in pixels])
    extras = [entry.extra if entry else {} for entry in entries]
    for heading in dict.fromkeys(heading for extra in extras for heading in extra):
        table[f"sheet: {heading}"] = texts([extra.get(heading) for extra in extras])
    return csv_bytes([table])
