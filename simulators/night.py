"""A simulated night: an instrument with a clock that never waits, a TMA, and things going wrong."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from kayser.analysis.arrays.names import name_of
from kayser.drivers.config import Config, FpaSettings
from kayser.files.drafts import draft_folder
from kayser.simulators.instruments import Exposures, VirtualInstrument, virtual_instrument
from kayser.simulators.optics import IDEAL, Artefacts
from kayser.simulators.slides import ColonTma, TmaLayout
from kayser.simulators.slides.tma import Tma

# Coarse pixels and a slow camera, so that few fields fill a night.
NIGHT_FTIR = FpaSettings(
    pixel_size_um=36, points=1024, zero_path=128, coadds=2, background_coadds=4,
    name="simulated FTIR microscope", mode="transmission",
)  # fmt: skip
NIGHT_FIELD, NIGHT_HZ = (16, 16), 50.0


@dataclass(frozen=True)
class BenchClock:
    """Time passes only while something is measured, or waited for."""

    exposures: Exposures
    origin: datetime

    def now(self) -> datetime:
        return self.origin + timedelta(seconds=self.exposures.elapsed_s)

    def elapsed_s(self) -> float:
        return self.exposures.elapsed_s

    def wait(self, duration_s: float, control: object) -> None:
        self.exposures.take(duration_s, lambda: None)


def sheet_text(tma: Tma, known_gaps: int = 1 << 30) -> str:
    """The lab's list. It knows of so many of the empty places; the other cores were lost."""
    gaps = [place for place in tma.places if place.missing][:known_gaps]
    rows = (
        f"{name_of(place.row, place.column)},{place.patient},{place.label}\n"
        for place in tma.places
        if place not in gaps
    )
    return "position,patient,label\n" + "".join(rows)


def write_plan(folder: Path, tma: Tma, sheet: str, **tables: dict[str, Any]) -> Path:
    """The plan that a scientist would write for a slide, with any further `tables`."""
    centres_um, layout = np.array([place.centre_um for place in tma.places]), tma.layout
    margin_um = 0.7 * layout.diameter_um
    corners_um = [*(centres_um.min(axis=0) - margin_um), *(centres_um.max(axis=0) + margin_um)]
    plan: dict[str, dict[str, Any]] = {
        "slide": {
            "name": "demo",
            "area_um": list(map(math.floor, corners_um)),
            "background_um": [-4000, -4000],
        },
        "array": {
            "core_um": layout.diameter_um,
            "sheet": "sheet.csv",
            "a1": "top-left",
            "rows_run": "across",
        },
    }
    (folder / "sheet.csv").write_text(sheet, "utf-8")
    plan |= {name: plan.get(name, {}) | table for name, table in tables.items()}
    (folder / "plan.toml").write_bytes(msgspec.toml.encode(plan))
    return folder / "plan.toml"


def serial_fault(instrument: VirtualInstrument, at_s: float, lasting_s: float) -> None:
    stage = instrument.stand_ins["stage"]
    instrument.exposures.at(at_s, lambda: stage.inject("garbage"))
    instrument.exposures.at(at_s + lasting_s, stage.heal)


@dataclass(frozen=True)
class NightScene:
    config: Config
    plan: Path  # it names a recipe.toml beside it, which is still to be written
    clock: BenchClock
    notes: tuple[str, ...]


@contextmanager
def tma_demo(fast: bool, ideal: bool) -> Iterator[NightScene]:
    """A dozen cores, with the enclosure opened once, the dewar running dry, and a bad cable."""
    tma = ColonTma(TmaLayout(3, 5, rotation_deg=4, missing_fraction=0.2), seed=6)
    artefacts = IDEAL if ideal else replace(Artefacts(), dewar_hold_s=10_000)
    with (
        draft_folder() as folder,
        virtual_instrument(
            msgspec.structs.replace(NIGHT_FTIR, pixel_size_um=22, field_s=51),
            tma,
            (32, 32),
            artefacts=artefacts,
            time_scale=0 if fast else 1 / 250,
            fpa_hz=NIGHT_HZ,
        ) as instrument,
    ):
        exposures = instrument.exposures
        if not ideal:
            exposures.at(8000, instrument.bench.restart_purge)
            exposures.at(11_500, instrument.bench.refill_dewar)
            serial_fault(instrument, 13_000, 400)
        start = datetime.now(UTC) - timedelta(seconds=exposures.elapsed_s)
        faults = "" if ideal else ", with a lost purge, a warm detector and a serial fault"
        note = f"A simulated night on an accelerated clock{faults}."
        tables = {"slide": {"name": "Simulated TMA"}, "analysis": {"recipe": "recipe.toml"}}
        plan = write_plan(folder, tma, sheet_text(tma), **tables)
        yield NightScene(instrument.config, plan, BenchClock(exposures, start), (note,))
