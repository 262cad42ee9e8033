import http.client
import os
import shutil
from urllib.parse import urlsplit

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import before_sweeps, running, small_scan, stored_labels

from kayser.daemon.hub import Hub
from kayser.palette import (
    NOT_SCANNED_COLOUR,
    RAMP,
    REJECTED_COLOUR,
    UNKNOWN_COLOUR,
    indexed_palette,
)
from kayser.protocol.layers import pack_classes, pack_layer
from kayser.protocol.messages import (
    Classes,
    Cluster,
    CoreResult,
    MapUpdate,
    Preview,
    State,
    Status,
    TileCodes,
)
from kayser.tile import Window
from kayser.viewer.launch import viewer_process

CANVAS = """() => {
    const map = document.getElementById("map");
    return Array.from(map.getContext("2d").getImageData(0, 0, map.width, map.height).data);
}"""


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("KAYSER_REQUIRE_BROWSER") else pytest.skip)(
            "chromium is not on the PATH"
        )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        expect.set_options(timeout=60_000)
        yield browser.new_page()
        browser.close()


def test_the_page_shows_the_map_growing_and_ends_on_the_result_pixel_for_pixel(tmp_path, page):
    name = "<img src=x onerror=alert(1)>"

    def shown(tiles):
        expect(page.locator("#tiles")).to_have_text(f"{tiles} of 3 tiles mapped")
        expect(page.locator("#state")).to_contain_text("provisional")

    with (
        small_scan(1, 3, name=name) as (engine, _),
        running(engine, tmp_path) as live,
        viewer_process(live.pipeline.hub.address.daemon) as viewer,
    ):
        page.goto(viewer())
        expect(page.locator("#empty")).to_be_visible()
        before_sweeps(engine, s2=lambda: shown(1), s3=lambda: shown(2))
        live.scan()
        expect(page.locator("#state")).to_have_text("Final")
    colours = [cluster.colour for cluster in live.follower.seen[-1].legend]
    palette = np.frombuffer(indexed_palette(colours), np.uint8).reshape(-1, 3)
    drawn = np.reshape(page.evaluate(CANVAS), (32, 120, 4))[..., :3]
    np.testing.assert_array_equal(drawn, palette[stored_labels(live.run.results_path) + 2])
    expect(page.locator("#legend li")).to_have_count(10)
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#alert")).to_contain_text("Kayser has stopped")


def scanning(rows, columns, tiles_done, message):
    return Status(
        name="a",
        state=State.SCANNING,
        rows=rows,
        columns=columns,
        pixel_size_um=None,
        tiles_planned=2,
        tiles_stored=tiles_done,
        tiles_mapped=tiles_done,
        failed=(),
        message=message,
        notes=(),
    )


def test_a_preview_is_drawn_over_the_field_being_measured(page):
    status = scanning(rows=10, columns=20, tiles_done=0, message="Measuring")
    preview = Preview(Window(0, 10, 10, 10), 1650.2, 2, bytes([0, 80, 160, 240]))
    with Hub() as hub, viewer_process(hub.address.daemon) as viewer:
        hub.publish(MapUpdate("run", status=status, preview=preview))
        page.goto(viewer())
        expect(page.locator("#message")).to_have_text("Measuring, at 1650 cm⁻¹")
        assert page.evaluate(CANVAS.replace('"map"', '"preview"'))[::4] == [0, 80, 160, 240]
        assert page.locator("#preview").evaluate("canvas => canvas.style.left") == "50%"
        hub.publish(MapUpdate("run", tiles=(TileCodes(1, preview.window, bytes(100)),)))
        expect(page.locator("#preview")).to_be_hidden()


def test_a_chemical_map_can_be_chosen(page):
    status = scanning(rows=1, columns=4, tiles_done=1, message="")
    tile, layer = (
        TileCodes(1, Window(0, 0, 1, 3), bytes([0, 0, 255])),
        pack_layer(np.array([2, 4, np.nan]), "ratio"),
    )
    with Hub() as hub, viewer_process(hub.address.daemon) as viewer:
        hub.publish(
            MapUpdate(
                "run",
                status=status,
                tiles=(tile,),
                lookups={1: b"\0"},
                layers={1: {"lipid": layer}},
            )
        )
        page.goto(viewer())
        page.select_option("#layer", "lipid")
        expect(page.locator("#legend li").first).to_have_text("3.98 ratio")
        drawn = np.reshape(page.evaluate(CANVAS), (4, 4))[:, :3]
    expected = [
        list(bytes.fromhex(c[1:])) for c in (RAMP[0], RAMP[-1], REJECTED_COLOUR, NOT_SCANNED_COLOUR)
    ]
    np.testing.assert_allclose(drawn, expected, atol=2)


def test_classes_come_first_with_their_cores_and_marks_and_names_stay_text(page):
    name, colours = "<img src=x onerror=alert(1)>", ("#0072b2", "#d55e00")
    status = scanning(rows=1, columns=6, tiles_done=1, message="")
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
        status=status,
        legend=(Cluster("#009e73", 5),),
        tiles=(TileCodes(1, Window(0, 0, 1, 5), bytes(5)),),
        lookups={1: b"\0"},
        layers={1: layers},
        classes=Classes(("normal", name), colours, [1, 2, 1], cores, (f"Another: {name}.",)),
    )

    def assert_drawn(*colours):
        expected = [list(bytes.fromhex(c[1:])) for c in (*colours, NOT_SCANNED_COLOUR)]
        np.testing.assert_allclose(
            np.reshape(page.evaluate(CANVAS), (6, 4))[:, :3], expected, atol=2
        )

    legend, ends = page.locator("#legend li"), (UNKNOWN_COLOUR, REJECTED_COLOUR)
    with Hub() as hub, viewer_process(hub.address.daemon) as viewer:
        hub.publish(update)
        page.goto(viewer())
        expect(legend).to_have_text(
            ["normal25.0 %", f"{name}50.0 %", "Unknown25.0 %", "Rejected", "Not scanned"]
        )
        assert_drawn(colours[0], colours[1], colours[1], *ends)
        expect(page.locator("option")).to_contain_text(
            ["Classes", "Clusters", "Confidence", "Score"]
        )
        expect(page.locator("tbody tr")).to_have_text([f"r1c175 %{name}", "r1c20 %No call"])
        expect(page.locator("#core-labels p")).to_have_text([f"r1c1{name}", "r1c2No call"])
        expect(page.locator("#marks li")).to_be_visible()
        expect(page.locator("#marks li")).to_have_text(f"Another: {name}.")
        expect(page.locator("#cores-title")).to_contain_text("provisional")
        assert page.locator("img").count() == 0

        page.select_option("#layer", "score")
        expect(legend.first).to_have_text("10")
        assert_drawn(RAMP[0], RAMP[2], RAMP[3], *ends)
        page.select_option("#layer", "confidence")
        expect(legend.first).to_have_text("1")
        assert_drawn(RAMP[3], RAMP[3], RAMP[5], *ends)
        page.select_option("#layer", "clusters")
        expect(legend.first).to_contain_text("Cluster 0")
        assert_drawn(*["#009e73"] * 5)
        hub.publish(MapUpdate("run", status=msgspec.structs.replace(status, state=State.FINISHED)))
        expect(page.locator("#cores-title")).to_have_text("Cores")


def test_only_the_viewers_own_page_with_its_token_is_answered():
    with Hub() as hub, viewer_process(hub.address.daemon) as viewer:
        address = urlsplit(viewer())

        def status(path, **headers):
            connection = http.client.HTTPConnection(address.netloc)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                connection.close()
                return response.status

        token = f"Bearer {address.fragment}"
        assert address.hostname == "127.0.0.1"
        assert status("/") == status("/api/runs", Authorization=token) == 200
        assert status("/api/runs") == status("/api/map", Authorization="Bearer wröng") == 401
        assert status("/api/runs", Authorization=token, Host="example.org") == 403
        assert status("/api/runs", Authorization=token, Origin="http://example.org") == 403
