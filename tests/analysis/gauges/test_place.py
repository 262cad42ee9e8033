from dataclasses import replace

import numpy as np
import pytest
from gauge_support import BARE_UM, KINDS, Rig
from scipy.ndimage import gaussian_filter

from kayser import Image
from kayser.analysis.gauges.place import ANOTHER, NO_TISSUE, TOO_PLAIN, same_place
from kayser.simulators.slides import ColonTma, TmaLayout

SLIDE = ColonTma(TmaLayout(stray_um=0, missing_fraction=0, torn_fraction=0))
AT_UM, NEXT_UM = (np.add(core.centre_um, (0, 350)) for core in SLIDE.cores[:2])


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_same_tissue_in_the_same_place_passes(kind):
    before, later = Rig(kind, SLIDE).tile(AT_UM), Rig(kind, SLIDE, seed=1)
    later.time_s += 7200
    pitch_um = later.geometry.pixel_size_um
    assert same_place(before, later.tile(AT_UM + 2, height_um=15)) == ""
    moved = same_place(before, later.tile(np.add(AT_UM, (4 * pitch_um, 0))))
    assert moved == f"The tissue has moved by {4 * pitch_um:.0f} µm."
    assert same_place(before, later.tile(NEXT_UM)) == ANOTHER
    assert same_place(before, Rig(kind, replace(SLIDE, seed=1)).tile(AT_UM)) == ANOTHER
    bare = later.tile(BARE_UM)
    assert (same_place(before, bare), same_place(bare, bare)) == (NO_TISSUE, TOO_PLAIN)


@pytest.mark.parametrize("rows", [1, 16, 60])
def test_on_the_real_section(section, rows):
    cube, axis = section[0][..., 100:560], section[1][100:560]
    generator = np.random.default_rng(0)

    def seen(values, top=2, left=0):
        part = values[top : top + rows, left : left + 80]
        return Image.from_array(part + generator.normal(0, 0.005, part.shape), axis)

    before = seen(cube)
    assert same_place(before, seen(gaussian_filter(cube, (1, 1, 0)) + 0.02, left=1)) == ""
    assert same_place(before, seen(cube, left=9)) == "The tissue has moved by 9 pixels."
    assert same_place(before, seen(cube[:, ::-1])) == ANOTHER
    # The same texture, as in another section of the block, but of another make-up.
    glycogen = 0.1 * np.exp(-(((axis - 1050) / 50) ** 2))
    assert same_place(before, seen(cube + glycogen)) == ANOTHER


def test_small_pixels_may_move_by_ten_micrometres(section):
    cube, axis = section[0][:60, :, 100:560:10], section[1][100:560:10]
    fine = cube.repeat(4, axis=0).repeat(4, axis=1)
    first, near, far = (
        Image.from_array(fine[:, left : left + 300], axis, pixel_size_um=1.5) for left in (0, 5, 12)
    )
    assert same_place(first, near) == ""
    assert same_place(first, far) == "The tissue has moved by 18 µm."


def test_what_cannot_be_told_does_not_pass():
    axis, even = [1658, 1786], np.tile([0.6, 0.1], (32, 32, 1))
    for cube in (even, even[:1, :1], even[:16, :1], even * np.nan):
        assert same_place(Image.from_array(cube, axis), Image.from_array(cube, axis)) == TOO_PLAIN
    assert same_place(Image.from_array(even, axis), Image.from_array(even[:8], axis))
