import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Picture
from scipy.io import savemat
from support import envi_files, fsm_bytes, mosaic_files, write_files

import kayser
from kayser.analysis import absorbance
from kayser.analysis.figures.orientation import thumbnail
from kayser.cli.main import commands
from kayser.errors import FormatError
from kayser.files.turning import Turn
from kayser.simulators.vendor.agilent_files import tile_bytes

AXIS = np.arange(1000.0, 1010.0, 2.0)
CUBE = np.random.default_rng(0).uniform(0.1, 1, (4, 6, AXIS.size)).astype(np.float32)
FSM = {"a.fsm": fsm_bytes(CUBE, AXIS, "A")}
FLIPS = {"none": (), "vertical": 0, "horizontal": 1, "both": (0, 1)}
TURNS = st.builds(Turn, st.booleans(), st.booleans(), st.booleans())


def info(*words, status=0):
    done = CliRunner().invoke(commands, ["info", *map(str, words), "--json"])
    assert done.exit_code == status, done.output
    return done.stderr if status else json.loads(done.stdout)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("flip", FLIPS)
@pytest.mark.parametrize(
    "files",
    [FSM, envi_files(CUBE, AXIS, interleave="bil"), mosaic_files(CUBE, 2, axis=AXIS)],
    ids=["fsm", "envi", "mosaic"],
)
def test_an_image_is_transposed_and_then_flipped(tmp_path, monkeypatch, files, flip, transpose):
    monkeypatch.setattr("kayser.image.MAX_PIECE_PIXELS", 18)
    image = kayser.open(write_files(tmp_path, files), flip=flip, transpose=transpose)
    expected = np.flip(CUBE.transpose(1, 0, 2) if transpose else CUBE, FLIPS[flip])
    np.testing.assert_array_equal(absorbance(image), expected)


def test_interferograms_keep_their_own_backgrounds_when_turned(data):
    path, options = data / "agilent/5_mosaic_agg1024.dmt", {"from_interferograms": True}
    turned = kayser.open(path, transpose=True, flip="horizontal", **options)
    expected = np.rot90(absorbance(kayser.open(path, **options)), -1)
    np.testing.assert_allclose(absorbance(turned), expected, atol=1e-6)


@given(TURNS, TURNS)
def test_turns_compose_and_undo(first, second):
    np.testing.assert_array_equal(
        first.then(second).picture(CUBE), second.picture(first.picture(CUBE))
    )
    assert not first.then(first.inverse)


def test_the_pitch_turns_with_the_image_and_a_stated_one_is_of_the_turned_image(tmp_path):
    write_files(tmp_path, FSM)
    assert info(tmp_path, "--transpose")["pixel_size_um"] == [4, 5]
    assert info(tmp_path, "--transpose", "--pixel-size", "2x3")["pixel_size_um"] == [2, 3]


@pytest.mark.parametrize(("unit", "values"), [("um", 1e4 / AXIS), ("nm", 1e7 / AXIS)])
def test_a_stated_axis_unit_overrules_the_files(tmp_path, unit, values):
    write_files(tmp_path, envi_files(CUBE, values, wavelength_units="Wavenumber"))
    image = kayser.open(tmp_path, axis_unit=unit)
    np.testing.assert_allclose(image.wavenumber, AXIS)
    np.testing.assert_array_equal(absorbance(image), CUBE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flip": "up"}, "choices are"),
        ({"signal": "counts"}, "choices are"),
        ({"pixel_size_um": np.nan}, "pixel size"),
        ({"grid": (0, 3)}, "grid"),
        ({"grid": (8, 3)}, "grid of its own"),
        ({"grid": (4, 6), "serpentine": True}, "grid of its own"),
        ({"serpentine": True}, "--grid"),
    ],
)
def test_an_override_that_makes_no_sense_is_refused(tmp_path, options, message):
    with pytest.raises(FormatError, match=message):
        kayser.open(write_files(tmp_path, FSM), **options)


def test_what_is_saved_serves_that_instrument_until_it_is_overruled_or_cleared(tmp_path):
    path = write_files(tmp_path, FSM) / "a.fsm"
    before = kayser.open(path).source
    info(path, "--flip", "vertical", "--save")
    info(path, "--pixel-size", "25", "--save")
    image = kayser.open(path)
    np.testing.assert_array_equal(absorbance(image), CUBE[::-1])
    assert image.region.notes == (
        "Read with --flip vertical --pixel-size 25, as saved for PerkinElmer.",
    )
    for unflipped in ({"instrument": "Other"}, {"flip": "none"}, {"saved": False}, before.reading):
        np.testing.assert_array_equal(absorbance(kayser.open(path, **unflipped)), CUBE)
    info(path, "--no-saved", "--save")
    assert info(path)["notes"] == []
    again = kayser.open(image.source.path, **json.loads(json.dumps(image.source.reading)))
    assert again.pixel_size_um == (25, 25)
    np.testing.assert_array_equal(absorbance(again), CUBE[::-1])


def test_a_saved_correction_never_overrules_a_file_that_says_something_else(tmp_path):
    def envi(name, title, size):
        files = envi_files(CUBE, AXIS, name, z_plot_titles=title, pixel_size=size)
        return write_files(tmp_path, files) / f"{name}.hdr"

    wrong = envi("wrong", "{cm-1, %T}", "{1e-6, 1e-6}")
    assert "--instrument" in info(wrong, "--flip", "both", "--save", status=2)
    info(wrong, "--instrument", "Room 2", "--signal", "transmittance", "--pixel-size", 5, "--save")
    for path, signal, size_um in [
        (wrong, "transmittance", 5),
        (envi("binned", "{cm-1, Absorbance}", "{2e-6, 2e-6}"), "absorbance", 2),
    ]:
        found = info(path, "--instrument", "room 2")
        assert (found["signal"], found["pixel_size_um"]) == (signal, [size_um, size_um])
    silent = envi("silent", None, None), "--instrument", "room 2"
    assert "--signal" in info(*silent, status=2)
    assert info(*silent, "--signal", "percent")["pixel_size_um"] is None


def test_what_is_saved_from_a_silent_file_serves_silent_samples_alone(tmp_path):
    def envi(name, axis=1e4 / AXIS, **fields):
        files = envi_files(CUBE, axis, name, **{"z_plot_titles": None} | fields)
        return write_files(tmp_path, files) / f"{name}.hdr", "--instrument", "Room 2"

    info(*envi("first"), "--axis-unit", "um", "--signal", "percent", "--pixel-size", 5, "--save")
    for words in envi("second"), envi("declared", AXIS, wavelength_units="Wavenumber"):
        found = info(*words)
        assert found["wavenumber_range_cm1"] == pytest.approx([1000, 1008])
        assert (found["signal"], found["pixel_size_um"]) == ("percent", [5, 5])
    assert "suggests a background" in info(*envi("background"), status=2)


def test_a_saved_axis_unit_corrects_only_the_unit_that_was_wrong(tmp_path):
    def envi(axis, unit):
        write_files(tmp_path, envi_files(CUBE, axis, wavelength_units=unit))
        return tmp_path, "--instrument", "Room 2"

    info(*envi(AXIS, "Nanometers"), "--axis-unit", "cm-1", "--save")
    for axis, unit in [(AXIS, "nm"), (1e4 / AXIS, "um")]:
        assert info(*envi(axis, unit))["wavenumber_range_cm1"] == pytest.approx([1000, 1008])


def test_a_saved_pitch_turns_with_the_image(tmp_path):
    info(write_files(tmp_path, FSM), "--pixel-size", "7x3", "--save")
    assert info(tmp_path, "--transpose", "--save")["pixel_size_um"] == [3, 7]
    assert info(tmp_path)["pixel_size_um"] == [3, 7]
    assert info(tmp_path, "--flip", "none")["pixel_size_um"] == [7, 3]


@pytest.mark.parametrize("name", ["out.hdr", "out.csv", "out.h5"])
def test_an_export_is_not_turned_a_second_time(tmp_path, name):
    path = write_files(tmp_path / "in", FSM)
    info(path, "--flip", "vertical", "--save")
    assert not CliRunner().invoke(commands, ["export", str(path), str(tmp_path / name)]).exit_code
    again = kayser.open(tmp_path / name, instrument="PerkinElmer", signal="absorbance")
    np.testing.assert_array_equal(absorbance(again), CUBE[::-1])


def test_a_files_content_and_not_its_extension_names_its_instrument(tmp_path, home):
    entries = (f'[instruments.{name}]\nflip = "vertical"\n' for name in ("Spero", "Agilent"))
    (home / "overrides.toml").write_text("version = 1\n" + "".join(entries))
    savemat(tmp_path / "octavvs.mat", {"AB": np.c_[AXIS, CUBE[0].T]})
    assert info(tmp_path / "octavvs.mat")["notes"] == []
    header = envi_files(CUBE, AXIS, interleave="bsq", header_offset=1020)["cube.hdr"]
    write_files(tmp_path, {"cube.hdr": header, "cube.dat": tile_bytes(CUBE)})
    np.testing.assert_array_equal(absorbance(kayser.open(tmp_path / "cube.dat")), CUBE[::-1])


@pytest.mark.parametrize("line", ['flip = "up"', "flipped = true", "pixel_size_um = -1", "flip ="])
def test_a_mistake_in_the_saved_overrides_names_their_file(tmp_path, home, line):
    (home / "overrides.toml").write_text(f"version = 1\n[instruments.PerkinElmer]\n{line}\n")
    assert "overrides.toml" in info(write_files(tmp_path, FSM), status=2)
    assert info(tmp_path, "--no-saved")["rows"] == 4


def test_the_preview_is_drawn_again_but_replaces_nothing_else(tmp_path):
    path, preview = write_files(tmp_path, FSM) / "a.fsm", tmp_path / "preview.png"
    info(path, "--preview", preview)
    with Picture.open(preview) as picture:
        assert picture.width > picture.height > 400
    info(path, "--transpose", "--preview", preview)
    Picture.new("L", (4, 4)).save(preview)
    assert "in the way" in info(path, "--preview", preview, status=2)


def test_a_large_image_is_previewed_by_every_so_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.analysis.figures.orientation._MOST_PIXELS_A_SIDE", 2)
    image = kayser.open(write_files(tmp_path, mosaic_files(CUBE, 2, axis=AXIS)))
    np.testing.assert_array_equal(thumbnail(image, 1), CUBE[::2, ::3, 1])
