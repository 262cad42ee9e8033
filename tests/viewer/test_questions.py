"""Spectra, bands and another K, from the page down to the stored tiles."""

import csv
from pathlib import Path

import numpy as np
from playwright.sync_api import expect
from scipy.cluster.hierarchy import cut_tree
from support import before_sweeps, running, small_scan, stored_labels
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

import kayser
from kayser.analysis import Preprocessor, absorbance
from kayser.protocol.questions import AskLayer, AskTree


def saved_spectra(page):
    expect(page.locator("#spectra")).to_have_attribute("aria-busy", "false")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save the spectra as CSV").click()
    headings, *rows = csv.reader(Path(saving.value.path()).read_text("utf-8-sig").splitlines())
    columns = np.array([[float(cell or "nan") for cell in row] for row in rows]).T
    return {name: column[~np.isnan(column)] for name, column in zip(headings, columns, strict=True)}


def test_spectra_and_bands_are_those_of_the_stored_tiles(tmp_path, page):
    during, other = {}, page.context.new_page()

    def look():
        expect(page.locator("#tiles")).to_have_text("1 of 2 tiles mapped")
        click_map(page, 12, 30)
        during.update(saved_spectra(page))
        expect(page.locator("#spectra .badge")).to_be_visible()
        click_map(other, 12, 60)
        expect(other.locator("#spectra-remark")).to_contain_text("shows nothing")

    with (
        small_scan(1, 2) as (engine, _),
        running(engine, tmp_path) as live,
        viewing(live.pipeline.hub.address.daemon) as url,
    ):
        page.goto(url)
        other.goto(url)
        before_sweeps(engine, s2=look)
        live.scan()
        expect(other.locator("#spectra .u-over")).to_have_count(2)  # now there is something
        other.close()
        image, labels = kayser.open(tmp_path), stored_labels(live.run.results_path)
        cube, axis = absorbance(image), image.wavenumber
        np.testing.assert_allclose(during["absorbance: row 12 column 30"], cube[12, 30], atol=1e-5)
        assert "provisionally corrected: row 12 column 30" in during

        expect(page.locator("#spectra .badge")).to_be_hidden()  # it asks again by itself
        table = saved_spectra(page)
        np.testing.assert_allclose(table["wavenumber (cm-1)"], axis)
        corrected = Preprocessor(axis).fit_transform(cube[12, 30:31]).ravel()
        np.testing.assert_allclose(table["corrected: row 12 column 30"], corrected, atol=1e-4)

        click_map(page, *np.argwhere(labels == -1)[0].tolist())
        expect(page.locator("#spectra-remark")).to_contain_text("No tissue")

        page.get_by_role("button", name="Mean spectra").click()
        means = saved_spectra(page)
        for cluster in (0, 7):
            expected = cube[labels == cluster].mean(axis=0)
            np.testing.assert_allclose(means[f"absorbance: Cluster {cluster}"], expected, atol=1e-4)

        page.get_by_role("button", name="Spectra of a region").click()
        drag_map(page, (9.5, 29.5), (9.5, 49.5), (15.5, 49.5), (15.5, 29.5), (10, 29.5))
        mean = saved_spectra(page)["absorbance: mean of 120 pixels"]
        np.testing.assert_allclose(mean, cube[10:16, 30:50].mean(axis=(0, 1)), atol=1e-4)

        plot = page.locator("#spectra .u-over").first.bounding_box()
        page.mouse.move(plot["x"] + 0.1 * plot["width"], plot["y"] + 20)
        page.mouse.down()
        page.mouse.move(plot["x"] + 0.2 * plot["width"], plot["y"] + 20)
        page.mouse.up()
        low, high = stored(page, "layer")["band_cm1"]
        np.testing.assert_allclose([high, low], axis[-1] - np.ptp(axis) * np.r_[0.1, 0.2], atol=8)
        settle(page)
        band = cube[..., (axis >= low) & (axis <= high)].mean(axis=2)
        green = shown_colours(page, range(32), range(80))[..., 1]  # it rises along the ramp
        assert np.corrcoef(band.ravel(), green.ravel())[0, 1] > 0.98

        page.get_by_label("Divide by from").fill("1549")
        page.keyboard.press("Enter")
        assert stored(page, "layer")["over_cm1"] == [axis[np.abs(axis - 1549).argmin()]] * 2
        page.get_by_role("button", name="Clear band").click()
        assert stored(page, "layer") == {"name": "clusters"}


def test_another_k_recolours_this_page_alone_as_scipy_cuts_the_tree(tmp_path, page):
    def expect_cut(count):
        expect(page.locator("#legend li button")).to_have_count(count)
        with kayser.Client(daemon) as client:
            (shown,) = client.maps()
            tree = client.ask(AskTree(run=shown.run))
            leaves = np.full(shown.labels.shape, 255, np.uint8)
            for number, tile in shown.tiles.items():
                asked = AskLayer(run=shown.run, kind="leaves", tiles=[number], tree=tree.version)
                values = client.ask(asked).tiles[number].values
                tile.window.place(leaves, np.frombuffer(values, np.uint8))
        sizes, linkage = [1] * len(tree.pixels), []
        for order, (a, b, _) in enumerate(tree.merges):
            sizes.append(sizes[a] + sizes[b])
            linkage.append([a, b, order, sizes[-1]])
        theirs = cut_tree(np.array(linkage, float), count).ravel()
        wait_until(page, f"state.cut?.tree === {tree.version!r}")
        cut = page.evaluate("({ labels: state.cut.labels, legend: state.cut.legend })")
        assert len(set(zip(theirs, cut["labels"], strict=True))) == len(set(cut["labels"])) == count
        labels = np.where(leaves < 255, np.take(cut["labels"], leaves, mode="clip"), shown.labels)
        colours = [cluster["colour"] for cluster in cut["legend"]]
        assert len(set(colours)) == count
        picture = coloured(labels, colours)[:, : 40 * len(shown.tiles)]
        expect_map(page, picture)
        return picture

    def in_mid_scan():
        expect(page.locator("#tiles")).to_have_text("1 of 2 tiles mapped")
        page.get_by_role("button", name="Try another K").click()
        page.locator("#k").fill("3")
        expect_cut(3)

    with small_scan(1, 2) as (engine, _), running(engine, tmp_path) as live:
        daemon = live.pipeline.hub.address.daemon
        with viewing(daemon) as url, page.context.new_page() as other:
            page.goto(url)
            other.goto(url)
            before_sweeps(engine, s2=in_mid_scan)
            live.scan()
            expect(page.locator("#state")).to_have_text("Final")
            expect(page.locator("#tree-remark")).not_to_contain_text("Provisional")
            expect_cut(3)

            page.locator("#k").fill("12")
            before = expect_cut(12)
            fetched = []
            page.on(
                "request", lambda request: "api/squares" in request.url and fetched.append(request)
            )
            page.locator("#k").fill("13")
            changed = (expect_cut(13) != before).any(axis=2)
            assert len(np.unique(before[changed], axis=0)) == 1  # the others keep their colours
            assert not fetched

            expect(other.locator("#state")).to_have_text("Final")
            colours = [cluster["colour"] for cluster in stored(other, "legend")]
            own = coloured(stored_labels(live.run.results_path), colours)
            expect_map(other, own)

            page.locator("#k").fill(str(len(colours)))  # a choice, though it is the run's own K
            expect_map(page, own)
            change_store(page, legend=stored(page, "legend")[:-1])
            expect_cut(len(colours))
            change_store(page, layer={"name": "membership-0"})
            assert stored(page, "cut") is None
            page.locator("#k").fill("3")
            change_store(page, legend=stored(other, "legend"))
            page.get_by_role("button", name="Try another K").click()
            expect_map(page, own)
