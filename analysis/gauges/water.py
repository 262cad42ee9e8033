"""The height of water's lines in a spectrum, whatever its resolution."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kayser.analysis.blocks import Array
from kayser.analysis.quality import _LINE_WIDTH_CM1, _LINES
from kayser.analysis.taps import polynomials
from kayser.axis import Axis, within

WINDOW_CM1 = (1764.0, 1905.0)
# A coarse resolution spreads these into the window.
_ALL_LINES = np.vstack([[(1749.5, 0.9), (1918.0, 0.25)], _LINES])
_WIDTHS_CM1 = (4.0, 6.0, 9.0, 13.0, 18.0)
_WIDTH_IN_BANDS = 2.2  # as spectrometers usually sample
_FEWEST_BANDS = 5
_MOST_NOISE_GAIN = 40.0
_BETTER_FIT = 0.6  # of the residual at the usual width


class Height(NamedTuple):
    value: float
    error: float  # standard


class _Fit(NamedTuple):
    height: Array  # maps the bands to the height
    residual: Array  # and to values whose squares sum to the residual's variance


def line_height(absorbance: Array, axis: Axis) -> Height | None:
    """Of the line at 1772 cm⁻¹, were it 4 cm⁻¹ wide: so it measures the air, not the resolution.

    It is fitted with its neighbours on a smooth baseline. None if the axis does not show them.
    """
    bands = within(axis, WINDOW_CM1) & np.isfinite(absorbance)
    if bands.sum() < _FEWEST_BANDS or not (fits := _fits(axis[bands].tobytes())):
        return None
    values = absorbance[bands].astype(np.float64)
    misfits = np.array([np.linalg.norm(fit.residual @ values) for fit in fits])
    # Faint lines do not tell their width.
    best = int(misfits.argmin()) if misfits.min() < _BETTER_FIT * misfits[0] else 0
    weights = fits[best].height
    return Height(float(weights @ values), float(np.linalg.norm(weights) * misfits[best]))


@lru_cache(maxsize=8)
def _fits(axis_bytes: bytes) -> list[_Fit]:
    """For each width that the lines may have, the likeliest first."""
    axis = np.frombuffer(axis_bytes)
    steps_cm1 = np.diff(axis)
    # Only a laser's bands are uneven, and it does not broaden a line.
    even = np.ptp(steps_cm1) < 0.1 * steps_cm1.min()
    usual_cm1 = max(_LINE_WIDTH_CM1, _WIDTH_IN_BANDS * steps_cm1[0] * even)
    span_cm1 = float(np.ptp(axis))
    others_cm1 = [w for w in _WIDTHS_CM1 if even and w < span_cm1 / 6]
    baseline = polynomials(axis, min(axis.size - 3, 2 if span_cm1 < 30 else 3))
    fits = []
    for width_cm1 in (usual_cm1 if usual_cm1 < span_cm1 / 4 else _LINE_WIDTH_CM1, *others_cm1):
        half_widths = 2 * (axis[:, None] - _ALL_LINES[:, 0]) / width_cm1
        lines = 2.0 ** -np.minimum(half_widths**2, 100) @ _ALL_LINES[:, 1]
        terms = np.column_stack([baseline, lines * _LINE_WIDTH_CM1 / width_cm1])
        rest = np.linalg.qr(terms, "complete")[0][:, terms.shape[1] :].T
        height = np.linalg.pinv(terms)[-1]
        if height @ terms[:, -1] > 0.99 and np.linalg.norm(height) < _MOST_NOISE_GAIN:
            fits.append(_Fit(height, rest / np.sqrt(len(rest))))
    return fits
