import http.client
import os
import shutil
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import small_scan, stored_labels

import kayser
from kayser.analysis import load_recipe
from kayser.daemon.hub import Hub
from kayser.daemon.pipeline import Pipeline
from kayser.daemon.scan import run_scan
from kayser.files.run_writer import RunWriter
from kayser.palette import indexed_palette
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
    scan = small_scan(1, 3)
    scan = replace(scan, plan=replace(scan.plan, name=name))
    move, moves = scan.microscope.move_to, iter(range(9))

    def move_once_shown(position_um):
        if (tiles_done := next(moves) - 1) > 0:
            expect(page.locator("#tiles")).to_have_text(f"{tiles_done} of 3 tiles mapped")
            expect(page.locator("#state")).to_contain_text("provisional")
        move(position_um)

    scan.microscope.move_to = move_once_shown
    with (
        RunWriter(tmp_path, scan.source) as run,
        Pipeline(load_recipe()) as pipeline,
        viewer_process(pipeline.hub.address.daemon) as url,
    ):
        page.goto(url)
        expect(page.locator("#empty")).to_be_visible()
        run_scan(scan, run, pipeline)
        expect(page.locator("#state")).to_have_text("Final")
        with kayser.Client() as client:
            colours = [cluster.colour for cluster in client.maps()[0].legend]
    palette = np.frombuffer(indexed_palette(colours), np.uint8).reshape(-1, 3)
    shown = np.reshape(page.evaluate(CANVAS), (32, 120, 4))[..., :3]
    np.testing.assert_array_equal(shown, palette[stored_labels(run.results_path) + 2])
    expect(page.locator("#legend li")).to_have_count(10)
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#alert")).to_contain_text("Kayser has stopped")


def test_only_the_viewers_own_page_with_its_token_is_answered():
    with Hub() as hub, viewer_process(hub.address.daemon) as url:
        address = urlsplit(url)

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
