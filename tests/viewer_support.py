"""A viewer in this process, and ways to point at its map and to read it."""

import re
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np

from kayser.palette import indexed_palette
from kayser.viewer.server import Viewer

LAPTOP = {"width": 1366, "height": 768}
TABLET = {"width": 820, "height": 1180}
PATIENCE_S = 90  # the first question may have kernels to compile

# Chromium logs these by itself: a refusal, and a gateway that has ended.
_EXPECTED = re.compile(r"Failed to load resource: (net::|.* status of (401|403|409|413))")
_POINTS = """async (places) => {
    const { map } = await import("./map.js");
    const { left, top } = document.getElementById("overlay").getBoundingClientRect();
    return places.map((place) => map.view.toScreen(...place)).map(([x, y]) => [left + x, top + y]);
}"""
# Colours travel as one string, since Playwright takes a long time over a list of numbers.
_COLOURS = """async ([rows, columns, wanted, within, patienceMs]) => {
    const { map } = await import("./map.js");
    const canvas = document.getElementById("map");
    const read = () => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
        return rows.flatMap((row) => columns.flatMap((column) => {
            const point = map.view.toScreen(row + 0.5, column + 0.5);
            const [x, y] = point.map((at) => Math.floor(at * devicePixelRatio));
            return [0, 1, 2].map((channel) => data[4 * (y * canvas.width + x) + channel]);
        }));
    };
    const near = (level, i) => Math.abs(level - wanted.charCodeAt(i)) <= within;
    for (const deadline = performance.now() + patienceMs; ; ) {
        await new Promise(requestAnimationFrame);
        const late = performance.now() > deadline;
        if (canvas.ariaBusy !== "false" && !late) continue;
        const found = read();
        if (!wanted || found.every(near) || late) {
            return found.map((level) => String.fromCharCode(level)).join("");
        }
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
def strict_page(context):
    """It fails if it throws or logs an error, or any other page of the context does."""
    errors = []

    def hear(message):
        if message.type == "error" and not _EXPECTED.match(message.text):
            errors.append(message.text)

    def catch(thrown):
        errors.append(thrown.error.stack or thrown.error.message)

    context.set_default_timeout(1000 * PATIENCE_S)
    context.on("console", hear)
    context.on("weberror", catch)
    try:
        yield context.new_page()
    finally:
        for page in context.pages:
            page.close()
        context.remove_listener("console", hear)
        context.remove_listener("weberror", catch)
    assert not errors


def settle(page):
    """Wait until the map shows all that the page has heard of."""
    page.evaluate("() => new Promise(requestAnimationFrame)")
    page.wait_for_function("() => document.getElementById('map').ariaBusy === 'false'")


def wait_until(page, condition):
    """JavaScript about the store's `state` and the map's `view`.

    Playwright takes an async predicate's promise for true, so the imports must come first.
    """
    page.evaluate("async () => void (window.state = (await import('./store.js')).state)")
    page.evaluate("async () => void (window.view = (await import('./map.js')).map.view)")
    page.wait_for_function(f"() => {condition}")


def stored(page, key):
    """A value of the page's store."""
    return page.evaluate("async (key) => (await import('./store.js')).state[key]", key)


def change_store(page, **patch):
    page.evaluate("async (patch) => (await import('./store.js')).update(patch)", patch)


def points_of(page, *places):
    """Where the middles of these pixels of the map are in the window."""
    settle(page)
    return page.evaluate(_POINTS, np.add(places, 0.5).tolist())


def point_of(page, row, column):
    return points_of(page, (row, column))[0]


def click_map(page, row, column):
    page.mouse.click(*point_of(page, row, column))


def drag_map(page, *places):
    """Drag through these pixels, as for a freehand polygon or a rectangle."""
    first, *others = points_of(page, *places)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=2)
    page.mouse.up()


def shown_colours(page, rows, columns, wanted="", within=0):
    """RGB on the screen, without overlays, at each of these rows and columns of the map."""
    found = page.evaluate(_COLOURS, [list(rows), list(columns), wanted, within, 1000 * PATIENCE_S])
    return np.reshape(list(map(ord, found)), (len(rows), len(columns), 3))


def expect_map(page, expected, top=0, left=0, within=0):
    """Wait until the screen has these rows × columns × RGB, pixel for pixel."""
    expected = np.asarray(expected)
    rows, columns = range(top, top + expected.shape[0]), range(left, left + expected.shape[1])
    found = shown_colours(page, rows, columns, "".join(map(chr, expected.ravel())), within)
    np.testing.assert_allclose(found, expected, atol=within)


def coloured(labels, colours):
    """A map of labels as RGB."""
    return np.frombuffer(indexed_palette(colours), np.uint8).reshape(-1, 3)[np.add(labels, 2)]
