import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path as Outline
from scipy import ndimage

from kayser.analysis.exports.outlines import polygons

HOLE_AT_A_CORNER = np.array([[1, 1, 0], [1, 0, 1], [1, 1, 1]], bool)


@settings(max_examples=150)
@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9)), fill=st.nothing()))
@example(HOLE_AT_A_CORNER)
@example(np.indices((5, 6)).sum(axis=0) % 2 == 0)
def test_each_patch_becomes_a_valid_polygon_of_exactly_its_pixels(mask):
    patches, count = ndimage.label(mask)
    centres = np.argwhere(np.ones_like(mask))[:, ::-1] + 0.5
    found = list(polygons(mask))
    assert len(found) == count
    for number, rings in enumerate(found, 1):
        outer, *holes = (Outline(ring).contains_points(centres) for ring in rings)
        np.testing.assert_array_equal(outer - np.sum(holes, axis=0), (patches == number).ravel())
        for index, ring in enumerate(rings):
            (x, y), steps = ring.T, np.diff(ring, axis=0)
            assert (ring[0] == ring[-1]).all()
            assert len(np.unique(ring, axis=0)) == len(ring) - 1
            assert (np.count_nonzero(steps, axis=1) == 1).all()
            assert np.sign(x[:-1] @ y[1:] - x[1:] @ y[:-1]) == (-1 if index else 1)
