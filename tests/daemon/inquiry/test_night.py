"""What a viewer is told of a night, and what its word on identities does."""

import math
from datetime import timedelta

import msgspec
import pytest
from array_files import core_files, filed_names, mosaic, tma, write_sheet
from click.testing import CliRunner
from inquiry_support import shown_map
from report_support import EVENING, Night, table_of
from support import write_files

from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.identities import identities_of, statements_in
from kayser.cli.main import commands
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.night_trends import trends_of
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.report.writing import write_report
from kayser.errors import KayserError
from kayser.files.runs.journal import Event, Reading
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import Classes, CoreResult, State, Status
from kayser.protocol.night import (
    MAX_READINGS,
    AskCores,
    AskSurvey,
    AskTrends,
    Identify,
    ShowPatients,
)


def scanning(night, **parts):
    status = Status(
        name="Colon", state=State.SCANNING, rows=72, columns=96, pixel_size_um=None,
        tiles_planned=24, tiles_stored=0, tiles_mapped=0, failed=(), message="", notes=(),
    )  # fmt: skip
    return LiveMap(str(night.folder), status, **parts)


def asked(live, kind, **fields):
    return answer(kind(run=live.run, **fields), Subject(live))


def by_place(reply):
    return {core.place or core.name: core for core in reply.cores}


def test_a_core_waits_is_being_measured_or_is_measured_while_the_night_goes_on(tmp_path):
    night = Night(tmp_path / "run", missing=["r2c2"])
    live = scanning(night)
    assert {core.state for core in asked(live, AskCores).cores} == {"waiting", "not found"}
    night.measure("r1c1")
    night.measure("r1c2", halves=[0])
    night.measure("r1c3", good=False)
    reply = asked(live, AskCores)
    cores = by_place(reply)
    states = [cores[place].state for place in ("r1c1", "r1c2", "r1c3", "r1c4", "B2")]
    assert states == ["measured", "measuring", "bad reading", "waiting", "not found"]
    assert [place for place, core in cores.items() if core.redo] == ["r1c3"]
    assert (cores["B2"].cell, cores["r1c2"].scanned_share, reply.warnings) == ((1, 1), 0.5, [])


def test_a_live_call_goes_to_the_core_that_it_lies_on_whatever_the_analysis_names_it(tmp_path):
    night = Night(tmp_path / "run")
    night.measure("r2c3")
    first_seen = CoreResult("r1c1", night.cores["r2c3"].window, [10, 30, 0], 1)
    summary = Classes(("normal", "tumour"), ("#000", "#fff"), [10, 30, 0], (first_seen,), ())
    cores = by_place(asked(scanning(night, class_summary=summary), AskCores))
    assert (cores["r2c3"].call, cores["r2c3"].percent) == ("tumour", [25, 75, 0])
    assert cores["r1c1"].call is None


def test_a_finished_night_reads_as_its_report_and_names_patients_only_to_a_command(tmp_path):
    night = Night(tmp_path / "run", patients={"A1": "Lovelace"}).measure_rest("r3c4").finish()
    write_report(night.folder)
    live, table = shown_map(night.folder), table_of(night.folder)
    watched, told = asked(live, AskCores), asked(live, ShowPatients, id="1")
    for core in told.cores:
        row = table[core.place]
        assert (core.name, core.patient) == (row["position"], row["patient"].lstrip("'"))
        assert (core.state, core.redo) == (row["state"], row["redo"] == "yes")
        pixels = [int(row[f"pixels in cluster {k}"] or 0) for k in range(4)]
        shares = [100 * count / sum(pixels) for count in pixels] if any(pixels) else []
        assert core.percent == pytest.approx(shares, abs=3)
    assert b"Lovelace" in msgspec.json.encode(told)
    assert b"Lovelace" not in msgspec.json.encode([watched, asked(live, AskTrends)])

    turned = {"id": "2", "a1": "bottom-right", "confirm": True}
    filing = asked(live, Identify, **turned, seen=asked(live, Identify, **turned).seen)
    assert (filing.note, table_of(night.folder)["r3c4"]["patient"]) == ("", "Lovelace")


def test_a_confirmation_is_shown_first_and_then_made_once(tmp_path):
    night = Night(tmp_path / "run", confirmed=False)
    live, stated = scanning(night), statements_in(night.folder)
    assert asked(live, AskCores).naming.withheld.endswith("and then confirm it.")
    word = {"a1": "top-right", "rows_run": "across", "confirm": True}
    preview = asked(live, Identify, id="1", **word)
    assert [core.name for core in preview.before.cores] == [""] * 12
    assert [core.name for core in preview.after.cores[:5]] == ["A4", "A3", "A2", "A1", "B4"]
    assert (preview.done, statements_in(night.folder)) == (False, stated)

    night.measure("r1c1")  # which changes nothing that the person's word rests on
    for _ in range(2):
        assert asked(live, Identify, id="2", seen=preview.seen, **word).done
    assert len(statements_in(night.folder)) == len(stated) + 1
    filed = {place: e.patient for place, e in identities_of(night.folder).entries.items()}
    assert filed == {core.place: core.patient for core in preview.after.cores}


@pytest.mark.parametrize("change", ["another's correction", "new places", "another request"])
def test_a_confirmation_is_refused_unless_it_does_what_was_shown(tmp_path, change):
    night = Night(tmp_path / "run")
    live, word = scanning(night), {"a1": "top-right", "confirm": True, "reset": True}
    seen = asked(live, Identify, id="1", **word).seen
    if change == "another's correction":
        correct(night.folder, singles={"r1c1": ""})
    elif change == "new places":
        del night.cores["r2c2"]
        night.locate()
    else:
        word["a1"] = "bottom-left"
    stated = statements_in(night.folder)
    with pytest.raises(KayserError, match="Nothing was changed"):
        asked(live, Identify, id="2", seen=seen, **word)
    assert statements_in(night.folder) == stated


@pytest.mark.parametrize("layout", ["mosaic", "a file for each core"])
def test_a_vendors_array_is_shown_and_corrected_in_its_results(tmp_path, layout):
    files, stated = core_files(["A3", "B1", "D4"]), []
    if layout == "mosaic":
        files, stated = mosaic(tma()), ["--a1", "top-left", "--rows-run", "across"]
    folder, out = write_files(tmp_path / "in", files), tmp_path / "out"
    inputs = [str(folder / name) for name in files if name.endswith((".hdr", ".dmt"))]
    write_sheet(sheet := tmp_path / "sheet.csv")
    line = ["analyze", *inputs, "--out", str(out), "--sheet", str(sheet), "--clusters", "2"]
    assert CliRunner().invoke(commands, [*line, *stated]).exit_code == 0
    live = shown_map(out)
    found = [core for core in asked(live, AskCores).cores if core.place]
    assert [core.name for core in found] == filed_names(out)
    assert all(sum(core.percent) == pytest.approx(100) for core in found)
    assert sum(core.centre is not None for core in found) == (len(found) if stated else 1)
    assert asked(live, AskSurvey).picture.startswith(b"\x89PNG")
    word = {"confirm": True, "reset": True, "singles": {found[0].place: ""}}
    asked(live, Identify, id="2", seen=asked(live, Identify, id="1", **word).seen, **word)
    assert filed_names(out) == [core.name for core in found[1:]]


def test_trends_are_bounded_and_keep_a_single_spike():
    times = [EVENING + timedelta(seconds=second) for second in range(5 * MAX_READINGS)]
    readings = [Reading(n, vapour=0.001, noise=0.002, time=t) for n, t in enumerate(times)]
    readings[777] = Reading(777, False, vapour=0.05, noise=0.0, time=times[777])
    trends = trends_of([*readings[::-1], Event("Vapour.", "purge", time=times[778])])
    vapour, noise = trends.gauges
    assert len(vapour.values) <= MAX_READINGS
    assert vapour.times_s == sorted(vapour.times_s)
    spike = vapour.values.index(50)
    assert (vapour.kinds[spike], vapour.times_s[spike]) == ("bad", times[777].timestamp())
    # An absorbance noise of 0.002 is this much of a 100 % line.
    assert noise.values == pytest.approx([1 / (1 - math.pow(10, -0.002))] * len(noise.values), 0.01)
    assert [event.alert for event in trends.events] == ["purge"]
