"""A viewer in this process, and ways to point at its map and to read it."""

import re
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from kayser.palette import indexed_palette
from kayser.viewer.server import Viewer

LAPTOP = {"width": 1366, "height": 768}
TABLET = {"width": 820, "height": 1180}
WIDE_TABLET = {"width": 1180, "height": 820}

# Chromium logs these by itself: a refusal, and a gateway that has ended.
_EXPECTED = re.compile(r"Failed to load resource: (net::|.* status of (401|403|409|413))")
_COLOURS = """async ([places, wanted]) => {
    const { map } = await import("./map.js");
    const canvas = document.getElementById("map");
    const read = () => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
        return places.flatMap(([row, column]) => {
            const point = map.view.toScreen(row + 0.5, column + 0.5);
            const [x, y] = point.map((at) => Math.floor(at * devicePixelRatio));
            return [0, 1, 2].map((channel) => data[4 * (y * canvas.width + x) + channel]);
        });
    };
    for (const deadline = performance.now() + 30000; ; ) {
        await new Promise(requestAnimationFrame);
        if (canvas.ariaBusy !== "false" && performance.now() < deadline) continue;
        const found = read();
        const near = (level, i) => Math.abs(level - wanted.rgb[i]) <= wanted.within;
        if (!wanted || found.every(near) || performance.now() > deadline) return found;
    }
}"""


@contextmanager
def viewing(daemon=None, **options):
    """The address of a viewer on the daemon of this name. The options are `Viewer`'s."""
    viewer, ready = Viewer(daemon=daemon, **options), Future()
    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(viewer.serve, ready.set_result, lambda: None)
        try:
            wait([ready, serving], return_when=FIRST_COMPLETED)
            yield ready.result() if ready.done() else serving.result()
        finally:
            viewer.stopping.set()
        serving.result()


@contextmanager
def strict_page(browser, **options):
    errors = []

    def hear(message):
        if message.type == "error" and not _EXPECTED.match(message.text):
            errors.append(message.text)

    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", hear)
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        yield page
    assert not errors


def settle(page):
    """Wait until the map shows all that the page has heard of."""
    page.evaluate("() => new Promise(requestAnimationFrame)")
    expect(page.locator("#map")).to_have_attribute("aria-busy", "false")


def stored(page, key):
    """A value of the page's store."""
    return page.evaluate("async (key) => (await import('./store.js')).state[key]", key)


def change_store(page, **patch):
    page.evaluate("async (patch) => (await import('./store.js')).update(patch)", patch)


def point_of(page, row, column):
    """Where the middle of a pixel of the map is in the window."""
    settle(page)
    script = "async (place) => (await import('./map.js')).map.view.toScreen(...place)"
    x, y = page.evaluate(script, [row + 0.5, column + 0.5])
    box = page.locator("#overlay").bounding_box()
    return box["x"] + x, box["y"] + y


def click_map(page, row, column):
    page.mouse.click(*point_of(page, row, column))


def drag_map(page, *places):
    """Drag through these pixels, as for a freehand polygon or a rectangle."""
    first, *others = [point_of(page, *place) for place in places]
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=2)
    page.mouse.up()


def shown_colours(page, rows, columns, wanted=None):
    """RGB on the screen, without overlays, at each of these rows and columns of the map."""
    places = [[int(row), int(column)] for row in rows for column in columns]
    found = page.evaluate(_COLOURS, [places, wanted])
    return np.reshape(found, (len(rows), len(columns), 3))


def expect_map(page, expected, top=0, left=0, within=0):
    """Wait until the screen has these rows × columns × RGB, pixel for pixel."""
    expected = np.asarray(expected)
    rows, columns = top + np.arange(expected.shape[0]), left + np.arange(expected.shape[1])
    wanted = {"rgb": expected.ravel().tolist(), "within": within}
    np.testing.assert_allclose(shown_colours(page, rows, columns, wanted), expected, atol=within)


def coloured(labels, colours):
    """A map of labels as RGB."""
    return np.frombuffer(indexed_palette(colours), np.uint8).reshape(-1, 3)[np.add(labels, 2)]
