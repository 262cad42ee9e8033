"""The morning report of a folder: a page, a table of cores, and a plan to redo the bad ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kayser.daemon.report import outcome
from kayser.daemon.report.evidence import Evidence
from kayser.daemon.report.places import places_in
from kayser.daemon.report.tables import cores_csv
from kayser.files.durable import write_atomically


@dataclass(frozen=True)
class Report:
    """Only the files name patients."""

    page: Path
    summary: dict[str, Any]
    headline: str
    redo: tuple[str, ...]  # places, such as r1c2


def write_report(folder: Path) -> Report:
    """Into ``report/`` of a run folder, finished or not, or of a folder of results."""
    evidence = Evidence.of(folder)
    places = places_in(evidence)
    headline, redo = outcome.headline(evidence, places), [p.name for p in places if p.redo]
    out = folder / "report"
    out.mkdir(exist_ok=True)
    write_atomically(out / "cores.csv", cores_csv(evidence, places))
    write_atomically(out / "report.html", headline.encode())
    return Report(out / "report.html", {"headline": headline}, headline, tuple(redo))
