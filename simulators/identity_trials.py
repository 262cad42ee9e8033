"""Random tissue microarrays with their sheets and their truth, to count wrong identities."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.arrays.matching import ORIENTATIONS, Orientation, match
from kayser.analysis.arrays.names import name_of
from kayser.analysis.arrays.placements import Place
from kayser.analysis.arrays.sheet import CoreSheet, SheetEntry
from kayser.analysis.cores.finding import find_cores
from kayser.files.runs.journal import Doubt
from kayser.simulators.slides import ColonTma, TmaLayout

_PIXELS_TO_A_CORE = 8


@dataclass(frozen=True)
class Trial:
    sheet: CoreSheet
    orientation: Orientation  # the true one
    cores: int  # on the slide
    truth: dict[Place, str]  # the sheet's name for each place found; empty for a phantom
    doubts: tuple[Doubt, ...] = ()

    def outcome(self, stated: Orientation) -> tuple[int, int]:
        """How many cores get their own identity, and how many another."""
        entries = match(self.sheet, list(self.truth), stated, doubts=self.doubts).entries
        right = sum(entry.name == self.truth[place] for place, entry in entries.items())
        return right, len(entries) - right


@dataclass
class Tally:
    arrays: int = 0
    cores: int = 0
    found: int = 0
    right: int = 0
    wrong: int = 0
    withheld: int = 0  # arrays
    misstated: int = 0  # arrays that got identities in one of the seven wrong orientations


def tally(trials: Iterable[Trial]) -> Tally:
    """Nobody confirms A1."""
    total = Tally()
    for trial in trials:
        right, wrong = trial.outcome(trial.orientation)
        total.arrays += 1
        total.cores += trial.cores
        total.found += len(set(trial.truth.values()) - {""})
        total.right += right
        total.wrong += wrong
        total.withheld += not (right or wrong)
        total.misstated += any(
            any(trial.outcome(other)) for other in ORIENTATIONS if other != trial.orientation
        )
    return total


def surveyed_trial(seed: int) -> Trial:
    """Through a survey's mask and core finding. Each missing core is a designed gap by a toss."""
    rng = np.random.default_rng([seed, 1])
    diameter_um = float(rng.choice([600, 1000, 1500]))
    pitch_um = diameter_um * rng.uniform(1.3, 1.8)
    layout = TmaLayout(
        *_shape(rng), pitch_um, diameter_um, rotation_deg=rng.uniform(-20, 20),
        missing_fraction=rng.uniform(0.1, 0.15), torn_fraction=rng.uniform(0.05, 0.2),
        stray_um=pitch_um * rng.uniform(0.02, 0.1),
    )  # fmt: skip
    slide, pixel_um = ColonTma(layout, seed), diameter_um / _PIXELS_TO_A_CORE
    missing = np.reshape([core.missing for core in slide.places], (layout.rows, layout.columns))
    orientation = ORIENTATIONS[rng.integers(8)]
    sheet, names = _sheet(missing & (rng.random(missing.shape) < 0.5), orientation)
    present = ~missing & ~_lost_edge(rng, missing.shape)
    y_um, x_um = (np.arange(pixel_um / 2, um, pixel_um) for um in (slide.height_um, slide.width_um))
    place = slide.place_at(x_um[None, :], y_um[:, None])
    array = find_cores((place >= 0) & present.ravel()[place], (pixel_um, pixel_um))
    centres_um = np.array([core.centre_um[::-1] for core in slide.places])
    truth = {}
    for core in array.cores:
        away_um = np.linalg.norm(centres_um - np.multiply(core.centre, pixel_um), axis=1)
        real = away_um.min() < diameter_um / 2 and present.flat[away_um.argmin()]
        truth[core.row, core.column] = str(names.flat[away_um.argmin()]) if real else ""
    return Trial(sheet, orientation, int(present.sum()), truth, array.doubts)


def pattern_trial(seed: int) -> Trial:
    """Places alone, and harsher: heavy losses, phantoms, and sector gaps that read as a line."""
    rng = np.random.default_rng([seed, 2])
    shape = int(rng.integers(3, 13)), int(rng.integers(3, 15))
    gaps = rng.random(shape) < rng.uniform(0, 0.15)
    orientation = ORIENTATIONS[rng.integers(8)]
    sheet, names = _sheet(gaps, orientation)
    present = ~gaps & (rng.random(shape) > rng.uniform(0, 1 / 3)) & ~_lost_edge(rng, shape)
    seen, names = np.pad(present, 1), np.pad(np.where(present, names, ""), 1, constant_values="")
    if rng.random() < 0.1:  # in a gap, or beside the array
        bare = np.argwhere(np.pad(gaps, 1, constant_values=True))
        seen[tuple(rng.choice(bare))] = True
    places = np.argwhere(seen)
    for axis in np.flatnonzero(rng.random(2) < 0.1):
        places[:, axis] += places[:, axis] > rng.integers(1, shape[axis])
    places -= places.min(axis=0, initial=max(shape))
    truth = {
        (r, c): name for (r, c), name in zip(places.tolist(), names[seen].tolist(), strict=True)
    }
    return Trial(sheet, orientation, int(present.sum()), truth)


def _shape(rng: np.random.Generator) -> tuple[int, int]:
    return int(rng.integers(6, 13)), int(rng.integers(8, 15))


def _lost_edge(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """One array in five loses an outer row or column."""
    lost = np.zeros(shape, bool)
    np.rot90(lost, int(rng.integers(4)))[0] = rng.random() < 0.2
    return lost


def _sheet(gaps: NDArray[np.bool_], lying: Orientation) -> tuple[CoreSheet, NDArray[np.str_]]:
    """The sheet of a slide with these gaps on the map, and the name at each place of the map."""
    down, across = np.mgrid[: gaps.shape[0], : gaps.shape[1]]
    if lying.a1 in ("bottom-left", "bottom-right"):
        down = down.max() - down
    if lying.a1 in ("top-right", "bottom-right"):
        across = across.max() - across
    row, column = (down, across) if lying.rows_run == "across" else (across, down)
    entries = tuple(
        SheetEntry(row=r, column=c, name=name_of(r, c), patient=f"P{r}-{c}")
        for r, c in sorted(zip(row[~gaps].tolist(), column[~gaps].tolist(), strict=True))
    )
    sheet = CoreSheet(rows=int(row.max()) + 1, columns=int(column.max()) + 1, entries=entries)
    return sheet, np.vectorize(name_of)(row, column)
