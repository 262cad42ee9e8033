"""The morning report as one HTML file that needs nothing else."""

import re
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from kayser import palette
from kayser.analysis.pages import render
from kayser.daemon.report.charts import COLOURS, charts
from kayser.daemon.report.evidence import Evidence, Json
from kayser.daemon.report.grid import cells_of
from kayser.daemon.report.pictures import pictures
from kayser.daemon.report.places import CAUSES, Place, State
from kayser.daemon.report.redo import RedoPlan
from kayser.daemon.report.tables import patients_in, percent_of
from kayser.files.runs.journal import Event, Reading
from kayser.files.runs.records import now

# A symbol and a colour, so that neither is needed to tell a state.
_LOOKS = {
    State.MEASURED: ("✓", "well"),
    State.NOT_MEASURED: ("✕", "lost"),
    State.PARTLY: ("◐", "lost"),
    State.REJECTED: ("▼", "poor"),
    State.SUSPECT: ("!", "poor"),
    State.NO_TISSUE: ("○", "poor"),
    State.NOT_ANALYSED: ("…", "waiting"),
    State.NOT_FILED: ("≠", "poor"),
    State.NOT_FOUND: ("?", "absent"),
    State.NOT_ASKED: ("–", "idle"),
}
_MOST_EVENTS = 300
_COMMAND = re.compile(r"(`[^`]+`|kayser identify FOLDER(?: --[\w-]+(?: [A-Z=]{2,}| \S+\|\w+)?)*)")


def page(
    evidence: Evidence, places: Sequence[Place], summary: Json, title: str, redo: RedoPlan | None
) -> str:
    run, events, readings = evidence.run, evidence.all(Event), evidence.all(Reading)
    alerts = [event for event in events if event.alert]
    maps, gallery = pictures(evidence, places)
    times = [entry.time for entry in evidence.entries]
    times += [header.started for header in run.headers.values()] if run else []
    filters: Json = {
        "local": _local,
        "commands": partial(_with_commands, evidence.folder),
        "quoted": _quoted,
        "shares": partial(percent_of, classes=evidence.classes),
    }
    return render(
        "report.html",
        filters,
        package="kayser.daemon.report",
        **summary,
        name=title,
        evidence=evidence,
        places=places,
        cells=cells_of(places),
        looks=_LOOKS,
        faults=_faults(places),
        redo_plan=redo,
        classes=evidence.classes,
        colours=evidence.results.get("classifier", {}).get("colours", []),
        patients=patients_in(evidence, places),
        maps=maps,
        gallery=gallery,
        charts=charts(readings, alerts),
        chart_colours=COLOURS,
        causes=CAUSES,
        set_aside=_set_aside(evidence, places),
        events=_shown(events),
        event_count=len(events),
        alert_count=len(alerts),
        notes=list(dict.fromkeys(n for each in evidence.regions.values() for n in each["notes"])),
        span=(min(times), max(times)) if times else None,
        written=now(),
        palette=palette,
    )


def _faults(places: Sequence[Place]) -> list[tuple[State, str, list[Place]]]:
    """The places that share a state and its cause, the worst states first."""
    groups: defaultdict[tuple[State, str], list[Place]] = defaultdict(list)
    for place in sorted(places, key=lambda place: list(State).index(place.state)):
        if place.state not in (State.MEASURED, State.NOT_ASKED):
            groups[place.state, place.cause].append(place)
    return [(*key, own) for key, own in groups.items()]


def _set_aside(evidence: Evidence, places: Sequence[Place]) -> list[Json]:
    if (run := evidence.run) is None:
        return []
    replaced = {old for header in run.headers.values() for old in header.supersedes}
    reasons = dict.fromkeys(sorted(replaced), "was written again") | run.set_aside
    measured = {run.headers[tile].window for tile in run.usable_tiles()}
    rows = []
    for reason, count in Counter(reasons.values()).items():
        windows = [h.window for tile, h in run.headers.items() if reasons.get(tile) == reason]
        rows.append(
            {
                "reason": reason,
                "tiles": count,
                "again": sum(window in measured for window in windows),
                "places": [p for p in places if any(reasons.get(t) == reason for t in p.tiles)],
            }
        )
    return rows


def _shown(events: Sequence[Event]) -> list[tuple[int | None, Event]]:
    """With each alert's number. Of too many, alerts are kept before the rest."""
    alerts = [index for index, event in enumerate(events) if event.alert]
    numbers = {index: number for number, index in enumerate(alerts, 1)}
    kept = sorted(range(len(events)), key=lambda index: index not in numbers)[:_MOST_EVENTS]
    return [(numbers.get(index), events[index]) for index in sorted(kept)]


def _local(time: datetime, style: str = "%a %d %b %Y, %H:%M") -> str:
    return time.astimezone().strftime(style)


def _quoted(path: Path) -> str:
    """For a command that a reader will paste into a shell."""
    return f'"{path}"' if sys.platform == "win32" else shlex.quote(str(path))


def _with_commands(folder: Path, text: str) -> list[str]:
    """Every other part is a command, which then names this folder."""
    parts = _COMMAND.split(text)
    parts[1::2] = [part.strip("`").replace("FOLDER", _quoted(folder), 1) for part in parts[1::2]]
    return parts
