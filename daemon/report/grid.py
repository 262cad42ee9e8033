"""Where each place goes in a grid that is laid out as the map."""

from collections.abc import Sequence

from kayser.daemon.report.places import Place

Cell = tuple[int, int]


def cells_of(places: Sequence[Place]) -> dict[Cell, Place]:
    """What was not found goes in line with the cores that share its row and column on the sheet.

    Beyond the first core's row or column, that is at a negative number.
    """
    cells = {(p.core.row, p.core.column): p for p in places if p.core}
    pairs = [((p.entry.row, p.entry.column), cell) for cell, p in cells.items() if p.entry]

    def lines(turned: int) -> list[set[tuple[int, int]]]:
        """For each axis of the map, which of the sheet's lines is which of its own."""
        return [{(named[axis ^ turned], cell[axis]) for named, cell in pairs} for axis in (0, 1)]

    turned = min((0, 1), key=lambda turned: sum(map(len, lines(turned))))
    known = [dict(sorted(each)) for each in lines(turned)]
    for place in places:
        if place.entry and not place.core:
            named = place.entry.row, place.entry.column
            row, column = (_line(known[axis], named[axis ^ turned]) for axis in (0, 1))
            if row is not None and column is not None:
                cells.setdefault((row, column), place)
    return cells


def _line(known: dict[int, int], wanted: int) -> int | None:
    if wanted in known or len(known) < 2:  # one line does not tell which way they run
        return known.get(wanted)
    nearest = min(known, key=lambda line: abs(line - wanted))
    direction = 1 if known[max(known)] > known[min(known)] else -1
    return known[nearest] + direction * (wanted - nearest)
