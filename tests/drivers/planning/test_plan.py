import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from kayser.drivers.planning.geometry import Circle, Mounting, Polygon, Rectangle
from kayser.drivers.planning.plan import lay_out
from kayser.errors import ConfigError

MOUNTINGS = st.builds(Mounting, st.floats(2, 20), st.floats(-179, 179), st.booleans())


def test_a_rectangle_of_whole_fields_takes_exactly_those_in_a_serpentine():
    layout = lay_out(
        Rectangle((100, 50), (100 + 3 * 2040, 50 + 2 * 2040)), Mounting(4.25), 480, 480
    )
    assert (layout.rows, layout.columns) == (960, 1440)
    assert [step.window.left // 480 for step in layout.steps] == [0, 1, 2, 2, 1, 0]
    assert layout.steps[3].route_um == [pytest.approx((100 + 2.5 * 2040, 50 + 1.5 * 2040))]


def test_a_point_raster_makes_a_tile_of_each_line_and_cuts_long_ones():
    steps = lay_out(Rectangle((0, 0), (2000, 20)), Mounting(10), 1, 1).steps
    assert [(s.window.top, s.window.left, s.window.columns) for s in steps] == [
        (0, 0, 128), (0, 128, 72), (1, 128, 72), (1, 0, 128)
    ]  # fmt: skip
    route = np.array([point for step in steps for point in step.route_um])
    np.testing.assert_allclose(np.linalg.norm(np.diff(route, axis=0), axis=1), 10)


def test_a_circle_takes_the_fields_that_it_touches_and_no_others():
    steps = lay_out(Circle((500, -200), 1000), Mounting(25), 1, 1).steps
    found = {(s.window.top, s.window.left + i) for s in steps for i in range(s.window.columns)}
    gap = np.maximum(np.abs(np.arange(40) - 19.5) - 0.5, 0)
    distance = np.hypot(gap[:, None], gap)
    assert set(map(tuple, np.argwhere(distance < 20))) <= found
    assert found <= set(map(tuple, np.argwhere(distance < 20.01)))


@given(
    mounting=MOUNTINGS, shape=st.sampled_from([(1, 1), (16, 1), (8, 12)]), seed=st.integers(0, 999)
)
def test_any_polygon_is_covered_by_fields_that_meet_edge_to_edge(mounting, shape, seed):
    generator = np.random.default_rng(seed)
    angles = np.sort(generator.uniform(0, 2 * np.pi, 9))
    vertices = generator.uniform(40, 300, (9, 1)) * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )
    layout = lay_out(Polygon(tuple(map(tuple, vertices))), mounting, *shape)

    to_pixels, covered, origins = (
        np.linalg.inv(mounting.matrix),
        np.zeros((layout.rows, layout.columns), int),
        [],
    )
    for step in layout.steps:
        covered[step.window.slices] += 1
        first_centre = step.window.left + shape[1] / 2, step.window.top + shape[0] / 2
        origins.append(to_pixels @ step.centres_um[0] - first_centre)
    assert covered.max() == 1
    assert np.ptp(origins, axis=0).max() < 1e-6

    points = generator.uniform(-300, 300, (3000, 2))
    column, row = (
        (points[Outline(vertices).contains_points(points)] @ to_pixels.T - origins[0]).astype(int).T
    )
    assert covered[row, column].all()


def test_the_notch_of_a_concave_polygon_is_skipped():
    u_shape = Polygon(((0, 0), (10, 0), (10, 20), (20, 20), (20, 0), (30, 0), (30, 30), (0, 30)))
    windows = [step.window for step in lay_out(u_shape, Mounting(10), 1, 1).steps]
    assert [(w.top, w.left, w.columns) for w in windows] == [
        (0, 0, 1),
        (0, 2, 1),
        (1, 2, 1),
        (1, 0, 1),
        (2, 0, 3),
    ]


@given(MOUNTINGS)
def test_a_mounting_is_recovered_from_its_matrix(mounting):
    np.testing.assert_allclose(
        Mounting.nearest_to(mounting.matrix).matrix, mounting.matrix, atol=1e-9
    )


@pytest.mark.parametrize(
    ("area", "message"),
    [
        (Rectangle((0, 0), (100, 0)), "empty"),
        (Polygon(((0, 0), (1, 1))), "three corners"),
        (Circle((0, float("nan")), 5), "finite"),
        (Circle((0, 0), 1e9), "limit"),
    ],
)
def test_an_impossible_area_is_refused(area, message):
    with pytest.raises(ConfigError, match=message):
        lay_out(area, Mounting(10), 1, 1)
