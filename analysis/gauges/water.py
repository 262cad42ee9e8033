"""The height of water's lines in a spectrum, whatever its resolution."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kayser.analysis.compute.blocks import Array
from kayser.analysis.preprocessing.quality import WATER_LINE_WIDTH_CM1, water_lines
from kayser.analysis.preprocessing.taps import polynomials
from kayser.axis import Axis, within

# Between the ester band and a faint one of paraffin; and as much as a laser reaches.
_WINDOW_CM1, _SHORT_WINDOW_CM1 = (1785.0, 1882.0), (1766.0, 1860.0)
_ESTER_CM1, _ESTER_HALF_WIDTH_CM1 = 1742.0, 11.5
_WIDTHS_CM1 = (4.0, 6.0, 9.0, 13.0, 18.0)
_WIDTH_IN_BANDS = 2.4  # as spectrometers usually sample
_FEWEST_BANDS = 5
_MOST_NOISE_GAIN = 40.0
_BETTER_FIT = 0.7  # of the residual at the usual width


class Height(NamedTuple):
    value: float
    error: float  # standard


class _Fit(NamedTuple):
    height: Array  # maps the bands to the height
    residual: Array  # and to values whose squares sum to the residual's variance


def line_height(absorbance: Array, axis: Axis) -> Height | None:
    """Of the line at 1772 cm⁻¹, were it 4 cm⁻¹ wide: so it measures the air, not the resolution.

    It is fitted with its neighbours on a smooth baseline, to one spectrum or to the mean of
    spectra × bands. None if the axis does not show them.
    """
    spectra = np.atleast_2d(absorbance)
    known = np.isfinite(spectra).all(axis=0)
    bands = within(axis, _WINDOW_CM1) & known
    if not (bands & ~within(axis, _SHORT_WINDOW_CM1)).any():
        bands = within(axis, _SHORT_WINDOW_CM1) & known
    if bands.sum() < _FEWEST_BANDS or not (fits := _fits(axis[bands].tobytes())):
        return None
    values = spectra[:, bands].mean(axis=0, dtype=np.float64)
    misfits = np.array([np.linalg.norm(fit.residual @ values) for fit in fits])
    # Faint lines do not tell their width.
    best = int(misfits.argmin()) if misfits.min() < _BETTER_FIT * misfits[0] else 0
    weights = fits[best].height
    # Noise that neighbouring bands share hardly shows in the misfit, but does between spectra.
    scatter = (spectra[:, bands] @ weights).std() / np.sqrt(len(spectra))
    error = max(np.linalg.norm(weights) * misfits[best], scatter)
    return Height(float(weights @ values), float(error))


@lru_cache(maxsize=8)
def _fits(axis_bytes: bytes) -> list[_Fit]:
    """For each width that the lines may have, the likeliest first."""
    axis = np.frombuffer(axis_bytes)
    steps_cm1 = np.diff(axis)
    # A laser does not broaden a line. Its bands end sooner, and may be uneven.
    even = np.ptp(steps_cm1) < 0.1 * steps_cm1.min()
    broadened = even and axis[-1] > _SHORT_WINDOW_CM1[1]
    usual_cm1 = max(WATER_LINE_WIDTH_CM1, _WIDTH_IN_BANDS * steps_cm1[0] if broadened else 0)
    others_cm1 = [width for width in _WIDTHS_CM1 if even and width < np.ptp(axis) / 5]
    # The foot of fat's ester band is too steep for a polynomial.
    distance = ((axis - _ESTER_CM1) / _ESTER_HALF_WIDTH_CM1) ** 2
    feet = [1 / (1 + distance), 2.0**-distance][: 1 + int(axis[0] < _WINDOW_CM1[0])]
    baseline = np.column_stack([polynomials(axis, 2), *(foot / foot[0] for foot in feet)])
    baseline = baseline[:, : axis.size - 2]
    fits = []
    for width_cm1 in (usual_cm1, *others_cm1):
        lines = water_lines(axis, width_cm1)
        terms = np.column_stack([baseline, lines * WATER_LINE_WIDTH_CM1 / width_cm1])
        rest = np.linalg.qr(terms, "complete")[0][:, terms.shape[1] :].T
        height = np.linalg.pinv(terms)[-1]
        if height @ terms[:, -1] > 0.99 and np.linalg.norm(height) < _MOST_NOISE_GAIN:
            fits.append(_Fit(height, rest / np.sqrt(len(rest))))
    return fits
