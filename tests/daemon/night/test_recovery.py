"""Faults at awkward moments. Only one test starts an analysis process."""

import errno
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec import structs
from night_support import night, report_rows

from kayser.analysis.arrays.identities import attach
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.daemon.night import duty, persisting
from kayser.daemon.night import job as night_job
from kayser.daemon.night.clean_spot import look
from kayser.daemon.night.duty import Duty, GivenUpError, Interrupted
from kayser.daemon.night.job import conclude_night, run_night
from kayser.daemon.night.parcel import unpack
from kayser.daemon.night.scanning import is_measured
from kayser.daemon.night.supervisor import Fault, Supervisor
from kayser.daemon.scan.control import Control, Phase
from kayser.daemon.scan.measuring import TileTaker
from kayser.drivers.config import FpaSettings, LineSettings
from kayser.drivers.instrument import open_claimed
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, Ended, Reading, journal_of
from kayser.files.runs.writer import RunWriter
from kayser.simulators.optics import Artefacts
from kayser.simulators.slides import ColonTma, TmaLayout

TMA = ColonTma(TmaLayout(2, 2, 700, 400, missing_fraction=0, torn_fraction=0), seed=2)
FPA = FpaSettings(pixel_size_um=36, points=1024, zero_path=128, coadds=2, background_coadds=2)


def acquire(job, area_um=None, resumes=0):
    """One life of the daemon, without analysis. It ends at a pause that is not resumed."""
    plan, control, left = job.parcel.plan, Control(), [None] * resumes

    def beat():
        if control.phase is Phase.PAUSED:
            (left.pop() or control.resume)() if left else control.end()

    if area_um:
        plan = structs.replace(plan, array=None, slide=structs.replace(plan.slide, area_um=area_um))
    job.stop = control.end
    with RunWriter(job.folder, "test") as run:
        unpack(job.parcel, job.folder)
        on_duty = Duty(plan, job.folder, replace(job.host, control=control, beat=beat))
        try:
            persisting.with_devices(on_duty, (), lambda shift: shift.slide(run, None))
        except Interrupted:
            return False
        return is_measured(run)


def test_a_slide_is_compared_even_if_its_only_tiles_are_set_aside(tmp_path):
    with night(tmp_path, TMA) as job:
        job.on("Measuring tile 2", lambda: job.stop())
        assert not acquire(job)
        job.virtual.exposures.elapsed_s += 3600
        job.holder.shift_um = 200
        assert not acquire(job)
    assert (job.alerts(), RunFolder(job.folder).usable_tiles()) == (["slide"], [])


@pytest.mark.parametrize(("top_um", "asked"), [(-1200, []), (-350, ["slide"])])
def test_tiles_too_plain_to_compare_do_not_hold_a_section_for_ever(tmp_path, top_um, asked):
    with night(tmp_path, TMA, FPA, (8, 8)) as job:
        x_um, y_um = TMA.cores[0].centre_um
        area_um = (x_um - 100, y_um + top_um + 200, x_um + 100, y_um + 400)
        job.on("Measuring tile 2", lambda: job.stop())
        assert not acquire(job, area_um)
        assert acquire(job, area_um, resumes=1)
    assert job.alerts() == asked


@pytest.mark.parametrize(
    ("warming_s", "why"),
    [(300, "is brighter than its background"), (100_000, "has a background without light")],
)
def test_a_background_taken_in_a_passing_dimness_is_not_used(tmp_path, monkeypatch, warming_s, why):
    def dimly(taker, spot_um):
        monkeypatch.setattr(TileTaker, "background", real)
        job.virtual.bench.empty_dewar()
        job.virtual.bench._light_path.dewar_filled_s -= warming_s
        dim.append(real(taker, spot_um))
        job.virtual.bench.refill_dewar()
        return dim[0]

    real, dim = TileTaker.background, []
    monkeypatch.setattr(TileTaker, "background", dimly)
    with night(tmp_path, TMA, FPA, (24, 24)) as job:
        assert acquire(job)
    run = RunFolder(job.folder)
    assert dim[0].result() not in {run.headers[tile].background for tile in run.usable_tiles()}
    assert set(run.set_aside.values()) == {why}


def test_a_tile_that_was_damp_between_two_good_checks_is_measured_again(tmp_path, monkeypatch):
    def damply(taker, *arguments):
        monkeypatch.setattr(TileTaker, "sample", real)
        job.virtual.bench.restart_purge()
        damp.append(real(taker, *arguments))
        job.virtual.exposures.elapsed_s += 3600
        return damp[0]

    real, damp = TileTaker.sample, []
    monkeypatch.setattr(TileTaker, "sample", damply)
    with night(tmp_path, TMA, FPA, (24, 24)) as job:
        assert acquire(job)
    assert RunFolder(job.folder).set_aside == {damp[0].result(): "shows water vapour"}
    assert job.alerts() == []


def test_a_disk_that_is_suddenly_full_is_waited_for_longer_than_a_device(tmp_path, monkeypatch):
    def fill(*arguments):
        monkeypatch.setattr(RunWriter, "commit", real)
        disk.free = 0
        exposures.at(exposures.elapsed_s + 7200, lambda: setattr(disk, "free", 1e12))
        raise OSError(errno.ENOSPC, "No space left on device")

    real, disk = RunWriter.commit, SimpleNamespace(free=1e12)
    monkeypatch.setattr(duty, "shutil", SimpleNamespace(disk_usage=lambda path: disk))
    monkeypatch.setattr(RunWriter, "commit", fill)
    with night(tmp_path, TMA, FPA, (24, 24)) as job:
        exposures = job.virtual.exposures
        assert acquire(job)
    assert job.alerts() == ["disk"]


def test_a_report_waits_for_room_too(tmp_path, monkeypatch):
    def write_report(folder):
        if not disk.free:
            raise OSError(errno.ENOSPC, "No space left on device")
        return "written"

    disk = SimpleNamespace(free=0)
    monkeypatch.setattr(duty, "shutil", SimpleNamespace(disk_usage=lambda path: disk))
    monkeypatch.setattr(night_job, "write_report", write_report)
    with night(tmp_path, TMA, FPA, (8, 8)) as job:
        job.virtual.exposures.at(7200, lambda: setattr(disk, "free", 1e12))
        on_duty = Duty(job.parcel.plan, tmp_path, job.host)
        assert night_job._report(on_duty, Ended("complete")) == "written"
    assert (job.alerts(), len(journal_of(tmp_path).all(Ended))) == (["disk"], 1)


def test_a_survey_or_focus_search_is_repeated_after_a_fault_but_not_for_ever(tmp_path):
    with night(tmp_path, TMA, FPA, (8, 8), supervision={"attempts": 2}) as job:
        supervisor, looks = Supervisor(Duty(job.parcel.plan, tmp_path, job.host), None), []
    faults = [Fault("purge", "", "")] * 2 + [None, Fault("purge", "", "")]
    supervisor.check, supervisor.recover = faults.pop, lambda fault: None
    assert supervisor.vouched(lambda: looks.append(None) or len(looks)) == 2
    with pytest.raises(GivenUpError):
        supervisor.vouched(list)


def test_a_noisy_line_soon_counts_as_steady_and_each_coadd_is_progress(tmp_path):
    line = LineSettings(pixel_size_um=16, points=512, zero_path=64, coadds=2)
    beats = []
    with (
        night(tmp_path, TMA, line, (16, 1), artefacts=Artefacts(vapour=0.3)) as job,
        open_claimed(job.host.config, lambda: beats.append(None)) as instrument,
    ):
        look(instrument.microscope)
        assert len(beats) == 2
        supervisor = Supervisor(Duty(job.parcel.plan, tmp_path, job.host), instrument)
        for _ in range(8):
            supervisor.begin()
        readings = journal_of(tmp_path).all(Reading)
        assert len(readings) < 2.5 * 8
        assert np.std([each.vapour for each in readings]) > 0.003
        job.virtual.bench.restart_purge()
        assert supervisor.check().alert == "purge"


def test_an_abandoned_job_has_its_checked_tiles_analysed_and_a_finished_one_needs_no_device(
    tmp_path, monkeypatch
):
    with night(tmp_path, TMA, FPA, (24, 24), supervision={"check_every_s": 1}) as job:
        job.on("Measuring tile 3", job.host.control.end)
        with pytest.raises(Interrupted):
            job.run()
        host, before = replace(job.host, control=Control()), RunFolder(job.folder).usable_tiles()
        assert conclude_night(job.folder, host, Ended("cancelled")).outcome == "cancelled"
        run = RunFolder(job.folder)
        assert (run.usable_tiles(), run.closed.ending) == (before[:-1], "cancelled")
        job.on("Final pass", host.control.end)
        with pytest.raises(Interrupted):
            run_night(job.parcel, job.folder, host, arm=False)
        monkeypatch.setattr(persisting, "open_claimed", None)
        host = replace(host, control=Control())
        assert run_night(job.parcel, job.folder, host, arm=False).outcome == "complete"
    assert [row["state"] for row in report_rows(job.folder)] == ["measured"] * 4


def test_a_plans_choice_of_cores_outlasts_a_crash_just_after_the_survey(tmp_path):
    def crash(event):
        if event.text.startswith("The survey found"):
            raise Interrupted

    with night(tmp_path, TMA, array={"only": ["A2"]}) as job:
        RunWriter(job.folder, "test").release()
        attach(
            job.folder,
            read_core_sheet(tmp_path / "sheet.csv"),
            Orientation("top-left", "across", True),
        )
        host, job.host = job.host, replace(job.host, on_event=crash)
        assert not acquire(job)
        job.host = host
        assert acquire(job)
    assert journal_of(job.folder).last(CoresLocated).left_out == ("r1c1", "r2c1", "r2c2")
