"""Paraffin spectra for EMSC's wax model: the section's own where it has some, else built in."""

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Array
from kayser.axis import Axis, within

# Centre and half width in cm⁻¹, and relative height: CH₂ rocking, CH₃ bending, the crystal-field
# doublet of CH₂ scissoring on its amorphous band, and the C–H stretches.
PARAFFIN_BANDS = (
    (720, 3, 0.5), (730, 3, 0.4), (1368, 8, 0.03), (1377.5, 4.5, 0.15), (1455, 12, 0.15),
    (1462.5, 3.5, 0.85), (1472, 3, 0.75), (2849, 8, 2.0), (2917, 12, 2.5), (2956, 9, 0.6),
)  # fmt: skip

# Amide I and its baseline; paraffin's band and its baseline.
HEIGHT_RANGES_CM1 = ((1630, 1670), (1760, 1800), (1456, 1476), (1490, 1510))

_MIN_WAX_PIXELS = 50
_MIN_WAX_HEIGHT = 0.05
# Far below any tissue mask: a wax model that has seen protein removes protein from every pixel.
_MAX_AMIDE_HEIGHT = 0.01
_BUILT_IN_SPECTRA = 200


def heights(spectra: Array, axis: Axis) -> tuple[Array, Array]:
    """Of amide I and of paraffin's CH₂ band, each over its baseline. NaN if the axis lacks one."""
    amide, amide_base, wax, wax_base = (
        spectra[:, window].mean(axis=1) if window.any() else np.full(len(spectra), np.nan)
        for window in (within(axis, range_cm1) for range_cm1 in HEIGHT_RANGES_CM1)
    )
    return amide - amide_base, wax - wax_base


def is_wax_alone(spectra: Array, axis: Axis) -> NDArray[np.bool_]:
    amide, wax = heights(spectra, axis)
    return (amide < _MAX_AMIDE_HEIGHT) & (wax > _MIN_WAX_HEIGHT)


def wax_spectra(blank: NDArray[np.float32], axis: Axis) -> tuple[NDArray[np.float32], str]:
    """Spectra × bands of wax alone, given those of the pixels without tissue, and their origin."""
    pure = is_wax_alone(blank, axis)
    if pure.sum() >= _MIN_WAX_PIXELS:
        return blank[pure], f"{pure.sum()} wax-only pixels"
    return _built_in(axis), "paraffin's band positions"


def wax_model(spectra: NDArray[np.float64], components: int) -> NDArray[np.float64]:
    """The mean of spectra × bands, and their leading principal components."""
    mean = spectra.mean(axis=0)
    variances, directions = np.linalg.eigh((spectra - mean).T @ (spectra - mean))
    leading = directions[:, variances > 1e-12 * variances[-1]].T[::-1]
    return np.vstack([mean, leading[:components]])


def _built_in(axis: Axis) -> NDArray[np.float32]:
    """Wax of varying crystallinity: each band's height, place and width differ a little."""
    generator = np.random.default_rng(0)
    spectra = np.zeros((_BUILT_IN_SPECTRA, axis.size))
    for centre_cm1, half_width_cm1, height in PARAFFIN_BANDS:
        gain, shift_cm1, breadth = generator.uniform(-1, 1, (3, _BUILT_IN_SPECTRA, 1))
        distance = (axis - centre_cm1 - shift_cm1) / (half_width_cm1 * (1 + 0.3 * breadth))
        spectra += height * (1 + 0.4 * gain) / (1 + distance**2)
    return spectra.astype(np.float32)
