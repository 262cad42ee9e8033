import gc
import os
import shutil
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from class_support import ARRAY_AXIS, array_cube, spatial_classifier
from slide_support import everything_in, maps_in, table_in, write_slide
from support import (
    AXIS,
    envi_files,
    mosaic_files,
    running,
    simulated_section,
    small_scan,
    write_files,
)

import kayser
from kayser.analysis import analyze
from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.cohorts import steps
from kayser.analysis.cohorts.analysing import analyze_cohort
from kayser.analysis.cohorts.executor import InProcess
from kayser.analysis.cohorts.store import locked_store
from kayser.analysis.final_pass import choose_method
from kayser.analysis.results.result import Result
from kayser.analysis.results.stored import open_regions, source_image
from kayser.analysis.sampling import pixel_priorities
from kayser.errors import KayserError, RecipeError
from kayser.files.opening import save_overrides
from kayser.files.raw import RawCube
from kayser.files.runs.journal import CoresLocated, PlacedCore, journal_of
from kayser.tile import Window

SETTINGS = {"clusters": 4, "fit_pixels": 600}


class Recording(InProcess):
    """It notes each step with its image, and calls `before` first."""

    def __init__(self, before=lambda steps: None):
        self.steps, self._before = [], before

    def run(self, step, tasks):
        def noted(task):
            self.steps.append(f"{step.__name__} {task.member.name[-1]}")
            self._before(self.steps)
            return step(task)

        return super().run(noted, tasks)


class Backwards:
    def run(self, step, tasks):
        return [(task, step(task)) for task in tasks][::-1]


@pytest.fixture
def slides(tmp_path):
    return [write_slide(tmp_path / "in", seed) for seed in range(3)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def cohort(inputs, out, executor=None, recipe=None, model=None, settings=None, **options):
    settings = SETTINGS if settings is None and model is None else settings
    method = choose_method(recipe, settings, None, model, bool(options.get("within")))
    return analyze_cohort(method, inputs, out, executor or InProcess(), **options)


def steps_of(inputs, out, **options):
    cohort(inputs, out, executor := Recording(), **options)
    return executor.steps


def assert_same_maps(results, result):
    result.save(reference := results.with_name("reference"))
    assert maps_in(results) == maps_in(reference)
    for path in [*reference.glob("*.png"), *reference.glob("cores.csv")]:
        assert (results / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("recipe", "settings", "per_image"),
    [
        ("dewax", {"maps": ["amide-i"]}, False),
        ("tissue", {"method": "hca"}, False),
        ("tissue", {"method": "fcm"}, True),
    ],
)
def test_a_cohort_gives_what_analyze_gives_in_memory(slides, out, recipe, settings, per_image):
    options = {"recipe": recipe, "settings": SETTINGS | settings, "per_image": per_image}
    summary = cohort(slides, out, Backwards(), **options)
    assert_same_maps(out, analyze(list(map(kayser.open, slides)), **options))
    assert sum(name.endswith("model.kayser") for name in summary["files"]) == 1 + 2 * per_image


def test_clusters_are_divided_again_across_a_cohort(slides, out):
    images = list(map(kayser.open, slides))
    options = {"model": analyze(images).model, "settings": {"clusters": 2}, "within": [0, 1]}
    cohort(slides, out, **options)
    assert_same_maps(out, analyze(images, **options))
    with pytest.raises(RecipeError, match="0 to 7"):
        cohort(slides, out, **options | {"within": [8]})


def test_the_order_of_the_inputs_orders_the_table_and_nothing_else(slides, out):
    cohort(slides, out)
    cohort(slides[::-1], other := out.with_name("other"))
    assert maps_in(other) == maps_in(out)
    assert table_in(other) == table_in(out)[::-1]


def test_images_are_sampled_at_different_places():
    first, second = (pixel_priorities(Window(0, 0, 99, 99), 0, rank).argsort() for rank in (0, 1))
    assert len(np.intersect1d(first[:100], second[:100])) < 10


def test_the_fit_passes_over_tiles_that_can_add_nothing(tmp_path, monkeypatch):
    cube, options = simulated_section(64, 96)[0], {"settings": {"fit_pixels": 256}}
    tiled, reads, read = kayser.open(write_files(tmp_path, mosaic_files(cube, 4))), [], RawCube.read
    monkeypatch.setattr(RawCube, "read", lambda *given: reads.append(1) or read(*given))
    centres = analyze([tiled] * 2, **options).model.centres
    assert len(reads) < 3.6 * len(tiled.pieces)  # of which labelling takes 2
    whole = kayser.Image.from_array(cube, AXIS)
    np.testing.assert_array_equal(centres, analyze([whole] * 2, **options).model.centres)


def test_the_table_counts_the_maps(slides, out):
    blank = write_files(
        out.with_name("blank"), envi_files(np.full((2, 3, 426), 0.01), AXIS, "=1+1")
    )
    cohort([*slides, blank], out)
    *rows, empty = table_in(out)
    with open_regions([out]) as regions:
        for row, region, path in zip(rows, regions, slides, strict=False):
            kept = region.labels[region.labels >= 0]
            assert (row["image"], row["input"]) == (region.name, str(path))
            assert (row["kept pixels"], row["left out"]) == (str(kept.size), "")
            assert float(row["kept area mm2"]) == pytest.approx(kept.size * 20e-6)
            shares = [float(row[f"percent cluster {label}"]) for label in range(4)]
            np.testing.assert_allclose(shares, 100 * np.bincount(kept) / kept.size, atol=1e-4)
    assert (empty["image"], empty["rejected pixels"], empty["percent cluster 0"]) == (
        "'1_1",
        "6",
        "",
    )


def test_a_classifier_calls_each_core_of_each_slide(tmp_path, out):
    cubes, model = {"array": array_cube(), "core": array_cube()[:24, :24]}, spatial_classifier()
    size = {"pixel_size": "{4e-5, 4e-5}"}
    inputs = [
        write_files(tmp_path / n, envi_files(c, ARRAY_AXIS, n, **size)) for n, c in cubes.items()
    ]
    cohort(inputs, out, model=model)
    assert_same_maps(out, result := analyze(list(map(kayser.open, inputs)), model=model))
    rows, (array, core) = table_in(out), (maps.classified for maps in result.regions)
    assert [row["core"] for row in rows] == ["", *(each.name for each in array.cores), ""]
    calls = [model.classes[each.call] for each in (*array.cores, *core.cores)]
    assert [row["call"] for row in rows] == ["", *calls]
    share = (array.classes == 0).sum() / np.isin(array.classes, [-3, *range(99)]).sum()
    assert float(rows[0][f"percent class {model.classes[0]}"]) == pytest.approx(
        100 * share, abs=0.01
    )
    assert steps_of(inputs, out, model=model) == []
    assert len(steps_of(inputs, out, model=replace(model, call_share=0.99))) == 4


def test_runs_bring_their_located_cores(tmp_path, out):
    with small_scan(1, 1) as (engine, _), running(engine, tmp_path / "first") as live:
        live.scan()
    core = PlacedCore(row=0, column=0, centre=(16, 20), radius=(9, 9), window=Window(6, 10, 20, 20))
    journal_of(tmp_path / "first").add(CoresLocated(cores=(core,)))
    runs = [tmp_path / "first", shutil.copytree(tmp_path / "first", tmp_path / "second")]
    cohort(runs, out)
    images = list(map(kayser.open, runs))
    regions = zip(analyze(images, settings=SETTINGS).regions, images, strict=True)
    assert_same_maps(out, Result([file_cores(maps, image, [core]) for maps, image in regions]))
    named = [(row["image"], row["core"]) for row in table_in(out)]
    assert named == [("small", ""), ("small", "r1c1"), ("small-2", ""), ("small-2", "r1c1")]
    assert source_image(out, "small-2 r1c1").source.path == str(runs[1])


def test_what_cannot_be_analysed_is_named_and_changes_nothing_else(slides, out, tmp_path):
    odd, short = write_slide(tmp_path, 7, AXIS + 1), write_slide(tmp_path, 8)
    short.with_suffix(".img").write_bytes(b"\1" * 999)
    told, bad = [], [odd, short, tmp_path / "absent.fsm"]
    summary = cohort([odd, *slides[:2], *bad[1:], slides[2]], out, tell=told.append)
    causes = {each["input"]: each["cause"] for each in summary["left_out"]}
    for path, cause in zip(bad, ["does not have the", "cut short", "does not exist"], strict=True):
        assert cause in causes[str(path)]
        assert any(path.stem in text and cause in text for text in told)
    assert {row["input"]: row["left out"] for row in table_in(out)[3:]} == causes
    assert_same_maps(out, analyze(list(map(kayser.open, slides)), settings=SETTINGS))
    with pytest.raises(KayserError, match=r"No input could be analysed.*cut short"):
        cohort(bad[1:], out)


def test_an_unforeseen_error_costs_only_its_own_image(slides, out, monkeypatch):
    def failing(cube, *arguments):
        return 1 / 0 if cube.path.endswith("slide-1.img") else read(cube, *arguments)

    read = RawCube.read
    monkeypatch.setattr(RawCube, "read", failing)
    summary = cohort(slides, out)
    assert list(summary["regions"]) == ["slide-0", "slide-2"]
    assert "Unexpected ZeroDivisionError" in summary["left_out"][0]["cause"]


def test_a_cohort_without_tissue_is_refused_with_its_counts(slides, out):
    with pytest.raises(RecipeError, match=r"rejected every pixel \(1,728 no_tissue"):
        cohort(slides, out, settings={"tissue.minimum": 9})


def test_files_of_one_set_count_once(slides, out, tmp_path):
    mosaic = write_files(tmp_path / "m", mosaic_files(simulated_section(16, 32)[0], 16))
    inputs = [*sorted(slides[0].parent.iterdir()), *mosaic.iterdir(), mosaic, slides[0]]
    assert list(cohort(inputs, out)["regions"]) == ["slide-0", "slide-1", "slide-2", "Scan"]


@pytest.mark.parametrize("stop", [2, 4, 6])
def test_a_stopped_cohort_goes_on_from_where_it_was(slides, out, stop):
    def interrupt(steps):
        if len(steps) == stop:
            raise KeyboardInterrupt

    every_step = steps_of(slides, whole := out.with_name("whole"))
    with pytest.raises(KeyboardInterrupt):
        cohort(slides, out, Recording(interrupt))
    assert not (out / "summary.json").exists()
    assert steps_of(slides, out) == every_step[stop - 1 :]
    assert everything_in(out) == everything_in(whole)


@pytest.mark.parametrize(
    "change",
    [
        {"settings": SETTINGS | {"seed": 1}},
        {"settings": SETTINGS | {"maps": ["lipid"]}},
        {"reading": {"flip": "vertical"}},
        {"reading": {"pixel_size_um": 9}},
        {"per_image": True},
    ],
)
def test_work_made_with_other_settings_is_not_used(slides, out, change):
    cohort(slides[:2], out)
    assert steps_of(slides[:2], out, **change)[-2:] == ["label 1", "label 0"]
    cohort(slides[:2], fresh := out.with_name("fresh"), **change)
    assert everything_in(out) == everything_in(fresh)


def test_work_that_was_half_cleared_away_is_not_taken_for_whole(slides, out, monkeypatch):
    def cut_off(folder, **options):
        if (folder / "maps.h5").exists():
            (folder / "maps.h5").unlink()
            raise KeyboardInterrupt

    first = cohort(slides[:1], out, per_image=True)
    with monkeypatch.context() as patch:
        patch.setattr("kayser.analysis.cohorts.store.shutil", SimpleNamespace(rmtree=cut_off))
        with pytest.raises(KeyboardInterrupt):
            cohort(slides[1:2], out, per_image=True)
    assert cohort(slides[:1], out, per_image=True) == first


def rewrite(path):
    """Other values, under the same size and date."""
    before = path.stat()
    (np.fromfile(path, "<f4") * np.float32(1.5)).tofile(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of change")
def test_only_new_and_changed_files_are_labelled_with_a_given_model(slides, out):
    model = analyze(kayser.open(slides[0])).model
    assert steps_of(slides[:2], out, model=model) == ["label 1", "label 0"]
    rewrite(slides[0].with_suffix(".img"))
    assert steps_of(slides, out, model=model) == ["label 2", "label 0"]
    assert_same_maps(out, analyze(list(map(kayser.open, slides)), model=model))


def test_a_changed_file_or_reference_means_a_new_fit(slides, out, tmp_path):
    target = write_slide(tmp_path, 9)
    options = {"recipe": "dewax", "settings": SETTINGS | {"emsc.target_file": str(target)}}
    every_step = steps_of(slides, out, **options)
    assert steps_of(slides, out, **options) == []
    write_slide(tmp_path, 10, name=target.stem)
    assert steps_of(slides, out, **options) == every_step
    write_slide(slides[0].parent, 5, name=slides[0].stem)
    assert steps_of(slides, out, **options) == every_step


def test_a_file_that_changes_on_the_way_is_left_out(slides, out):
    def replace_last(steps):
        if steps[-1] == "label 1":
            write_slide(slides[0].parent, 6, name=slides[0].stem)

    summary = cohort(slides, out, Recording(replace_last))
    assert list(summary["regions"]) == ["slide-1", "slide-2"]
    assert "has changed since the analysis began" in summary["left_out"][0]["cause"]


def test_a_tile_that_could_not_be_read_is_tried_again(slides, out, tmp_path, monkeypatch):
    inputs = [slides[0], write_files(tmp_path / "m", mosaic_files(simulated_section()[0], 32))]
    read = RawCube.read

    def failing(cube, *arguments):
        if cube.path.endswith("0001_0000.dmd"):
            raise OSError(5, "Input/output error", cube.path)
        return read(cube, *arguments)

    with monkeypatch.context() as outage:
        outage.setattr(RawCube, "read", failing)
        cohort(inputs, out)
        assert "0001_0000.dmd: Input/output error" in table_in(out)[1]["notes"]
        assert steps_of(inputs, out) == ["draw n", "label n"]
    assert steps_of(inputs, out) == ["draw n", "label n", "label 0"]
    assert_same_maps(out, analyze(list(map(kayser.open, inputs)), settings=SETTINGS))


def test_a_full_disk_stops_the_cohort_and_keeps_the_earlier_results(slides, out, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    cohort(slides[:2], out)
    earlier = everything_in(out)
    monkeypatch.setattr(steps, "write_set", full)
    with pytest.raises(OSError, match="No space"):
        cohort(slides, out)
    assert everything_in(out) | {"work": None} == earlier | {"work": None}


def test_a_folder_in_use_and_a_users_own_table_are_left_alone(slides, out):
    with locked_store(out, slides), pytest.raises(KayserError, match="Another analysis"):
        cohort(slides, out)
    (out / "results.csv").write_text("mine")
    with pytest.raises(KayserError, match="left as it is"):
        cohort(slides, out)
    assert (out / "results.csv").read_text() == "mine"


def test_a_slide_leaves_only_its_summary_in_memory(tmp_path):
    axis, held_bytes = AXIS[::20], []
    cube = np.tile(simulated_section()[0][..., ::20], (3, 3, 1))
    inputs = [write_files(tmp_path / str(n), envi_files(cube, axis)) for n in range(8)]

    def measure(steps):
        held_bytes.append(tracemalloc.get_traced_memory()[0])

    options = {"recipe": "plain", "settings": {"clusters": 2, "fit_pixels": 256}}
    cohort(inputs[:1], tmp_path / "warm", **options)
    gc.collect()
    tracemalloc.start()
    cohort(inputs, tmp_path / "out", Recording(measure), **options)
    tracemalloc.stop()
    labels_bytes = 2 * cube[..., 0].size
    for stage in (held_bytes[2:8], held_bytes[10:]):
        assert stage[-1] - stage[0] < 2 * labels_bytes


def test_results_find_their_source_again_or_say_what_became_of_it(slides, out):
    analyze(image := kayser.open(slides[0], flip="both")).save(out)
    again = source_image(out).pieces[0].load(slice(None)).values
    np.testing.assert_array_equal(again, image.pieces[0].load(slice(None)).values)
    with pytest.raises(KayserError, match=r"Name one of the images .* slide-0"):
        source_image(out, "other")
    os.utime(slides[0].with_suffix(".img"), (0, 0))
    with pytest.raises(KayserError, match="has changed since it was analysed"):
        source_image(out)
    slides[0].unlink()
    with pytest.raises(KayserError, match="no longer there"):
        source_image(out)
    analyze(kayser.Image.from_array(simulated_section(8, 8)[0], AXIS)).save(out)
    with pytest.raises(KayserError, match="array in memory"):
        source_image(out)


def test_saved_overrides_serve_a_cohort_and_a_change_of_them_means_new_work(slides, out):
    options = {"reading": {"instrument": "bench"}}
    cohort(slides, out, **options)
    save_overrides(slides[0], instrument="bench", flip="horizontal")
    assert not cohort(slides, out, **options)["left_out"]
    assert "--flip horizontal, as saved" in table_in(out)[0]["notes"]
    images = [kayser.open(path, instrument="bench") for path in slides]
    assert_same_maps(out, analyze(images, settings=SETTINGS))


@pytest.mark.parametrize("last_band", [None, -1])
def test_order_decides_nothing_between_namesakes_or_equally_common_axes(tmp_path, last_band):
    cubes = simulated_section(48, 64, 0)[0], simulated_section(48, 64, 1)[0][..., :last_band]
    inputs = [
        write_files(tmp_path / str(n), envi_files(cube, AXIS[: cube.shape[2]], "Mosaic"))
        for n, cube in enumerate(cubes)
    ]
    one, other = (
        cohort(inputs[::step], tmp_path / f"out{step}", settings={"fit_pixels": 256})
        for step in (1, -1)
    )
    assert list(one["regions"].values()) == list(other["regions"].values())[::-1]
    assert len(one["regions"]) == 2
