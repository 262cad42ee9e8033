"""Resonant Mie scatter by cell-sized spheres of protein, in van de Hulst's approximation."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.simulators.slides.spectra import COMPONENTS, component_spectra

RADII_UM = (2.5, 4.0, 5.5, 7.0)

_GRID_CM1 = np.arange(1.0, 8193.0)
_MEAN_INDEX = 1.3
_AMIDE_EXTINCTION = 0.1  # the imaginary index at amide I


def mie_spectra(wavenumber: Axis) -> NDArray[np.float32]:
    """Bands × `RADII_UM`: the extinction efficiency, scaled to tend to 1 for large spheres."""
    columns = [np.interp(wavenumber, _GRID_CM1, efficiency) for efficiency in _efficiencies()]
    return np.column_stack(columns).astype(np.float32)


@cache
def _efficiencies() -> NDArray[np.float64]:
    protein = component_spectra(_GRID_CM1)[:, COMPONENTS.index("helical protein")]
    extinction = _AMIDE_EXTINCTION * protein * 1655 / np.maximum(_GRID_CM1, 500)
    # Kramers-Kronig, as a Hilbert transform: the index is high below a band and low above it.
    index = _MEAN_INDEX + np.fft.irfft(1j * np.fft.rfft(extinction))
    delay_rad = 4e-4 * np.pi * np.outer(RADII_UM, _GRID_CM1 * (index - 1))
    return np.asarray(
        1 - 2 * np.sin(delay_rad) / delay_rad + 2 * (1 - np.cos(delay_rad)) / delay_rad**2
    )
