"""Catching up by pages gives the map that hearing every update gives."""

import pytest
from bus_support import status
from hypothesis import given, settings
from hypothesis import strategies as st

from kayser.daemon.bus import held_maps
from kayser.daemon.bus.held_maps import HeldMaps
from kayser.protocol.live_map import apply_update
from kayser.protocol.messages import Classes, Layer, MapUpdate, SnapshotRequest, TileCodes
from kayser.protocol.overview import overview_of, widened
from kayser.tile import Window

numbers, pixel = st.integers(0, 2), st.binary(min_size=1, max_size=1)
layer = st.builds(Layer, st.just((0, 1)), st.just(""), pixel)
updates = st.builds(
    MapUpdate,
    run=st.sampled_from("aab"),
    reset=st.sampled_from([False] * 5 + [True]),
    status=st.sampled_from([None, status(), status(message="later")]),
    removed=st.lists(numbers, max_size=1).map(tuple),
    tiles=st.lists(st.builds(TileCodes, numbers, st.just(Window(0, 0, 1, 1)), pixel), max_size=2),
    lookups=st.dictionaries(numbers, pixel, max_size=2),
    layers=st.dictionaries(numbers, st.dictionaries(st.sampled_from("xy"), layer, min_size=1)),
)


def contents(maps):
    return [(run, m.status, m.tiles, m.lookups, m.layers) for run, m in maps.items()]


@settings(max_examples=150)
@given(st.lists(updates, max_size=5), st.lists(updates, max_size=5), st.lists(updates, max_size=6))
def test_a_subscriber_catches_up_while_the_maps_go_on_changing(monkeypatch, heard, missed, later):
    monkeypatch.setattr(held_maps, "PAGE_BYTES", 150)
    held, own, sequences = HeldMaps(), {}, iter(range(1, 99))
    for update in heard:
        apply_update(own, update)
    for update in heard + missed:
        held.apply(update, next(sequences))
    more, later = 0, list(later)
    while True:
        page, more = held.moment().page(SnapshotRequest(len(heard), more))
        for update in page:
            apply_update(own, update)
        if not more:
            break
        if later:
            held.apply(later.pop(), next(sequences))
    assert contents({run: own[run] for run in held.maps}) == contents(held.maps)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (13, 29), (40, 3)])
def test_an_overview_keeps_the_classes_and_fits_tiles_of_any_shape(monkeypatch, shape):
    monkeypatch.setattr("kayser.protocol.overview._BUDGET_BYTES", 40)
    content = bytes(n % 3 for n in range(shape[0] * shape[1]))
    update = MapUpdate(
        "run",
        status=status(rows=shape[0], columns=shape[1]),
        tiles=(TileCodes(1, Window(0, 0, *shape), content),),
        lookups={1: b"\0\1\2"},
        layers={1: dict.fromkeys(["classes", "confidence"], Layer((0, 1), "", content))},
        classes=Classes(("a", "b", "c"), ("", "", ""), [0] * 4, (), ()),
    )
    whole = apply_update({}, update)
    small = overview_of([whole])
    coarse = apply_update({}, *widened(small))
    assert len(small.maps[0].tiles[0].codes) <= 20
    assert (coarse.reduced(small.step) == whole.reduced(small.step)).all()
    assert (coarse.classes == coarse.labels).all()
    assert not coarse.layer_units
