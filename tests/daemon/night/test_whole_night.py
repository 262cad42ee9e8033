"""Through the daemon and its client. KAYSER_LONG_NIGHT=1 makes it over a hundred cores."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import night_support
import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from night_support import EVENING, long_tma, report_rows, true_patients

import kayser
from kayser.cli.main import commands
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Event, journal_of
from kayser.files.runs.tile_file import Role
from kayser.files.runs.verify import verify
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.night import sheet_text, write_plan

SIDE = 11 if os.environ.get("KAYSER_LONG_NIGHT") else 4


@pytest.mark.timeout(1800 if SIDE > 4 else 240)
def test_a_night_of_faults_ends_with_every_core_right_and_no_spoiled_tile(tmp_path):
    tma = long_tma(SIDE)
    sheet = sheet_text(tma, known_gaps=max(1, SIDE**2 // 12))
    plan = write_plan(tmp_path, tma, sheet, array={"a1_confirmed": SIDE == 4})
    daemon = [sys.executable, night_support.__file__, str(SIDE), tmp_path / "state"]
    with subprocess.Popen(daemon, stdin=subprocess.PIPE) as first:
        with kayser.Client(timeout_s=60):
            submitted = CliRunner().invoke(commands, ["submit", str(plan)], catch_exceptions=False)
        assert submitted.exit_code == 0, submitted.output
        assert first.wait(1200 if SIDE > 4 else 150) != 0
    with subprocess.Popen(daemon, stdin=subprocess.PIPE), kayser.Client(timeout_s=60) as client:
        while not (job := client.status(1).jobs[0]).ended:
            assert job.state != "paused", job.text
            time.sleep(0.2)  # no message says that a job has ended well
    assert job.state == "complete", job.text

    folder, run = Path(job.run), RunFolder(Path(job.run))
    rows = {r["place"]: r["patient"] for r in report_rows(folder) if r["state"] == "measured"}
    assert len(rows) == len(tma.cores)
    assert rows == true_patients(folder, tma)
    alerts = [event.alert for event in journal_of(folder).all(Event) if event.alert]
    assert list(dict.fromkeys(alerts))[:3] == ["purge", "detector", "device"]
    assert any(header.role is Role.CHECK for header in run.headers.values())
    assert run.set_aside
    assert verify(folder).ok

    at_s = json.loads((tmp_path / "state").read_text())

    def spoiled(header):
        """By the simulator's own laws, at any moment of a tile of up to 25 s."""
        times_s = (header.started - EVENING).total_seconds() + np.arange(25)
        damp = 0.1 * np.exp(-(times_s - at_s["spike"]).clip(0) / 240) * (times_s >= at_s["spike"])
        warm = (times_s - at_s["warm"]).clip(0) / 600 * (times_s < at_s["refill"])
        return damp.max() > 0.01 or (1 / (1 + warm**2)).min() < 0.95

    used = [run.headers[tile] for tile in run.usable_tiles()]
    assert not any(spoiled(h) or spoiled(run.headers[h.background]) for h in used)
    assert any(spoiled(run.headers[tile]) for tile in run.set_aside)
    hours = (job.finish - job.start).total_seconds() / 3600
    print(f"{len(rows)} cores, {len(used)} tiles, {len(run.set_aside)} set aside, {hours:.1f} h")


def test_the_demo_shows_a_small_one(tmp_path, monkeypatch):
    """Its fields and times, with a quarter of the pixels. The tutorial's test runs it as it is."""

    def binned(settings, slide, field, **options):
        coarse = replace(settings, pixel_size_um=2 * settings.pixel_size_um)
        return virtual_instrument(coarse, slide, (field[0] // 2, field[1] // 2), **options)

    monkeypatch.setattr("kayser.simulators.night.virtual_instrument", binned)
    line = ["demo", "--tma", "--headless", "--fast", "--out", str(tmp_path / "run"), "--json"]
    outcome = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert json.loads(outcome.stdout)["ending"] == "complete"
    assert outcome.stderr.count("ALERT") >= 3
    assert sum(bool(row["patient"]) for row in report_rows(tmp_path / "run")) == 12
