import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError, KayserError

SINGLE_BEAM, ABSORBANCE, REFERENCE_SWEEPS = 1, 4, (2, 2)


def directory(content):
    """Each entry's place in the file, type, length in words and offset."""
    start, _, count = struct.unpack_from("<3i", content, 12)
    places = range(start, start + 12 * count, 12)
    return [(place, *struct.unpack_from("<3I", content, place)) for place in places]


def edited(source, folder, edit):
    """A copy with each data block's type changed by `edit(type, whose, what)`."""
    content = bytearray(source.read_bytes())
    for place, kind, *_ in directory(content):
        struct.pack_into("<I", content, place, edit(kind, kind >> 2 & 3, kind >> 10 & 127))
    (copy := folder / source.name).write_bytes(content)
    return copy


def without(source, folder, unwanted):
    return edited(source, folder, lambda kind, *block: 30 << 10 if unwanted(*block) else kind)


def spectrum(path, **options):
    image = kayser.open(path, **options)
    return absorbance(image)[0, 0, (image.wavenumber >= 900) & (image.wavenumber <= 3800)]


def test_the_stored_absorbance_is_an_image_of_one_pixel(data):
    content = (path := data / "opus/file.0").read_bytes()
    (offset,) = (at for _, kind, _, at in directory(content) if kind & 0x3FFFF0 == ABSORBANCE << 10)
    image = kayser.open(path)
    assert image.shape == (1, 1, 4927)
    np.testing.assert_allclose(image.wavenumber[[0, -1]], [499.404, 9997.721], atol=1e-3)
    stored = np.frombuffer(content, "<f4", 4927, offset)
    np.testing.assert_array_equal(absorbance(image)[0, 0], stored[::-1])
    assert kayser.open(data / "opus/test_spectra.0").region.signal == "transmittance"


@pytest.mark.parametrize("name", ["file.0", "ftir_ps.0"])
def test_the_real_interferograms_give_the_vendors_absorbance(data, tmp_path, name):
    path = data / "opus" / name
    found = spectrum(path, from_interferograms=True)
    np.testing.assert_allclose(found, spectrum(path), atol=2e-4, equal_nan=False)
    bare = without(path, tmp_path, lambda whose, what: what in (ABSORBANCE, SINGLE_BEAM))
    np.testing.assert_array_equal(spectrum(bare), found)


def test_a_background_comes_from_another_file_on_request(data, tmp_path):
    path = data / "opus/ftir_ps.0"
    lone = without(path, tmp_path, lambda *block: block == REFERENCE_SWEEPS)
    with pytest.raises(FormatError, match="--background"):
        kayser.open(lone, from_interferograms=True)
    np.testing.assert_allclose(spectrum(lone, background=path), spectrum(path), atol=2e-4)
    np.testing.assert_allclose(spectrum(path, background=lone), 0, atol=1e-7)
    with pytest.raises(FormatError, match="HFL"):
        kayser.open(lone, background=data / "opus/file.0")


def test_a_single_beam_is_not_a_sample(data, tmp_path):
    path = without(data / "opus/BF_lo_01_soil_cal.1", tmp_path, lambda _, what: what == ABSORBANCE)
    with pytest.raises(FormatError, match="single-beam"):
        absorbance(kayser.open(path, signal="absorbance"))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("629266_1TP_A-1_C1.0", b"", b"", "non-linearity correction is NLI=1"),
        ("test_spectra.0", b"", b"", "holds no interferogram"),
        ("file.0", b"\0B3\0", b"\0TP\0", "window is APF=TP"),
        ("file.0", b"\0ML\0", b"\0FM\0", "phase correction is PHZ=FM"),
        ("file.0", b"HFL\0", b"XFL\0", "does not give HFL"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(data, tmp_path, name, old, new, message):
    (path := tmp_path / name).write_bytes((data / "opus" / name).read_bytes().replace(old, new))
    assert kayser.open(path).shape[:2] == (1, 1)
    with pytest.raises(FormatError, match=message):
        kayser.open(path, from_interferograms=True)


@given(length=st.integers(4, 245_000))
def test_a_file_that_is_cut_short_is_refused(data, tmp_path, length):
    (path := tmp_path / "cut.0").write_bytes((data / "opus/file.0").read_bytes()[:length])
    with pytest.raises(FormatError, match="cut short"):
        kayser.open(path)


@given(
    name=st.sampled_from([b"HFL", b"RES", b"PKL", b"PRL", b"PHR", b"NPT", b"FXV", b"CSF", b"AQM"]),
    value=st.sampled_from([0, -1, 1, 0x7FF80000, 0x7FEFFFFF]),
)
def test_a_damaged_setting_gives_a_message_or_a_spectrum(data, tmp_path, name, value):
    content = bytearray((data / "opus/file.0").read_bytes())
    at = content.rindex(name + b"\0")
    struct.pack_into("<i", content, at + 4 + 2 * content[at + 6], value)
    (path := tmp_path / "damaged.0").write_bytes(content)
    try:
        shape = absorbance(kayser.open(path, from_interferograms=True)).shape
    except KayserError as error:
        shape = (1, 1) if str(error).endswith(".") else None
    assert shape[:2] == (1, 1)
