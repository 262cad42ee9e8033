import numpy as np
import pytest

from kayser.analysis.cores.grid import fit_grid
from kayser.errors import ConfigError


def full(rows, columns):
    return np.indices((rows, columns)).reshape(2, -1).T


def turned(points, rows_deg, columns_deg=None):
    of_rows, of_columns = np.radians([rows_deg, rows_deg if columns_deg is None else columns_deg])
    return points @ [[np.cos(of_columns), -np.sin(of_columns)], [np.sin(of_rows), np.cos(of_rows)]]


def as_places(places):
    return dict(enumerate(map(tuple, places.tolist())))


def strayed_array(seed, sizes, warp):
    """Places and their positions, 30 % missing and the rest up to a fifth of a pitch astray."""
    generator = np.random.default_rng(seed)
    shape = generator.integers(*sizes, 2)
    places = full(*shape)[generator.random(shape.prod()) > 0.3]
    unit = (places - (shape - 1) / 2) / max(*shape / 2, 4)
    at = places + np.column_stack([unit**2, unit.prod(1)]) @ generator.uniform(-warp, warp, (3, 2))
    at += generator.uniform(-0.2, 0.2, at.shape)
    at *= generator.permutation([1, generator.uniform(1, 1.5)])
    turn = generator.uniform(-30, 30)
    return places, turned(at, turn, turn + generator.uniform(-7, 7))


@pytest.mark.parametrize(
    ("sizes", "warp", "seeds", "least_sure"),
    [((1, 5), 0.25, 200, 15), ((4, 10), 0.25, 60, 45), ((12, 25), 0.7, 8, 4)],
)
def test_a_numbering_without_doubts_is_right(sizes, warp, seeds, least_sure):
    sure = 0
    for seed in range(seeds):
        places, centres = strayed_array(seed, sizes, warp)
        found = fit_grid(centres, 0.62)
        if found and not found.doubts:
            sure += 1
            assert len({tuple(places[i] - place) for i, place in found.places.items()}) == 1, seed
    assert sure >= least_sure


@pytest.mark.parametrize("seed", [1237, 5082, 5387, 5770, 8073, 10975])
def test_the_warp_does_not_bend_to_take_a_corner_core_into_the_wrong_row(seed):
    places, centres = strayed_array(seed, (4, 10), 0.25)
    assert fit_grid(centres, 0.62).places.items() <= as_places(places).items()


def test_stage_positions_in_any_order_and_unit():
    places = np.random.default_rng(0).permutation(full(5, 7))[:28]
    found = fit_grid(turned(places * [1500, 1250], -20, -15) + np.array([-40_000, 9_000]))
    assert (found.places, found.doubts) == (as_places(places), ())
    assert list(found.places.values()) == sorted(found.places.values())
    assert found.grid.pitches == pytest.approx((1500, 1250), rel=0.01)


def test_empty_inner_rows_keep_their_numbers_and_their_places():
    places = np.array([at for at in full(9, 6) if at[0] not in (2, 5, 6)])
    found = fit_grid(turned(places, 17))
    assert (found.places, found.rows, found.columns, found.doubts) == (as_places(places), 9, 6, ())
    for place in [(2, 3), (6, 0), (-1, 6)]:
        assert found.grid(*place) == pytest.approx(turned(np.array(place), 17), abs=0.03)


@pytest.mark.parametrize(("extra", "doubted"), [(0.25, False), (0.5, True), (0.65, True)])
def test_a_wide_gap_between_sectors_is_doubted(extra, doubted):
    places = full(5, 8)
    found = fit_grid(turned(places + [0, extra] * (places // 4), 10))
    assert found.places == as_places(places)
    assert ["gap after column 4" in doubt.text for doubt in found.doubts] == [True] * doubted


@pytest.mark.parametrize(
    ("intruder", "lost", "doubt"),
    [((2, 2.5), [], "between places"), ((2.1, 3.1), [(2, 3)], "2 cores claim r3c4")],
)
def test_doubtful_cores_are_left_out(intruder, lost, doubt):
    places = full(5, 6)
    found = fit_grid([*places, intruder])
    assert found.places == {i: at for i, at in as_places(places).items() if at not in lost}
    assert [doubt in each.text for each in found.doubts] == [True]


@pytest.mark.parametrize(
    ("centres", "doubt"),
    [
        (turned(full(5, 5), 43), "rows may be taken for columns"),
        ([*full(4, 6), (-1, 0)], "only core in row 1 may be an orientation mark"),
        (full(2, 6) * [2, 1], "room for empty rows"),
        (turned(np.array([(0, 0), (1, 1)]), -25), "too few"),
    ],
)
def test_ambiguous_grids_are_doubted(centres, doubt):
    assert doubt in " ".join(each.text for each in fit_grid(centres, 0.7).doubts)


@pytest.mark.parametrize(
    "centres", [[], [(1, 2)], [(1, 2), (1, 2)], np.random.default_rng(0).random((60, 2))]
)
def test_what_is_no_grid(centres):
    assert fit_grid(centres) is None


@pytest.mark.parametrize("centres", [[(0, 0), (1, np.nan)], [(0, 0, 0), (1, 1, 1)]])
def test_positions_must_be_pairs_of_numbers(centres):
    with pytest.raises(ConfigError, match="two finite numbers"):
        fit_grid(centres)
