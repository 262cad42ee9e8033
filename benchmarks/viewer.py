"""The viewer on a slide of QCL fields: its questions, and its page in headless Chromium."""

import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import kayser
from benchmarks.fields import QCL
from benchmarks.harness import Harness, median_s, verdict
from kayser.daemon import live_run
from kayser.daemon.showing.gallery import showing
from kayser.protocol.live_map import LiveMap
from kayser.protocol.questions import MAX_TILES_ASKED, AskLayer, AskPixel, AskRegion, AskTree, Tree
from kayser.simulators.slides import BowelWall
from kayser.viewer.launch import viewer_process

_FIELD = 480
_AXIS = np.arange(950.0, 1801.0, 10.0)  # a fifth of the instrument's bands: 4 GB for 100 fields
_BLANK_COUNTS, _NOISE_COUNTS = 12_000, 30
_PATIENCE_S = 300

# The handler of the slider, and then the frame that it asks for, in which the map is painted.
_CHANGE_K = """async (k) => {
  const frame = () => new Promise(requestAnimationFrame);
  await frame(), await frame();
  const slider = document.getElementById("k"), started = performance.now();
  let painting;
  requestAnimationFrame(() => (painting = performance.now()));
  slider.value = k;
  slider.dispatchEvent(new Event("input"));
  const cutting = performance.now() - started;
  await frame();
  return cutting + performance.now() - painting;
}"""
_WATCH_FRAMES = """() => {
  const note = (at) => (window.frames_ms.push(at), requestAnimationFrame(note));
  window.frames_ms = [];
  requestAnimationFrame(note);
}"""
_SETTLED = "#map[aria-busy=false]"


def slide(harness: Harness, side: int = 10) -> None:
    run = harness.scratch / "slide"
    print(f"\nA slide of {side**2} fields, {(side * _FIELD) ** 2:,} pixels of {_AXIS.size} bands")
    _scan(run, side)
    started_s = time.perf_counter()
    with showing(run) as daemon, kayser.Client(daemon, timeout_s=_PATIENCE_S) as client:
        live = next(live for live in client.subscribe() if live.final)
        print(f"  stored run at a subscriber after {time.perf_counter() - started_s:.2f} s")
        _question(client, live)
        with viewer_process(daemon) as address, _page() as page:
            _browse(page, address())


def _scan(run: Path, side: int) -> None:
    field_um, generator = _FIELD * QCL.pixel_size_um, np.random.default_rng(0)
    section, shape = BowelWall(side * field_um, side * field_um), (_AXIS.size, _FIELD, _FIELD)
    within_um = QCL.pixel_size_um * (np.arange(_FIELD) + 0.5)
    noise = _NOISE_COUNTS * generator.standard_normal(shape, np.float32)
    with (
        live_run(run, *[side * _FIELD] * 2, _AXIS, pixel_size_um=QCL.pixel_size_um) as scan,
        kayser.Client(timeout_s=_PATIENCE_S) as client,
    ):
        scan.push_background(np.full(shape, _BLANK_COUNTS, np.uint16))
        for down, across in np.ndindex(side, side):
            planes = section.absorbance(
                across * field_um + within_um, down * field_um + within_um, _AXIS
            )
            counts = _BLANK_COUNTS * 10 ** -np.stack(list(planes))
            counts += np.roll(noise, generator.integers(noise.size))
            scan.push(counts.clip(1).astype(np.uint16), top=down * _FIELD, left=across * _FIELD)
        live = next(live for live in client.subscribe() if len(live.lookups) == side**2)
        print("  during the scan:")
        _question(client, live)
    print("  after the final pass:")


def _question(client: kayser.Client, live: LiveMap) -> None:
    run, rows = live.run, live.status.rows

    def timed(what: str, question: Any) -> Any:
        started_s = time.perf_counter()
        reply = client.ask(question)
        print(f"    {what}: {time.perf_counter() - started_s:.2f} s", flush=True)
        return reply

    pixel = AskPixel(run=run, row=rows // 2, column=rows // 3)
    timed("the first pixel, with the process's start", pixel)
    print(f"    a later pixel: {1e3 * median_s(lambda: client.ask(pixel)):.0f} ms")
    timed("a region of half the slide", AskRegion(run=run, polygon=[(0, 0), (rows, 0), (0, rows)]))
    tree: Tree = timed("the first tree", AskTree(run=run))
    missing, started_s = list(live.tiles), time.perf_counter()
    while missing:
        tiles = missing[:MAX_TILES_ASKED]
        made = client.ask(AskLayer(run=run, kind="leaves", tiles=tiles, tree=tree.version)).tiles
        missing = [tile for tile in missing if tile not in made]
    print(f"    then every field's leaves, once: {time.perf_counter() - started_s:.2f} s")


@contextmanager
def _page() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(1e3 * _PATIENCE_S)
        yield page


def _browse(page: Any, url: str) -> None:
    sizes: list[int] = []
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    network.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
    started_s = time.perf_counter()
    page.goto(url)
    page.wait_for_selector(_SETTLED)
    megabytes = sum(sizes) / 1e6
    print(
        f"  the page and its first whole picture: {time.perf_counter() - started_s:.2f} s, "
        f"{megabytes:.2f} MB (target 2 MB, {verdict(megabytes < 2)})"
    )
    _pan(page)

    page.keyboard.press("0")
    page.get_by_role("button", name="Try another K").click()
    page.wait_for_selector("#k", state="visible")
    page.evaluate(_CHANGE_K, 3)
    page.wait_for_selector(_SETTLED)
    before = page.locator("#map").screenshot()
    times_ms = [page.evaluate(_CHANGE_K, k) for k in range(4, 25)]
    assert page.locator("#map").screenshot() != before
    print(
        f"  a change of K, to cut the tree and paint the slide: median "
        f"{statistics.median(times_ms):.0f} ms, longest {max(times_ms):.0f} ms "
        f"(target 100 ms, {verdict(max(times_ms) < 100)})"
    )


def _pan(page: Any) -> None:
    """Zoomed in, so that new squares keep coming."""
    page.focus("#overlay")
    for _ in range(4):
        page.keyboard.press("+")
    page.wait_for_selector(_SETTLED)
    page.evaluate(_WATCH_FRAMES)
    for start, end in [((800, 600), (200, 200))] * 2 + [((200, 300), (800, 500))] * 4:
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=40)
        page.mouse.up()
    gaps_ms = np.diff(page.evaluate("frames_ms"))
    print(
        f"  from frame to frame while panning, with no GPU: median {np.median(gaps_ms):.0f} ms, "
        f"95th percentile {np.percentile(gaps_ms, 95):.0f} ms, longest {gaps_ms.max():.0f} ms"
    )
