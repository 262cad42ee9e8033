from itertools import groupby, pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kayser.drivers.planning.covering import Canvas, cover
from kayser.drivers.planning.geometry import Mounting, Rectangle
from kayser.drivers.planning.plan import MAX_FIELDS_PER_TILE
from kayser.drivers.planning.routing import ordered
from kayser.errors import ConfigError

AREA = Rectangle((-500, 300), (1500, 1900))
MOUNTINGS = st.builds(Mounting, st.floats(8, 30), st.floats(-179, 179), st.booleans())
FIELDS = st.sampled_from([(1, 1), (16, 1), (3, 5), (8, 12), (32, 32), (90, 70), (300, 300)])


def array(rows, columns, pitch_um=1500, turn_deg=0):
    places = (np.arange(columns) + 1j * np.arange(rows)[:, None]).ravel() * pitch_um
    places *= np.exp(1j * np.radians(turn_deg))
    centres = np.column_stack([places.real, places.imag])
    return Rectangle(tuple(centres.min(0) - 750), tuple(centres.max(0) + 750)), centres


def covered(field, pixel_um, *shape, **options):
    area, centres = array(*shape, **options)
    return cover(Canvas.around(area, Mounting(pixel_um), field), centres, 540), centres


def fields(patches):
    return sum(len(patch.step.centres_um) for patch in patches)


def length_um(patches, start=(0, 0)):
    route = [start, *(point for patch in patches for point in patch.step.route_um)]
    return np.linalg.norm(np.diff(route, axis=0), axis=1).sum()


def visits(patches):
    return [core for core, _ in groupby(min(patch.cores) for patch in patches)]


@given(mounting=MOUNTINGS, field=FIELDS)
@settings(max_examples=30)
def test_a_canvas_has_room_for_a_field_centred_anywhere_in_its_area(mounting, field):
    canvas = Canvas.around(AREA, mounting, field)
    corners, size = canvas.to_pixels(AREA.outline_um()), (canvas.rows, canvas.columns)
    for spare in corners.min(axis=0), size - corners.max(axis=0):
        assert (spare >= np.floor_divide(field, 2) - 1e-3).all()
        assert (spare <= field).all()
    np.testing.assert_allclose(canvas.to_stage(corners), AREA.outline_um())
    origin, down, across = canvas.to_stage([(0, 0), (1, 0), (0, 1)])
    np.testing.assert_allclose(np.array([across, down]) - origin, mounting.matrix.T, atol=1e-9)


@given(
    mounting=MOUNTINGS,
    field=FIELDS,
    count=st.integers(1, 9),
    radius_um=st.floats(5, 700),
    seed=st.integers(0, 9999),
)
@settings(max_examples=60)
def test_tiles_hold_every_disc_never_overlap_and_are_no_more_than_one_grid_takes(
    mounting, field, count, radius_um, seed
):
    canvas = Canvas.around(AREA, mounting, field)
    centres_um = np.random.default_rng(seed).uniform((-900, 0), (1900, 2300), (count, 2))
    patches = cover(canvas, centres_um, radius_um)

    gaps = [
        np.maximum(np.abs(np.arange(size) + 0.5 - centres[:, None]) - 0.5, 0)
        for size, centres in zip(
            (canvas.rows, canvas.columns), canvas.to_pixels(centres_um).T, strict=True
        )
    ]
    discs = np.hypot(gaps[0][:, :, None], gaps[1][:, None]) * mounting.pixel_size_um < radius_um
    times = np.zeros(discs.shape[1:], int)
    for patch in patches:
        window, along = patch.step.window, len(patch.step.centres_um)
        assert min(window.top, window.left) >= 0
        assert times[window.slices].shape == window.shape
        assert window.shape == (field[0], along * field[1])
        assert along <= (MAX_FIELDS_PER_TILE if field[1] == 1 else 1)
        times[window.slices] += 1
        reached = discs[:, *window.slices].reshape(count, field[0], along, -1).any(axis=(1, 3))
        assert reached.any(axis=0).all()
        assert patch.cores == set(np.flatnonzero(reached.any(axis=1)))
        middles = [(field[0] / 2, (i + 0.5) * field[1]) for i in range(along)]
        found = canvas.to_pixels(patch.step.centres_um) - (window.top, window.left)
        assert np.abs(found - middles).max() < 1e-6
    assert times.max() <= 1
    assert times[discs.any(axis=0)].all()
    cells = discs.any(axis=0).reshape(canvas.rows // field[0], field[0], -1, field[1])
    assert fields(patches) <= cells.any(axis=(1, 3)).sum()
    again = cover(canvas, centres_um, radius_um)
    assert [p.step.window for p in again] == [p.step.window for p in patches]


@pytest.mark.parametrize(
    ("field", "pixel_um", "pitch_um", "each"), [(128, 5.5, 1500, 4), (480, 4.25, 2600, 1)]
)
def test_cores_with_room_each_get_a_block_centred_on_them(field, pixel_um, pitch_um, each):
    patches, centres = covered((field, field), pixel_um, 4, 5, pitch_um=pitch_um, turn_deg=7)
    assert len(patches) == 20 * each
    for core, centre in enumerate(centres):
        own = [patch.step.centres_um[0] for patch in patches if patch.cores == {core}]
        assert np.mean(own, axis=0) == pytest.approx(centre, abs=1.5 * pixel_um)


def test_a_field_wider_than_the_pitch_takes_fewer_fields_than_there_are_cores():
    assert len(covered((480, 480), 4.25, 10, 10)[0]) <= 64


def test_two_cores_that_collide_leave_the_others_centred():
    centres = [(0, 0), (1100, 0), (4321, 123), (7777, 3333)]
    canvas = Canvas.around(Rectangle((-600, -600), (9000, 4000)), Mounting(5.5), (128, 128))
    patches = cover(canvas, centres, 540)
    assert len(patches) == 8 + 4 + 4
    own = [patch.step.centres_um[0] for patch in patches if 2 in patch.cores]
    assert np.mean(own, axis=0) == pytest.approx(centres[2], abs=8)


def test_a_thousand_cores_take_a_million_points_and_hardly_more_than_their_area():
    patches, _ = covered((1, 1), 30, 25, 40, turn_deg=3)
    assert 1 < fields(patches) / (1000 * np.pi * 18**2) < 1.08


def test_no_cores_need_no_tiles_and_a_core_that_is_nowhere_is_refused():
    canvas = Canvas.around(AREA, Mounting(10), (8, 8))
    assert cover(canvas, [], 100) == cover(canvas, [(1e6, 0)], 100) == ordered([], (0, 0)) == []
    with pytest.raises(ConfigError, match="finite"):
        cover(canvas, [(np.nan, 0)], 100)


@pytest.mark.parametrize(("field", "pixel_um"), [((16, 1), 6.25), ((32, 32), 11), ((480, 480), 4)])
@pytest.mark.parametrize("seed", [None, -3])
def test_a_route_has_every_tile_once_and_finishes_the_first_cores_first(field, pixel_um, seed):
    patches, _ = covered(field, pixel_um, 3, 4, turn_deg=4)
    route = ordered(patches, (0, 0), [7, 2, 7, 99], seed)
    assert len(route) == len(patches)
    assert {(p.step.window, p.cores) for p in route} == {(p.step.window, p.cores) for p in patches}
    ranks = [0 if 7 in patch.cores else 1 if 2 in patch.cores else 2 for patch in route]
    assert ranks == sorted(ranks)


def test_a_line_goes_to_and_fro_over_one_core_at_a_time():
    route = ordered(covered((16, 1), 12.5, 2, 3)[0], (0, 0))
    assert sorted(visits(route)) == list(range(6))
    for before, after in pairwise(route):
        if before.cores == after.cores:
            assert before.step.backward != after.step.backward
            assert abs(before.step.window.top - after.step.window.top) == 16


@pytest.mark.parametrize(("turn_deg", "allowed"), [(0, 1.002), (20, 1.1)])
def test_the_route_over_a_grid_is_close_to_one_pitch_for_each_core(turn_deg, allowed):
    patches, _ = covered((128, 128), 10, 9, 12, pitch_um=2000, turn_deg=turn_deg)
    assert length_um(ordered(patches, (0, 0))) < allowed * 107 * 2000


@pytest.mark.parametrize("seed", range(4))
def test_the_route_over_scattered_cores_is_close_to_the_best_of_all(seed):
    centres = np.random.default_rng(seed).uniform(0, 20_000, (6, 2))
    canvas = Canvas.around(Rectangle((0, 0), (20_000, 20_000)), Mounting(10), (16, 16))
    patches = cover(canvas, centres, 50)
    assert length_um(ordered(patches, (0, 0))) < 1.15 * min(map(length_um, permutations(patches)))


def test_a_shuffle_depends_on_its_seed_alone():
    patches, _ = covered((128, 128), 5.5, 4, 4)
    one, same, other = (
        visits(ordered(given, start, shuffle_seed=seed))
        for given, start, seed in [
            (patches, (0, 0), 1),
            (patches[::-1], (9e3, 0), 1),
            (patches, (0, 0), 2),
        ]
    )
    assert one == same != other
    assert sorted(one) == list(range(16))
