import numpy as np
import pytest
from gauge_support import BARE_UM, KINDS, Rig
from hypothesis import given
from hypothesis import strategies as st

from kayser.analysis.gauges.focus import best_height, fit_plane, sharpness_of
from kayser.analysis.gauges.pixels import amide_heights
from kayser.simulators.slides import ColonTma

SLIDE = ColonTma()
HEIGHTS_UM = np.linspace(-60, 60, 7)


@pytest.mark.parametrize("kind", KINDS)
def test_the_focus_is_found_on_tissue_and_not_on_bare_substrate(kind):
    rig = Rig(kind, SLIDE, focus_um=13, focus_tilt_um_per_mm=(0, 0))

    def found(at_um):
        pictures = [amide_heights(rig.tile(at_um, height_um, steps=12)) for height_um in HEIGHTS_UM]
        return best_height(HEIGHTS_UM, [sharpness_of(picture) for picture in pictures])

    assert found(SLIDE.cores[0].centre_um) == pytest.approx(13, abs=4)
    assert found(BARE_UM) is None


@pytest.mark.parametrize("picture", [[[1.0]], np.full((4, 4), np.nan), np.zeros((16, 1))])
def test_a_picture_of_nothing_has_no_sharpness(picture):
    assert sharpness_of(picture) == 0


@pytest.mark.parametrize(
    "scores", [[1, 1, 1.01, 1, 1], [1, 2, 3, 4, 5], [1, 5, 1, 4.9, 1], [None, None, 2, None, 1]]
)
def test_no_height_without_one_clear_peak(scores):
    assert best_height(range(5), scores) is None


def test_heights_may_come_in_any_order():
    assert best_height([20, 0, 10, 30, 40], [3, 1, 2, 2, 1]) == pytest.approx(20)


@given(st.integers(0, 8), st.floats(-300, 300).filter(lambda miss_um: abs(miss_um) > 6))
def test_one_wild_point_is_left_out(wild, miss_um):
    places_um = np.indices((3, 3)).reshape(2, -1).T * 4000.0 + 10_000
    heights_um = 7 + places_um @ (0.002, -0.001) + miss_um * (np.arange(9) == wild)
    assert fit_plane(np.column_stack([places_um, heights_um])) == pytest.approx((7, 0.002, -0.001))


def test_of_four_corners_and_a_centre_the_wild_one_is_left_out():
    for wild in range(5):
        points = np.array([[0, 0, 0], [9000, 0, 9], [0, 7000, 0], [9000, 7000, 9], [4000, 3000, 4]])
        points[wild, 2] += 60
        assert fit_plane(points) == pytest.approx((0, 0.001, 0), abs=1e-9)


def test_a_plane_is_level_where_the_points_say_nothing():
    assert fit_plane([[500, 900, 4]]) == (4, 0, 0)
    assert fit_plane([[0, 50, 1], [1000, 50, 3]]) == pytest.approx((1, 0.002, 0))
    nearly_in_line = [[0, 0, 0], [3000, 40, 5], [6000, 0, 6]]
    assert fit_plane(nearly_in_line)[1:] == pytest.approx((0.001, 0), abs=1e-5)
