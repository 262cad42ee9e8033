"""A watched file's run opens as the file itself does."""

import numpy as np
import pytest
from support import (
    AXIS,
    envi_files,
    fsm_bytes,
    mosaic_files,
    simulated_section,
    stored_labels,
    write_files,
)
from vendor_files import opus_map, opus_spectrum, sp_bytes, spero_files

import kayser
from kayser.analysis import absorbance, analyze, load_recipe
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.watching.vendor_run import is_another_slide, take_in
from kayser.daemon.watching.watch import Watch
from kayser.drivers.folder import FolderWatcher, WatchSettings
from kayser.drivers.folder_changes import FolderChanges
from kayser.errors import FormatError
from kayser.files.opening import save_overrides
from kayser.files.overrides import Overrides
from kayser.files.runs.verify import verify
from kayser.files.runs.writer import RunWriter

CUBE = simulated_section(8, 12)[0]
LIST = CUBE.reshape(-1, AXIS.size)
NUMBERED = {f"grid.{n}": opus_spectrum(values, AXIS) for n, values in enumerate(LIST)}
TABLE = "\n".join(",".join(map(repr, row)) for row in np.vstack([AXIS, LIST]).tolist()).encode()


@pytest.fixture
def run(tmp_path):
    with RunWriter(tmp_path / "run", "a test") as writer:
        yield writer


def bring(run, folder, files, idle=False, **options):
    take_in(run, kayser.open(write_files(folder, files), **options), idle, lambda: None)
    return absorbance(run.image())


def test_another_signal_is_not_ignored_for_a_run(run, tmp_path):
    bring(run, tmp_path / "vendor", envi_files(CUBE, AXIS))
    assert kayser.open(run.path, signal="absorbance").shape == CUBE.shape
    with pytest.raises(FormatError, match="units that it was recorded with"):
        kayser.open(run.path, signal="percent")


def test_a_saved_axis_unit_serves_a_watched_table_and_a_lone_spectrum_is_no_problem(tmp_path):
    (folder := tmp_path / "vendor").mkdir()
    for name, spectra in [("list.csv", LIST), ("one.csv", LIST[:1])]:
        np.savetxt(folder / name, np.vstack([1e4 / AXIS, spectra]).T, delimiter=",")
    save_overrides(folder / "list.csv", instrument="Room 2", axis_unit="um", signal="absorbance")
    settings = WatchSettings(0, overrides=Overrides(instrument="Room 2"))
    with FolderChanges(folder) as changes:
        (found,) = FolderWatcher(changes, settings).poll()
    np.testing.assert_allclose(found.image.wavenumber, AXIS)


def test_every_format_is_watched_with_typed_and_saved_overrides(tmp_path):
    sets = {
        "opus": {"map.0": opus_map(CUBE, AXIS)},
        "spero": spero_files(CUBE, 4, AXIS, compressed=True),
        "numbered": NUMBERED,
        "table": {"list.csv": TABLE},
        "envi": envi_files(CUBE, AXIS),
        "agilent": mosaic_files(CUBE, 4),
        "fsm": {"a.fsm": fsm_bytes(100 * 10**-CUBE, AXIS)},
    }
    bystanders = {
        "one.sp": sp_bytes(LIST[0], AXIS),
        "blank.0": opus_spectrum(LIST[0], AXIS),
        "scan.log.1": b"begun",
        "notes.txt": b"Slide 7, by the window\n",
        "sheet.csv": b"position,patient\nA1,17\n",
    }
    for name, files in {**sets, "others": bystanders}.items():
        write_files(tmp_path / "vendor" / name, files)
    save_overrides(tmp_path / "vendor/fsm", pixel_size_um=7)
    options = {"grid": (8, 12), "transpose": True, "flip": "vertical"}
    with Pipeline(load_recipe(clusters=3)) as pipeline:
        settings = WatchSettings(0.05, overrides=Overrides.of(**options))
        watch = Watch(tmp_path / "vendor", tmp_path / "runs", pipeline, settings)
        watch.run(until_idle_s=0)
    watch.release()
    assert (watch.unresolved, len(list(tmp_path.glob("runs/*")))) == ([], len(sets))
    direct = {name: kayser.open(tmp_path / "vendor" / name, **options) for name in sets}
    assert direct["fsm"].pixel_size_um == (7, 7)
    save_overrides(tmp_path / "vendor/fsm", flip="both", pixel_size_um=9)
    for name, image in direct.items():
        (path,) = tmp_path.glob(f"runs/{name}*")
        reopened = kayser.open(path)
        np.testing.assert_allclose(absorbance(reopened), np.rot90(CUBE), atol=1e-6)
        assert reopened.pixel_size_um == image.pixel_size_um
        assert verify(path).ok
        labels = stored_labels(path / "results")
        np.testing.assert_array_equal(labels, analyze(image, clusters=3).labels)


@pytest.mark.parametrize("options", [{}, {"flip": "both", "transpose": True}])
def test_a_mosaic_that_grows_in_any_direction_moves_its_tiles(run, tmp_path, options):
    files = spero_files(CUBE, 4, AXIS)
    for number in (4, 5, 1, 3, 0, 2):
        name = f"field{number}.mat"
        found = bring(run, tmp_path / "slide", {name: files[name]}, **options)
        np.testing.assert_array_equal(found, absorbance(kayser.open(tmp_path / "slide", **options)))
    for name in ("field0.mat", "field3.mat"):
        (tmp_path / "slide" / name).unlink()
    before = run.region, run.last_tile
    take_in(run, kayser.open(tmp_path / "slide", **options), True, lambda: None)
    assert (run.region, run.last_tile) == before
    with pytest.raises(FormatError, match="Put it back"):
        bring(run, tmp_path / "slide", {"late.mat": files["field0.mat"]}, **options)


def test_a_run_keeps_the_orientation_that_it_began_with(run, tmp_path):
    *tiles, dmt = mosaic_files(CUBE, 4).items()
    bring(run, tmp_path / "slide", dict([dmt, *tiles[:2]]), transpose=True)
    found = bring(run, tmp_path / "slide", dict(tiles[2:]), flip="vertical")
    np.testing.assert_array_equal(found, CUBE.transpose(1, 0, 2))
    assert run.last_tile == len(tiles)
    with pytest.raises(FormatError, match="keeps the orientation"):
        kayser.open(run.path, flip="vertical")


def test_numbered_spectra_are_copied_row_by_row_and_outlast_their_files(run, tmp_path):
    folder, files, grid = tmp_path / "slide", list(NUMBERED.items()), {"grid": (8, 12)}
    found = bring(run, folder, dict(files[:30]), **grid)
    assert np.isfinite(found[..., 0]).sum() == 24  # the third row may still grow
    assert np.isfinite(bring(run, folder, {}, idle=True, **grid)[..., 0]).sum() == 30
    bring(run, folder, NUMBERED, **grid)
    assert run.last_tile == 3 + 6  # the first two rows were only touched
    (folder / "grid.0").unlink()
    np.testing.assert_array_equal(bring(run, folder, {}, idle=True, **grid), CUBE)
    assert not is_another_slide(run, kayser.open(folder, **grid), was_emptied=True)
    for path in folder.iterdir():
        path.unlink()
    np.testing.assert_array_equal(absorbance(kayser.open(run.path)), CUBE)
    restored = kayser.open(write_files(folder, dict(files[:12])), **grid)
    assert not is_another_slide(run, restored, was_emptied=True)
    other = {f"grid.{n}": content for n, (_, content) in enumerate(files[12:24][::-1])}
    again = kayser.open(write_files(folder, other), **grid)
    assert is_another_slide(run, again, was_emptied=True)
