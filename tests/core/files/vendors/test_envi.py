import numpy as np
import pytest
import spectral
from hypothesis import given
from hypothesis import strategies as st
from support import AXIS, envi_files, simulated_section, write_files

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError

CUBE = np.random.default_rng(0).random((3, 5, 4), np.float32)
BANDS = np.array([1000.0, 1010.5, 1020.0, 1040.0])


def opened(folder, files, **options):
    return kayser.open(write_files(folder, files) / list(files)[-1], **options)


def test_the_title_of_the_axis_may_give_its_unit(tmp_path):
    files = envi_files(CUBE, 1e7 / (3 * BANDS), z_plot_titles="{Wavelength (nm), Absorbance}")
    np.testing.assert_allclose(opened(tmp_path, files).wavenumber, 3 * BANDS)


def test_the_real_export(data):
    image = kayser.open(data / "envi/CA small UF.hdr")
    cube = absorbance(image)
    assert (image.shape, image.pixel_size_um) == ((13, 16, 427), (25, 25))
    assert (cube[0, 0, 0], cube[1, 2, 3]) == (np.float32(-0.8599975), np.float32(-0.6892709))


@given(
    shape=st.tuples(*[st.integers(1, 6)] * 3),
    interleave=st.sampled_from(["bsq", "bil", "bip"]),
    dtype=st.sampled_from(["<f4", ">f4", "<f8", ">i2", "<u2"]),
    descending=st.booleans(),
    first=st.integers(0, 5),
)
def test_every_layout_reads_back(tmp_path, shape, interleave, dtype, descending, first):
    cube = np.random.default_rng(0).integers(1, 1000, shape).astype(np.float32)
    order = slice(None, None, -1 if descending else 1)
    axis = 1000.0 + np.arange(shape[2])
    image = opened(
        tmp_path, envi_files(cube[..., order], axis[order], interleave=interleave, dtype=dtype)
    )
    np.testing.assert_array_equal(image.wavenumber, axis)
    np.testing.assert_array_equal(absorbance(image), cube)
    bands = slice(first % shape[2], None)
    np.testing.assert_array_equal(
        image.pieces[0].load(bands).values.T, cube.reshape(-1, shape[2])[:, bands]
    )


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_a_file_larger_than_one_piece(tmp_path, monkeypatch, interleave):
    monkeypatch.setattr("kayser.image.MAX_PIECE_PIXELS", 10)
    image = opened(tmp_path, envi_files(CUBE, BANDS, interleave=interleave))
    assert len(image.pieces) == 2
    np.testing.assert_array_equal(absorbance(image), CUBE)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.upper(),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n\n").replace(" = ", "\t=\t"),
        lambda text: text.replace(
            "ENVI\n", "ENVI\n; samples = 99\ndescription = {a = b,\n lines = 7}\n"
        ),
    ],
)
def test_a_header_reads_the_same_however_it_is_spelt(tmp_path, respell):
    files = envi_files(CUBE, BANDS)
    files = {
        "CUBE.IMG": files["cube.img"],
        "cube.hdr": respell(files["cube.hdr"].decode()).encode(),
    }
    np.testing.assert_array_equal(absorbance(opened(tmp_path, files)), CUBE)


def test_micrometres_become_wavenumbers(tmp_path):
    image = opened(tmp_path, envi_files(CUBE, [5, 6.25, 8, 10], wavelength_units="Micrometers"))
    np.testing.assert_allclose(image.wavenumber, [1000, 1250, 1600, 2000])
    np.testing.assert_array_equal(absorbance(image), CUBE[..., ::-1])


def test_the_ignore_value_becomes_nan(tmp_path):
    cube = np.where(CUBE > 0.8, -9999, CUBE)
    image = opened(tmp_path, envi_files(cube, BANDS, data_ignore_value=-9999))
    np.testing.assert_array_equal(np.isnan(absorbance(image)), CUBE > 0.8)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"wavelength": None}, "holds 0 numbers"),
        ({"wavelength": "{1000,0, 1010,5, 1020,0, 1040,0}"}, "decimal points"),
        ({"wavelength": "{5, 6, 7, 8}"}, "--axis-unit"),
        ({"wavelength": "{5000, 6000, 7000, 8000}"}, "--axis-unit"),
        ({"wavelength": "{1666, 2500, 5000, 14000}"}, "--axis-unit"),
        ({"z_plot_titles": "{cm-1, Absorption (%)}"}, "needs absorbance"),
        ({"wavelength_units": "GHz"}, "--axis-unit"),
        ({"file_compression": 1}, "file compression"),
        ({"byte_order": 1}, "no instrument gives"),
        ({"z_plot_titles": "{cm-1, Kubelka-Munk}"}, "needs absorbance"),
        ({"Lines": 5}, "twice"),
        ({"wavelength": "{1000, 1010"}, "closing brace"),
        ({"lines": 10**12}, "cut short"),
        ({"lines": 2}, "describes only"),
        ({"samples": "five"}, "must be a number"),
        ({"data_type": 6}, "data types"),
        ({"data_gain_values": "{2, 2, 2, 3}"}, "rescales"),
    ],
)
def test_a_header_that_cannot_be_trusted_is_refused(tmp_path, fields, message):
    with pytest.raises(FormatError, match=message):
        opened(tmp_path, envi_files(CUBE, BANDS, **fields))


@pytest.mark.parametrize("title", [None, "{cm-1, Transmittance}"])
@pytest.mark.parametrize("scale", [1, 100])
def test_transmittance_is_recognised_by_its_values(tmp_path, title, scale):
    cube, _ = simulated_section(12, 12)
    image = opened(tmp_path, envi_files(scale * 10**-cube, AXIS, z_plot_titles=title))
    np.testing.assert_allclose(absorbance(image), cube, atol=1e-6)


def test_undeclared_values_that_leave_doubt_need_a_word_from_the_user(tmp_path):
    noise = np.random.default_rng(0).normal(0.5, 0.1, (6, 6, AXIS.size)).astype(np.float32)
    files = envi_files(noise, AXIS, z_plot_titles=None)
    with pytest.raises(FormatError, match="--signal"):
        opened(tmp_path, files)
    np.testing.assert_array_equal(absorbance(opened(tmp_path, files, signal="absorbance")), noise)


def test_a_header_with_two_data_files_is_refused(tmp_path):
    with pytest.raises(FormatError, match=r"cube\.dat and cube\.img"):
        opened(tmp_path, {"cube.dat": bytes(240), **envi_files(CUBE, BANDS)})


def test_the_word_background_alone_condemns_no_sample(tmp_path):
    corrected = envi_files(CUBE, BANDS, z_plot_titles="{cm-1, Absorbance (background corrected)}")
    assert opened(tmp_path, corrected).region.signal == "absorbance"
    undeclared = envi_files(simulated_section(6, 6)[0], AXIS, "BG-017", z_plot_titles=None)
    with pytest.raises(FormatError, match="suggests a background"):
        opened(tmp_path, undeclared)
    assert opened(tmp_path, undeclared, signal="absorbance").region.signal == "absorbance"


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8", "u2", "u4", "i8", "u8"])
@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("order", [0, 1])
def test_whatever_spectral_writes_reads_back(tmp_path, dtype, interleave, order):
    cube = (1 + 200 * CUBE).astype(dtype)
    fields = {"wavelength": (1e7 / BANDS).tolist(), "wavelength units": "Nanometers"}
    fields["reflectance scale factor"] = 256
    options = {"interleave": interleave, "byteorder": order, "metadata": fields}
    spectral.envi.save_image(str(tmp_path / "a.hdr"), cube, **options)
    image = kayser.open(tmp_path, signal="absorbance")
    np.testing.assert_allclose(image.wavenumber, BANDS)
    np.testing.assert_allclose(absorbance(image), cube / 256, rtol=1e-7)
