import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat
from support import write_files
from vendor_files import spero_bytes, spero_files

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError

AXIS = np.array([950.0, 952, 1001, 1650, 1800])
CUBE = np.random.default_rng(0).random((8, 12, AXIS.size), np.float32)
FIELD = CUBE[:4, :4]


def mat_bytes(**variables):
    savemat(file := io.BytesIO(), variables)
    return file.getvalue()


@pytest.mark.parametrize("layout", ["list", "cube", "flat"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("dtype", "order"), [("f4", 1), ("f8", -1)])
def test_a_field_is_what_scipy_loads_with_its_slower_index_horizontal(
    tmp_path, monkeypatch, layout, compressed, dtype, order
):
    monkeypatch.setattr("kayser.image.MAX_PIECE_PIXELS", 8)
    monkeypatch.setattr(
        "kayser.files.vendors.inflating._IN_MEMORY_BYTES", 500
    )  # which float64 is past
    content = spero_bytes(FIELD.astype(dtype)[..., ::order], AXIS[::order], (), layout, compressed)
    image = kayser.open(path := write_files(tmp_path, {"a.MAT": content}) / "a.MAT")
    loaded = loadmat(path)["r"].reshape(4, 4, -1).transpose(1, 0, 2)[..., ::order]
    assert (len(image.pieces), image.pixel_size_um) == (2, None)
    np.testing.assert_array_equal(image.wavenumber, AXIS)
    np.testing.assert_array_equal(absorbance(image), loaded)
    assert image.pieces[0].load(slice(1, 3)).values.shape == (2, 8)


@given(missing=st.sets(st.sampled_from([1, 2, 3])), width_um=st.sampled_from([2025, 650]))
def test_a_mosaic_is_placed_by_the_stage(tmp_path_factory, missing, width_um):
    files, expected = spero_files(CUBE, 4, AXIS, width_um), CUBE.copy()
    for number in missing:
        del files[f"field{number}.mat"]
        expected[4 * (number // 3) :, 4 * (number % 3) :][:4, :4] = np.nan
    image = kayser.open(write_files(tmp_path_factory.mktemp("slide"), files))
    np.testing.assert_array_equal(absorbance(image), expected)
    assert image.pixel_size_um == pytest.approx((width_um / 4,) * 2, rel=0.005)


def test_steps_that_are_no_objectives_field_need_the_pixel_size(tmp_path):
    write_files(tmp_path, spero_files(CUBE[:4, :8], 4, AXIS, width_um=3000))
    with pytest.raises(FormatError, match="--pixel-size"):
        kayser.open(tmp_path)
    apart = absorbance(kayser.open(tmp_path, pixel_size_um=500))
    np.testing.assert_array_equal(apart[:, [0, 1, 2, 3, 6, 7, 8, 9]], CUBE[:4, :8])
    assert np.isnan(apart[:, 4:6]).all()
    with pytest.raises(FormatError, match="overlap"):
        kayser.open(tmp_path, pixel_size_um=1000)


def test_a_mosaic_of_too_many_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.files.vendors.spero.MAX_FIELDS", 2)
    with pytest.raises(FormatError, match="holds over 2"):
        kayser.open(write_files(tmp_path, spero_files(CUBE, 4, AXIS)))


def test_two_slides_in_one_folder_are_not_mixed(tmp_path):
    files = spero_files(CUBE, 4, AXIS)
    with pytest.raises(FormatError, match="folder of its own"):
        kayser.open(write_files(tmp_path, files | {"other.mat": files["field0.mat"]}))


def test_what_does_not_belong_in_a_mosaic_is_named(tmp_path):
    files = spero_files(CUBE, 4, AXIS)
    files["field1.mat"] = files["field1.mat"][:-40]
    files["field2.mat"] = spero_bytes(FIELD, AXIS + 1, (11050, 0))
    image = kayser.open(write_files(tmp_path, files | {"notes.mat": mat_bytes(x=1)}))
    assert (image.shape, len(image.pieces)) == (CUBE.shape, 4)
    for name in ("field1.mat is cut short", "field2.mat differs", "notes.mat is no Spero"):
        assert name in " ".join(image.region.notes)


def test_damage_inside_compressed_values_shows(tmp_path):
    content = bytearray(spero_bytes(CUBE[:, :8], AXIS, (), compressed=True))
    content[-200] ^= 1
    image = kayser.open(write_files(tmp_path, {"a.mat": content}) / "a.mat")
    with pytest.raises(FormatError, match="compressed data"):
        image.pieces[0].load(slice(0, 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"MATLAB 7.3 MAT-file".ljust(512), "-v7"),
        (mat_bytes(cube=CUBE), "r and wn"),
        (mat_bytes(r=CUBE[0], wn=AXIS), "not a square field"),
        (mat_bytes(r=np.zeros((16, 5)), wn=AXIS), "not been filled"),
        (spero_bytes(FIELD, AXIS).replace(b"r\0\0\0\7", b"r\0\0\0\5"), "damaged"),
    ],
    ids=["hdf5", "other", "oblong", "presized", "type"],
)
def test_other_matlab_files_are_refused(tmp_path, content, message):
    with pytest.raises(FormatError, match=message):
        kayser.open(write_files(tmp_path, {"a.mat": content}) / "a.mat")
