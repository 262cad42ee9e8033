import numpy as np
import pytest

from kayser.analysis.arrays.matching import ORIENTATIONS, Orientation, match
from kayser.analysis.arrays.sheet import CoreSheet, SheetEntry
from kayser.analysis.cores.grid import fit_grid
from kayser.files.runs.journal import Doubt
from kayser.simulators.identity_trials import pattern_trial, surveyed_trial, tally

STATED, CONFIRMED = (Orientation("top-left", "across", confirmed) for confirmed in (False, True))
GAPPED, FULL = "..ooo ooooo oo.oo o.ooo", "ooooo ooooo ooooo ooooo"


def places(picture):
    lines = enumerate(picture.split())
    return [(r, c) for r, line in lines for c, mark in enumerate(line) if mark == "o"]


def sheet_of(picture, **rest):
    entries = tuple(
        SheetEntry(row=r, column=c, name=f"{'ABCDEFGH'[r]}{c + 1}", patient=f"secret{r}{c}")
        for r, c in places(picture)
    )
    lines = picture.split()
    return CoreSheet(rows=len(lines), columns=len(lines[0]), entries=entries, **rest)


def names(designed, seen, orientation=STATED, **options):
    """The names by place, or why they are withheld."""
    matched = match(sheet_of(designed), places(seen), orientation, **options)
    assert "secret" not in matched.withheld + matched.basis
    assert bool(matched.withheld) != bool(matched.entries)
    return matched.withheld or {place: entry.name for place, entry in matched.entries.items()}


@pytest.mark.parametrize(
    ("a1", "rows_run", "map_"),
    [
        ("top-left", "across", "A1 A2 A3/B1 B2 B3"),
        ("top-right", "across", "A3 A2 A1/B3 B2 B1"),
        ("bottom-left", "across", "B1 B2 B3/A1 A2 A3"),
        ("bottom-right", "across", "B3 B2 B1/A3 A2 A1"),
        ("top-left", "down", "A1 B1/A2 B2/A3 B3"),
        ("top-right", "down", "B1 A1/B2 A2/B3 A3"),
        ("bottom-left", "down", "A3 B3/A2 B2/A1 B1"),
        ("bottom-right", "down", "B3 A3/B2 A2/B1 A1"),
    ],
)
def test_an_orientation_means_what_it_says(a1, rows_run, map_):
    lines = enumerate(map_.split("/"))
    expected = {(r, c): name for r, line in lines for c, name in enumerate(line.split())}
    seen = "ooo ooo" if rows_run == "across" else "oo oo oo"
    assert names("ooo ooo", seen, Orientation(a1, rows_run, True)) == expected


def test_a_symmetric_pattern_needs_a_person_and_an_asymmetric_one_does_not():
    assert "nobody has confirmed A1" in names(FULL, GAPPED)
    assert names(FULL, GAPPED, CONFIRMED)[3, 4] == names(GAPPED, GAPPED)[3, 4] == "D5"
    assert "Nobody has stated" in names(GAPPED, GAPPED, Orientation())


def test_one_gap_decides_only_where_hardly_a_core_is_lost():
    designed = ".ooooooooo" + " oooooooooo" * 7
    assert names(designed, designed)[0, 1] == "A2"
    assert "do not rule out" in names(designed, designed.replace(" oooo", " oo.o", 4))


@pytest.mark.parametrize("other", ORIENTATIONS[1:], ids=str)
def test_a_contradiction_outweighs_a_confirmation(other):
    why = names(GAPPED, GAPPED, Orientation(other.a1, other.rows_run, True))
    assert "contradicts" in why
    assert "fits better with A1 at the top left and rows running across" in why


def test_a_lost_edge_row_is_placed_by_the_gaps_or_by_a_named_core():
    assert names(GAPPED, "ooooo oo.oo o.ooo", CONFIRMED)[0, 0] == "B1"
    assert "more than one position" in names(FULL, "ooooo ooooo ooooo", CONFIRMED)
    anchors = {(0, 1): sheet_of(FULL).entry_named("B2")}
    assert names(FULL, "ooooo ooooo ooooo", CONFIRMED, anchors=anchors)[2, 0] == "D1"
    assert "contradicts" in names(FULL, FULL, CONFIRMED, anchors=anchors)


def test_a_gap_between_sectors_does_not_shift_the_rows_beyond_it():
    assert names(FULL, "ooooo ooooo ..... ooooo ooooo", CONFIRMED)[3, 0] == "C1"
    # It would fit exactly as a lost row B; but it may be a gap, with A or D lost.
    assert "more than one position" in names(FULL, "ooooo ..... ooooo ooooo", CONFIRMED)


def test_a_phantom_is_nobodys_and_passes_only_if_nothing_else_fits():
    assert list(names(FULL, FULL + " o....", CONFIRMED)) == places(FULL)
    assert "contradicts" in names(".oooo ooooo ooooo ooooo", FULL, CONFIRMED)
    assert "more than one position" in names(FULL, "ooooo ooooo ooooo o....", CONFIRMED)
    unsure = sheet_of(".oooo ooooo ooooo ooooo", unsure=((0, 0),))
    assert len(match(unsure, places(FULL), CONFIRMED).entries) == 19


def test_a_sheet_of_mostly_absent_cores_is_not_trusted():
    assert "Only 8 of the sheet's 20" in names(FULL, "o.o.o .o... ...o. o.o.o", CONFIRMED)


def test_cores_given_by_name_need_no_orientation_but_must_not_contradict():
    assert names(GAPPED, "..... .o...", Orientation(), by_name=True) == {(1, 1): "B2"}
    assert "contradicts" in names(GAPPED, "ooo.. ooooo oo.oo ooo.o", by_name=True)
    assert "contradicts" in names(GAPPED, "o....", by_name=True)


def found(designed, rows_at, extra=()):
    """Through the real grid fit."""
    centres = [(y, x) for y in rows_at for x in range(5)] + list(extra)
    numbering = fit_grid(np.array(centres, float), 0.66)
    assert numbering.doubts
    seen = list(numbering.places.values())
    return match(sheet_of(designed), seen, CONFIRMED, doubts=numbering.doubts)


def test_an_uneven_gap_is_settled_only_if_every_row_is_seen():
    rows_at = [0, 1, 2, 3, 4.5, 5.5]
    for below, last in ((" ooooo ooooo", "F5"), (" ..... ooooo ooooo", "G5")):
        assert found(FULL + below, rows_at).entries[5, 4].name == last
    assert "more than one position" in found(FULL + " ooooo" * 3, rows_at).withheld


def test_a_lone_core_is_named_only_if_it_is_alone_on_the_sheet_too():
    assert found(FULL + " o....", range(4), [(4, 0)]).entries[4, 0].name == "E1"
    assert len(found(FULL, range(4), [(4, 0)]).entries) == 20
    doubts = [Doubt("It may be a mark.", "lone", axis=0, number=4)]
    assert "in doubt" in names(GAPPED + " ooooo", GAPPED + " o....", CONFIRMED, doubts=doubts)


def test_any_other_doubt_takes_a_person_even_with_a_perfect_fit():
    assert "lies between places" in found(FULL, range(4), [(1.5, 1.5)]).withheld
    assert names(GAPPED, GAPPED, CONFIRMED, doubts=[Doubt("New.")], overruled=True)[0, 2] == "A3"


def test_simulated_surveys_get_their_identities_and_misstated_ones_none():
    total = tally(map(surveyed_trial, range(40)))
    assert total.found >= 0.99 * total.cores
    assert total.right >= 0.95 * total.cores
    assert total.wrong == total.misstated == 0


def test_harsh_patterns_get_no_wrong_identity():
    total = tally(map(pattern_trial, range(100)))
    assert total.right > 0.5 * total.cores
    assert total.wrong == total.misstated == 0
