import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import AXIS, envi_files, fsm_bytes, mosaic_files, write_files

from kayser.drivers.folder import FolderWatcher, WatchSettings
from kayser.drivers.folder_changes import FolderChanges
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

CUBE = np.random.default_rng(0).random((4, 8, AXIS.size), np.float32)
MOSAIC = mosaic_files(CUBE, 4)
BACKGROUND = metadata_bytes(AXIS, quantity="Response")


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """A watcher on a clock of the test's own. Calling it lets time pass, and then polls."""
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(
        "kayser.drivers.folder_changes.time", SimpleNamespace(monotonic=lambda: clock.now_s)
    )
    watcher = FolderWatcher(FolderChanges(tmp_path), WatchSettings(settle_s=1, idle_s=100))

    def after(seconds):
        found = list(watcher.poll())
        clock.now_s += seconds
        return found + list(watcher.poll())

    after.watcher = watcher
    return after


def test_a_file_is_offered_once_it_has_stopped_changing_and_only_once(tmp_path, watch):
    whole = fsm_bytes(100 * CUBE, AXIS)
    for length in (100, 5000, len(whole)):
        write_files(tmp_path, {"a.fsm": whole[:length]})
        assert watch(0.9) == []
    (found,) = watch(0.2)
    assert (found.complete, found.image.shape) == (True, CUBE.shape)
    assert watch(50) == []


def test_a_stalled_half_file_is_never_offered_as_an_image(tmp_path, watch):
    write_files(tmp_path, {"a.fsm": fsm_bytes(100 * CUBE, AXIS)[:5000]})
    found = watch(2) + watch(200)
    assert [(each.image, each.idle) for each in found] == [(None, False), (None, True)]
    assert "cut short" in found[-1].problems[0]


def test_a_mosaic_grows_tile_by_tile_and_its_other_files_add_nothing(tmp_path, watch):
    stitched = {"Scan.dms": tile_bytes(CUBE), "Scan.dat": tile_bytes(CUBE), "scan.hdr": b"ENVI"}
    states = []
    for name in ("Scan_0001_0000.dmd", "scan.dmt", "Scan_0000_0000.dmd", *stitched):
        write_files(tmp_path, {name: (MOSAIC | stitched)[name]})
        found = watch(2)[-1]
        states.append((found.key, len(found.image.pieces), found.complete))
    key = (tmp_path, "scan")
    assert states == [(key, 1, False)] * 2 + [(key, 2, True)] * 4


def test_the_axis_comes_from_a_background_above_and_then_from_the_dmt(tmp_path, watch):
    write_files(tmp_path / "day/slide", {"Scan_0000_0000.dmd": MOSAIC["Scan_0000_0000.dmd"]})
    assert watch(2)[-1].image.region.wavenumber == ()
    write_files(tmp_path, {"blank.bsp": BACKGROUND})
    assert watch(2)[-1].image.wavenumber[0] == 950
    write_files(tmp_path / "day/slide", {"scan.dmt": metadata_bytes(AXIS + 4, (1, 2))})
    assert watch(2)[-1].image.wavenumber[0] == 954


def test_a_configured_axis_serves_without_a_background(tmp_path, watch):
    watch.watcher.settings = WatchSettings(axis_cm1=(1800, 950))
    write_files(tmp_path, {"Scan_0000_0000.dmd": MOSAIC["Scan_0000_0000.dmd"]})
    np.testing.assert_array_equal(watch(2)[-1].image.wavenumber, AXIS)


def test_a_background_is_never_offered_whichever_of_its_files_comes_first(tmp_path, watch):
    header = envi_files(CUBE, AXIS, interleave="bsq", header_offset=1020)["cube.hdr"]
    for name, content in {
        "first.dat": tile_bytes(CUBE),
        "first.hdr": header,
        "first.bsp": BACKGROUND,
    }.items():
        write_files(tmp_path, {name: content})
        assert not any(found.image for found in watch(2))
    assert watch(200) == []


def test_the_folder_may_vanish_and_come_back(tmp_path, watch):
    write_files(tmp_path / "share", MOSAIC)
    assert watch(2)[-1].complete
    (tmp_path / "share").rename(tmp_path / ".away")
    assert watch(2) == []
    assert watch.watcher.quiet_s < math.inf  # or the watch would take it for long at rest
    (gone := FolderChanges(tmp_path / "share")).scan()
    assert gone.outage
    (tmp_path / ".away").rename(tmp_path / "share")
    assert watch(2)[-1].complete


def test_a_share_that_fails_while_it_is_listed_stops_nothing(tmp_path, watch, monkeypatch):
    def stale(path):
        raise OSError(116, "Stale file handle", str(path))

    write_files(tmp_path, MOSAIC)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "is_file", stale)
        assert watch(2) == []
    assert "Stale file handle" in watch.watcher.changes.unreadable[0]
    assert watch(2)[-1].complete
