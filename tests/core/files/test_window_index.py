from hypothesis import given
from hypothesis import strategies as st

from kayser.files.window_index import WindowIndex
from kayser.tile import Window

windows = st.builds(Window, *[st.integers(0, 200)] * 2, *[st.integers(1, 130)] * 2)


@given(st.lists(windows, max_size=30), windows)
def test_it_finds_what_a_look_at_every_window_finds(held, asked):
    index = WindowIndex()
    for number, window in enumerate(held):
        index.add(number, window)
    assert index.meeting(asked) == [n for n, window in enumerate(held) if window.overlaps(asked)]
