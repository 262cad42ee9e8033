"""The report's verdict on each core, as it stands while a night is still going on."""

import math
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.arrays.identities import STALE, Statement, statements_in
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.report import outcome
from kayser.daemon.report.evidence import Evidence
from kayser.daemon.report.grid import Cell, cells_of
from kayser.daemon.report.places import Place, State, places_in
from kayser.daemon.report.tables import percent_of
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import PlacedCore
from kayser.protocol import messages
from kayser.protocol.live_map import LiveMap
from kayser.protocol.night import MAX_PLACES, Core, Cores, Naming

_MEANWHILE = {
    State.NOT_MEASURED: ("waiting", ""),
    State.PARTLY: ("measuring", ""),
    State.NOT_ANALYSED: (State.MEASURED.value, "Its result is provisional until the final pass."),
}
_MOST_PIXELS_COUNTED = 4_000_000
# The page has controls for these. A sheet can only be given by the command.
_COMMAND = re.compile(
    r"(?::|, with) kayser identify FOLDER(?! --sheet)(?: (?:--[\w-]+|[A-Z=]{2,}|across\|down))*"
)


def evidence_of(subject: Subject) -> Evidence:
    """A page asks again every few seconds, so only a run's new tiles are read."""
    if not subject.is_run:
        return Evidence.of(subject.folder)
    run = _opened(subject.folder, (subject.folder / "run.json").stat().st_mtime_ns)
    run.catch_up()
    return Evidence.of(subject.folder, run)


@lru_cache(8)
def _opened(folder: Path, created_ns: int) -> RunFolder:
    return RunFolder(folder)


def cores_of(
    evidence: Evidence, live: LiveMap, patients: bool, statement: Statement | None = None
) -> Cores:
    """`statement` is what the evidence's identities follow from, if that is not recorded yet."""
    if not evidence.located.cores:
        return Cores(cores=[], naming=None, headline="", warnings=[])
    places = places_in(evidence)
    going = live.status.state in (messages.State.SCANNING, messages.State.FINISHING)
    cells = {place: cell for cell, place in cells_of(places).items()}
    results = _Results(evidence, live)
    warnings = [
        text
        for text in outcome.warnings(evidence, places)
        if not text.startswith((outcome.NOBODY_FILED, *[outcome.UNFINISHED] * going))
        and text not in outcome.marks(evidence)  # the map has these already
    ]
    return Cores(
        cores=[_core(p, cells.get(p), results, going, patients) for p in places[:MAX_PLACES]],
        naming=_naming(evidence, statement),
        headline="" if going else outcome.headline(evidence, places),
        warnings=warnings,
        classes=results.classes,
        unlisted=len(places[MAX_PLACES:]),
    )


class _Results:
    """A classifier's are the final pass's, once there are any. Clusters are those of the map."""

    def __init__(self, evidence: Evidence, live: LiveMap) -> None:
        self._live, summary = live, live.class_summary
        self.classes = evidence.classes or (list(summary.names) if summary else [])
        pixels = live.status.rows * live.status.columns
        self._step = max(1, math.ceil(math.sqrt(pixels / _MOST_PIXELS_COUNTED)))
        self._labels = None if self.classes else live.reduced(self._step)

    def shows(self, core: PlacedCore) -> bool:
        return core.image in ("", self._live.status.name)

    def of(self, place: Place) -> tuple[str | None, list[float]]:
        """Its call, and its percent of each class or cluster."""
        if place.core is None or not place.scanned_share or place.state is State.NOT_ASKED:
            return None, []
        if self._labels is None:
            final = place.call, percent_of(place, self.classes)
            return final if place.counts else self._called_so_far(place.core)
        if self.shows(place.core):
            return None, _percent(self._clusters_in(place.core, self._labels))
        return None, _percent(place.counts.get("cluster_pixels", []))

    def _called_so_far(self, core: PlacedCore) -> tuple[str | None, list[float]]:
        """The live analysis numbers the cores that it has seen, so its names are not these."""
        summary, (row, column) = self._live.class_summary, core.centre
        for found in summary.cores if summary else ():
            window = found.window
            within = window.top <= row < window.bottom and window.left <= column < window.right
            if within and window.pixels <= 2 * core.window.pixels:
                call = None if found.call is None else self.classes[found.call]
                return call, _percent(found.pixels)
        return None, []

    def _clusters_in(self, core: PlacedCore, labels: NDArray[np.int16]) -> list[int]:
        window, step = core.window, self._step
        rows, columns = (
            np.arange(-(-first // step), min(-(-end // step), side))
            for first, end, side in zip(
                (window.top, window.left), (window.bottom, window.right), labels.shape, strict=True
            )
        )
        down, across = (
            (lines * step + 0.5 - centre) / radius
            for lines, centre, radius in zip((rows, columns), core.centre, core.radius, strict=True)
        )
        inside = labels[np.ix_(rows, columns)][np.hypot(down[:, None], across) <= 1]
        counts = np.bincount(inside[inside >= 0], minlength=len(self._live.legend))
        return list(counts.tolist())


def _percent(pixels: list[int]) -> list[float]:
    return [100 * count / total for count in pixels] if (total := sum(pixels)) else []


def _core(place: Place, cell: Cell | None, results: _Results, going: bool, patients: bool) -> Core:
    state, reason, redo = place.state.value, place.reason, place.redo
    if going and place.state in _MEANWHILE:
        (state, reason), redo = _MEANWHILE[place.state], False
    shown = place.core if place.core and results.shows(place.core) else None
    entry, (call, percent) = place.entry, results.of(place)
    return Core(
        place=place.name,
        name=entry.name if entry else "",
        cell=cell,
        centre=shown.centre if shown else None,
        radius=shown.radius if shown else None,
        state=state,
        reason=reason,
        redo=redo,
        scanned_share=place.scanned_share,
        call=call,
        percent=percent,
        patient=entry.patient if entry and patients else None,
        label=entry.label if entry and patients else None,
    )


def _naming(evidence: Evidence, statement: Statement | None) -> Naming | None:
    if (identities := evidence.identities) is None:
        return None
    statement = statement or statements_in(evidence.folder)[-1]
    holds = identities.withheld != STALE  # or its places may be other cores by now
    withheld = _COMMAND.sub("", identities.withheld)
    return Naming(
        a1=identities.orientation.a1,
        rows_run=identities.orientation.rows_run,
        by_name=evidence.located.by_name,
        confirmed=identities.orientation.confirmed,
        withheld=withheld and withheld.removesuffix(".") + ".",
        basis=identities.basis,
        names=[entry.name for entry in identities.sheet.entries],
        anchors=statement.anchors if holds else {},
        singles=statement.singles if holds else {},
        overruled=statement.overruled and holds,
    )
