import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kayser.protocol.layers import pack_classes
from kayser.protocol.live_map import apply_update
from kayser.protocol.messages import Classes, MapUpdate, State, Status, TileCodes
from kayser.tile import Window

STATUS = Status(
    name="a", state=State.SCANNING, rows=7, columns=11, pixel_size_um=None, tiles_planned=None,
    tiles_stored=0, tiles_mapped=0, failed=(), message="", notes=(),
)  # fmt: skip


def test_updates_build_a_map_and_leave_earlier_ones_unchanged():
    maps, tile = {}, TileCodes(1, Window(1, 2, 1, 3), bytes([0, 1, 255]))
    first = apply_update(
        maps, MapUpdate("r", status=STATUS, tiles=(tile,), lookups={1: b"\x04\x02"})
    )
    second = apply_update(maps, MapUpdate("r", lookups={1: b"\xff\x00"}))
    third = apply_update(maps, MapUpdate("r", removed=(1,)))
    assert first.labels[1, 1:6].tolist() == [-2, 4, 2, -1, -2]
    assert second.labels[1, 1:6].tolist() == [-2, -1, 0, -1, -2]
    assert (third.labels == -2).all()
    assert apply_update(maps, MapUpdate("r", reset=True)) is None
    assert not maps


@given(step=st.integers(1, 12), top=st.integers(0, 3), left=st.integers(0, 5))
def test_a_reduced_map_is_a_stride_of_the_whole(step, top, left):
    tile = TileCodes(1, Window(top, left, 4, 6), bytes(range(24)))
    live = apply_update(
        {}, MapUpdate("r", status=STATUS, tiles=(tile,), lookups={1: bytes(range(24))})
    )
    np.testing.assert_array_equal(live.reduced(step), live.labels[::step, ::step])
    assert live.classes is None


@given(step=st.integers(1, 12), count=st.integers(2, 64))
def test_classes_survive_packing_later_updates_and_a_snapshot(step, count):
    window, maps, expected = Window(2, 3, 4, 6), {}, np.full((7, 11), -2)
    classes = np.random.default_rng(count).choice([-3, -1, 0, count - 1], window.shape)
    expected[window.slices] = classes
    summary = Classes(("a",) * count, ("#000000",) * count, [0] * (count + 1), (), ())
    tile, layers = TileCodes(1, window, bytes(24)), {1: {"classes": pack_classes(classes, count)}}
    apply_update(maps, MapUpdate("r", status=STATUS, classes=summary))
    live = apply_update(maps, MapUpdate("r", tiles=(tile,), layers=layers))
    for each in (live, apply_update({}, live.as_update())):
        assert each.class_summary == summary
        assert not each.layer_units
        np.testing.assert_array_equal(each.reduced_classes(step), expected[::step, ::step])
