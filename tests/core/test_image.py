import numpy as np
import pytest

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError


def test_a_descending_axis_is_turned_with_its_values():
    cube = np.random.default_rng(0).random((3, 4, 5), np.float32)
    image = kayser.Image.from_array(cube, [50, 40, 30, 20, 10])
    assert image.wavenumber.tolist() == [10, 20, 30, 40, 50]
    np.testing.assert_array_equal(absorbance(image), cube[..., ::-1])


@pytest.mark.parametrize(
    ("shape", "axis", "message"),
    [
        ((2, 2, 3), [1, 2], "with 2 bands"),
        ((4, 3), [1, 2, 3], "rows × columns × bands"),
        ((0, 2, 3), [1, 2, 3], "got shape"),
        ((2, 2, 3), [1, 3, 2], "turns back"),
        ((2, 2, 3), [1, 1, 2], "repeats"),
        ((2, 2, 3), [1, np.nan, 2], "not finite"),
    ],
)
def test_a_wrong_array_is_refused(shape, axis, message):
    with pytest.raises(FormatError, match=message):
        kayser.Image.from_array(np.ones(shape), axis)


def test_a_background_of_another_shape_is_refused():
    with pytest.raises(FormatError, match="frames' shape"):
        kayser.Image.from_counts(np.ones((2, 3, 4)), [1, 2], background=np.ones((2, 4, 3)))


def test_a_large_image_is_cut_into_pieces_that_cover_it_once():
    image = kayser.Image.from_array(np.broadcast_to(np.float32(1), (1500, 700, 2)), [1, 2])
    covered = np.zeros((1500, 700), int)
    for piece in image.pieces:
        covered[piece.window.slices] += 1
    assert len(image.pieces) > 1
    assert (covered == 1).all()
