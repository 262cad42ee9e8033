import struct

import numpy as np
import olefile
import pytest
from click.testing import CliRunner

import kayser
from kayser.analysis import absorbance
from kayser.simulators.optics import IDEAL, Bench, Geometry, LineShape
from kayser.simulators.slides import Skin
from kayser.simulators.vendor.__main__ import main
from kayser.simulators.vendor.agilent_files import Sweep, metadata_bytes
from kayser.simulators.vendor.mosaic import Imager, Mosaic, blackman_harris
from kayser.simulators.vendor.writing import Habits, write_mosaic

SMALL = Mosaic(2, 3, pixels=8, pixel_size_um=45.0, resolution_cm1=16, artefacts=IDEAL)


def finished(folder, **habits):
    steps = write_mosaic(folder, Skin(), SMALL, Habits(**habits))
    return [path.name for path, whole in steps if whole]


def test_the_tiles_and_the_stitched_file_hold_the_slide(tmp_path):
    finished(tmp_path, shuffled=True, presized=True)
    image, sweep = kayser.open(tmp_path / "section.dmt"), SMALL.sweep
    line_shape = LineShape((sweep.points - sweep.zero_path - 1) * sweep.step_cm, blackman_harris)
    whole = Bench(Skin(), lambda: (540, 360, 0), Geometry(16, 24, 45.0))
    tiles = absorbance(image)
    assert image.pixel_size_um == (45, 45)
    expected = whole.expected_absorbance(image.wavenumber, line_shape)
    np.testing.assert_allclose(tiles, expected, atol=1e-3)
    for path in tmp_path.glob("*.d[mr]d"):
        path.unlink()
    np.testing.assert_array_equal(absorbance(kayser.open(tmp_path / "Section.dms")), tiles)


def test_its_habits_decide_which_files_come_and_when(tmp_path):
    usual = finished(tmp_path / "usual")
    assert usual[3:6] == ["IrMosaicInfo.cfg", "Section_0000_0000.drd", "Section_0000_0000.dmd"]
    assert usual[-2:] == ["Section.dms", "section.dmt"]
    other = finished(tmp_path / "other", spectra=False, shuffled=True, metadata_first=True)
    in_order = [name for name in usual if name.endswith(".drd")]
    assert other[:5] == [*usual[:4], "section.dmt"]
    assert other[5:] != in_order
    assert sorted(other[5:]) == sorted(in_order)


@pytest.mark.parametrize(("presized", "sizes"), [(False, 5), (True, 1)])
def test_a_file_grows_or_is_filled_in_pieces(tmp_path, presized, sizes):
    steps = write_mosaic(tmp_path, Skin(), SMALL, Habits(presized=presized))
    states = [path.read_bytes() for path, _ in steps if path.name == "Section_0001_0000.dmd"]
    assert len(set(states)) == 5
    assert len({len(state) for state in states}) == sizes


def test_the_command_writes_a_mosaic_and_never_over_another(tmp_path):
    arguments = [str(tmp_path), "--rows=1", "--columns=2", "--pixels=8", "--seconds=0"]
    assert CliRunner().invoke(main, arguments).output.endswith("skin.dmt\n")
    assert kayser.open(tmp_path / "skin.dmt").shape[:2] == (8, 16)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    again = CliRunner().invoke(main, [*arguments, "--seed=1"])
    assert again.exit_code == 1
    assert "Choose another folder" in again.output
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_records_are_byte_for_byte_those_of_a_real_file(data):
    def stream(source):
        with olefile.OleFileIO(source) as document:
            return document.openstream(max(document.listdir(), key=document.get_size)).read()

    sweep = Mosaic(resolution_cm1=32).sweep
    background = r"D:\reads\2018-01-02 Small Test File\background_agg1024.dat"
    ours = stream(metadata_bytes(np.arange(9.0), (2, 1), sweep=sweep, background=background))
    real = stream(str(data / "agilent/5_mosaic_agg1024.dmt"))
    names = ["Apodization Type", "Symmetry", "Resolution", "Under Sampling Ratio"]
    for name in [*names, "Effective Laser Wavenumber", "Background Filename", "MosaicExtentY"]:
        start = ours.index(struct.pack("<i", len(name)) + name.encode())
        value = start + 4 + len(name) + 44
        assert ours[start : value + ours[value - 4]] in real
    record = struct.Struct("<85sd4xi4xi")
    mine, theirs = (record.unpack_from(s, s.index(b"Interferogram")) for s in (ours, real))
    assert sweep == Sweep(311, 68, 32)
    assert (mine[0], *mine[2:]) == (theirs[0], *theirs[2:])
    assert mine[1] == pytest.approx(theirs[1], rel=1e-7)


def test_its_transform_gives_a_real_files_absorbance(data):
    def stored(name):
        return np.fromfile(data / "agilent" / name, "<f4", offset=1020).reshape(-1, 8, 8).T

    imager = Imager(Skin(), Mosaic(pixels=8, resolution_cm1=32, range_cm1=(1985, 2120)), seed=0)
    sample, background = (
        imager.single_beams(stored(f"{name}_agg256.seq")) for name in ("4_noimage", "background")
    )
    expected = stored("4_noimage_agg256.dat")
    np.testing.assert_allclose(-np.log10(sample / background), expected, atol=5e-4)
