"""Finding the tiles that meet a window, without looking at all the others."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from kayser.tile import Window

_CELL_PIXELS = 64  # a side


class WindowIndex:
    def __init__(self) -> None:
        self._cells: defaultdict[tuple[int, int], dict[int, Window]] = defaultdict(dict)

    def add(self, number: int, window: Window) -> None:
        for cell in _cells_of(window):
            self._cells[cell][number] = window

    def meeting(self, window: Window) -> list[int]:
        """In rising order."""
        near: dict[int, Window] = {}
        for cell in _cells_of(window):
            near |= self._cells.get(cell, {})
        return sorted(number for number, other in near.items() if other.overlaps(window))


def _cells_of(window: Window) -> Iterator[tuple[int, int]]:
    spans = (window.top, window.bottom), (window.left, window.right)
    rows, columns = (range(low // _CELL_PIXELS, -(-high // _CELL_PIXELS)) for low, high in spans)
    return product(rows, columns)
