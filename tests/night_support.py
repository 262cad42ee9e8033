"""Simulated nights: a job on a thread; and, run as a script, a daemon that gets killed."""

import csv
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from msgspec import structs

from kayser.daemon.bus.hub import Hub
from kayser.daemon.night.host import Host
from kayser.daemon.night.job import run_night
from kayser.daemon.night.parcel import read_plan
from kayser.daemon.scan.control import Phase
from kayser.drivers.config import QclSettings
from kayser.files.runs.journal import CoresLocated, journal_of
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.night import (
    NIGHT_FIELD,
    NIGHT_FTIR,
    BenchClock,
    serial_fault,
    sheet_text,
    write_plan,
)
from kayser.simulators.optics import Artefacts
from kayser.simulators.slides import ColonTma, Slide, TmaLayout

TYPICAL = Artefacts()
EVENING = datetime(2031, 5, 17, 18, tzinfo=UTC)
QUICK_QCL = QclSettings(
    pixel_size_um=20, step_cm1=10, dark_frames=2, settle_frames=1,
    name="simulated QCL microscope", mode="transmission",
)  # fmt: skip
COARSE_QCL = structs.replace(QUICK_QCL, step_cm1=20)  # each band costs two calls to the guard
SMALL_TMA = ColonTma(TmaLayout(2, 4, 900, 600, missing_fraction=0.13, torn_fraction=0), seed=2)


class Holder(Slide):
    """A slide that can be changed, or pushed aside."""

    def __init__(self, slide):
        self.slide, self.shift_um = slide, 0.0

    def view(self, x_um, y_um, *rest):
        return self.slide.view(x_um - self.shift_um, y_um, *rest)


def without_charts():
    """They take most of a report's time, and have tests of their own."""
    return mock.patch("kayser.daemon.report.page.charts", return_value={})


@contextmanager
def night(
    folder,
    tma=SMALL_TMA,
    settings=COARSE_QCL,
    field=(48, 48),
    sheet=None,
    artefacts=TYPICAL,
    **tables,
):
    """`.on(text, call)` acts when the job first says so, and `.run()` takes it to its end."""
    holder, hooks, changed = Holder(tma), {}, threading.Condition()
    with (
        virtual_instrument(settings, holder, field, artefacts=artefacts) as virtual,
        without_charts(),
        Hub() as hub,
        ThreadPoolExecutor(1) as pool,
    ):
        folder.mkdir(exist_ok=True)
        tables["array"] = {"a1_confirmed": True} | tables.get("array", {})
        parcel = read_plan(write_plan(folder, tma, sheet or sheet_text(tma), **tables))

        def on_progress(progress):
            for start in [start for start in hooks if progress.doing.startswith(start)]:
                hooks.pop(start)()

        def beat():
            with changed:
                changed.notify_all()

        def until_paused():
            with changed:
                assert changed.wait_for(lambda: host.control.phase is Phase.PAUSED, 60)

        events, run = [], folder / "run"
        host = Host(
            config=virtual.config, hub=hub, clock=BenchClock(virtual.exposures, EVENING),
            on_event=events.append, on_progress=on_progress, beat=beat,
        )  # fmt: skip
        try:
            yield SimpleNamespace(
                virtual=virtual, holder=holder, host=host, events=events, folder=run, parcel=parcel,
                on=hooks.__setitem__, until_paused=until_paused,
                alerts=lambda: [event.alert for event in events if event.alert],
                start=lambda: pool.submit(run_night, parcel, run, host, arm=True),
                run=lambda: run_night(parcel, run, host, arm=True),
            )  # fmt: skip
        finally:
            host.control.end()


def report_rows(run):
    return list(csv.DictReader((run / "report/cores.csv").read_text("utf-8-sig").splitlines()))


def true_patients(run, tma):
    """By place, the patient whose core really lies where that place's was measured."""
    cores = journal_of(run).last(CoresLocated).cores
    centres_um = np.array([core.centre_um for core in tma.cores])
    nearest = (np.linalg.norm(centres_um - core.stage_um, axis=1).argmin() for core in cores)
    return {core.name: tma.cores[index].patient for core, index in zip(cores, nearest, strict=True)}


def long_tma(side):
    return ColonTma(TmaLayout(side, side, rotation_deg=5, missing_fraction=0.15), seed=side)


def serve_a_night(side, state):
    """The file `state` carries the stage's port and the faults' times across the kill."""
    from kayser.daemon.service.server import Server

    at_s = json.loads(state.read_text()) if state.exists() else {"port": 0}
    options = {"artefacts": Artefacts(dewar_hold_s=1e6), "fpa_hz": 150, "stage_port": at_s["port"]}
    with virtual_instrument(NIGHT_FTIR, long_tma(side), NIGHT_FIELD, **options) as virtual:
        exposures, bench = virtual.exposures, virtual.bench
        at_s["port"] = int(virtual.config.stage["port"].rpartition(":")[2])
        exposures.elapsed_s = at_s.get("kill", exposures.elapsed_s) + 60

        def warm():
            bench.empty_dewar()
            at_s["refill"] = exposures.elapsed_s + 1800
            exposures.at(at_s["refill"], bench.refill_dewar)

        def kill():
            state.write_text(json.dumps(at_s))
            os.kill(os.getpid(), 9)

        faults = {
            "spike": bench.restart_purge,
            "warm": warm,
            "serial": lambda: serial_fault(virtual, exposures.elapsed_s, 60),
            "kill": kill,
        }

        def spoil(progress):
            """Each comes in the middle of a tile, and they are spread over the job."""
            for number, (name, fault) in enumerate(faults.items(), 1):
                if (
                    name not in at_s
                    and progress.tiles_done > number * (progress.tiles_planned or 0) / 5
                ):
                    if name == "serial" and (
                        progress.suspended or exposures.elapsed_s < at_s["refill"]
                    ):
                        break
                    at_s[name] = exposures.elapsed_s + 10
                    exposures.at(at_s[name], fault)
                if name not in at_s:
                    break

        def run_job(parcel, folder, host, arm):
            watched = replace(host, on_progress=lambda p: (spoil(p), host.on_progress(p)))
            return run_night(parcel, folder, watched, arm=arm)

        clock = BenchClock(exposures, EVENING)
        with Server(virtual.config, clock=clock, run_job=run_job) as server:
            threading.Thread(target=lambda: (os.read(0, 1), server.stop()), daemon=True).start()
            server.run()


if __name__ == "__main__":
    serve_a_night(int(sys.argv[1]), Path(sys.argv[2]))
