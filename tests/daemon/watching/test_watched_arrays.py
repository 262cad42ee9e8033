import errno
import json
import os
import queue
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from array_files import GAPS, NAMES, cell, core_files, envi, filed_names, mosaic, tma, write_sheet
from class_support import ARRAY_AXIS
from click.testing import CliRunner
from msgspec.structs import replace
from support import mosaic_files, write_files

from kayser.analysis import load_recipe
from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.identities import identities_of
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import read_core_sheet
from kayser.analysis.gauges.tiles import TileGauges
from kayser.cli.main import commands
from kayser.daemon.arrays.results import Array
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.report.writing import write_report
from kayser.daemon.watching import lookout, mosaics
from kayser.daemon.watching.watch import Watch
from kayser.drivers.folder import WatchSettings
from kayser.files.overrides import Overrides
from kayser.files.runs.journal import CoresLocated, Event, Reading, journal_of

CONFIRMED = Orientation("top-left", "across", confirmed=True)
*TILES, DMT = (MOSAIC := mosaic(tma())).items()


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAYSER_HOME", str(tmp_path_factory.mktemp("home")))
        shared = Pipeline(load_recipe(clusters=2))
    with shared:
        yield shared


@pytest.fixture
def lab(tmp_path, pipeline):
    vendor, out = write_files(tmp_path / "vendor", {}), tmp_path / "runs"

    def new(on_event, idle_s=900, reading=None, **options):
        settings = WatchSettings(0.02, idle_s, overrides=Overrides.of(**reading or {}))
        return Watch(vendor, out, pipeline, settings, on_event=on_event, **options)

    def catch_up(**options):
        watch = new((events := []).append, **options)
        watch.run(until_idle_s=0)
        watch.release()
        return events

    @contextmanager
    def watching(**options):
        watch = new((events := queue.Queue()).put, **options)
        (thread := threading.Thread(target=watch.run)).start()
        try:
            yield lambda: events.get(timeout=60)
        finally:
            watch.stop()
            thread.join()
            watch.release()

    def array(orientation=None, gaps=GAPS):
        return Array(read_core_sheet(write_sheet(tmp_path / "sheet.csv", gaps)), orientation)

    return SimpleNamespace(
        vendor=vendor,
        out=out,
        catch_up=catch_up,
        watching=watching,
        array=array,
        run=lambda name: next(out.glob(f"{name}-*")),
    )


def with_a_label(array, label="tumour"):
    entries = tuple(replace(entry, label=label) for entry in array.sheet.entries)
    return Array(replace(array.sheet, entries=entries), array.orientation)


def set_back(monkeypatch, behind_s):
    """The daemon's clock, against that of the files."""
    behind = SimpleNamespace(time_ns=lambda: time.time_ns() - behind_s * 10**9)
    monkeypatch.setattr("kayser.daemon.watching.core_set.time", behind)


def test_a_mosaic_is_filed_and_reported_once_and_analyze_keeps_its_cores(lab, tmp_path):
    write_files(lab.vendor, MOSAIC)
    array = lab.array(Orientation("top-left", "across"))
    (event,) = lab.catch_up(array=array)
    run = lab.run("[Ss]can")
    assert (event.run, event.alert) == (str(run), "")
    assert filed_names(run) == [name for name in NAMES if name not in GAPS]
    assert "patient-B3" in (run / "report/cores.csv").read_text("utf-8")
    assert lab.catch_up(array=array) == []
    assert sorted(reading.tile for reading in journal_of(run).all(Reading)) == [*range(1, 13)]

    line = ["analyze", str(run), "--out", str(tmp_path / "again"), "--clusters", "2", "--json"]
    again = json.loads(CliRunner().invoke(commands, line, catch_exceptions=False).stdout)
    assert again["regions"] == json.loads((run / "results/summary.json").read_bytes())["regions"]

    journal_of(run).add(Reading(tile=6, good=False))
    CliRunner().invoke(commands, line, catch_exceptions=False)
    assert write_report(tmp_path / "again").summary["states"]["bad reading"] > 0


def test_a_confirmation_is_for_one_slide_only(lab, monkeypatch):
    array, full = lab.array(CONFIRMED, gaps=()), tma(())
    write_files(lab.vendor, envi(full, "first"))
    lab.catch_up(array=array)
    write_files(lab.vendor, envi(full[::-1], "second"))
    (withheld,) = lab.catch_up(array=array)
    assert "not the only mosaic" in withheld.text
    assert (filed_names(lab.run("first")), filed_names(lab.run("second"))) == (NAMES, [])

    os.utime(lab.run("first") / "report/report.html", (time.time() + 3600,) * 2)
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    monkeypatch.setattr("kayser.daemon.watching.vendor_run.now", lambda: an_hour_ago)
    write_files(lab.vendor, envi(full[:, ::-1], "first"))
    assert [event.alert for event in lab.catch_up(array=array)] == ["identity"]
    assert filed_names(lab.run("first")) == []


def test_another_block_of_the_same_layout_waits_for_a_person(lab, tmp_path):
    array = lab.array(Orientation("top-left", "across"))
    write_files(lab.vendor, envi(tma(), "first"))
    lab.catch_up(array=array)
    correct(lab.run("first"), sheet=with_a_label(array).sheet)
    write_files(lab.vendor, envi(tma(), "second"))
    lab.catch_up(array=array)
    assert filed_names(lab.run("second")) == []
    assert len(correct(lab.run("second"), orientation=Orientation(confirmed=True)).entries) == 15

    write_files(lab.vendor, envi(1.1 * tma(), "first") | envi(tma(), "while-down"))
    lab.catch_up(array=Array(with_a_label(array, "next").sheet, array.orientation, saved_ns=1))
    assert "written again" in identities_of(lab.run("first")).withheld
    assert "before the sheet was changed" in identities_of(lab.run("while-down")).withheld


def test_a_confirmation_lapses_though_the_first_image_showed_no_array(lab):
    array = lab.array(CONFIRMED, gaps=())
    for cube in np.tile(tma()[cell("A3")][8:16, 8:16], (12, 15, 1)), tma(())[::-1]:
        write_files(lab.vendor, envi(cube, "slide"))
        lab.catch_up(array=array)
    counts = [len(found.cores) for found in journal_of(lab.run("slide")).all(CoresLocated)]
    assert (counts, filed_names(lab.run("slide"))) == ([0, 20], [])


def test_of_two_mosaics_that_are_already_there_neither_is_confirmed(lab, monkeypatch):
    set_back(monkeypatch, 3600)
    write_files(lab.vendor, envi(tma(()), "one") | envi(tma(())[::-1], "other"))
    lab.catch_up(array=lab.array(CONFIRMED, gaps=()))
    for run in lab.out.iterdir():
        assert filed_names(run) == []
        assert "patient-" not in (run / "report/cores.csv").read_text("utf-8").split("\n")[1]


def test_a_set_has_one_report_which_another_slide_does_not_inherit(lab):
    write_files(lab.vendor, core_files(["A3", "B1"]) | envi(tma()[:24, 48:72], "trial"))
    flag, verdict = lab.catch_up(array=lab.array())
    assert "trial is filed under nobody" in flag.text
    assert "2 of 2 cores" in verdict.text
    assert lab.catch_up(array=lab.array()) == []
    write_files(lab.vendor, core_files(["C3"]))
    assert len(lab.catch_up(array=lab.array())) == 1
    assert filed_names(lab.out / "array") == ["A3", "B1", "C3"]
    assert [path.parent.name for path in lab.out.glob("*/report")] == ["array"]

    shutil.rmtree(lab.vendor)
    write_files(lab.vendor, core_files(["A3", "B1"], "TMA8_"))
    assert "another slide" in lab.catch_up(array=lab.array())[-1].text
    assert filed_names(lab.out / "array") == []
    assert filed_names(lab.out / "array-earlier") == ["A3", "B1", "C3"]


def test_files_that_were_there_before_a_sheet_are_not_filed_under_it(lab, monkeypatch):
    set_back(monkeypatch, 3600)
    earlier, later = lab.array(), with_a_label(lab.array())
    lab.catch_up(array=earlier)
    write_files(lab.vendor, core_files(["A3", "B1"]))  # while nobody watches
    assert "before this sheet" in lab.catch_up(array=later)[-1].text
    assert filed_names(lab.out / "array-2") == []

    shutil.rmtree(lab.vendor)
    write_files(lab.vendor, core_files(["B2", "B3"], "TMA8_"))
    lab.catch_up(array=later)
    assert filed_names(lab.out / "array-2") == ["B2", "B3"]
    assert "before this sheet" in lab.catch_up(array=earlier)[-1].text


def test_a_lost_record_of_the_earlier_sheet_does_not_hand_its_files_on(lab):
    write_files(lab.vendor, core_files(["A3", "B1"]))
    lab.catch_up(array=lab.array())
    (lab.out / "array/.filed").unlink()
    assert "before this sheet" in lab.catch_up(array=with_a_label(lab.array()))[-1].text
    assert filed_names(lab.out / "array-2") == []


def test_a_set_that_is_overwritten_bit_by_bit_is_noticed(lab):
    names = ["A3", "B1", "B2"]
    write_files(lab.vendor, core_files(names))
    lab.catch_up(array=lab.array())
    for name in names[:2]:
        write_files(lab.vendor, envi(1.1 * tma()[cell(name)], f"TMA7_{name}"))
        lab.catch_up(array=lab.array())
    assert "another slide" in identities_of(lab.out / "array").withheld


def test_an_overruling_does_not_cover_a_later_doubt(lab):
    write_files(lab.vendor, core_files(["A3", "B1"]))
    lab.catch_up(array=lab.array())
    correct(lab.out / "array", orientation=Orientation(confirmed=True), overrule=True)
    write_files(lab.vendor, core_files(["C1"], "TMA8_"))
    lab.catch_up(array=lab.array())
    assert filed_names(lab.out / "array") == []


def test_a_watch_that_is_interrupted_at_its_start_leaves_a_set_as_it_is(lab, pipeline):
    write_files(lab.vendor, core_files(["A3", "B1", "B2", "B3"]))
    lab.catch_up(array=lab.array())
    watch = Watch(lab.vendor, lab.out, pipeline, WatchSettings(0.02), array=lab.array())
    follow, calls = watch._intake.follow, iter([False, True])

    def interrupted(acquisition):
        if next(calls):
            raise KeyboardInterrupt
        follow(acquisition)

    watch._intake.follow = interrupted
    with pytest.raises(KeyboardInterrupt):
        watch.run()
    watch.conclude()
    watch.release()
    assert filed_names(lab.out / "array") == ["A3", "B1", "B2", "B3"]


def test_a_set_stalls_between_files_and_is_filed_as_soon_as_it_is_whole(lab):
    write_files(lab.vendor, core_files(["A3"]))
    array = lab.array(gaps=set(NAMES) - {"A3", "B1"})
    with lab.watching(array=array, stall_s=0.01) as next_event:
        assert "1 of the sheet's 2 cores" in next_event().text
        write_files(lab.vendor, core_files(["B1"]))
        assert "coming again" in next_event().text
        assert "2 of 2 cores" in next_event().text


def test_an_idle_set_is_not_filed_while_its_files_are_being_analysed(lab):
    write_files(lab.vendor, core_files(["A3", "A4", "B1", "B2", "B3", "C1"]))
    with lab.watching(array=lab.array(), idle_s=0.02) as next_event:
        assert "6 of 6 cores" in next_event().text


def test_a_stall_is_told_once_across_restarts_and_so_is_its_end(lab):
    write_files(lab.vendor, dict([DMT, *TILES[:3]]))
    with lab.watching(stall_s=0.01) as next_event:
        assert (event := next_event()).alert == "stalled"
        assert "3 of 12" in event.text
    (resumed,) = lab.catch_up(stall_s=1e-9)
    assert "was interrupted" in resumed.text
    write_files(lab.vendor, dict(TILES[3:]))
    assert [event.text for event in lab.catch_up()] == ["Tiles are coming again."]


def test_faults_are_told_once_and_a_stuck_gauge_holds_no_tile_up(lab, monkeypatch):
    all_in, beats = threading.Event(), []

    def beat():
        beats.append(len(list(lab.out.glob("*/tiles/*.h5"))))
        if beats[-1] == 6:
            all_in.set()

    def gauge(piece, region):
        assert all_in.wait(60)
        return TileGauges(vapour=0.01)

    monkeypatch.setattr(lookout, "gauge_tile", gauge)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5e8))
    write_files(lab.vendor, dict([DMT, *TILES[:6]]))
    assert [event.alert for event in lab.catch_up(beat=beat)] == ["disk", "purge"]
    write_files(lab.vendor, dict(TILES[6:]))
    assert lab.catch_up() == []
    journal = journal_of(lab.run("[Ss]can"))
    assert [event.alert for event in journal.all(Event)] == ["disk", "purge"]
    assert [reading.good for reading in journal.all(Reading)] == [True] + 11 * [False]


def test_a_set_has_one_trend_across_its_files_and_restarts(lab, monkeypatch):
    monkeypatch.setattr(lookout, "gauge_tile", lambda piece, region: TileGauges(vapour=0.01))
    for names, alerts in (["A3"], []), (["B1"], ["purge"]), (["B2", "B3"], []):
        write_files(lab.vendor, core_files(names))
        assert [e.alert for e in lab.catch_up(array=lab.array()) if e.alert] == alerts
    states = write_report(lab.out / "array").summary["states"]
    assert (states["measured"], states["bad reading"]) == (1, 3)


def test_a_warming_detector_reaches_the_alert_command(lab, tmp_path):
    axis, noise = np.arange(950.0, 2001.0, 4.0), np.random.default_rng(0).normal
    cube = noise(0, 0.001, (16, 128, axis.size)) + 0.5 * np.exp(-(((axis - 1650) / 30) ** 2))
    cube[:8] = noise(0, 0.001, cube[:8].shape)
    cube[:, 80:] += noise(0.4, 0.004, cube[:, 80:].shape)
    write_files(lab.vendor, mosaic_files(cube.astype(np.float32), 16, axis=axis))
    script = tmp_path / "my alert.py"
    script.write_text("import sys; open(sys.argv[1], 'a').write(sys.stdin.read())")
    line = ["watch", str(lab.vendor), "--out", str(lab.out), "--headless", "--until-idle", "0"]
    line += ["--settle", "0.02", "--alert-command"]
    line += [f'"{sys.executable}" "{script}" "{tmp_path / "heard"}"']
    outcome = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert outcome.output.count("ALERT (detector)") == 1
    heard = json.loads((tmp_path / "heard").read_bytes())
    assert (heard["kind"], heard["run"]) == ("detector", str(lab.run("[Ss]can")))


def test_a_crash_between_two_mosaics_leaves_neither_confirmed(lab):
    write_files(lab.vendor, envi(tma(()), "one") | envi(tma(())[::-1], "other"))
    (lab.vendor / "other.hdr").rename(unseen := lab.vendor.parent / "other.hdr")
    lab.catch_up(array=lab.array(CONFIRMED, gaps=()))
    assert len(filed_names(lab.run("one"))) == 20
    unseen.rename(lab.vendor / "other.hdr")
    lab.catch_up(array=lab.array(CONFIRMED, gaps=()))
    assert [filed_names(run) for run in lab.out.iterdir()] == [[], []]


def test_a_crash_while_a_set_is_shelved_keeps_the_doubt(lab):
    write_files(lab.vendor, core_files(["A3", "B1"]))
    lab.catch_up(array=lab.array())
    (lab.out / "array").rename(lab.out / "array-earlier")
    assert "another slide" in lab.catch_up(array=lab.array())[-1].text


def test_a_sheet_that_the_disk_refused_is_given_later(lab, monkeypatch):
    def full_once(*arguments):
        monkeypatch.setattr(mosaics, "attach", attach)
        raise OSError(errno.ENOSPC, "No space left on device")

    attach = mosaics.attach
    monkeypatch.setattr(mosaics, "attach", full_once)
    monkeypatch.setattr("kayser.daemon.watching.troubles._FIRST_DISK_RETRY_S", 0)
    write_files(lab.vendor, envi(tma(), "slide"))
    with lab.watching(array=lab.array(CONFIRMED)) as next_event:
        assert next_event().alert == "disk"
        assert "can be written again" in next_event().text
        assert "15 of 15 cores" in next_event().text


def test_a_set_may_be_of_tables_which_a_run_copies(lab):
    spectra = np.vstack([ARRAY_AXIS, tma()[cell("A3")].reshape(-1, ARRAY_AXIS.size)])
    np.savetxt(lab.vendor / "TMA7_A3.csv", spectra, "%.5f", ",")
    reading = {"grid": (24, 24), "pixel_size_um": 37.5, "signal": "absorbance"}
    assert "1 of 1 cores" in lab.catch_up(array=lab.array(), reading=reading)[-1].text
    assert filed_names(lab.out / "array") == ["A3"]
