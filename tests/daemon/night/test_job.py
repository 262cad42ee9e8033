import json
from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from cohort_support import colon_model
from night_support import QUICK_QCL, SMALL_TMA, night, report_rows, true_patients

import kayser
from kayser.daemon.night import duty
from kayser.daemon.night.duty import Interrupted
from kayser.daemon.night.job import run_night
from kayser.daemon.night.parcel import read_plan
from kayser.drivers.config import LineSettings
from kayser.errors import ConfigError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Beam, FocusFitted, Reading, journal_of
from kayser.files.runs.tile_file import Role
from kayser.simulators.optics import Artefacts
from kayser.simulators.slides import BladderTma, TmaLayout


def measured(run):
    return {row["place"]: row["patient"] for row in report_rows(run) if row["state"] == "measured"}


def test_it_waits_for_the_purge_finds_the_focus_and_files_every_core(tmp_path):
    artefacts = Artefacts(focus_um=10, focus_tilt_um_per_mm=(8, -6), defocus_blur=1)
    with night(tmp_path, artefacts=artefacts, focus={"height_um": 10, "search_um": 60}) as job:
        job.virtual.bench.restart_purge()
        opened_s = job.virtual.exposures.elapsed_s
        assert job.run().outcome == "complete"
        with pytest.raises(ConfigError, match="--arm"):
            run_night(job.parcel, job.folder, job.host, arm=False)
        assert not job.virtual.stand_ins["laser"].armed
    journal = journal_of(job.folder)
    waited_s = (journal.all(Beam)[0].time - job.host.clock.origin).total_seconds() - opened_s
    assert 0.1 * np.exp(-waited_s / 240) < 0.003
    for core in SMALL_TMA.cores:
        (x_um, y_um), plane = core.centre_um, journal.last(FocusFitted).plane
        assert np.dot(plane, [1, x_um, y_um]) == pytest.approx(
            10 + 8e-3 * x_um - 6e-3 * y_um, abs=6
        )
    assert measured(job.folder) == true_patients(job.folder, SMALL_TMA)
    assert job.alerts() == []
    with h5py.File(job.folder / "results/maps.h5") as file:
        assert set(file) == {"demo", *measured(job.folder)}
    assert "P2-" not in journal.path.read_text()


def test_a_moved_or_changed_slide_pauses_it_until_that_is_put_right(tmp_path):
    with night(tmp_path) as job:
        job.on("Measuring tile 4", job.host.control.pause)
        ended = job.start()
        job.until_paused()
        assert not job.virtual.stand_ins["laser"].armed
        tiles = RunFolder(job.folder).usable_tiles()
        for slide, shift_um in ((SMALL_TMA, 120), (replace(SMALL_TMA, seed=9), 0)):
            job.holder.slide, job.holder.shift_um = slide, shift_um
            job.host.control.resume()
            job.until_paused()
        assert job.alerts() == ["slide", "slide"]
        assert RunFolder(job.folder).usable_tiles() == tiles
        job.holder.slide = SMALL_TMA
        job.host.control.resume()
        assert ended.result().outcome == "complete"
    assert set(tiles) < set(RunFolder(job.folder).usable_tiles())


def test_an_opened_interlock_waits_for_a_person(tmp_path):
    with night(tmp_path) as job:
        laser = job.virtual.stand_ins["laser"]
        job.on("Measuring tile 3", laser.open_interlock)
        ended = job.start()
        job.until_paused()
        laser.repair()
        assert (job.alerts(), laser.armed) == (["laser"], False)
        job.host.control.resume()
        assert ended.result().outcome == "complete"


def test_a_filling_disk_suspends_it_and_a_background_is_renewed_by_age(tmp_path, monkeypatch):
    free = SimpleNamespace(free=1e12)
    monkeypatch.setattr(duty, "shutil", SimpleNamespace(disk_usage=lambda path: free))
    with night(tmp_path) as job:
        exposures = job.virtual.exposures

        def fill():
            free.free = 1e8
            exposures.at(exposures.elapsed_s + 1500, lambda: setattr(free, "free", 1e12))

        job.on("Measuring tile 3", fill)
        assert job.run().outcome == "complete"
    assert job.alerts() == ["disk"]
    run = RunFolder(job.folder)
    for tile in run.usable_tiles():
        header = run.headers[tile]
        assert (header.started - run.headers[header.background].started).total_seconds() < 1230


def test_drift_renews_the_background(tmp_path):
    with night(
        tmp_path,
        settings=QUICK_QCL,
        artefacts=Artefacts(drift_per_hour=0.5),
        supervision={"check_every_s": 30, "light_loss": 0.2},
    ) as job:
        assert job.run().outcome == "complete"
    assert sum(h.role is Role.BACKGROUND for h in RunFolder(job.folder).headers.values()) > 1
    assert max(reading.drift or 0 for reading in journal_of(job.folder).all(Reading)) < 0.015


def test_a_dead_stage_ends_it_after_so_many_tries_with_a_plan_to_redo_the_rest(tmp_path):
    with night(tmp_path, supervision={"check_every_s": 1, "attempts": 2}) as job:
        job.on("Measuring tile 5", lambda: job.virtual.stand_ins["stage"].inject("error"))
        assert job.run().outcome == "failed"
        assert job.alerts() == ["device", "job"]
        done, redo = set(measured(job.folder)), read_plan(job.folder / "report/redo.toml")
        assert done
        job.virtual.stand_ins["stage"].heal()
        assert run_night(redo, tmp_path / "again", job.host, arm=True).outcome == "complete"
    again = measured(tmp_path / "again")
    assert sorted([*done, *again]) == sorted(true_patients(job.folder, SMALL_TMA))


def test_cancelling_keeps_what_was_measured_and_stopping_leaves_it_to_go_on(tmp_path):
    with night(tmp_path / "a", array={"first": ["B3"]}) as job:
        job.on("Measuring tile 3", job.host.control.end)
        with pytest.raises(Interrupted):
            job.run()
        before = RunFolder(job.folder).usable_tiles()
        host = replace(job.host, control=type(job.host.control)())
        job.on("Measuring tile 5", host.control.cancel)
        assert run_night(job.parcel, job.folder, host, arm=True).outcome == "cancelled"
    assert RunFolder(job.folder).usable_tiles()[:2] == before
    assert "r2c3" in measured(job.folder)
    assert "not measured" in {row["state"] for row in report_rows(job.folder)}


def test_a_slide_that_lies_mirrored_is_measured_by_position_alone(tmp_path):
    with night(tmp_path, array={"a1": "top-right"}) as job:
        job.run()
    assert job.alerts()[0] == "identity"
    assert set(measured(job.folder).values()) == {""}
    assert len(measured(job.folder)) == len(SMALL_TMA.cores)


def test_a_grid_by_hand_on_a_camera_that_is_turned_and_mirrored(tmp_path):
    corners = {"a1_um": 0, "row_end_um": 3, "column_end_um": 4}
    grid = {key: list(SMALL_TMA.places[n].centre_um) for key, n in corners.items()}
    settings = type(QUICK_QCL)(pixel_size_um=20, step_cm1=20, rotation_deg=80, mirrored=True)
    with night(
        tmp_path,
        settings=settings,
        array={"grid": {**grid, "rows": 2, "columns": 4}, "only": ["A2", "B4"]},
    ) as job:
        assert job.run().outcome == "complete"
    patients = [SMALL_TMA.places[n].patient for n in (1, 7)]
    assert measured(job.folder) == dict(zip(["r1c2", "r2c4"], patients, strict=True))


def test_a_line_scan_takes_the_paraffin_and_shuns_a_waxed_background(tmp_path):
    tma = BladderTma(TmaLayout(1, 3, 700, 400, missing_fraction=0, torn_fraction=0), seed=1)
    line = LineSettings(pixel_size_um=16, points=512, zero_path=64, coadds=1, background_coadds=8)
    slide = {
        "background_um": [100, 100],
        "spare_backgrounds_um": [[-3000, -3000]],
        "paraffin_um": [200, 200],
    }
    with night(
        tmp_path,
        tma,
        line,
        (16, 1),
        slide=slide,
        array={"cores_um": {f"A{c.column + 1}": list(c.centre_um) for c in tma.cores}},
        analysis={"recipe": "dewax"},
    ) as job:
        assert job.run().outcome == "complete"
    assert job.alerts() == ["background"]
    summary = json.loads((job.folder / "results/summary.json").read_bytes())
    assert summary["fit"]["wax_model"].endswith("wax-only pixels of paraffin")
    assert measured(job.folder) == true_patients(job.folder, tma)


def test_a_paraffin_spot_without_wax_costs_an_alert_and_not_the_night(tmp_path):
    tables = {"slide": {"paraffin_um": [-3000, 0]}, "analysis": {"recipe": "dewax"}}
    with night(tmp_path, array={"only": ["r1c1"]}, **tables) as job:
        assert job.run().outcome == "complete"
    assert job.alerts() == ["analysis"]
    assert list(measured(job.folder)) == ["r1c1"]


def test_selected_lines_and_a_full_spectrum_only_where_they_leave_doubt(tmp_path):
    model = colon_model(bands=12)
    model.save(tmp_path / "lines.kayser")
    analysis = {"model": "lines.kayser", "unsure_below": 0.7}
    with night(tmp_path, settings=QUICK_QCL, analysis=analysis) as job:
        assert job.run().outcome == "complete"
    np.testing.assert_allclose(kayser.open(job.folder).wavenumber, model.wavenumber)
    assert kayser.open(job.folder / "full-spectra").shape[2] == 86
    rows = [row for row in report_rows(job.folder) if row["state"] == "measured"]
    sure = [float(row.get(f"percent {row['call']}", 0)) >= 70 for row in rows]
    assert [row["full spectra"] == "no" for row in rows] == sure
    assert 0 < sum(sure) < len(sure)
