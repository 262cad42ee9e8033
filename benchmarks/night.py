"""A TMA's instrument time on the simulators' timing model, beside a raster of its bounding box.

The job runs in full. The raster is timed on a strip of itself, and scaled by its number of fields.
"""

import csv
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Harness, verdict
from kayser.analysis import Classifier
from kayser.analysis.training import train
from kayser.daemon.bus.hub import Hub
from kayser.daemon.night.host import Host
from kayser.daemon.night.job import run_night
from kayser.daemon.night.parcel import read_plan
from kayser.drivers.config import LineSettings, MicroscopeSettings, QclSettings
from kayser.drivers.instrument import open_instrument
from kayser.drivers.microscopes import ArrayMicroscope, QclMicroscope
from kayser.drivers.planning.geometry import Rectangle
from kayser.drivers.planning.plan import lay_out
from kayser.drivers.stages.stage import SerialStage
from kayser.simulators.cohorts import QCL_AXIS, measured_cores
from kayser.simulators.instruments import VirtualInstrument, virtual_instrument
from kayser.simulators.night import sheet_text, write_plan
from kayser.simulators.optics import Artefacts
from kayser.simulators.slides import ColonTma, TmaLayout
from kayser.simulators.stages.mechanics import Mechanics

LINES = 12
TIRELESS = Artefacts(dewar_hold_s=math.inf, drift_per_hour=0.002)  # a line scan takes a day
PIXEL_UM = 17.0  # a quarter of the true pixels across a 2 mm field, which takes just as long


@dataclass
class Stopwatch:
    """The clock of a job, and the account of its time: exposures, tuning, moves and waits."""

    virtual: VirtualInstrument
    moving_s: float = 0.0
    waiting_s: float = 0.0
    in_devices_s: float = 0.0  # of real time
    origin: datetime = field(default_factory=lambda: datetime.now(UTC))

    def elapsed_s(self) -> float:
        laser, camera = self.virtual.stand_ins.get("laser"), self.virtual.stand_ins["camera"]
        return camera.exposed_s + (laser.tuning_s if laser else 0) + self.moving_s + self.waiting_s

    def now(self) -> datetime:
        return self.origin + timedelta(seconds=self.elapsed_s())

    def wait(self, duration_s: float, control: object) -> None:
        self.waiting_s += duration_s
        self.virtual.exposures.take(duration_s, lambda: None)


@contextmanager
def timed(
    settings: MicroscopeSettings, tma: ColonTma, shape: tuple[int, int]
) -> Iterator[Stopwatch]:
    kind = QclMicroscope if isinstance(settings, QclSettings) else ArrayMicroscope
    move_to, position_um, sweep, dark_frame = (
        SerialStage.move_to,
        SerialStage.position_um,
        kind.sweep,
        kind.dark_frame,
    )
    with virtual_instrument(settings, tma, shape, artefacts=TIRELESS) as virtual:
        watch = Stopwatch(virtual)

        def inside(call: Any) -> Any:
            def counted(*arguments: Any) -> Any:
                started_s = time.perf_counter()
                try:
                    return call(*arguments)
                finally:
                    watch.in_devices_s += time.perf_counter() - started_s

            return counted

        def moved(stage: SerialStage, target_um: tuple[float, float]) -> Any:
            here_um = virtual.stand_ins["stage"].position_um()[:2]
            watch.moving_s += Mechanics().travel_s(0, np.abs(np.subtract(target_um, here_um)).max())
            return inside(move_to)(stage, target_um)

        def swept(microscope: Any, background: bool) -> Iterator[Any]:
            with closing(sweep(microscope, background)) as frames:
                while (frame := inside(next)(frames, None)) is not None:
                    yield frame

        with (
            patch.multiple(SerialStage, move_to=moved, position_um=inside(position_um)),
            patch.multiple(kind, sweep=swept, dark_frame=inside(dark_frame)),
        ):
            yield watch


def line_scan(harness: Harness) -> None:
    tma = _tma(10)
    # As long as a real line, but twice as wide. It halves the work and doubles the survey's share.
    settings = LineSettings(pixel_size_um=12.5, points=256, zero_path=32, coadds=4)
    raster_s = _raster_s(settings, tma, (8, 1))
    _job(harness, "A line scan, skipping alone", settings, tma, (8, 1), raster_s, 0.5)


def selected_lines(harness: Harness) -> None:
    tma, shape = _tma(10), (120, 120)
    settings = QclSettings(
        pixel_size_um=PIXEL_UM, name="simulated QCL microscope", mode="transmission"
    )
    taught = measured_cores(ColonTma(TmaLayout(8, 10, missing_fraction=0), 1), QCL_AXIS, PIXEL_UM)
    raster_s, calls = _raster_s(settings, tma, shape), []
    for title, lines, target in (("skipping alone", 0, 1.0), (f"{LINES} lines", LINES, 0.1)):
        model = train(taught, "cnn-spatial", bands=lines, settings={"folds": 2}).classifier
        calls.append(
            _job(harness, f"A QCL, {title}", settings, tma, shape, raster_s, target, model)
        )
    truth = [core.label for core in tma.cores]
    same = sum(a == b for a, b in zip(*calls, strict=True))
    right = " and ".join(str(sum(map(str.__eq__, each, truth))) for each in calls)
    print(f"  {same} of {len(truth)} calls agree, {verdict(same == len(truth))}; {right} are right")


def _tma(side: int) -> ColonTma:
    return ColonTma(TmaLayout(side, side, 1500, 1000, rotation_deg=2, missing_fraction=0.1), 21)


def _raster_s(settings: MicroscopeSettings, tma: ColonTma, shape: tuple[int, int]) -> float:
    """With a background every 20 minutes, but none of the checks that the job is charged for."""
    centres_um = np.array([core.centre_um for core in tma.cores])
    box = Rectangle(tuple(centres_um.min(axis=0) - 500), tuple(centres_um.max(axis=0) + 500))
    route_um = [p for step in lay_out(box, settings.mounting, *shape).steps for p in step.route_um]
    strip_um = route_um[: 3 if shape[1] > 1 else 200]
    with timed(settings, tma, shape) as watch, open_instrument(watch.virtual.config) as instrument:
        if instrument.laser:
            instrument.laser.arm()
        for number, position_um in enumerate(strip_um):
            if number == 1:
                started_s = watch.elapsed_s()
            instrument.stage.move_to(position_um)
            instrument.microscope.dark_frame()
            list(instrument.microscope.sweep(False))
        field_s = (watch.elapsed_s() - started_s) / (len(strip_um) - 1)
    return field_s * (len(route_um) + math.ceil(field_s * len(route_um) / 1200))


def _job(
    harness: Harness,
    title: str,
    settings: MicroscopeSettings,
    tma: ColonTma,
    shape: tuple[int, int],
    raster_s: float,
    target: float,
    model: Classifier | None = None,
) -> list[str]:
    folder = Path(harness.scratch, title.replace(" ", "-"))
    folder.mkdir()
    if model:
        model.save(folder / "model.kayser")
    analysis = {"model": "model.kayser"} if model else {}
    parcel = read_plan(write_plan(folder, tma, sheet_text(tma), analysis=analysis))
    marks: dict[str, tuple[float, float]] = {}
    with timed(settings, tma, shape) as watch, Hub() as hub:

        def mark(progress: Any) -> None:
            own_s = time.perf_counter() - watch.in_devices_s
            marks.setdefault(progress.doing.split()[0].rstrip(","), (watch.elapsed_s(), own_s))

        host = Host(config=watch.virtual.config, hub=hub, clock=watch, on_progress=mark)
        ended = run_night(parcel, folder / "run", host, arm=True)
    survey_s, (start_s, own_s), (end_s, later_s) = (
        marks["Surveying"][0],
        marks["Measuring"],
        marks["Final"],
    )
    total_s, overhead = watch.elapsed_s() - watch.waiting_s, (later_s - own_s) / (end_s - start_s)
    rows = list(
        csv.DictReader((folder / "run/report/cores.csv").read_text("utf-8-sig").splitlines())
    )
    harness.all_agree &= ended.outcome == "complete" and len(rows) == len(tma.cores)
    print(
        f"\n{title}: {ended.outcome}, {len(rows)} cores. {ended.text}\n"
        f"  {total_s / 60:.1f} min, a raster {raster_s / 60:.1f}: {total_s / raster_s:.3f} "
        f"(target {target:g}, {verdict(total_s / raster_s <= target)})\n"
        f"  survey {(start_s - survey_s) / 60:.1f} min, tiles {(end_s - start_s) / 60:.1f}, "
        f"full spectra of {sum(row.get('full spectra') == 'yes' for row in rows)} unsure cores "
        f"{(watch.elapsed_s() - end_s) / 60:.1f}\n"
        f"  Kayser's own time between tiles: {100 * overhead:.2f} % ({verdict(overhead < 0.01)})",
        flush=True,
    )
    return [row.get("call", "") for row in rows]
