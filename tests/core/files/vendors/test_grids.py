"""OPUS series and maps, and whatever else is laid on a grid."""

import brukeropus
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_files
from vendor_files import (
    SINGLE_BEAM,
    TRANSMITTANCE,
    opus_map,
    opus_series,
    opus_spectrum,
    sp_bytes,
)

import kayser
from kayser.analysis import absorbance
from kayser.errors import FormatError
from kayser.files.opening import files_of, open_each

AXIS = np.arange(1000.0, 1010.0, 2.0)
CUBE = np.random.default_rng(0).uniform(0.1, 1, (3, 4, AXIS.size)).astype(np.float32)
LIST = CUBE.reshape(-1, AXIS.size)


def text_of(*spectra):
    rows = np.column_stack([AXIS, *spectra])
    return "\n".join(",".join(map(repr, row)) for row in rows.tolist()).encode()


def opened(folder, content, **options):
    return kayser.open(write_files(folder, {"a.0": content}) / "a.0", **options)


def numbered(pattern, first=0, write=opus_spectrum):
    return {pattern.format(first + n): write(values, AXIS) for n, values in enumerate(LIST)}


def test_a_series_is_a_column_of_what_brukeropus_reads(tmp_path):
    image = opened(tmp_path, opus_series(LIST, AXIS))
    theirs = brukeropus.read_opus(str(tmp_path / "a.0")).a
    np.testing.assert_array_equal(image.wavenumber, theirs.x[::-1])
    np.testing.assert_array_equal(absorbance(image), theirs.y[:, None, ::-1])
    np.testing.assert_array_equal(absorbance(image)[:, 0], LIST)
    assert (theirs.npt[0], theirs.csf[0]) == (AXIS.size, 1)  # the trailer is laid out as they read


def test_a_map_has_its_grid_its_pitch_and_its_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.image.MAX_PIECE_PIXELS", 8)
    image = opened(tmp_path, opus_map(CUBE * 4, AXIS, kind=TRANSMITTANCE, CSF=0.25, scale=0.25))
    assert (image.pixel_size_um, len(image.pieces)) == ((20, 10), 2)
    np.testing.assert_allclose(absorbance(image), -np.log10(CUBE), atol=1e-6)


@given(stored=st.sets(st.integers(1, 11)), origin=st.sampled_from([0, 1]))
def test_a_map_with_gaps_keeps_each_spectrum_in_its_place(tmp_path, stored, origin):
    places = np.array([0, *sorted(stored)])
    runs = np.split(places + origin, np.flatnonzero(np.diff(places) > 1) + 1)
    table = {"announced": 12, "runs": [(run[0], run[-1]) for run in runs[:5]], "NPX": 4, "NPY": 3}
    places = np.concatenate(runs[:5]) - origin
    image = opened(tmp_path, opus_series(LIST[places], AXIS, **table))
    expected = np.full_like(LIST, np.nan)
    expected[places] = LIST[places]
    np.testing.assert_array_equal(absorbance(image), expected.reshape(CUBE.shape))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (opus_map(CUBE, AXIS, NPX=5), "announces 12 spectra"),
        (opus_map(CUBE, AXIS, scale=2.0), "two different scales"),
        (opus_map(CUBE, AXIS, kind=SINGLE_BEAM), "single-beam"),
        (opus_map(CUBE, AXIS, kind=0x807), "compute its spectra"),
        (opus_series(LIST[:2], AXIS, 12, [(5, 6)], NPX=4, NPY=3), "where they lie"),
        (opus_spectrum(LIST[0], AXIS, kind=0x100F | 2 << 17), "holds no absorbance"),
        (opus_spectrum(LIST[0], AXIS, DPF=2), "no floats"),
    ],
    ids=["grid", "scale", "background", "interferograms", "gaps", "derivative", "integers"],
)
def test_what_cannot_be_read_for_certain_is_refused(tmp_path, content, message):
    with pytest.raises(FormatError, match=message):
        absorbance(opened(tmp_path, content))


@pytest.mark.parametrize("serpentine", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        numbered("map.{}"),
        numbered("map 7_{}.0", first=1),
        numbered("Point {:03} of slide.SP", first=101, write=sp_bytes),
        numbered("map.{}.dpt", write=lambda values, axis: text_of(values)),
        {"series.0": opus_series(LIST, AXIS)},
        {"table.csv": text_of(*LIST)},
    ],
    ids=lambda files: min(files),
)
def test_spectra_fill_a_declared_grid(tmp_path, files, serpentine):
    expected = CUBE.copy()
    expected[1] = CUBE[1, :: -1 if serpentine else 1]
    paths = list(write_files(tmp_path, files).iterdir())
    options = {"grid": (3, 4), "serpentine": serpentine, "signal": "absorbance"}
    (image,) = open_each(paths, **options)
    np.testing.assert_array_equal(absorbance(image), expected)
    assert sorted(files_of(image)) == sorted(paths)
    turned = kayser.open(tmp_path, transpose=True, **options)
    np.testing.assert_array_equal(absorbance(turned), expected.transpose(1, 0, 2))
    with pytest.raises(FormatError, match="Check --grid"):
        kayser.open(tmp_path, grid=(2, 4), signal="absorbance")


def test_a_missing_or_odd_file_leaves_its_own_place_empty(tmp_path):
    files = numbered("map.{}") | {
        "map.6": b"\n\n\xfe\xfe",
        "map.9": opus_spectrum(LIST[9], AXIS + 2),
    }
    del files["map.0"]
    image = kayser.open(write_files(tmp_path, files), grid=(3, 4))
    expected = LIST.copy()
    expected[[0, 6, 9]] = np.nan
    np.testing.assert_array_equal(absorbance(image), expected.reshape(CUBE.shape))
    assert all(name in " ".join(image.region.notes) for name in ("map.6", "map.9"))


def test_numbered_spectra_are_never_joined_or_placed_by_a_guess(tmp_path):
    write_files(tmp_path, numbered("point{}.0", first=5))
    assert kayser.open(tmp_path / "point7.0").shape[:2] == (1, 1)
    with pytest.raises(FormatError, match="give --grid"):
        kayser.open(tmp_path)
    with pytest.raises(FormatError, match="nor show where they lie"):
        kayser.open(tmp_path, grid=(4, 4))
    write_files(tmp_path, {"point7.0": opus_spectrum(LIST[0], AXIS, TRANSMITTANCE)})
    with pytest.raises(FormatError, match="holds transmittance"):
        kayser.open(tmp_path, grid=(3, 4))


@pytest.mark.parametrize("level", [0, 1, 100])
@pytest.mark.parametrize(
    ("signal", "blank"), [("absorbance", 0), ("transmittance", 1), ("percent", 100)]
)
def test_bare_substrate_takes_the_others_signal_only_at_its_level(tmp_path, signal, blank, level):
    axis = np.arange(1000.0, 1800, 20)
    band = 0.05 + 0.6 * np.exp(-(((axis - 1640) / 30) ** 2))
    tissue = blank * 10**-band if blank else band
    bare = level + 0.002 * np.sin(axis)
    for number, values in enumerate([tissue, bare, tissue]):
        np.savetxt(tmp_path / f"point{number}.csv", np.column_stack([axis, values]), delimiter=",")
    image = kayser.open(tmp_path, grid=(1, 3))
    assert image.region.signal == signal
    assert np.isnan(absorbance(image)[0, 1]).all() == (level != blank)
    assert ("point1.csv" in " ".join(image.region.notes)) == (level != blank)
    assert not kayser.open(tmp_path, grid=(1, 3), signal=signal).region.notes
