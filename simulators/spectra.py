"""Absorbance spectra of what tissue is made of, drawn from textbook band positions."""

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis

# For each band: centre and full width at half height in cm⁻¹, and height.
_BANDS = {
    "helical protein": [(1655, 46, 1.0), (1546, 48, 0.62), (1455, 36, 0.14), (1398, 38, 0.15),
                        (1306, 50, 0.08), (1244, 46, 0.09), (1170, 24, 0.03)],
    "sheet protein": [(1634, 40, 0.9), (1686, 26, 0.25), (1530, 48, 0.58), (1450, 36, 0.14),
                      (1396, 38, 0.14), (1234, 42, 0.14)],
    "collagen": [(1660, 50, 0.95), (1634, 30, 0.25), (1552, 46, 0.66), (1452, 32, 0.24),
                 (1338, 18, 0.11), (1281, 18, 0.12), (1237, 30, 0.27), (1203, 16, 0.13),
                 (1081, 30, 0.10), (1032, 28, 0.10)],
    "nucleic acid": [(1712, 34, 0.35), (1662, 50, 0.45), (1238, 50, 0.75), (1121, 22, 0.25),
                     (1084, 40, 1.0), (1052, 30, 0.45), (966, 18, 0.35)],
    "glycogen": [(1151, 26, 0.5), (1078, 24, 0.65), (1046, 24, 0.5), (1024, 28, 1.0)],
    "mucin": [(1650, 50, 0.5), (1556, 44, 0.3), (1376, 30, 0.25), (1122, 36, 0.65),
              (1076, 36, 0.9), (1042, 36, 0.9)],
    "lipid": [(1742, 22, 1.0), (1464, 22, 0.4), (1238, 36, 0.25), (1166, 42, 0.5), (1096, 30, 0.2)],
    "wax": [(1472, 7, 0.8), (1462, 9, 1.0), (1457, 30, 0.2), (1378, 10, 0.16), (1367, 14, 0.03)],
}  # fmt: skip

COMPONENTS = (*_BANDS, "offset", "slope")


def component_spectra(wavenumber: Axis) -> NDArray[np.float32]:
    """Bands × `COMPONENTS`. The last two stand for scatter."""
    columns = [sum(_band(wavenumber, *band) for band in bands) for bands in _BANDS.values()]
    columns += [np.ones_like(wavenumber), (wavenumber - 1375) / 425]
    return np.column_stack(columns).astype(np.float32)


def _band(wavenumber: Axis, centre_cm1: float, width_cm1: float, height: float) -> Axis:
    squared = (2 * (wavenumber - centre_cm1) / width_cm1) ** 2
    return np.asarray(height * (0.7 * 2.0**-squared + 0.3 / (1 + squared)))
