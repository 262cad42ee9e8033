"""The state of each core, and the reason for it."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from kayser.analysis.arrays.sheet import SheetEntry
from kayser.analysis.gauges.tiles import blurred
from kayser.analysis.reasons import Reason
from kayser.daemon.report.evidence import Evidence, Json
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import PlacedCore, Reading
from kayser.files.runs.tile_file import Role

CAUSES = {
    Reason.INVALID.key: "not a number, or a dead pixel",
    Reason.SATURATED.key: "saturated",
    Reason.NO_TISSUE.key: "no tissue",
    Reason.FLAT.key: "flat",
    Reason.EMSC_SCALE.key: "too thin for EMSC",
    Reason.EMSC_RESIDUAL.key: "a poor fit in EMSC",
    Reason.EMPTY.key: "masked or never written",
    Reason.THIN.key: "too thin",
    Reason.THICK.key: "too thick",
    Reason.NOISY.key: "noisy",
    Reason.VAPOUR.key: "water vapour",
    Reason.MIE_FIT.key: "a poor fit of scattering",
    Reason.OTHER_CLUSTER.key: "outside the chosen clusters",
}
_BLANK = {reason.key for reason in (Reason.NO_TISSUE, Reason.THIN, Reason.EMSC_SCALE)}

_WHOLE = 0.98  # of a disc, whose rim is not known exactly
_LEAST_TISSUE = 0.01  # of a core's pixels; less is dust
_STEPS = np.linspace(-1, 1, 65)[1::2]  # radii, at which a disc is sampled
_IN_DISC = np.hypot(_STEPS[:, None], _STEPS) <= 1


class State(StrEnum):
    MEASURED = "measured"
    NOT_MEASURED = "not measured"
    PARTLY = "partly measured"
    REJECTED = "mostly rejected"
    SUSPECT = "bad reading"
    NO_TISSUE = "no tissue"
    NOT_ANALYSED = "not analysed"
    NOT_FILED = "not filed"
    NOT_FOUND = "not found"
    NOT_ASKED = "not asked for"


_Verdict = tuple[State, str, str]  # with its cause and extent


@dataclass(frozen=True, eq=False)
class Place:
    """A core on the slide, an entry of the sheet, or both."""

    core: PlacedCore | None
    entry: SheetEntry | None
    state: State
    cause: str = ""  # a sentence that other places may share
    extent: str = ""  # such as "40 % measured"
    counts: Json = field(default_factory=dict)  # its part of summary.json
    scanned_share: float = 0.0
    sharpness: float | None = None
    full_spectra: bool = False
    tiles: tuple[int, ...] = ()  # that were ever measured over it

    @property
    def name(self) -> str:
        return self.core.name if self.core else ""

    @property
    def reason(self) -> str:
        return f"{self.cause[:-1]} ({self.extent})." if self.extent else self.cause

    @property
    def redo(self) -> bool:
        sound = (State.MEASURED, State.NOT_ANALYSED, State.NOT_ASKED)
        return self.core is not None and self.state not in sound

    @property
    def call(self) -> str | None:
        return self.counts.get("call")


class _Tiles:
    """Some of a run's tiles, to be looked up by the disc of a core."""

    def __init__(self, run: RunFolder | None, numbers: Iterable[int] | None = None) -> None:
        self._numbers = list(run.usable_tiles() if numbers is None else numbers) if run else []
        windows = [run.headers[number].window for number in self._numbers] if run else []
        self._edges = np.reshape([(w.top, w.bottom, w.left, w.right) for w in windows], (-1, 4)).T

    def shares(self, core: PlacedCore) -> dict[int, float]:
        """Of its disc, in each tile that holds any."""
        top, bottom, left, right = self._edges
        down, across = (c + r * _STEPS for c, r in zip(core.centre, core.radius, strict=True))
        near = (top <= down[-1]) & (bottom > down[0]) & (left <= across[-1]) & (right > across[0])
        rows = (top[near, None] <= down) & (down < bottom[near, None])
        columns = (left[near, None] <= across) & (across < right[near, None])
        shares = (rows @ _IN_DISC.astype(float) * columns).sum(axis=1) / _IN_DISC.sum()
        found = zip(np.flatnonzero(near).tolist(), shares.tolist(), strict=True)
        return {self._numbers[index]: share for index, share in found if share}


def places_in(evidence: Evidence) -> list[Place]:
    """The cores row by row, and then the sheet's entries that were not found."""
    run, identities = evidence.run, evidence.identities
    cores = sorted(evidence.located.cores, key=lambda core: (core.row, core.column))
    usable, full = _Tiles(run), _Tiles(evidence.full_spectra)
    ever = _Tiles(run, (n for n, h in run.headers.items() if h.role is Role.SAMPLE) if run else ())
    lost = {tile: why for tile, why in run.set_aside.items() if tile in run.samples} if run else {}
    readings = {reading.tile: reading for reading in evidence.all(Reading)}
    shares = {core.name: usable.shares(core) for core in cores}
    sharpness = _sharpness(shares, readings)
    out_of_focus, usual = blurred(sharpness), statistics.median(sharpness.values() or [1])

    def judge(core: PlacedCore, counts: Json, share: float, tiles: Iterable[int]) -> _Verdict:
        if (name := core.name) in evidence.located.left_out:
            return State.NOT_ASKED, "The plan leaves it out.", ""
        why = sorted({lost[tile] for tile in tiles if tile in lost})
        if why or (share < _WHOLE and (run or counts)):
            cause = _why_missing(evidence, why, sum(shares[name].values()))
            if not share:
                return State.NOT_MEASURED, cause, ""
            return State.PARTLY, cause, f"{min(max(round(100 * share), 1), 99)} % measured"
        if bad := [tile for tile in shares[name] if tile in readings and not readings[tile].good]:
            extent = f"{len(bad)} of {len(shares[name])} tiles"
            return State.SUSPECT, "Measured while the instrument showed a fault.", extent
        if spoiled := _doubts_at(evidence, "reading", core):
            return State.SUSPECT, spoiled, ""
        if counts and (fault := _fault_in(counts)):
            return fault
        if not counts:
            return State.NOT_ANALYSED, "No results are up to date.", ""
        if name in out_of_focus:  # smooth tissue scores alike, so this spoils no result
            extent = f"{100 * max(sharpness[name], 0) / usual:.0f} % as sharp as the usual core"
            return State.MEASURED, "It may be out of focus.", extent
        return State.MEASURED, "", ""

    def place(core: PlacedCore) -> Place:
        counts, tiles = evidence.counts_of(core), tuple(ever.shares(core))
        share = counts.get("scanned_share", min(1.0, sum(shares[core.name].values())))
        if core.image and counts:  # a file of its own may be meant to hold only its middle
            image = evidence.regions[counts["image"]]
            share = 1 - image["not_scanned"] / (image["rows"] * image["columns"])
        state, cause, extent = judge(core, counts, share, tiles)
        return Place(
            core,
            identities.entries.get(core.name) if identities else None,
            state,
            cause,
            extent,
            counts=counts if share and state is not State.NOT_ASKED else {},
            scanned_share=share,
            sharpness=sharpness.get(core.name),
            full_spectra=sum(full.shares(core).values()) >= _WHOLE,
            tiles=tiles,
        )

    def lacking(entry: SheetEntry) -> Place:
        if why := _doubts_at(evidence, "file", entry):
            return Place(None, entry, State.NOT_FILED, why)
        return Place(None, entry, State.NOT_FOUND, "On the sheet, but no core was found.")

    return [*map(place, cores), *map(lacking, identities.absent if identities else ())]


def _doubts_at(evidence: Evidence, kind: str, at: PlacedCore | SheetEntry) -> str:
    wanted = kind, (at.row, at.column)
    return " ".join(d.text for d in evidence.located.doubts if (d.kind, d.place) == wanted)


def _sharpness(
    shares: Mapping[str, Mapping[int, float]], readings: Mapping[int | None, Reading]
) -> dict[str, float]:
    """Each core's, from its tiles by how much of it they hold."""
    known = {t: r.sharpness for t, r in readings.items() if r.sharpness is not None}
    return {
        name: statistics.fmean([known[t] for t in tiles], [held[t] for t in tiles])
        for name, held in shares.items()
        if (tiles := [tile for tile in held if tile in known])
    }


def _why_missing(evidence: Evidence, set_aside: list[str], in_tiles: float) -> str:
    if set_aside:
        return " ".join(f"A tile {why}, and was not replaced." for why in set_aside)
    if in_tiles >= _WHOLE:
        return "A tile could not be analysed."
    if evidence.ended is None:
        return "The run has not finished."
    if evidence.ended.outcome != "complete":
        return "The run ended early."
    return "It lies beyond the image's edge, or its tiles are missing."


def _fault_in(counts: Json) -> _Verdict | None:
    causes = {cause: n for cause, n in counts["rejections"].items() if cause not in _BLANK}
    kept = counts["kept"] + causes.pop(Reason.OTHER_CLUSTER.key, 0)
    tissue = kept + sum(causes.values())
    if tissue <= _LEAST_TISSUE * (counts["kept"] + counts["rejected"]):
        return State.NO_TISSUE, "It was measured, and shows no tissue.", ""
    if kept < tissue / 2:
        chief = max(causes, key=causes.__getitem__)
        extent = f"{100 * (1 - kept / tissue):.0f} % rejected"
        return State.REJECTED, f"Chief cause: {CAUSES.get(chief, chief)}.", extent
    return None
