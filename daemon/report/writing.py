"""The morning report of a folder: a page, a table of cores, and a plan to redo the bad ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from kayser.daemon.night.parcel import kept_plan
from kayser.daemon.report import outcome
from kayser.daemon.report.evidence import Evidence, Json, require_reportable
from kayser.daemon.report.page import page
from kayser.daemon.report.places import Place, places_in
from kayser.daemon.report.redo import redo_plan
from kayser.daemon.report.tables import cores_csv
from kayser.errors import KayserError
from kayser.files.durable import make_folder, write_atomically


@dataclass(frozen=True)
class Report:
    """Only its files name patients."""

    page: Path
    summary: Json
    headline: str
    redo: tuple[str, ...]  # places, such as r1c2


def write_report(folder: Path) -> Report:
    """Into ``report/`` of a run folder, finished or not, or of a folder of results."""
    require_reportable(folder)
    make_folder(out := folder / "report", 0o700)  # it names patients
    # Read under the lock, so that a slow writer cannot undo a later correction of identities.
    with filelock.FileLock(out / ".lock"):
        evidence = Evidence.of(folder)
        places = places_in(evidence)
        summary = _summary(evidence, places)
        title, redo = _name_of(evidence), None
        if (folder / "plan" / "plan.toml").exists():
            try:
                parcel = kept_plan(folder)
                title, redo = parcel.plan.slide.name, redo_plan(evidence, parcel, summary["redo"])
            except KayserError as error:
                summary["warnings"].append(f"The plan cannot be read to make another. {error}")
        files = {
            "report.html": page(evidence, places, summary, title, redo).encode(errors="replace"),
            "cores.csv": cores_csv(evidence, places) if places else b"",
            "redo.toml": redo.toml.encode() if redo else b"",
        }
        for name, content in reversed(files.items()):  # the page last, as it tells of the others
            if content:
                write_atomically(out / name, content, private=True)
            else:
                (out / name).unlink(missing_ok=True)
    summary["files"] = [str(out / name) for name, content in files.items() if content]
    return Report(out / "report.html", summary, summary["headline"], tuple(summary["redo"]))


def _name_of(evidence: Evidence) -> str:
    region = evidence.run and evidence.run.region
    return region.name if region else evidence.folder.resolve().name


def _summary(evidence: Evidence, places: Sequence[Place]) -> Json:
    run, identities = evidence.run, evidence.identities
    counted = [place.counts for place in places if place.counts] or evidence.regions.values()
    rejections = sum((Counter(each["rejections"]) for each in counted), Counter[str]())
    return {
        "headline": outcome.headline(evidence, places),
        "well": outcome.all_is_well(evidence, places),
        "outcome": outcome.ending(evidence),
        "warnings": outcome.warnings(evidence, places),
        "identities": identities and ("withheld" if identities.withheld else "given"),
        "states": dict(Counter(place.state.value for place in places)),
        "cores": {
            place.name: {"state": place.state.value, "reason": place.reason, "call": place.call}
            for place in places
            if place.core
        },
        "not_found": [place.entry.name for place in places if place.entry and not place.core],
        "redo": [place.name for place in places if place.redo],
        "full_spectra": [place.name for place in places if place.full_spectra],
        "tiles": run and {"usable": len(run.usable_tiles()), "set_aside": len(run.set_aside)},
        "kept": sum(each["kept"] for each in counted),
        "rejections": dict(rejections.most_common()),
    }
