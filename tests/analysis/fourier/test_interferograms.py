import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interferometer import (
    FINE_AXIS,
    STEP_CM,
    WINDOWS,
    bands,
    heights,
    measure,
    record,
    reference_absorbance,
    reference_beam,
    settings,
)

from kayser import Image, KayserError
from kayser.analysis import Reason, absorbance, analyze, spectra
from kayser.analysis.fourier.interferograms import single_beams

HEIGHTS = heights(10, 13)
SAMPLE, BLANK = measure(HEIGHTS)
TRANSFORM = settings(zero_path=60)


def transformed(sample=SAMPLE, background=BLANK, transform=TRANSFORM, **rest):
    return absorbance(Image.from_interferograms(sample, transform, background=background, **rest))


def truth(transform=TRANSFORM):
    return np.moveaxis(bands(transform.wavenumber, HEIGHTS), 0, -1)


@pytest.mark.parametrize("apodization", WINDOWS)
@pytest.mark.parametrize(
    ("zero_path", "phase"), [(60, "mertz"), (330, "mertz"), (200, "mertz"), (195, "power")]
)
def test_each_window_and_phase_agrees_with_the_float64_reference(apodization, zero_path, phase):
    transform = settings(zero_path=zero_path, apodization=apodization, phase=phase)
    sample, blank = measure(HEIGHTS[:2], burst=zero_path + 0.3)
    expected = reference_absorbance(sample, blank, transform)
    np.testing.assert_allclose(transformed(sample, blank, transform), expected, atol=2e-5)


@given(
    points=st.integers(16, 700),
    place=st.floats(0, 1),
    fft_length=st.sampled_from([16, 32, 64, 128, 256, 512, 1024, 2048]),
    resolution_cm1=st.sampled_from([None, 20.0, 70.0]),
    ends=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    pixels=st.sampled_from([1, 5, 200]),
)
def test_any_run_of_bands_of_any_sweep_is_its_fourier_transform(
    points, place, fft_length, resolution_cm1, ends, pixels
):
    zero_path = 4 + round(place * (points - 9))
    transform = settings(
        points=points, fft_length=fft_length, range_cm1=(0, 4000), resolution_cm1=resolution_cm1
    )
    sweep = np.random.default_rng(points).normal(size=(points, pixels)).astype(np.float32)
    sweep[zero_path] += 300  # so that every band has a phase
    low, high = sorted(round(end * (fft_length // 2)) for end in ends)
    found = single_beams(sweep, transform, [zero_path], np.inf, slice(low, high + 1))
    expected = reference_beam(sweep, transform, zero_path)[low : high + 1]
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize(
    ("apodization", "height", "full_width"), [("boxcar", 1.0, 0.6034), ("triangular", 0.5, 0.8859)]
)
def test_one_line_takes_the_analytic_place_height_and_width(apodization, height, full_width):
    transform = settings(points=801, fft_length=1 << 16, apodization=apodization, phase="power")
    line = np.cos(2 * np.pi * 1600 * (np.arange(801) - 400) * STEP_CM + 0.7)[:, None]
    beam, axis = (
        single_beams(line, transform, [400], np.inf, slice(None))[:, 0],
        transform.wavenumber,
    )
    assert axis[beam.argmax()] == pytest.approx(1600, abs=0.1)
    assert beam.max() == pytest.approx(400 * height, rel=0.005)
    assert np.ptp(axis[beam > beam.max() / 2]) == pytest.approx(full_width / 400 / STEP_CM, abs=0.3)


@pytest.mark.parametrize("burst", [200.3, 1300.3, 750.3])
def test_known_absorbance_is_recovered_with_the_burst_found_in_the_background(burst):
    transform = settings(points=1500, fft_length=4096, apodization="happ-genzel")
    found = transformed(*measure(HEIGHTS, points=1500, burst=burst), transform)
    np.testing.assert_allclose(found, truth(transform), atol=4e-3)


def test_zero_filling_only_interpolates():
    filled = transformed(transform=settings(zero_path=60, fft_length=4096, range_cm1=(956, 3000)))
    np.testing.assert_allclose(filled[..., ::4], transformed(), atol=1e-5)


@pytest.mark.parametrize("stated", [{}, {"zero_path": 60, "backward_zero_path": 66}])
def test_forward_and_backward_sweeps_are_corrected_apart_and_averaged(stated):
    forward = measure(HEIGHTS, burst=60, dispersion=0.1)
    backward = [-0.8 * each for each in measure(HEIGHTS, burst=66, dispersion=-0.2)]
    beams = [
        reference_beam(there, TRANSFORM, 60) + reference_beam(back, TRANSFORM, 66)
        for there, back in zip(forward, backward, strict=True)
    ]
    records = [np.concatenate([f, b[::-1]]) for f, b in zip(forward, backward, strict=True)]
    found = transformed(*records, settings(forward_backward=True, **stated))
    np.testing.assert_allclose(found, np.moveaxis(-np.log10(beams[0] / beams[1]), 0, -1), atol=2e-5)


def test_a_detectors_non_linearity_is_undone():
    sample, blank = (x - 0.05 * x**2 for x in (SAMPLE, BLANK))
    assert np.abs(transformed(sample, blank) - transformed()).max() > 5e-3
    corrected = transformed(sample, blank, settings(zero_path=60, nonlinearity=0.05))
    np.testing.assert_allclose(corrected, transformed(), atol=2e-5)


@pytest.mark.parametrize("zero_path", [60, None])
def test_dead_pixels_are_invalid_and_affect_only_themselves(zero_path):
    noise = np.random.default_rng(0).normal(size=400)
    transform, sample, blank = settings(zero_path=zero_path), SAMPLE.copy(), BLANK.copy()
    faults = [0, 9, 2 + 1e-3 * noise, 0.01 * BLANK[:, 0, 0], BLANK[:, 0, 0] + 0.05 * noise, np.nan]
    for column, fault in enumerate([*faults, np.inf]):
        blank[:, 0, column] = fault
    sample[:, 0, 1] = 9  # stuck at full scale
    image = Image.from_interferograms(sample, transform, background=blank, full_scale=9)
    expected = transformed(transform=transform)
    expected[0, :7] = np.nan
    np.testing.assert_array_equal(absorbance(image), expected)
    reasons = analyze(image, recipe="plain", clusters=2).reasons
    np.testing.assert_array_equal(reasons, Reason.INVALID * np.isnan(expected[..., 0]))


def test_a_clipped_burst_or_no_light_is_saturated_and_a_missing_point_invalid():
    sample, blank = SAMPLE.copy(), BLANK.copy()
    sample[60, 0, 0] = blank[60, 0, 1] = 4
    sample[:, 0, 2], sample[7, 0, 3] = 2, np.nan
    image = Image.from_interferograms(sample, TRANSFORM, background=blank, full_scale=4)
    reasons = analyze(image, recipe="plain", clusters=2).reasons
    assert reasons[0, :4].tolist() == [Reason.SATURATED] * 3 + [Reason.INVALID]
    assert np.count_nonzero(reasons) == 4


def test_results_are_the_same_to_the_bit_under_any_tiling_and_the_background_is_done_once(
    monkeypatch,
):
    transform = settings()
    whole = transformed(transform=transform)
    monkeypatch.setattr("kayser.image.MAX_PIECE_PIXELS", 3 * 13)
    calls = []
    monkeypatch.setattr(spectra, "single_beams", lambda *a: calls.append(a[-1]) or single_beams(*a))
    image = Image.from_interferograms(SAMPLE, transform, background=BLANK)
    np.testing.assert_array_equal(absorbance(image), whole)
    assert len(calls) == 1 + len(image.pieces) == 5
    result = analyze(image, clusters=3)
    assert set(map(str, calls[5:])) == {str(result.model.program.bands)}
    expected = analyze(Image.from_array(whole, image.wavenumber), clusters=3).labels
    np.testing.assert_array_equal(result.labels, expected)
    np.testing.assert_array_equal(result.model.predict(image), expected)


@pytest.mark.parametrize("shape", [(10, 1), (1, 13), (1, 1)])
def test_a_line_or_point_background_is_repeated(shape):
    gain = np.random.default_rng(0).uniform(0.5, 1, shape)
    found = transformed(SAMPLE * gain, BLANK[:, : shape[0], : shape[1]] * gain)
    np.testing.assert_allclose(found, transformed(), atol=2e-5)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, ">f4"])
def test_counts_of_any_type_and_layout_give_the_same(dtype):
    sample, blank = (np.round(15_000 * x) for x in (SAMPLE, BLANK))
    found = transformed(np.asfortranarray(sample, dtype), blank.astype(dtype))
    np.testing.assert_array_equal(found, transformed(sample, blank))


@pytest.mark.parametrize(
    ("background", "changes", "message"),
    [
        (BLANK[:, :5], {}, "5 × 13 pixels does not fit"),
        (BLANK[1:], {}, "with 400 points"),
        (np.ones_like(BLANK), {}, "No pixel of the background has a centre burst"),
        (np.random.default_rng(0).normal(size=(400, 1, 1)), {"zero_path": 60}, "No pixel"),
        (BLANK, {"zero_path": 200}, "given as point 200.*at point 60"),
        (BLANK, {"phase": "power"}, "needs a double-sided sweep"),
        (record(np.zeros((FINE_AXIS.size, 1, 1)), burst=2), {}, "inside the sweep"),
    ],
)
def test_what_cannot_be_transformed_is_refused(background, changes, message):
    with pytest.raises(KayserError, match=message):
        transformed(SAMPLE, background, settings(**changes))


@pytest.mark.parametrize(
    "wrong",
    [
        {"step_cm": 0.0},
        {"points": 1 << 20},
        {"fft_length": 1000},
        {"fft_length": 1 << 40},
        {"range_cm1": (5000, 6000)},
        {"apodization": "hann"},
        {"phase": "forman"},
        {"resolution_cm1": -4.0},
        {"nonlinearity": float("nan")},
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(KayserError, match=f"{next(iter(wrong))} must be"):
        settings(**wrong)


def test_a_kernel_cache_that_was_cut_short_is_completed(tmp_path):
    script = (
        "import numpy as np, kayser; from kayser.analysis import absorbance;"
        "burst = np.exp(-np.arange(-32.0, 32) ** 2)[:, None, None] * np.ones((2, 2));"
        "how = kayser.Transform(step_cm=1e-4, points=64, fft_length=64, range_cm1=(900, 1800));"
        "absorbance(kayser.Image.from_interferograms(burst, how, background=burst))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)  # fills the tests' own cache
    shutil.copytree(os.environ["NUMBA_CACHE_DIR"], cache := tmp_path / "kernels")
    assert [path.unlink() for path in cache.rglob("*add_spectra*")]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
