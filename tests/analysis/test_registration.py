import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from kayser.analysis.registration import displacement

SCENE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 180)), 2)


@given(columns=st.floats(-20, 20), rows=st.floats(-16, 16))
def test_a_shift_is_found_to_a_tenth_of_a_pixel_despite_dead_pixels(columns, rows):
    before, after = (ndimage.shift(SCENE, by)[48:112, 50:130].copy() for by in (0, (rows, columns)))
    before[::9, ::7] = after[::9, ::7] = np.nan
    found, correlation = displacement(before, after)
    np.testing.assert_allclose(found, [columns, rows], atol=0.1)
    assert correlation > 0.95


def test_unrelated_or_blank_pictures_do_not_correlate():
    first, second = np.random.default_rng(0).normal(size=(2, 64, 64))
    assert displacement(first, second)[1] < 0.2
    assert displacement(0 * first, np.nan * second)[1] == 0
