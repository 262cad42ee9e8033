import re

import numpy as np
import pytest
from inquiry_support import shown_map
from playwright.sync_api import expect
from support import before_sweeps, running, small_scan
from teaching_support import (
    AREAS,
    FULL_WIDTH,
    PLACES,
    annotated,
    box,
    on_photograph,
    photograph,
    qupath,
    section_file,
    trained_on,
)
from viewer_maps import MARKUP
from viewer_support import (
    change_store,
    click_map,
    coloured,
    drag_map,
    expect_map,
    settle,
    shown_colours,
    stored,
    viewing,
    wait_until,
)

from kayser import KayserError
from kayser.daemon.showing.gallery import showing

HOLD_COMMANDS = """() => {
    const [plainFetch, released] = [fetch, new Promise((go) => (window.releaseCommands = go))];
    window.fetch = async (path, options) => {
        if (path === "api/command") await released;
        return plainFetch(path, options);
    };
}"""


@pytest.fixture
def file(tmp_path, page):
    """A file, which the page shows with its Teach tab open."""
    file = section_file(tmp_path)
    with showing(file) as daemon, viewing(daemon) as url:
        page.goto(url)
        page.get_by_role("tab", name="Teach").click()
        wait_until(page, "state.teaching && !state.teachingTrouble && !state.coarse")
        yield file


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def type_name(page, label, name):
    page.get_by_label(label, exact=True).fill(name)
    page.keyboard.press("Enter")


def expect_saved(page, step):
    expect(page.locator(".taught-history")).to_contain_text(f"Saved: {step}")


def give_file(page, label, name, content):
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_naming_merging_drawing_and_undoing(page, file):
    live = shown_map(file)
    other = page.context.new_page()
    other.goto(page.url)
    change_store(page, layer={"name": "reasons"})  # whose colours are those of clusters too
    type_name(page, "Name of cluster 0", MARKUP)
    assert stored(page, "layer") == {"name": "clusters"}
    expect_saved(page, f"naming {MARKUP}")
    for cluster in (1, 2):
        page.get_by_label(f"Select cluster {cluster}").check()
    button(page, "Merge…").click()
    type_name(page, "Class", "stroma")
    expect_saved(page, "naming stroma")
    colours = [cluster.colour for cluster in live.legend]
    colours[1] = colours[2] = max(live.legend[1:3], key=lambda cluster: cluster.pixels).colour
    part = live.labels[16:26, 32:56]
    assert {1, 2} <= set(part.ravel())
    expect_map(page, coloured(part, colours), 16, 32)
    expect(other.locator("#legend")).to_contain_text(MARKUP)
    assert page.locator("img").count() == other.locator("img").count() == 0
    other.close()

    button(page, "Draw a region").click()
    drag_map(page, *box(10, 20, 20, 40))
    type_name(page, "Class", "tumour")
    expect_saved(page, "drawing a region of tumour")
    expected = np.select([live.labels == 0, np.isin(live.labels, (1, 2))], [MARKUP, "stroma"], "")
    drawn = trained_on(file)
    assert (drawn[11:20, 21:40] == "tumour").all()
    drawn[10:21, 20:41] = expected[10:21, 20:41]  # the outline runs through the border's centres
    np.testing.assert_array_equal(drawn, expected)

    button(page, "Undo").click()
    page.keyboard.press("Control+z")
    expect_saved(page, f"naming {MARKUP}")
    expect_map(page, coloured(part, [cluster.colour for cluster in live.legend]), 16, 32)
    button(page, "Redo").click()
    expect(page.get_by_label("Name of cluster 2")).to_have_value("stroma")
    np.testing.assert_array_equal(trained_on(file), expected)

    page.get_by_role("tab", name="Map").click()
    button(page, "Try another K").click()
    page.locator("#k").fill("9")
    expect(page.locator("#tree-remark")).not_to_contain_text("estimates")  # or the cut may change
    page.get_by_role("tab", name="Teach").click()
    type_name(page, "Name of cluster 8", "fine")
    expect_saved(page, "naming fine")
    assert (trained_on(file) == "fine").sum() == stored(page, "cut")["legend"][8]["pixels"]


def test_a_name_that_is_being_typed_outlasts_a_tile_and_goes_where_it_was_seen(tmp_path, page):
    name, named = page.get_by_label("Name of cluster 2"), np.zeros((32, 120), bool)

    def begin():
        expect(page.locator("#tiles")).to_have_text("1 of 3 tiles mapped")
        button(page, "Try another K").click()
        page.locator("#k").fill("3")
        page.get_by_role("tab", name="Teach").click()
        name.click()  # typing alone would not wait until it is shown
        page.keyboard.type("stro")
        wait_until(page, "state.naming")

    def finish():
        cut = stored(page, "cut")
        expect(page.locator("#tiles")).to_have_text("2 of 3 tiles mapped")
        settle(page)
        colour = coloured(0, [cut["legend"][2]["colour"]])
        named[:] = (shown_colours(page, range(32), range(120)) == colour).all(axis=2)
        page.keyboard.type("ma\n")
        expect_saved(page, "naming stroma")
        # Then the tree catches up.
        wait_until(page, f"state.cut.tree !== {cut['tree']!r}")

    with (
        small_scan(1, 3) as (engine, _),
        running(engine, tmp_path) as live,
        viewing(live.pipeline.hub.address.daemon) as url,
    ):
        page.goto(url)
        before_sweeps(engine, s2=begin, s3=finish)
        live.scan()
    assert named[:, :40].any()
    assert named[:, 40:].any()
    np.testing.assert_array_equal(trained_on(tmp_path) == "stroma", named)


def test_a_photograph_and_its_annotations(page, file):
    give_file(page, "Add a photograph…", "notes.png", b"not a picture")
    expect(page.get_by_role("alert").filter(has_text="The photograph is damaged")).to_be_visible()
    button(page, "Dismiss").click()
    give_file(page, "Add a photograph…", "he.png", photograph())
    expect(page.locator("#matching")).to_be_visible()
    give_file(page, "Add GeoJSON…", "he.geojson", qupath(**AREAS))
    expect(page.get_by_text("Not placed")).to_be_visible()
    with pytest.raises(KayserError, match="not registered"):
        trained_on(file)

    pane = page.get_by_label("Photograph", exact=True).bounding_box()
    scale = 0.96 * pane["height"] / 640
    page.evaluate(HOLD_COMMANDS)  # every landmark is clicked before the first has been saved
    for row, column in PLACES:
        x, y = on_photograph(row, column)
        page.mouse.click(
            pane["x"] + pane["width"] / 2 + scale * (x - 240),
            pane["y"] + pane["height"] / 2 + scale * (y - 320),
        )
        click_map(page, int(row), int(column))
    page.evaluate("releaseCommands()")
    expect(page.get_by_label("Landmarks", exact=True).locator("li")).to_have_count(len(PLACES))
    button(page, "Done").click()
    expect(page.get_by_text("Registered", exact=True)).to_be_visible()
    expect(page.locator("#teaching")).to_contain_text(re.compile(r"µm RMS.*mirrored, turned 90°"))
    type_name(page, "Width in QuPath", str(FULL_WIDTH))
    expect(page.get_by_text("Placed", exact=True)).to_be_visible()
    np.testing.assert_array_equal(trained_on(file), annotated())
