import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from viewer_maps import random_labels, update_of

from kayser.errors import KayserError
from kayser.protocol.layers import pack_layer
from kayser.protocol.live_map import apply_update
from kayser.protocol.messages import Layer, MapUpdate
from kayser.protocol.questions import Layers
from kayser.viewer import asked_layers
from kayser.viewer.asked_layers import AskedLayers
from kayser.viewer.squares import PENDING, SIDE, TOP, LayerSource, Painter, Square, round_limits

LABELS = random_labels(700, 530)
WHOLE = Square(1, 0, 0)


@given(
    st.tuples(st.integers(40, 800), st.integers(40, 800)),
    st.sampled_from([1, 2, 3, 4, 64]),
    st.integers(0, 3),
    st.integers(0, 3),
)
def test_a_square_is_that_part_of_the_thinned_map(tile_shape, step, row, column):
    update, expected = update_of(LABELS, tile_shape), LABELS.copy()
    expected[update.tiles[0].window.slices] = -2
    live = apply_update({}, replace(update, tiles=update.tiles[1:]))
    square = Painter(live).paint(Square(step, row, column), LayerSource("clusters"), {}, None)
    expected = expected[::step, ::step][row * SIDE :, column * SIDE :][:SIDE, :SIDE]
    np.testing.assert_array_equal(square.view(np.int8), expected)


def test_tiles_with_limits_of_their_own_share_one_scale():
    values = np.add.outer(np.arange(40.0), np.arange(60.0))
    update = update_of(np.zeros(values.shape, int), (20, 20))
    layers = {t.tile: {"a": pack_layer(values[t.window.slices], "ratio")} for t in update.tiles}
    painter = Painter(apply_update({}, replace(update, layers=layers)))
    low, high = painter.usual_limits(source := LayerSource("numbers", "a"), {})
    assert (low, high) == (5, 95)
    shown = low + painter.paint(WHOLE, source, {}, (low, high)) / TOP * (high - low)
    np.testing.assert_allclose(shown, values.clip(low, high), atol=0.7)


@given(st.floats(-1e6, 1e6, width=32), st.floats(-1e6, 1e6, width=32))
def test_round_limits_hold_the_values_closely(a, b):
    low, high = round_limits(*(ends := sorted([a, b])))
    span = ends[1] - ends[0]
    assert low < high
    assert low - 1e-9 * abs(low) <= ends[0] <= ends[1] <= high + 1e-9 * abs(high)
    assert not span or high - low <= 1.21 * span


def fetched(layers, live, source, first=()):
    # Not on this thread, where the browser's driver may have a loop running.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, layers.get(live, source, first)).result()


def test_an_asked_layer_fills_in_from_what_is_in_sight_and_renews_only_changed_tiles():
    asked, maps = [], {}
    live = apply_update(maps, update := update_of(np.array([[0, 1, 1, -1, 0, 0]]), (1, 2)))

    async def ask(question):
        asked.append(number := question.tiles[0])
        return Layers(tiles={number: Layer((0, 254), "", bytes([7, 9]), by_code=True)})

    def shown(first=()):
        layer = fetched(layers, live, source, first)
        return Painter(live).paint(WHOLE, source, layer.usable(live), None)[0].tolist()

    layers, source = AskedLayers(ask), LayerSource("reasons")
    assert shown(first=[1]) == [PENDING, PENDING, 7, 255, PENDING, PENDING]
    assert shown() != shown() == shown() == [9, 7, 7, 255, 9, 9]
    live = apply_update(maps, MapUpdate("run", tiles=(replace(update.tiles[2], codes=b"\0\1"),)))
    assert shown() == [9, 7, 7, 255, 7, 9]
    assert asked == [1, 0, 2, 2]
    assert fetched(layers, live, source).pixels(live) == {7: 3, 9: 2, 255: 1}
    for lookup in (b"\0\0", b"\0\xff"):  # only the second rejects other pixels
        live = apply_update(maps, MapUpdate("run", lookups={0: lookup}))
        shown()
    assert asked[4:] == [0]


def test_asked_layers_are_kept_within_a_bound_and_a_refusal_is_passed_on(monkeypatch):
    monkeypatch.setattr(asked_layers, "KEPT_BYTES", 300)
    live, asked = apply_update({}, update_of(random_labels(10, 10), (10, 10))), []

    async def ask(question):
        if question.tree == "old":
            raise KayserError("Out of date.")
        asked.append(question.tree)
        return Layers(tiles={0: Layer((0, 254), "", bytes(100))})

    layers = AskedLayers(ask)
    for tree in "abcadab":
        fetched(layers, live, LayerSource("leaves", tree=tree))
    assert asked == list("abcdb")
    with pytest.raises(KayserError, match="Out of date"):
        fetched(layers, live, LayerSource("leaves", tree="old"))
