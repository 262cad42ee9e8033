import numpy as np
import pytest
from support import AXIS, fsm_bytes, write_files
from vendor_files import sp_bytes

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError

PERCENT = np.random.default_rng(0).uniform(1, 100, (3, 5, AXIS.size)).astype(np.float32)


def test_the_real_section(data, section):
    cube, axis = section
    assert cube.shape == (86, 93, 1641)
    assert (axis[0], axis[-1]) == (720, 4000)
    known = cube[40, 40, axis == 1656][0], cube[82, 40, axis == 1462][0]
    np.testing.assert_allclose(known, -np.log10([0.3462084, 0.16369022]), atol=3e-7)
    assert np.isnan(cube).sum() == 1  # its one negative transmittance
    assert kayser.open(data / "tissue").pixel_size_um == pytest.approx((6.25, 6.25))


def test_rows_columns_and_pitch_keep_their_sides(tmp_path):
    image = kayser.open(write_files(tmp_path, {"a.FSM": fsm_bytes(PERCENT, AXIS)}) / "a.FSM")
    assert image.pixel_size_um == (5, 4)
    np.testing.assert_allclose(absorbance(image), -np.log10(PERCENT / 100), atol=1e-6)


def test_a_file_in_absorbance_is_left_alone(tmp_path):
    image = kayser.open(write_files(tmp_path, {"a.fsm": fsm_bytes(PERCENT / 50, AXIS, "A")}))
    np.testing.assert_array_equal(absorbance(image), PERCENT / 50)


@pytest.mark.parametrize("written", [0, 30, 100, 300, 9000])
@pytest.mark.parametrize("sized", [False, True])
def test_an_unfinished_file_is_refused(tmp_path, written, sized):
    whole = fsm_bytes(PERCENT, AXIS)
    write_files(tmp_path, {"a.fsm": whole[:written].ljust(len(whole) * sized, b"\0")})
    with pytest.raises(FormatError, match=r"a\.fsm"):
        kayser.open(tmp_path / "a.fsm")


@pytest.mark.parametrize(("unit", "signal"), [("A", "absorbance"), ("%T", "percent")])
def test_a_spectrum_goes_by_its_own_unit(tmp_path, unit, signal):
    image = kayser.open(write_files(tmp_path, {"a.sp": sp_bytes(PERCENT[0, 0], AXIS, unit)}))
    assert (image.shape, image.region.signal) == ((1, 1, AXIS.size), signal)
    np.testing.assert_array_equal(image.wavenumber, AXIS)
    np.testing.assert_array_equal(image.pieces[0].load(slice(None)).values[:, 0], PERCENT[0, 0])


def test_a_hole_in_the_middle_is_not_read_as_spectra(tmp_path):
    content = bytearray(fsm_bytes(PERCENT, AXIS))
    content[5000:9000] = bytes(4000)
    with pytest.raises(FormatError, match="unfinished or damaged"):
        absorbance(kayser.open(write_files(tmp_path, {"a.fsm": content})))
