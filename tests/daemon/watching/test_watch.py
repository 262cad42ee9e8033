import errno
import json
import os
import queue
import shutil
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import KMeans
from support import (
    AXIS,
    envi_files,
    followed,
    fsm_bytes,
    inertia,
    mosaic_files,
    reference_features,
    simulated_section,
    stored_labels,
    write_files,
)

import kayser
from kayser.analysis import absorbance, analyze, load_recipe
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.watching.watch import Watch
from kayser.drivers.folder import WatchSettings
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.verify import verify
from kayser.files.runs.writer import RunWriter
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

CUBE = simulated_section(32, 48)[0]
MOSAIC = mosaic_files(CUBE, 16)
EXPECTED = analyze(kayser.Image.from_array(CUBE, AXIS)).labels


@pytest.fixture
def vendor(tmp_path):
    return write_files(tmp_path / "vendor", {})


@contextmanager
def told(vendor, pipeline, idle_s=900):
    """Runs a watch, and gives a way to wait for its next event."""
    settings, events = WatchSettings(0.05, idle_s), queue.Queue()
    watch = Watch(vendor, vendor.parent / "runs", pipeline, settings, on_event=events.put)
    (thread := threading.Thread(target=watch.run)).start()
    try:
        yield lambda: events.get(timeout=60)
    finally:
        watch.stop()
        thread.join()
        watch.release()


@contextmanager
def watching(vendor, idle_s=900, **recipe):
    pipeline = Pipeline(load_recipe(**recipe))
    with followed(pipeline) as follower, told(vendor, pipeline, idle_s):
        yield follower


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    """By recipe. They keep nothing of a run that has ended, so a new watch is a restart."""
    with ExitStack() as stack:

        @cache
        def of(**recipe):
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("KAYSER_HOME", str(tmp_path_factory.mktemp("home")))
                return stack.enter_context(Pipeline(load_recipe(**recipe)))

        yield of


@pytest.fixture
def catch_up(vendor, pipelines):
    def watch_until_idle(beat=lambda: None, **recipe):
        out = vendor.parent / "runs"
        watch = Watch(vendor, out, pipelines(**recipe), WatchSettings(0.02), beat=beat)
        watch.run(until_idle_s=0)
        watch.release()
        return watch, [RunFolder(path) for path in sorted(out.glob("*"))]

    return watch_until_idle


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns)
        for path in [folder, *folder.rglob("*")]
    }


def test_the_real_section_gives_one_partition_in_order_shuffled_and_through_analyze(
    vendor, section
):
    files = mosaic_files(section[0], 32, axis=section[1])
    *tiles, dmt = files
    kept, features = reference_features(*section)
    best = KMeans(6, n_init=10, random_state=0).fit(features).inertia_
    write_files(vendor, {"blank.bsp": metadata_bytes(section[1], quantity="Response")})
    with watching(vendor, clusters=6) as follower:
        for folder, order in {
            "in order": tiles,
            "shuffled": np.random.default_rng(0).permutation(tiles),
        }.items():
            start = len(follower.seen)
            for count, name in enumerate(order, 1):
                write_files(vendor / folder, {name: files[name]})
                live = follower.wait_for(
                    lambda m, n=count: len(m.lookups) == n and not m.final, start
                )
            assert inertia(features, live.labels[:86, :93][kept]) <= 1.05 * best
            write_files(vendor / folder, {dmt: files[dmt]})
            final = follower.wait_for(lambda m: m.final, start)
            np.testing.assert_array_equal(
                final.labels, analyze(kayser.open(vendor / folder), clusters=6).labels
            )
            labels = stored_labels(Path(final.run, "results"))[:86, :93]
            np.testing.assert_array_equal(
                labels, analyze(kayser.Image.from_array(*section), clusters=6).labels
            )
            assert inertia(features, labels[kept]) <= 1.01 * best


def test_each_acquisition_already_there_becomes_one_run_and_the_folder_is_untouched(
    vendor, catch_up
):
    extras = {"Scan.dms": tile_bytes(CUBE), "Scan.dat": tile_bytes(CUBE)}
    for slide in range(3):
        write_files(
            vendor / f"slide {slide}", mosaic_files(np.roll(CUBE, slide, axis=0), 16) | extras
        )
    write_files(
        vendor, {"whole.fsm": fsm_bytes(100 * 10**-CUBE, AXIS), **envi_files(CUBE, AXIS, "whole")}
    )
    write_files(
        vendor,
        {"blank.bsp": metadata_bytes(AXIS, quantity="Response"), "blank.dat": tile_bytes(CUBE)},
    )
    write_files(vendor, envi_files(CUBE, AXIS, "Background 2", z_plot_titles="{cm-1, Single beam}"))
    before = snapshot(vendor)
    watch, runs = catch_up()
    assert snapshot(vendor) == before
    assert not watch.unresolved
    assert len(runs) == 5
    for run, shift in zip(runs, [0, 1, 2, 0, 0], strict=True):
        assert run.closed.ending == "complete"
        np.testing.assert_array_equal(
            stored_labels(run.results_path), np.roll(EXPECTED, shift, axis=0)
        )


def test_a_backlog_larger_than_the_limit_is_worked_through(vendor, catch_up, monkeypatch):
    monkeypatch.setattr("kayser.daemon.watching.watch._MAX_BACKLOG", 2)
    for number in range(7):
        write_files(vendor, envi_files(CUBE[8:16], AXIS, f"core{number}"))
    assert [bool(run.closed) for run in catch_up()[1]] == [True] * 7


def test_a_restart_takes_up_only_what_is_new(vendor, catch_up):
    write_files(
        vendor, {name: content for name, content in MOSAIC.items() if "0002_0001" not in name}
    )
    _, (run,) = catch_up()
    assert run.closed.ending == "idle"
    assert (stored_labels(run.results_path)[16:, 32:] == -2).all()

    write_files(vendor, MOSAIC)  # one new tile, and five rewritten with the same content
    _, (run,) = catch_up()
    assert (run.last_tile, run.closed.ending) == (6, "complete")
    np.testing.assert_array_equal(stored_labels(run.results_path), EXPECTED)

    results = snapshot(run.results_path)
    watch, _ = catch_up()
    assert watch.earlier_runs == {run.path}
    assert snapshot(run.results_path) == results


def test_a_rewritten_tile_supersedes_the_old_one_during_a_run_and_after_it(vendor):
    wrong = {
        name: tile_bytes(CUBE[8:24, 8:24]) for name in ("Scan_0000_0000.dmd", "Scan_0001_0000.dmd")
    }
    with watching(vendor) as follower:
        write_files(vendor, {**wrong, "scan.dmt": MOSAIC["scan.dmt"]})
        follower.wait_for(lambda live: len(live.lookups) == 2)
        write_files(vendor, {n: c for n, c in MOSAIC.items() if n != "Scan_0001_0000.dmd"})
        first = follower.wait_for(lambda live: live.final)
        assert len(first.tiles) == 6
        start = len(follower.seen)
        write_files(vendor, {"Scan_0001_0000.dmd": MOSAIC["Scan_0001_0000.dmd"]})
        second = follower.wait_for(lambda live: live.final, start)
    np.testing.assert_array_equal(second.labels, EXPECTED)
    assert verify(Path(second.run)).ok
    (vendor / "Scan_0000_0001.dmd").write_bytes(wrong["Scan_0000_0000.dmd"])
    assert "Scan_0000_0001.dmd has changed" in verify(Path(second.run)).problems[0]


@pytest.mark.parametrize(
    "unfilled", [slice(1020, None), slice(-50_000, None), slice(100_000, 200_000)]
)
def test_a_presized_tile_waits_until_it_is_filled(vendor, unfilled):
    name = "Scan_0001_0001.dmd"
    partial = np.frombuffer(MOSAIC[name], np.uint8).copy()
    partial[unfilled] = 0
    write_files(vendor, MOSAIC | {name: partial.tobytes()})
    with watching(vendor) as follower:
        follower.wait_for(lambda live: len(live.lookups) == 5)
        with (vendor / name).open("r+b") as file:
            file.write(MOSAIC[name])
        final = follower.wait_for(lambda live: live.final)
    assert RunFolder(Path(final.run)).last_tile == 6
    np.testing.assert_array_equal(final.labels, EXPECTED)


def test_a_late_dmt_corrects_the_assumed_axis(vendor):
    *tiles, dmt = MOSAIC
    write_files(vendor, {name: MOSAIC[name] for name in tiles})
    with watching(vendor) as follower:
        follower.wait_for(
            lambda live: live.status.tiles_stored == 6 and "--axis" in live.status.message
        )
        write_files(vendor, {"blank.bsp": metadata_bytes(AXIS + 20, quantity="Response")})
        assert "blank.bsp" in follower.wait_for(lambda live: len(live.lookups) == 6).status.notes[0]
        write_files(vendor, {dmt: MOSAIC[dmt]})
        final = follower.wait_for(lambda live: live.final)
    assert not final.status.notes
    np.testing.assert_array_equal(final.labels, EXPECTED)


def test_an_abandoned_mosaic_gets_its_final_pass_when_it_goes_idle(vendor):
    write_files(vendor, {name: MOSAIC[name] for name in ("Scan_0001_0000.dmd", "scan.dmt")})
    with watching(vendor, idle_s=0.3) as follower:
        final = follower.wait_for(lambda live: live.final)
    assert final.labels.shape == (32, 48)
    assert (final.labels != -2).sum() == 256


def test_a_run_that_the_recipe_does_not_suit_fails_clearly_and_can_be_tried_again(
    data, vendor, catch_up
):
    write_files(vendor, real_files(data, "*"))
    watch, runs = catch_up()
    assert not watch.unresolved
    assert [run.region.name for run in runs] == ["4_noimage_agg256", "5_Mosaic_agg1024"]
    assert all("--recipe plain" in run.closed.analysis_error for run in runs)
    _, runs = catch_up(recipe="plain")
    summaries = [json.loads((run.results_path / "summary.json").read_bytes()) for run in runs]
    assert [region["kept"] for each in summaries for region in each["regions"].values()] == [64, 32]


def test_a_second_final_pass_that_the_disk_stopped_is_made_later(vendor, catch_up, pipelines):
    def take_one_away():
        if len(list(vendor.parent.glob("runs/*/tiles/*.h5"))) == 6 and not away.exists():
            (vendor / away.name).rename(away)

    def full_once(run, record):
        disk.undo()
        raise OSError(errno.ENOSPC, "No space left on device")

    write_files(vendor, MOSAIC)
    away = vendor.parent / "Scan_0000_0000.dmd"
    _, (run,) = catch_up(beat=take_one_away)
    assert len(run.closed.unread) == 1
    away.rename(vendor / away.name)
    with pytest.MonkeyPatch.context() as patch, pytest.MonkeyPatch.context() as disk:
        patch.setattr("kayser.daemon.watching.troubles._FIRST_DISK_RETRY_S", 0)
        disk.setattr(RunWriter, "record", full_once)
        with told(vendor, pipelines()) as next_event:
            assert "disk is full" in next_event().text
            assert "can be written again" in next_event().text
    assert RunFolder(run.path).closed.unread == ()


def test_an_analysis_that_cannot_start_is_told_of_and_so_is_its_return(vendor, monkeypatch):
    command = "kayser.daemon.live.worker_link.WORKER_COMMAND"
    monkeypatch.setattr("kayser.daemon.live.pipeline._STARTS_BEFORE_GIVING_UP", 1)
    with pytest.MonkeyPatch.context() as broken:
        broken.setattr(command, (sys.executable, "-c", ""))
        with Pipeline(load_recipe()) as pipeline, told(vendor, pipeline) as next_event:
            assert next_event().alert == "analysis"
            broken.undo()
            assert "runs again" in next_event().text


def test_an_unreadable_file_is_reported_and_stops_nothing(vendor, catch_up):
    write_files(vendor, {"broken.fsm": b"PEPE", **MOSAIC})
    watch, runs = catch_up()
    assert len(runs) == 1
    assert ["broken.fsm" in problem for problem in watch.unresolved] == [True]


def real_files(data, *patterns):
    return {f.name: f.read_bytes() for p in patterns for f in sorted((data / "agilent").glob(p))}


def test_interferograms_are_mapped_until_the_vendors_spectra_replace_them(data, vendor):
    background = real_files(data, "background_agg1024.*")
    wrong = real_files(data, "background_agg1024.bsp", "5_*_0000.drd").values()
    write_files(vendor, background)
    for name in background:
        os.utime(vendor / name, (1e9, 1e9))
    write_files(vendor, dict(zip(("newer.bsp", "newer.seq"), wrong, strict=True)))
    expected = absorbance(kayser.open(data / "agilent/5_mosaic_agg1024.dmt"))
    with watching(vendor, recipe="plain", clusters=2) as follower:
        write_files(vendor / "slide", real_files(data, "*.drd"))
        live = follower.wait_for(lambda live: len(live.lookups) == 2)
        assert "newer.seq" in live.status.notes[0]

        write_files(vendor / "slide", real_files(data, "*.dmt"))
        run = Path(follower.wait_for(lambda live: live.final).run)
        assert 0 < np.abs(absorbance(kayser.open(run)) - expected).max() < 5e-4

        for count, (name, content) in enumerate(real_files(data, "*.dmd").items(), 1):
            start = len(follower.seen)
            write_files(vendor / "slide", {name: content})
            follower.wait_for(
                lambda m, n=count: (
                    m.status.tiles_stored == len(m.lookups) == n and m.final == n - 1
                ),
                start,
            )
    assert list(run.parent.iterdir()) == [run]
    np.testing.assert_array_equal(absorbance(kayser.open(run)), expected)


def test_a_run_of_interferograms_waits_for_its_background_and_then_holds_to_it(
    data, vendor, catch_up
):
    write_files(vendor, real_files(data, "4_*.seq", "4_*.bsp"))
    watch, runs = catch_up(recipe="plain")
    assert not runs
    assert "background_agg256.seq" in watch.unresolved[0]

    write_files(vendor, real_files(data, "background_agg256.seq", "background_agg256.bsp"))
    watch, (run,) = catch_up(recipe="plain")
    assert (run.closed.ending, run.closed.analysis_error) == ("complete", None)
    assert not watch.unresolved
    assert verify(run.path).ok

    shutil.copyfile(vendor / "4_noimage_agg256.seq", vendor / "background_agg256.seq")
    watch, (run,) = catch_up(recipe="plain")
    assert (run.last_tile, watch.earlier_runs) == (1, {run.path})
    assert "background_agg256.seq has changed" in verify(run.path).problems[0]
    with pytest.raises(kayser.KayserError, match="has changed"):
        absorbance(kayser.open(run.path))


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_archiving_a_finished_mosaic_file_by_file_leaves_its_run_alone(
    vendor, catch_up, background, order
):
    files = {"scan.dmt": b"", **MOSAIC, "Scan.dms": tile_bytes(CUBE)}
    write_files(
        vendor,
        files | ({"blank.bsp": metadata_bytes(AXIS, quantity="Response")} if background else {}),
    )
    _, (run,) = catch_up()
    before = snapshot(run.path / "results"), run.last_record, run.last_tile
    for name in list(files)[::order]:
        (vendor / name).unlink()
        _, (run,) = catch_up()
    assert (snapshot(run.path / "results"), run.last_record, run.last_tile) == before


def test_another_slide_under_the_same_name_becomes_another_run(vendor, catch_up):
    write_files(vendor, MOSAIC)
    catch_up()
    for name in MOSAIC:
        (vendor / name).unlink()
    write_files(vendor, mosaic_files(CUBE[16:, :32], 16))
    catch_up()
    _, (first, second) = catch_up()
    np.testing.assert_array_equal(stored_labels(first.results_path), EXPECTED)
    assert stored_labels(second.results_path).shape == (16, 32)


def test_overwriting_a_finished_mosaic_keeps_its_results_and_says_when_slides_may_be_mixed(
    vendor, catch_up
):
    write_files(vendor, MOSAIC)
    catch_up()
    other = list(mosaic_files(CUBE[::-1], 16).items())
    for part, mixed in ((other[:2], True), (other[2:], False)):
        write_files(vendor, dict(part))
        _, (run,) = catch_up()
        assert any("2 of 6 tiles" in note for note in run.image().region.notes) == mixed
    assert [path.name for path in run.path.glob("results-*")] == ["results-earlier"]
    np.testing.assert_array_equal(stored_labels(run.path / "results-earlier"), EXPECTED)


def test_a_run_whose_files_vanish_in_mid_scan_still_ends(vendor):
    write_files(
        vendor / "slide", {name: MOSAIC[name] for name in ("Scan_0001_0000.dmd", "scan.dmt")}
    )
    with watching(vendor, idle_s=1) as follower:
        follower.wait_for(lambda live: live.status.tiles_stored == 1)
        (vendor / "slide").rename(vendor.parent / "elsewhere")
        follower.wait_for(lambda live: live.status.state in ("failed", "finished"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text_stops_nothing(vendor, catch_up):
    write_files(vendor, {"5\udcb5m.fsm": fsm_bytes(100 * 10**-CUBE, AXIS), **MOSAIC})
    watch, (run,) = catch_up()
    assert run.closed
    assert "5?m.fsm is not valid UTF-8" in watch.unresolved[0]


def test_a_slide_swapped_in_while_the_watcher_was_down_gets_its_own_run(vendor, catch_up):
    write_files(vendor, MOSAIC)
    catch_up()
    write_files(
        vendor, {"scan.dmt": metadata_bytes(AXIS + 20, (2, 3))}
    )  # the next one's comes first
    _, (run,) = catch_up()
    assert run.region.wavenumber[0] == 950
    write_files(vendor, mosaic_files(CUBE[::-1], 16))
    _, (first, second) = catch_up()
    np.testing.assert_array_equal(stored_labels(first.results_path), EXPECTED)
    np.testing.assert_array_equal(stored_labels(second.results_path), EXPECTED[::-1])
