"""Moving about a map by mouse, keyboard and touch, drawing on it, and saving it."""

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import expect
from viewer_maps import colours_of, random_labels, update_of
from viewer_support import (
    TABLET,
    click_map,
    coloured,
    drag_map,
    expect_map,
    point_of,
    points_of,
    settle,
    stored,
    strict_page,
    viewing,
    wait_until,
)

from kayser.daemon.bus.hub import Hub
from kayser.protocol.messages import MapUpdate

pytestmark = pytest.mark.usefixtures("no_questions")

SMALL = random_labels(30, 40)
SHOW = "async (area) => (await import('./map.js')).map.show(area)"
# The page notes them itself: Playwright may tell of a response after the page has drawn it.
NOTE_SQUARES = """
    window.sent = [];
    const plainFetch = fetch;
    window.fetch = async (path, options) => {
        const response = await plainFetch(path, options);
        if (path !== "api/squares") return response;
        const body = await response.clone().arrayBuffer();
        const header = body.slice(4, 4 + new DataView(body).getUint32(0, true));
        sent.push(...JSON.parse(new TextDecoder().decode(header)).changed);
        return response;
    };
"""
AWAIT_LIFTING = """() => {
    window.lifted = false;
    addEventListener("touchend", ({ touches }) => (lifted = !touches.length));
}"""
ADD_TOOLS = """async () => {
    const { map } = await import("./map.js");
    window.drawn = [];
    for (const shape of ["point", "polygon", "rectangle"]) {
        const onDone = (points) => drawn.push(points);
        map.addTool({ id: shape, label: `Test ${shape}`, shape, onDone });
    }
}"""


@pytest.fixture
def address():
    with Hub() as hub, viewing() as url:
        hub.publish(update_of(SMALL, (16, 16), name="Section 7", pixel_size_um=(5, 5)))
        yield url


def pitch(page):
    (left, _), (right, _) = points_of(page, (0, 0), (0, 1))
    return right - left


def choose_by_tap(page, tool):
    page.get_by_label(tool).tap()
    expect(page.get_by_label(tool)).to_have_attribute("aria-pressed", "true")


def touch(page, *moments):
    """Put fingers down, move them through these lists of points, and lift them."""
    screen = page.context.new_cdp_session(page)
    page.evaluate(AWAIT_LIFTING)
    for number, points in enumerate([*moments, []]):
        kind = "touchEnd" if not points else "touchMove" if number else "touchStart"
        fingers = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function("() => lifted")


def last_drawn(page):
    page.wait_for_function("() => drawn.length")
    return np.floor(page.evaluate("drawn.pop()")).tolist()


def test_a_large_map_comes_by_levels_and_only_what_changes_travels(page):
    labels = random_labels(2400, 2400)
    update, colours = update_of(labels, (480, 480)), colours_of(labels)

    def squares_sent():
        settle(page)
        return [(s["step"], s["row"], s["column"]) for s in page.evaluate("sent.splice(0)")]

    page.add_init_script(NOTE_SQUARES)
    with Hub() as hub, viewing() as url:
        hub.publish(update)
        page.goto(url)
        assert {step for step, _, _ in squares_sent()} == {4, 8}

        page.evaluate(SHOW, {"top": 940, "left": 1000, "rows": 40, "columns": 50})
        expect_map(page, coloured(labels[940:980, 1000:1050], colours), top=940, left=1000)
        assert sorted(squares_sent()) == [(1, 3, 3), (1, 3, 4)]
        page.select_option("#palette", "Petroff")
        page.select_option("#palette", "Okabe-Ito")
        assert squares_sent() == []

        tile = update.tiles[12]  # from row 960 and column 960
        codes = np.frombuffer(tile.codes, np.uint8).reshape(480, 480).copy()
        codes[1, 41], labels[961, 1001] = (255, -1) if labels[961, 1001] >= 0 else (0, 4)
        hub.publish(MapUpdate("run", tiles=(replace(tile, codes=codes.tobytes()),)))
        expect_map(page, coloured(labels[940:980, 1000:1050], colours), top=940, left=1000)
        assert squares_sent() == [(1, 3, 3)]


def test_the_mouse_and_the_keyboard_pan_zoom_and_draw(page, address):
    page.goto(address)
    fitted, start = pitch(page), point_of(page, 10, 10)
    page.mouse.move(*start)
    page.mouse.wheel(0, -200)
    wait_until(page, f"view.zoom > {1.5 * fitted}")
    np.testing.assert_allclose(point_of(page, 10, 10), start, atol=1)
    target = point_of(page, 14, 12)
    drag_map(page, (10, 10), (14, 12))
    np.testing.assert_allclose(point_of(page, 10, 10), target, atol=1)
    expect_map(page, coloured(SMALL[5:15, 5:15], colours_of(SMALL)), top=5, left=5)
    page.keyboard.press("Shift+ArrowRight")
    np.testing.assert_allclose(point_of(page, 10, 11), target, atol=1)
    page.keyboard.press("0")
    assert pitch(page) == pytest.approx(fitted)

    page.evaluate(ADD_TOOLS)
    page.get_by_label("Test polygon").click()
    corners = [[5, 5], [5, 20], [20, 12]]
    for corner in [*corners, corners[0]]:
        click_map(page, *corner)
    assert last_drawn(page) == corners
    drag_map(page, *corners)
    assert last_drawn(page)[::2] == corners
    for key in ["Space", "ArrowRight", "Space", "ArrowUp", "Space", "Backspace", "Space", "Enter"]:
        page.keyboard.press(key)
    assert len(last_drawn(page)) == 3
    page.keyboard.press("0")

    page.get_by_label("Test rectangle").click()
    drag_map(page, (20, 30), (10, 8))
    assert last_drawn(page) == [[10, 8], [10, 30], [20, 30], [20, 8]]
    click_map(page, 9, 9)
    page.keyboard.press("Escape")
    assert stored(page, "tool") == "rectangle"
    page.keyboard.press("Escape")
    expect(page.locator("#hint")).to_be_hidden()
    assert page.evaluate("drawn") == []


def test_fingers_pinch_under_any_tool_and_tap_a_pixel(browser, address):
    with (
        browser.new_context(viewport=TABLET, has_touch=True, device_scale_factor=2) as tablet,
        strict_page(tablet) as page,
    ):
        page.goto(address)
        expect_map(page, coloured(SMALL, colours_of(SMALL)))
        page.evaluate(ADD_TOOLS)
        choose_by_tap(page, "Test polygon")
        fitted, (x, y) = pitch(page), point_of(page, 15, 20)
        touch(page, *([(x - reach, y), (x + reach, y)] for reach in (50, 75, 100)))
        assert pitch(page) == pytest.approx(2 * fitted, rel=0.02)
        np.testing.assert_allclose(point_of(page, 15, 20), (x, y), atol=2)
        assert page.evaluate("drawn") == []

        touch(page, *([(x + reach, y)] for reach in (-100, 0, 100)))  # as quick as a fling
        assert len(last_drawn(page)) == 3
        choose_by_tap(page, "Test point")
        page.touchscreen.tap(*point_of(page, 12, 18))
        assert last_drawn(page) == [[12, 18]]
        assert page.evaluate("drawn") == []


def test_the_saved_picture_holds_the_map_and_its_legend(page, address):
    page.goto(address)
    side = 2 * pitch(page)
    with page.expect_download() as saving:
        page.get_by_label("Save as PNG").click()
    assert saving.value.suggested_filename == "Section-7-Clusters.png"
    with Image.open(saving.value.path()) as file:
        picture = np.asarray(file.convert("RGB"))
    rows, columns = (np.int_(side * (np.arange(count) + 0.5)) for count in SMALL.shape)
    expected = coloured(SMALL, colours_of(SMALL))
    np.testing.assert_array_equal(picture[np.ix_(132 + rows, 40 + columns)], expected)
    swatches = picture[144 : 144 + 5 * 40 : 40, picture.shape[1] - 628]
    np.testing.assert_array_equal(swatches, coloured(np.arange(5), colours_of(SMALL)))
