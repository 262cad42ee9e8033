import http.client
import os
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import before_sweeps, running, small_scan, stored_labels

from kayser.daemon.hub import Hub
from kayser.palette import NOT_SCANNED_COLOUR, RAMP, REJECTED_COLOUR, indexed_palette
from kayser.protocol.layers import pack_layer
from kayser.protocol.messages import MapUpdate, Preview, State, Status, TileCodes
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
