"""The night in a sentence or two, and what a reader must know first. No patient is named."""

from collections import Counter
from collections.abc import Sequence

from kayser.daemon.report.evidence import Evidence
from kayser.daemon.report.places import Place, State
from kayser.files.runs.journal import Reading

NOBODY_FILED = "No core is filed under a patient."
UNFINISHED = "The run is still going on, or was interrupted. This is how it stands now."

_OPENINGS = {
    "complete": "",
    "incomplete": "The job ended incomplete: ",
    "cancelled": "The job was cancelled: ",
    "failed": "The job failed: ",
    "unfinished": "The run has not finished: ",
}


def ending(evidence: Evidence) -> str:
    return evidence.ended.outcome if evidence.ended else "unfinished"


def headline(evidence: Evidence, places: Sequence[Place]) -> str:
    first = _OPENINGS[ending(evidence)] + (
        _cores(evidence, places) if places else _section(evidence)
    )
    first = f"{first[0].upper()}{first[1:]}."
    if (identities := evidence.identities) is None:
        return f"{first} There is no sheet, so cores are known by place." if places else first
    if identities.withheld:
        return f"{first} Identities are withheld."
    if nameless := len(_nameless(evidence, places)):
        return f"{first} Identities were given to all but {nameless}."
    return f"{first} Identities were given."


def _cores(evidence: Evidence, places: Sequence[Place]) -> str:
    states = Counter(place.state for place in places)
    asked = len(places) - states[State.NOT_ASKED] - states[State.NOT_FOUND]
    measured = states[State.MEASURED] + states[State.NOT_ANALYSED]
    others = {
        "to redo" if evidence.ended else "to go": sum(place.redo for place in places),
        "not analysed": states[State.NOT_ANALYSED],
        "not filed": states[State.NOT_FILED],
        "on the sheet but not found": states[State.NOT_FOUND],
    }
    parts = [f"{measured:,} of {asked:,} {'core' if asked == 1 else 'cores'} measured"]
    return "; ".join(parts + [f"{count:,} {what}" for what, count in others.items() if count])


def _section(evidence: Evidence) -> str:
    kept, gaps = (
        sum(each[key] for each in evidence.regions.values()) for key in ("kept", "not_scanned")
    )
    analysed = f"{kept:,} pixels of tissue analysed" if evidence.results else "nothing analysed"
    done, planned = _tiles(evidence)
    if planned:
        return f"{done:,} of {planned:,} tiles measured; {analysed}"
    return f"{analysed}; {gaps:,} not scanned" if gaps else analysed


def _tiles(evidence: Evidence) -> tuple[int, int]:
    """Those in use, and those that were planned or else tried."""
    if (run := evidence.run) is None or run.region is None:
        return 0, 0
    return len(run.usable_tiles()), run.region.planned_tiles or len(run.samples)


def _nameless(evidence: Evidence, places: Sequence[Place]) -> list[str]:
    if not evidence.identities or evidence.identities.withheld:
        return []
    return [p.name for p in places if not p.entry and p.state is not State.NOT_ASKED]


def _spoiled(evidence: Evidence) -> int:
    """Tiles in use despite a bad reading: one that is only watched cannot be measured again."""
    bad = {reading.tile for reading in evidence.all(Reading) if not reading.good}
    return len(bad.intersection(evidence.run.usable_tiles())) if evidence.run else 0


def marks(evidence: Evidence) -> list[str]:
    """How the data may differ from what the model was trained on."""
    found = (region.get("classified", {}).get("marks", ()) for region in evidence.regions.values())
    return list(dict.fromkeys(mark for each in found for mark in each))


def warnings(evidence: Evidence, places: Sequence[Place]) -> list[str]:
    run, ended, identities = evidence.run, evidence.ended, evidence.identities
    found = []
    if identities and identities.withheld:
        told = "kayser identify" in identities.withheld or not places
        remedy = "" if told else " `kayser identify FOLDER` shows and corrects them."
        found.append(f"{NOBODY_FILED} {identities.withheld}{remedy}")
    if nameless := _nameless(evidence, places):
        found.append(f"The sheet has no entry for {', '.join(nameless)}, so no patient is given.")
    if strays := len(evidence.located.strays):
        found.append(f"Pieces of tissue that fit no place in a grid, and are nobody's: {strays}.")
    if not identities:
        doubts = (doubt.text for doubt in evidence.located.doubts if doubt.place is None)
        found += [f"Places may be numbered wrongly. {doubt}" for doubt in doubts]
    if ended is None:
        found.append(UNFINISHED)
    elif ended.text:
        found.append(ended.text)
    if run and run.closed and run.closed.analysis_error:
        found.append(f"The analysis failed. {run.closed.analysis_error}")
    elif run and ended and run.usable_tiles() and not evidence.results:
        found.append("There are no results that are up to date. `kayser analyze` makes them.")
    if not places and (spoiled := _spoiled(evidence)):
        found.append(f"The instrument showed a fault during {spoiled} of the tiles in the map.")
    if run and run.damaged:
        found.append(
            f"Damaged or missing tiles: {len(run.damaged)}. The first: {min(run.damaged.values())}"
        )
    return found + marks(evidence)


def all_is_well(evidence: Evidence, places: Sequence[Place]) -> bool:
    """Whether all that was asked for is measured, analysed and filed."""
    if ending(evidence) != "complete" or not evidence.results:
        return False
    if not places:
        done, planned = _tiles(evidence)
        gaps = any(region["not_scanned"] for region in evidence.regions.values())
        lacking = done < planned if evidence.run else gaps
        return not (lacking or _spoiled(evidence) or evidence.identities or evidence.located.strays)
    filed = evidence.identities is None or all(place.entry for place in places if place.counts)
    return filed and all(place.state in (State.MEASURED, State.NOT_ASKED) for place in places)
