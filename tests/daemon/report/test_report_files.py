import base64
import dataclasses
import io
import json
import time
from datetime import timedelta

import h5py
import msgspec
import numpy as np
import pytest
from class_support import ARRAY_AXIS, array_cube, pixel_classifier
from msgspec.structs import replace
from PIL import Image, ImageColor
from report_support import EVENING, PLAN, Night, Page, placed, table_of, write_sheet

import kayser
from kayser.analysis import analyze
from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import SheetEntry, read_core_sheet
from kayser.daemon.night.parcel import read_plan, unpack
from kayser.daemon.night.plan import SchedulePlan
from kayser.daemon.report.charts import charts
from kayser.daemon.report.evidence import Evidence
from kayser.daemon.report.grid import cells_of
from kayser.daemon.report.places import Place, State, places_in
from kayser.daemon.report.tables import patients_in
from kayser.daemon.report.writing import write_report
from kayser.files.runs.journal import Event, Reading
from kayser.palette import NOT_SCANNED_COLOUR, REJECTED_COLOUR

AWKWARD = {
    "A1": '<script>alert("腺")</script>',
    "A2": "=HYPERLINK(1)",
    "A3": '../"a,b"; {{ 7*7 }}',
    "B1": "007",
}


def small_night(tmp_path, *but, **options):
    return Night(tmp_path / "run", 2, 3, **options).measure_rest(*but)


def picture_of(page, description):
    (address,) = (found["src"] for _, found in page.tags if found.get("alt") == description)
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGB")


def test_a_long_section_is_thinned_and_keeps_its_scale(tmp_path):
    cube = np.tile(array_cube(2, 3)[8:16], (1, 50, 1))  # 3,600 pixels, or 36 mm
    image = kayser.Image.from_array(cube, ARRAY_AXIS, name="strip", pixel_size_um=10)
    analyze(image, clusters=3).save(tmp_path)
    page = Page(write_report(tmp_path).page)

    assert picture_of(page, "Clusters of strip").size == (1200, 3)
    assert ("b", {"style": f"width: {100 * 10 / 36:.2f}%"}) in page.tags
    assert "10 mm" in page.text


def test_the_sheets_text_stays_text(tmp_path):
    night = small_night(tmp_path, "r2c3", patients=AWKWARD).finish(model=pixel_classifier())
    night.journal.add(Event("<img src=x> `<b>`", "job"))
    report = write_report(night.folder)
    page, rows = Page(report.page), table_of(night.folder)

    for text in (*AWKWARD.values(), "Colon <7>", "<img src=x> <b>", "research use, not diagnosis"):
        assert text in page.text
    assert "script" not in {tag for tag, _ in page.tags}
    addresses = [found[key] for _, found in page.tags for key in ("src", "href") if key in found]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert [row["patient"] for row in rows.values()][:4] == [f"'{x}" for x in AWKWARD.values()]
    names = {file.name for file in report.page.parent.glob("[!.]*")}
    assert names == {"report.html", "cores.csv", "redo.toml"}
    public = json.dumps(report.summary | {"files": []}, ensure_ascii=False)
    assert not any(word in public for word in ("script", "HYPERLINK", "007"))
    assert "Perhaps another instrument" in page.text[: page.text.index("The array")]


def test_no_patient_is_named_until_a_person_confirms(tmp_path):
    night = small_night(tmp_path, confirmed=False).finish(model=pixel_classifier())
    report = write_report(night.folder)
    text = Page(report.page).text.replace(str(tmp_path), "")

    assert report.headline == "6 of 6 cores measured. Identities are withheld."
    assert not report.summary["well"]
    assert text.index("kayser identify") < text.index("The array")
    assert not any(patient in text.partition("About this run")[0] for patient in ("0070", "0072"))
    assert not any(row["patient"] or row["position"] for row in table_of(night.folder).values())

    correct(night.folder, orientation=Orientation("top-right", "across", confirmed=True))
    assert write_report(night.folder).summary["well"]
    first = table_of(night.folder)["r1c1"]
    assert (first["position"], first["patient"]) == ("A3", "'0071")


def test_numbers_and_pictures_are_those_of_the_maps(tmp_path):
    night = small_night(tmp_path, "r1c2", "r2c3")
    night.measure("r1c2", good=False)
    page = Page(write_report(night.finish(model=pixel_classifier()).folder).page)
    with h5py.File(night.folder / "results/maps.h5") as file:
        classes = {name: group["classes"][:] for name, group in file.items()}
        colours = ["#000000", NOT_SCANNED_COLOUR, REJECTED_COLOUR]
        colours += list(file["Colon/classes"].attrs["colours"])

    def tumour_percent(place):
        return 100 * np.mean(classes[place][~np.isin(classes[place], (-1, -2))] == 1)

    rows, evidence = table_of(night.folder), Evidence.of(night.folder)
    for place in ("r1c1", "r1c2", "r2c2"):
        assert float(rows[place]["percent tumour"]) == pytest.approx(
            tumour_percent(place), abs=0.01
        )
    patients = patients_in(evidence, places_in(evidence))
    sound = {"0070": ["r1c1"], "0071": ["r1c3", "r2c1"], "0072": ["r2c2"]}
    assert [patient.name for patient in patients] == list(sound)
    for patient in patients:
        mean = np.mean([tumour_percent(place) for place in sound[patient.name]])
        assert patient.percent[1] == pytest.approx(mean, abs=0.01)
        assert patient.call == ("tumour" if mean > patient.percent[0] else "normal")
    apart = [
        dataclasses.replace(place, entry=msgspec.structs.replace(place.entry, label=place.name))
        for place in places_in(evidence)
    ]
    assert max(len(patient.used) for patient in patients_in(evidence, apart)) == 1
    evidence.results["classifier"]["call_share"] = 0.001
    assert {patient.call for patient in patients_in(evidence, places_in(evidence))} == {"normal"}

    shown = picture_of(page, "Classes of Colon")
    assert np.array_equal(shown, np.array([*map(ImageColor.getrgb, colours)])[classes["Colon"] + 3])


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_lost_cores_are_drawn_where_they_would_lie(turns, mirrored):
    names = np.arange(20).reshape(4, 5)
    on_map = np.rot90(names[::-1] if mirrored else names, turns)
    lost = {0, 1, 2, 3, 4, 12, 19}  # a whole edge row among them
    origin = np.argwhere(~np.isin(on_map, list(lost))).min(axis=0)
    truth = {tuple((at - origin).tolist()): int(name) for at, name in np.ndenumerate(on_map)}
    places = [
        Place(
            None if name in lost else placed(*cell),
            SheetEntry(row=name // 5, column=name % 5, name=str(name), patient=""),
            State.MEASURED,
        )
        for cell, name in truth.items()
    ]
    assert {cell: int(place.entry.name) for cell, place in cells_of(places).items()} == truth


def test_the_redo_plan_is_the_same_plan_for_the_bad_cores(tmp_path):
    night = small_night(tmp_path, "r1c2", "r2c3")
    (tmp_path / "wax.csv").write_text("1000,0.1\n1800,0.2\n")
    (tmp_path / "mine.toml").write_text('[[steps]]\nstep = "emsc"\n')
    analysis = '[analysis]\nrecipe = "mine.toml"\nsettings = { "emsc.wax_file" = "wax.csv" }\n'
    (tmp_path / "plan.toml").write_text(PLAN + analysis)
    unpack(first := read_plan(tmp_path / "plan.toml"), night.folder)
    moved = night.folder.rename(tmp_path / "moved")
    (moved / "report").mkdir()
    (moved / "report/notes.txt").write_text("mine")
    write_report(moved)
    again = read_plan(moved / "report/redo.toml")

    array = replace(first.plan.array, only=("r1c2", "r2c3"), a1_confirmed=False)
    assert again.plan == replace(first.plan, array=array, schedule=SchedulePlan())
    assert again.files == first.files

    moved.rename(night.folder)
    night.measure("r1c2")
    night.measure("r2c3")
    write_report(night.folder)
    assert not (night.folder / "report/redo.toml").exists()
    assert (night.folder / "report/notes.txt").read_text() == "mine"


def test_the_redo_plan_does_not_bring_back_a_corrected_mistake(tmp_path):
    night = small_night(tmp_path, "r1c2").finish()

    def array_after(**correction):
        correct(night.folder, **correction)
        write_report(night.folder)
        return read_plan(night.folder / "report/redo.toml").plan.array

    turned = array_after(orientation=Orientation("bottom-right", "across", confirmed=True))
    assert (turned.a1, turned.sheet, turned.a1_confirmed) == ("bottom-right", "sheet.csv", False)
    assert not array_after(singles={"r1c1": ""}).sheet
    sheet = read_core_sheet(write_sheet(tmp_path / "new.csv", night.patients | {"A2": "other"}))
    assert not array_after(sheet=sheet, reset=True).sheet
    assert "names no sheet" in Page(night.folder / "report/report.html").text


def test_a_damaged_plan_costs_only_the_redo_plan(tmp_path):
    night = small_night(tmp_path, "r1c2")
    (night.folder / "plan/sheet.csv").unlink()
    report = write_report(night.folder)
    assert "The plan cannot be read" in Page(report.page).text
    assert report.redo == ("r1c2",)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
def test_charts_are_in_local_time_and_of_bounded_size(monkeypatch):
    pace = timedelta(seconds=1.2)
    readings = [Reading(n, noise=1e-3, time=EVENING + n * pace) for n in range(12_000)]
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "IST-5:30")
        time.tzset()
        drawn = charts(readings, [Event("Damp.", "purge", time=EVENING)])
    time.tzset()

    assert list(drawn) == ["noise"]
    svg = base64.b64decode(drawn["noise"].partition(",")[2]).decode()
    assert ">00:00<" in svg
    assert ">19:00<" not in svg
    assert len(svg) < 100_000
