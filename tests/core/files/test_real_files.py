"""Every real measurement, against its published values and against other people's readers."""

import csv
from collections import Counter
from contextlib import suppress

import agilent_format
import brukeropus
import numpy as np
import pytest
import spectral
from scipy.io import loadmat

import kayser
from kayser.analysis import absorbance
from kayser.files.signals import SignalDoubtError, signal_in


def stored(image):
    """The values in their own unit."""
    cube = np.full(image.shape, np.nan, np.float32)
    for piece in image.pieces:
        cube[piece.window.slices] = piece.load(slice(None)).values.T.reshape(
            *piece.window.shape, -1
        )
    return cube


def assert_spectra(image, axis, spectra, atol_cm1=1e-9):
    order = np.argsort(axis := np.asarray(axis, np.float64))
    np.testing.assert_allclose(image.wavenumber, axis[order], rtol=0, atol=atol_cm1)
    expected = np.asarray(spectra, np.float32).reshape(*image.shape)[..., order]
    np.testing.assert_array_equal(stored(image), expected)


@pytest.mark.parametrize(
    ("name", "shape", "values"),
    [
        # Agilent's rows are stored from the bottom, and OPUS's bands from the highest.
        ("agilent/4_noimage_agg256.dat", (8, 8, 9), {(7, 0, 0): 1.3126681, (6, 2, 3): 0.30882764}),
        ("agilent/5_MOSAIC_agg1024.DMT", (8, 4, 9), {(7, 0, 0): 1.1818044}),
        ("opus/file.0", (1, 1, 4927), {(0, 0, -1): 0.00876892}),
        ("opus/ftir_ps.0", (1, 1, 2126), {(0, 0, -1): 0.02361715}),
        ("opus/BF_lo_01_soil_cal.1", (1, 1, 1716), {(0, 0, -1): 0.12397847}),
        ("envi/CA small UF.dat", (13, 16, 427), {(0, 0, 0): -0.8599975, (1, 2, 3): -0.6892709}),
        (
            "tissue/waxed-section.fsm",
            (86, 93, 1641),
            {(40, 40, (1656 - 720) // 2): 34.62084, (82, 40, (1462 - 720) // 2): 16.369022},
        ),
    ],
)
def test_published_values(data, name, shape, values):
    cube = stored(kayser.open(data / name))
    assert cube.shape == shape
    np.testing.assert_allclose([cube[at] for at in values], list(values.values()), rtol=1e-6)


@pytest.mark.parametrize("name", ["4_noimage_agg256", "background_agg256", "background_agg1024"])
def test_agilent_tiles_match_agilent_format(data, name):
    theirs = agilent_format.agilentImage(str(data / f"agilent/{name}.dat"), MAT=True)
    for path in data.glob(f"agilent/{name}.*"):
        image = kayser.open(path)
        assert_spectra(image, theirs.info["wavenumbers"], theirs.data)
        assert image.region.signal == ("single-beam" if "background" in name else "absorbance")
    assert image.pixel_size_um == (128 * theirs.info["FPA Pixel Size"] / image.shape[0],) * 2


def test_the_agilent_mosaic_matches_agilent_format_by_any_of_its_files(data):
    theirs = agilent_format.agilentMosaic(str(data / "agilent/5_mosaic_agg1024.dmt"), MAT=True)
    paths = list(data.glob("agilent/5_*"))
    assert len(paths) == 8
    for path in paths:
        assert_spectra(kayser.open(path), theirs.info["wavenumbers"], theirs.data)


def test_opus_files_match_brukeropus(data):
    paths = list(data.glob("opus/*.[0-9]"))
    assert len(paths) == 5
    for path in paths:
        file, image = brukeropus.read_opus(str(path)), kayser.open(path)
        theirs = file.a if "a" in file.data_keys else file.r
        assert_spectra(image, theirs.x, theirs.y)
        assert image.region.signal == ("absorbance" if theirs is file.a else "transmittance")


def test_the_envi_export_matches_spectral(data, tmp_path):
    header = (data / "envi/CA small UF.hdr").read_text() + "\nbyte order = 0\n"  # spectral needs it
    (tmp_path / "a.hdr").write_text(header)
    theirs = spectral.envi.open(tmp_path / "a.hdr", data / "envi/CA small UF.dat")
    assert_spectra(kayser.open(data / "envi"), theirs.bands.centers, theirs.open_memmap())
    theirs.fid.close()


@pytest.mark.parametrize("name", ["water", "matrigel"])
def test_octavvs_references_match_scipy(data, name):
    path = data / f"reference/{name}.mat"
    assert_spectra(kayser.open(path), *loadmat(path)["AB"].T)


@pytest.mark.parametrize(
    ("name", "labels", "extra_headings", "count"),
    [
        ("labelled/brain.csv", 2, 0, 439),
        ("labelled/collagen.csv", 1, 2, 731),
        ("emsc/MieStd1_rawSpec.csv", 1, 0, 1),
        ("emsc/MieStd2_refSpec.csv", 1, 0, 1),
    ],
)
def test_tables_with_a_spectrum_in_each_row(data, name, labels, extra_headings, count):
    axis, *rows = (row[labels:] for row in csv.reader((data / name).read_text().splitlines()))
    image = kayser.open(data / name, signal="absorbance")
    assert image.shape[:2] == (count, 1)
    assert_spectra(image, axis, np.array(rows[extra_headings:], np.float64))


def test_a_spectrum_as_an_instrument_saves_it_is_seen_to_be_absorbance(data):
    axis, values = np.loadtxt(
        path := data / "reference/ftir_pva_without_header.csv", delimiter=","
    ).T
    assert_spectra(image := kayser.open(path), axis, values)
    np.testing.assert_array_equal(absorbance(image), stored(image))


def test_undeclared_values_are_never_taken_for_the_other_signal(data):
    """Each spectrum is judged alone. Mie scatter and thick tissue both make some look reversed."""
    verdicts = Counter()
    for path in (p for p in data.glob("*/*") if p.suffix in (".csv", ".mat", ".fsm", ".0", ".1")):
        image = kayser.open(path, signal="absorbance" if path.suffix == ".csv" else None)
        spectra = absorbance(image).reshape(-1, image.shape[2])
        for a in spectra[:: 1 + len(spectra) // 100, :, None]:
            for truth, values in [("absorbance", a), ("transmittance", 10**-a)]:
                with suppress(SignalDoubtError):
                    verdicts[signal_in(data, values.copy, "", None) == truth] += 1
    assert verdicts[False] == 0
    assert verdicts[True] > 200
