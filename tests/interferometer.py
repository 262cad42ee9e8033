"""Interferograms of known spectra, and a float64 transform that shares no code with Kayser's."""

import numpy as np
from numpy.polynomial.chebyshev import chebval

from kayser import Transform

STEP_CM = 4 / (2 * 15798.0)
WINDOWS = {
    "boxcar": lambda u: np.ones_like(u),
    "triangular": lambda u: 1 - u,
    "happ-genzel": lambda u: 0.54 + 0.46 * np.cos(np.pi * u),
    "blackman-harris-3": lambda u: chebval(np.cos(np.pi * u), [0.42323, 0.49755, 0.07922]),
    "blackman-harris-4": lambda u: chebval(np.cos(np.pi * u), [0.35875, 0.48829, 0.14128, 0.01168]),
    "norton-beer-weak": lambda u: np.polyval([0.703484, -0.087577, 0.384093], 1 - u * u),
    "norton-beer-medium": lambda u: np.polyval([0.983734, -0.136176, 0.152442], 1 - u * u),
    "norton-beer-strong": lambda u: np.polyval([0.399782, 0, 0.554883, 0, 0.045335], 1 - u * u),
}
FINE_AXIS = np.arange(1.5, 3949.0, 1.5)


def settings(**changes):
    usual = {"step_cm": STEP_CM, "points": 400, "fft_length": 1024, "range_cm1": (950, 3000)}
    return Transform(**usual | changes)


def bands(axis, heights, centres=(1080, 1240, 1545, 1655, 2920), width_cm1=60):
    """Absorbance, axis × rows × columns, from rows × columns × 5 heights of Gaussian bands."""
    return np.tensordot(np.exp(-(((axis[:, None] - centres) / width_cm1) ** 2)), heights, (1, 2))


def heights(rows, columns, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.6, (rows, columns, 5))


def record(absorbance, points=400, burst=60.3, dispersion=0.5):
    """A detector's points × rows × columns on an offset, from absorbance on `FINE_AXIS`."""
    source = np.exp(-(((FINE_AXIS - 1900) / 1300) ** 6)) / 1000
    path_cm = (np.arange(points) - burst) * STEP_CM
    waves = np.cos(2 * np.pi * np.outer(path_cm, FINE_AXIS) + dispersion * (FINE_AXIS / 2000) ** 2)
    return 2 + np.tensordot(waves * source, 10.0**-absorbance, 1)


def measure(heights, **sweep):
    """A sample's interferograms and its background's."""
    absorbance = bands(FINE_AXIS, heights)
    return record(absorbance, **sweep), record(0 * absorbance, **sweep)


def reference_beam(sweep, transform, zero_path):
    """The textbook transform of points × …: mean, window, ramp, rotation, FFT and Mertz phase."""
    sweep = np.moveaxis(sweep - sweep.mean(axis=0, dtype=np.float64), 0, -1)
    x = np.arange(transform.points) - zero_path
    short, long = sorted([zero_path, transform.points - 1 - zero_path])
    if transform.resolution_cm1:
        long = min(long, 0.9 / transform.resolution_cm1 / transform.step_cm)
    ramp = np.clip(1 + x * np.sign(x.sum()) / short, 0, 2)
    if short >= 0.9 * long:
        short = long = min(short, long)
        ramp = 1

    def spectrum(points, reach):
        kept = abs(x) <= reach
        rotated = np.zeros((transform.fft_length, *sweep.shape[:-1]))
        weighted = points[..., kept] * WINDOWS[transform.apodization](abs(x[kept]) / reach)
        np.add.at(rotated, x[kept] % transform.fft_length, np.moveaxis(weighted, -1, 0))
        axis = np.fft.rfftfreq(transform.fft_length, transform.step_cm)
        low, high = transform.range_cm1
        return np.fft.rfft(rotated, axis=0)[(axis >= low - 0.01) & (axis <= high + 0.01)]

    whole = spectrum(sweep * ramp, long)
    if transform.phase == "power":
        return abs(whole)
    reach = min(short, 0.9 / transform.phase_resolution_cm1 / transform.step_cm)
    return (whole * np.exp(-1j * np.angle(spectrum(sweep, reach)))).real


def reference_absorbance(sample, background, transform):
    """rows × columns × bands, for one sweep with a stated zero path."""
    beams = [reference_beam(s, transform, transform.zero_path) for s in (sample, background)]
    return np.moveaxis(-np.log10(beams[0] / beams[1]), 0, -1)
