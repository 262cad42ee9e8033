import dataclasses
import os
import re
from datetime import time
from itertools import product
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import pytest
from class_support import pixel_classifier
from msgspec.structs import replace
from support import AXIS

from kayser.daemon.night import plan as tables
from kayser.daemon.night.checking import check
from kayser.daemon.night.drawing import draw, plan_figure
from kayser.daemon.night.parcel import (
    MAX_PARCEL_BYTES,
    hand_placed,
    method_of,
    read_plan,
    sheet_of,
    unpack,
    unpacked,
)
from kayser.daemon.night.sketch import sketch_of
from kayser.drivers.config import FpaSettings, LineSettings, QclSettings
from kayser.drivers.planning.facts import Facts
from kayser.drivers.planning.timing import move_s, pace_of
from kayser.errors import ConfigError, KayserError
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.stages.mechanics import Mechanics

PAGE = (Path(__file__).parents[2] / "docs/plans.md").read_text("utf-8")
EXAMPLE, GRID, LIST = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
QCL = Facts(
    settings=QclSettings(pixel_size_um=4.25),
    field=(480, 480),
    wavenumber=tuple(AXIS.tolist()),
    bytes_per_pixel=2 * AXIS.size,
    x_limits_um=(-50_000, 50_000),
    y_limits_um=(-35_000, 35_000),
    focus_limits_um=(-500, 500),
    chips_cm1=CHIPS_CM1,
)
FPA = replace(
    QCL,
    settings=FpaSettings(pixel_size_um=5.5, points=1024),
    field=(128, 128),
    bytes_per_pixel=4096,
    chips_cm1={},
)
LINE = replace(FPA, settings=LineSettings(pixel_size_um=25, points=1024), field=(16, 1))
NO_SEARCH, NO_WAX = {"search_um = 60": ""}, {"paraffin_um = [17000, 1000]": ""}
RECIPE = 'recipe = "dewax"\nclusters = 6\nsettings = { "emsc.order" = 2 }'


@pytest.fixture
def written(tmp_path):
    """The manual's example with some text replaced. Its sheet lacks B2 and H10."""

    def write(changes=(), more="", letters="ABCDEFGH"):
        names = [f"{row}{n}" for row in letters for n in range(1, 11)]
        lines = [f"{n},{'empty' if n in ('B2', 'H10') else 'Patient-' + n}" for n in names]
        (tmp_path / "cores.csv").write_text("\n".join(["position,patient", *lines]), "utf-8")
        text = EXAMPLE + more
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "night.toml").write_text(text, "utf-8")
        return read_plan(tmp_path / "night.toml")

    return write


def checked(parcel, facts=QCL, arm=True, free_bytes=10**12):
    return check(parcel, facts, arm=arm, free_bytes=free_bytes)


def sketched(parcel, facts=FPA):
    with unpacked(parcel) as folder:
        return sketch_of(parcel.plan, sheet_of(parcel.plan, folder), facts)


def test_the_manual_has_every_key():
    kinds = [kind for kind in vars(tables).values() if isinstance(kind, type(tables.Grid))]
    keys = {key for kind in kinds if kind is not tables.Parcel for key in kind.__struct_fields__}
    assert [key for key in keys if not re.search(rf"`\[?{key}\]?`|\n{key} =", PAGE)] == []


@pytest.mark.parametrize(("more", "cores"), [("", 78), (GRID, 78), (LIST, 2)])
def test_the_manuals_examples_pass_and_survive_the_wire_and_the_disk(
    written, tmp_path, more, cores
):
    parcel = written(more=more)
    expected = checked(parcel)
    assert (expected.cores, expected.assumed) == (cores, not more)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(parcel), type=tables.Parcel) == parcel
    for _ in range(2):
        unpack(parcel, tmp_path / "run")
    assert read_plan(tmp_path / "run/plan/plan.toml") == parcel


@pytest.mark.parametrize("at", ['"22:30"', "22:30:00", '"22:30:00"'])
def test_a_time_of_day_is_left_for_the_daemon_to_date(written, at):
    assert written({'"22:30"': at}).plan.schedule.start() == time(22, 30)


def test_a_recipe_and_its_files_are_copied_under_fixed_names(written, tmp_path):
    (tmp_path / "my $(files)").mkdir()
    (tmp_path / "my $(files)/wax.TXT").write_text("wax")
    (tmp_path / "target.dpt").write_text("target")
    (tmp_path / "mine.toml").write_text('[[steps]]\nstep = "emsc"\ntarget_file = "target.dpt"')
    parcel = written(
        {RECIPE: "recipe = 'mine.toml'\nsettings.emsc.wax_file = 'my $(files)/wax.TXT'"}
    )
    assert set(parcel.files) == {"sheet.csv", "recipe.toml", "spectra-1.csv", "spectra-2.csv"}
    (tmp_path / "target.dpt").unlink()
    with unpacked(parcel) as folder:
        (step,) = method_of(parcel.plan, folder, wax=tmp_path).steps
        assert [Path(p).read_text() for p in (step.wax_file, step.target_file)] == ["wax", "target"]
        assert read_plan(folder / "plan.toml") == parcel


@pytest.mark.parametrize(("recipe", "waxed"), [("dewax", True), ("tissue", False)])
def test_the_paraffin_image_goes_only_to_a_wax_model(written, tmp_path, recipe, waxed):
    steps = method_of(written({RECIPE: f'recipe = "{recipe}"'}).plan, tmp_path, tmp_path).steps
    assert any(getattr(step, "wax_file", "") == str(tmp_path) for step in steps) == waxed


@pytest.mark.parametrize("name", ["../sheet.csv", "sheet.csv\n", "plan.toml", "C:model.kayser"])
def test_no_name_in_a_parcel_is_trusted(written, tmp_path, name):
    parcel = written()
    plan, outside = parcel.plan, tables.AnalysisPlan
    for bad in (
        replace(parcel, files={**parcel.files, name: b""}),
        replace(parcel, plan=replace(plan, array=replace(plan.array, sheet=name))),
        replace(parcel, plan=replace(plan, analysis=outside(model=name))),
    ):
        with pytest.raises(ConfigError, match="not one of its copies"):
            unpack(bad, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    for analysis in outside(recipe=name), outside(recipe="dewax", settings={"wax_file": name}):
        with pytest.raises(ConfigError, match="not one of its copies"):
            method_of(replace(plan, analysis=analysis), tmp_path)


def test_files_over_the_limit_are_refused(written, tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_PARCEL_BYTES)
    with pytest.raises(ConfigError, match="over the limit"):
        written({RECIPE: 'model = "big"'})


@pytest.mark.parametrize("limit", ["MAX_CORES", "MAX_CORE_FIELDS"])
def test_an_array_over_a_limit_is_refused(written, monkeypatch, limit):
    monkeypatch.setattr(f"kayser.daemon.night.sketch.{limit}", 5)
    with pytest.raises(ConfigError, match=r"the limit is 5\."):
        checked(written(more=GRID))


@pytest.mark.skipif(os.name != "posix", reason="Windows has no mode bits")
def test_only_its_owner_can_read_the_copy_of_a_sheet(written):
    with unpacked(written()) as folder:
        assert (folder / "sheet.csv").stat().st_mode & 0o077 == 0


def test_a_list_follows_a_sheet_that_has_no_row_i(written):
    parcel = written(more=LIST + "J1 = [750, 9000]", letters="ABCDEFGHJK")
    with unpacked(parcel) as folder:
        placed = hand_placed(parcel.plan.array, sheet_of(parcel.plan, folder))
    assert placed == {(0, 0): (750, 750), (2, 3): (5250, 3750), (8, 0): (750, 9000)}
    assert hand_placed(written().plan.array, None) == {}
    assert hand_placed(written(more=GRID).plan.array, None)[2, 3] == pytest.approx((5250, 3750))


@pytest.mark.parametrize(
    ("changes", "more", "message"),
    [
        ({"core_um =": "core_size ="}, "", "`core_size` - at `array`. The keys there are core_um,"),
        ({"top-left": "north"}, "", "`array.a1`. The choices are bottom-left"),
        ({"15000, 12000": "15000"}, "", r"`slide.area_um`. .*\[x0, y0, x1, y1\]"),
        ({'"22:30"': '"tonight"'}, "", "`schedule.at`. Give a time of day"),
        ({"cores.csv": "other.csv"}, "", "other.csv is not a file"),
        ({"cores.csv": "night.toml"}, "", "^sheet.csv has no headings"),
        ({RECIPE: "settings.wax_file = 'night.toml'"}, "", "must be one file"),
        ({"15000, 12000": "nan, 12000"}, "", "`slide.area_um` holds nan"),
        ({"background_age_s = 900": "reserve_gb = inf"}, "", "reserve_gb` holds inf"),
        ({"15000, 12000": "15000, 0"}, "", "is empty"),
        ({"15000, 12000": "15, 12"}, "", "8 cores down and 10 across"),
        ({"15000, 12000": "51000, 12000"}, "", "area_um` takes the stage to x = 51000"),
        ({"15000, 12000": "15000, 35000"}, "", "overhangs .* y = 35"),
        ({"[-3000, 1000]": "[3000, 1000]"}, "", "`slide.background_um` .* inside"),
        ({"[-3000, 6000]": "[-900, 6000]"}, "", "spare_backgrounds_um` .* inside"),
        ({"[17000, 1000]": "[17000, -40000]"}, "", "paraffin_um` takes the stage"),
        ({"[17000, 1000]": "[800, 800]"}, GRID, "paraffin_um` is on A1"),
        ({RECIPE: ""}, "", "needs a recipe with a wax model"),
        ({"height_um = 0": "height_um = 470"}, "", "focus = 530"),
        ({"search_um = 60": "points_um = [[0, 0, 0], [1000, 0, 50]]"}, "", "plane .* = 750"),
        ({'rows_run = "across"': ""}, "", "state `array.a1`"),
        ({"rows = 8": "rows = 7"}, GRID, "7 rows of 10, and the sheet 8 of 10"),
        ({"top-left": "top-right"}, GRID, "has A1 at the top-left and rows running across"),
        ({"[14250, 750]": "[14900, 750]"}, GRID, "A10 is not wholly inside"),
        ({"[5250, 3750]": "[1500, 750]"}, LIST, "A1 and C4 would overlap"),
        ({}, LIST + "B2 = [9000, 9000]", "B2, where the sheet has no core"),
        ({}, LIST + "c04 = [9000, 9000]", "c04 twice"),
        ({}, GRID + LIST, "Give only one"),
        ({'["C4"]': '["B2"]'}, "", "`array.first`: The plan has no core at 'B2'"),
        ({'first = ["C4"]': 'only = ["Z1"]'}, "", "`array.only`: 'Z1' is not on the sheet"),
        ({'["C4"]': '["r30c1"]'}, "", "no core at 'r30c1'"),
        ({'["C4"]': '["r9c1"]'}, GRID, "no core at 'r9c1'"),
        ({'sheet = "cores.csv"': ""}, "", "Without a sheet, 'C4' names no core"),
        ({}, 'cron = "0 22 * * *"', "only one"),
        ({'at = "22:30"': 'cron = "0 25 * * *"'}, "", "cannot be followed"),
        ({"background_age_s = 900": "reserve_gb = 999"}, "", "Make room"),
    ],
)
def test_a_wrong_plan_is_refused_with_its_cause(written, changes, more, message):
    with pytest.raises(KayserError, match=message):
        checked(written(changes, more))


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        (QCL, "give --arm"),
        (LINE, "16 × 16 pixels or more, not 16 × 1"),
        (replace(FPA, focus_limits_um=None), "may not move its focus"),
        (replace(FPA, wavenumber=tuple(AXIS[:40].tolist())), "does not suit"),
        (replace(FPA, settings=replace(FPA.settings, pixel_size_um=0.1)), "the limit is 1,073"),
        (
            replace(FPA, settings=replace(FPA.settings, pixel_size_um=0.5), field=(16, 16)),
            "Make room",
        ),
        (replace(QCL, chips_cm1={1: (900, 1700)}), "Finding tissue needs 1786"),
    ],
)
def test_a_plan_must_suit_its_instrument(written, facts, message):
    with pytest.raises(KayserError, match=message):
        checked(written({'first = ["C4"]': 'only = ["C4"]'}), facts, False, 10**10)


def test_a_laser_keeps_to_a_models_lines(written, tmp_path):
    classifier = dataclasses.replace(pixel_classifier(), selected_lines=True)
    classifier.save(tmp_path / "lines.kayser")
    few, every = (
        written({**NO_WAX, RECIPE: f'model = "lines.kayser"\nbands = "{bands}"'})
        for bands in ("model", "all")
    )
    share = len(classifier.wavenumber) / AXIS.size
    assert checked(few).bytes / checked(every).bytes == pytest.approx(share, rel=0.15)
    assert checked(few).measuring_s < 1.5 * share * checked(every).measuring_s
    with pytest.raises(ConfigError, match="The model needs 950 cm⁻¹"):
        checked(few, replace(QCL, chips_cm1={1: (1000, 1830)}))


def test_a_forecast_adds_up_to_what_was_worked_out_by_hand(written):
    facts = replace(FPA, settings=replace(FPA.settings, field_s=60))
    expected = checked(written({**NO_WAX, **NO_SEARCH}, GRID), facts)
    assert (expected.tiles, expected.fields) == (4 * 78, 4 * 78)
    backgrounds, checks, background_s = 21, 64, 60 * 64.5 / 16.5  # every 15 tiles, and every 5
    still_s = (312 + checks) * 60 + backgrounds * background_s
    assert 0 < expected.measuring_s - still_s < 312 * 0.3 + 85 * 1.5
    assert expected.bytes == (312 + backgrounds) * 128 * 128 * 4096
    assert expected.survey_s == pytest.approx(23 * 19 * (60 * 1.5 / 16.5 + 0.19), rel=0.01)
    assert expected.total_s == expected.survey_s + expected.measuring_s
    assert expected.raster_s / expected.measuring_s == pytest.approx(22 * 18 / 312, rel=0.02)


def test_typical_rates_are_those_of_the_stand_ins():
    for distance_um in (6.25, 500, 2000, 40_000):
        assert move_s(distance_um) == pytest.approx(Mechanics().travel_s(0, distance_um))
    assert pace_of(QCL).sample_s == pytest.approx(426 * (0.25 + 5 / 60) + 8.5, abs=0.1)


def test_without_a_sheet_a_pitch_is_assumed_and_without_an_array_all_is_scanned(written):
    parcel = written({'sheet = "cores.csv"': "", '["C4"]': '["r2c3", "r99c1"]'})
    sketch = sketched(parcel)
    assert len(sketch.cores) == 80
    assert np.abs(sketch.steps[0].centres_um - (3750, 2250)).max() < 400
    whole = checked(replace(parcel, plan=replace(parcel.plan, array=None)))
    assert (whole.cores, whole.tiles) == (0, 8 * 6)
    assert checked(written({'first = ["C4"]': 'only = ["r2c2"]'})).tiles == 0


@pytest.mark.parametrize(("turn_deg", "mirrored"), [(3, False), (95, True), (-170, False)])
def test_a1_lies_in_the_stated_corner_of_the_map_however_the_detector_is_mounted(
    written, turn_deg, mirrored
):
    facts = replace(QCL, settings=replace(QCL.settings, rotation_deg=turn_deg, mirrored=mirrored))
    for a1, rows_run in product(get_args(tables.Corner), ("across", "down")):
        changes = {"top-left": a1, "across": rows_run, "first =": "only ="}
        sketch = sketched(written(changes), facts)
        first, second = sketch.canvas.to_pixels(sketch.a1_um)
        below, beside = first > np.divide((sketch.canvas.rows, sketch.canvas.columns), 2)
        assert (below, beside) == ("bottom" in a1, "right" in a1)
        assert np.abs(second - first).argmax() == (rows_run == "across")
        assert (sketch.cores[0].name, sketch.cores[0].centre_um) == ("A1", sketch.a1_um[0])


def test_the_picture_names_cores_and_no_patient(written):
    parcel = written({"Colon TMA 12": "$x_{$", **NO_SEARCH})
    axes = plan_figure(parcel.plan, sketched(parcel, LINE)).axes[0]
    texts = {text.get_text() for text in axes.texts}
    assert {"A1", "H9"} <= texts
    assert not any(text in ("B2", "H10") or "Patient" in text for text in texts)
    assert "ASSUMED" in axes.get_title()
    assert draw(written({"Colon TMA 12": "$x_{$"}, LIST), QCL).startswith(b"\x89PNG")
