"""What the page says and shows of a daemon."""

import subprocess
import sys
from subprocess import PIPE

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect
from support import before_sweeps, running, small_scan, stored_labels
from viewer_maps import MARKUP, colours_of, random_labels, rgb, status_of, update_of
from viewer_support import coloured, expect_map, point_of, shown_colours, stored, viewing

from kayser.daemon.bus.hub import Hub
from kayser.palette import (
    NOT_SCANNED_COLOUR,
    RAMP,
    RAMPS,
    REJECTED_COLOUR,
    UNKNOWN_COLOUR,
    cluster_colours,
)
from kayser.protocol.layers import pack_classes, pack_layer
from kayser.protocol.messages import (
    Activity,
    Classes,
    Cluster,
    CoreResult,
    Layout,
    MapUpdate,
    Preview,
    State,
    TileCodes,
)
from kayser.protocol.service import ServiceStatus
from kayser.tile import Window
from kayser.viewer.launch import viewer_process

pytestmark = pytest.mark.usefixtures("no_questions")  # for a viewer in this process

OVERLAY_AT = """([x, y]) => {
    const canvas = document.getElementById("overlay");
    const { left, top } = canvas.getBoundingClientRect();
    return Array.from(canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data);
}"""
SERVING = """
import sys, msgspec
from kayser.daemon.bus.hub import Hub
from kayser.protocol.messages import MapUpdate
with Hub(service="lab") as hub:
    hub.publish(msgspec.json.decode(input(), type=MapUpdate))
    print(flush=True)
    sys.stdin.read()
"""


def test_a_page_that_joins_in_mid_scan_has_the_daemons_map_pixel_for_pixel(tmp_path, page):
    def follows(tiles):
        if tiles == 1:
            live.follower.wait_for(lambda seen: seen.status.tiles_mapped == 1)
            page.goto(address())
        expect(page.locator("#tiles")).to_have_text(f"{tiles} of 3 tiles mapped")
        expect(page.locator("#state")).to_contain_text("provisional")
        seen = live.follower.wait_for(lambda seen: seen.status.tiles_mapped == tiles)
        colours = [cluster.colour for cluster in seen.legend]
        expect_map(page, coloured(seen.labels[:, : 40 * tiles], colours))

    with (
        small_scan(1, 3, name=MARKUP) as (engine, _),
        running(engine, tmp_path) as live,
        viewer_process(live.pipeline.hub.address.daemon) as address,
    ):
        before_sweeps(engine, s2=lambda: follows(1), s3=lambda: follows(2))
        live.scan()
        expect(page.locator("#state")).to_have_text("Final")
        final = live.follower.wait_for(lambda seen: seen.final)
        colours = [cluster.colour for cluster in final.legend]
        expect_map(page, result := coloured(stored_labels(live.run.results_path), colours))
        expect(page.locator("#legend")).not_to_contain_text("Planned")

        page.select_option("#layer", "reasons")
        rejected = f"{100 * np.mean(final.labels == -1):.1f} %"
        expect(page.locator("#legend li", has_text="No tissue")).to_contain_text(rejected)
        kept = shown_colours(page, range(32), range(120)) == rgb("#5b626c")
        np.testing.assert_array_equal(kept.all(axis=2), final.labels >= 0)
        page.select_option("#layer", "clusters")
        expect_map(page, result)
    expect(page.locator("#alert")).to_contain_text("has stopped")
    expect_map(page, result)
    expect(page.locator("#legend .counted li")).to_have_count(8)
    expect(page.locator("#name")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_the_page_heals_without_a_reload_when_a_killed_daemon_starts_again(page):
    before, after = random_labels(8, 12, seed=1), random_labels(8, 12, seed=2)
    with subprocess.Popen([sys.executable, "-c", SERVING], stdin=PIPE, stdout=PIPE) as first:
        first.stdin.write(msgspec.json.encode(update_of(before, (8, 6))) + b"\n")
        first.stdin.flush()
        first.stdout.readline()
        with viewing("lab") as address:
            page.goto(address)
            expect_map(page, coloured(before, colours_of(before)))
            page.evaluate("window.neverReloaded = true")
            first.kill()
            first.wait()
            expect(page.locator("#alert")).to_contain_text("The daemon has stopped")
            expect(page.locator("#state")).to_contain_text("Not live")
            expect_map(page, coloured(before, colours_of(before)))
            assert not stored(page, "mayControl")

            with Hub(service="lab") as hub:
                hub.status = ServiceStatus(instrument="", jobs=(), watches=())
                hub.publish(update_of(after, (8, 6)))
                expect_map(page, coloured(after, colours_of(after)))
                expect(page.locator("#alert")).to_be_hidden()
                assert stored(page, "mayControl")
                assert page.evaluate("window.neverReloaded")


def test_the_page_follows_the_newest_run_until_one_is_chosen(page):
    maps = {run: random_labels(4, 6, seed) for seed, run in enumerate(["first", MARKUP, "third"])}

    def shows(run):
        expect(page.locator("#name")).to_have_text(run)
        expect_map(page, coloured(maps[run], colours_of(maps[run])))

    with Hub() as hub, viewing() as address:
        page.goto(address.replace("#", "#wrong"))
        expect(page.locator("#empty")).to_contain_text("Open the whole address")
        page.goto(address)
        expect(page.locator("#empty")).to_contain_text("Waiting for the first acquisition")
        for run in ("first", MARKUP):
            hub.publish(update_of(maps[run], (4, 3), run, name=run))
            shows(run)
        page.select_option("#runs", "first")
        hub.publish(update_of(maps["third"], (4, 3), "third", name="third"))
        expect(page.locator("#runs option")).to_contain_text(list(maps))
        shows("first")
        hub.publish(MapUpdate("first", reset=True))
        shows("third")
        failed = status_of(4, 6, name="third", state=State.FAILED, message=MARKUP)
        hub.publish(MapUpdate(MARKUP, reset=True))
        hub.publish(MapUpdate("third", status=failed))
        expect(page.locator("#alert")).to_have_text(MARKUP)
        assert page.locator("img").count() == 0


def test_a_scan_shows_its_plan_its_preview_its_failures_and_the_stage(page):
    fields = tuple(Window(0, left, 10, 10) for left in (0, 10, 20))
    layout = Layout(planned=fields, origin_um=(1000, 0), per_row_um=(0, -4), per_column_um=(2, 0))
    update = MapUpdate(
        "run",
        status=status_of(10, 40, message="Measuring", failed=fields[:1], pixel_size_um=(4, 2)),
        preview=Preview(fields[1], 1650.2, 2, bytes([0, 80, 160, 240])),
        layout=layout,
        activity=Activity(phase="running", measuring=fields[1]),
    )
    with Hub() as hub, viewing() as address:
        hub.publish(update)
        page.goto(address)
        expect(page.locator("#message")).to_have_text("Measuring, at 1650 cm⁻¹")
        corners = [point_of(page, row, column) for row in (2, 7) for column in (12, 17)]
        assert [page.evaluate(OVERLAY_AT, at)[0] for at in corners] == [0, 80, 160, 240]
        expect_map(page, rgb("#484e58", NOT_SCANNED_COLOUR), top=5, left=29)
        expect(page.locator("#legend li")).to_contain_text(["Planned", "Failed tile"])

        page.mouse.move(*point_of(page, 3, 4))
        expect(page.locator("#readout span")).to_have_text(
            ["Failed tile", "Row 3, column 4", "Stage x 1009 y \N{MINUS SIGN}14 µm"]
        )
        (left, top), (right, bottom) = point_of(page, 0, 0), point_of(page, 1, 1)
        assert np.isclose(bottom - top, 2 * (right - left))
        length_um = float(page.inner_text("#scale-text").removesuffix(" µm"))
        bar = page.locator("#scale-bar").bounding_box()
        assert abs(bar["width"] - length_um / 2 * (right - left)) < 0.5

        hub.publish(MapUpdate("run", tiles=(TileCodes(1, fields[1], bytes(100)),)))
        expect(page.locator("#message")).to_have_text("Measuring")
        assert page.evaluate(OVERLAY_AT, point_of(page, 2, 17))[3] == 0


def test_a_chemical_map_has_limits_and_colours_that_can_be_changed(page):
    lipid = pack_layer(np.array([2, 4, np.nan]), "ratio")
    membership = pack_layer(np.array([0.6]), "", (0, 1), by_code=True)
    update = MapUpdate(
        "run",
        status=status_of(1, 4),
        tiles=(TileCodes(1, Window(0, 0, 1, 3), bytes([0, 0, 255])),),
        lookups={1: b"\0"},
        legend=(Cluster("#009e73", 2),),
        layers={1: {"lipid": lipid, "membership-0": membership}},
    )
    ends = REJECTED_COLOUR, NOT_SCANNED_COLOUR
    with Hub() as hub, viewing() as address:
        hub.publish(update)
        page.goto(address)
        page.select_option("#layer", label="Membership of cluster 0")
        expect_map(page, rgb(RAMP[3], RAMP[3], *ends), within=2)
        page.select_option("#layer", "lipid")
        expect_map(page, rgb(RAMP[0], RAMP[5], *ends), within=2)
        expect(page.locator("#unit")).to_have_text("ratio")
        expect(page.get_by_label("Lower limit")).to_have_value("2")

        page.get_by_label("Upper limit").fill("12")
        page.keyboard.press("Enter")
        expect_map(page, rgb(RAMP[0], RAMP[1], *ends), within=2)
        page.mouse.move(*point_of(page, 0, 1))
        expect(page.locator("#readout span").first).to_have_text("4 ratio")
        page.get_by_role("button", name="Reset").click()
        page.select_option("#palette", "Cividis")
        expect_map(page, rgb(RAMPS["Cividis"][0], RAMPS["Cividis"][-1], *ends), within=2)

        hub.publish(MapUpdate("run", tiles=update.tiles))  # new codes drop a tile's layers
        expect(page.locator("#layer")).to_have_value("clusters")
        hub.publish(update)
        expect(page.locator("#layer")).to_have_value("lipid")


def test_the_legend_gives_areas_and_follows_palettes_names_and_merges(page):
    labels = np.array([[0, 0, 1, 2, -1]])
    rows = page.locator("#legend .counted li")
    names = [{"name": MARKUP, "colour": "#123456"}, {}, {"mergedInto": 0}]
    with Hub() as hub, viewing(watch_only=True) as address:
        hub.publish(update_of(labels, (1, 5), pixel_size_um=(500, 500)))
        page.goto(address)
        expect(rows.first).to_have_text("Cluster 00.500 mm²50.0 %")
        page.select_option("#palette", "Petroff")
        expect_map(page, coloured(labels, others := cluster_colours("Petroff")))
        page.evaluate("async (names) => (await import('./store.js')).update({ names })", names)
        expect(rows).to_have_text([f"{MARKUP}0.750 mm²75.0 %", "Cluster 10.250 mm²25.0 %"])
        expect_map(page, coloured(labels, ["#123456", others[1], "#123456"]))
        rows.last.click()
        expect_map(page, rgb("#343d49", others[1]), left=1)


def test_classes_come_first_with_their_cores_and_marks_and_names_stay_text(page):
    colours = "#0072b2", "#d55e00"
    cores = (
        CoreResult("r1c1", Window(0, 0, 1, 2), [1, 3, 0], 1),
        CoreResult("r1c2", Window(0, 2, 1, 2), [0, 0, 1], None),
    )
    none = [np.nan] * 2
    layers = {
        "classes": pack_classes(np.array([0, 1, 1, -3, -1]), 2),
        "confidence": pack_layer(np.array([0.6, 0.6, 1, *none]), "", (0, 1)),
        "score": pack_layer(np.array([-1, 4, 6, *none]), "", (0, 10)),
    }
    update = MapUpdate(
        "run",
        status=status_of(1, 6),
        legend=(Cluster("#009e73", 5),),
        tiles=(TileCodes(1, Window(0, 0, 1, 5), bytes(5)),),
        lookups={1: b"\0"},
        layers={1: layers},
        classes=Classes(("normal", MARKUP), colours, [1, 2, 1], cores, (f"Another: {MARKUP}.",)),
    )
    ends = UNKNOWN_COLOUR, REJECTED_COLOUR, NOT_SCANNED_COLOUR
    with Hub() as hub, viewing() as address:
        hub.publish(update)
        page.goto(address)
        expect(page.locator("#legend li")).to_have_text(
            [
                *("normal1 px25.0 %", f"{MARKUP}2 px50.0 %", "Unknown1 px25.0 %"),
                *("Rejected", "Not scanned"),
            ]
        )
        expect_map(page, rgb(colours[0], colours[1], colours[1], *ends))
        expect(page.locator("#layer option")).to_contain_text(
            ["Classes", "Clusters", "Confidence", "Score"]
        )
        expect(page.locator("#cores tbody tr")).to_have_text(
            [f"r1c175 %{MARKUP}", "r1c20 %No call"]
        )
        expect(page.locator("#marks li")).to_be_visible()
        expect(page.locator("#marks li")).to_have_text(f"Another: {MARKUP}.")
        expect(page.locator("#cores-title")).to_contain_text("provisional")
        assert page.locator("img").count() == 0

        page.select_option("#layer", "score")
        expect_map(page, rgb(RAMP[0], RAMP[2], RAMP[3], *ends), within=2)
        expect(page.get_by_label("Upper limit")).to_have_value("10")
        page.select_option("#layer", "confidence")
        expect_map(page, rgb(RAMP[3], RAMP[3], RAMP[5], *ends), within=2)
        page.select_option("#layer", "clusters")
        expect_map(page, rgb(*["#009e73"] * 5, NOT_SCANNED_COLOUR))
        hub.publish(MapUpdate("run", status=status_of(1, 6, state=State.FINISHED)))
        expect(page.locator("#cores-title")).to_have_text("Cores")
