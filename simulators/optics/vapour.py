"""The absorbance of moist air: water's strongest lines, roughly placed, and carbon dioxide."""

import numpy as np

from kayser.axis import Axis

# Centre in cm⁻¹, and height.
_WATER = [
    (1319, 0.08), (1340, 0.2), (1363, 0.22), (1374, 0.22), (1387.5, 0.25), (1395.5, 0.33),
    (1405, 0.18), (1419, 0.45), (1430, 0.2), (1436.5, 0.42), (1448, 0.2), (1457, 0.68),
    (1465, 0.3), (1473, 0.42), (1489.5, 0.42), (1497, 0.45), (1507, 0.92), (1517, 0.45),
    (1521.5, 0.68), (1533.5, 0.45), (1540, 0.88), (1549.5, 0.25), (1559, 1.0), (1569.5, 0.4),
    (1576, 0.42), (1616.5, 0.45), (1623.5, 0.3), (1636, 0.52), (1646.5, 0.58), (1653, 0.95),
    (1662.5, 0.35), (1669.5, 0.48), (1675, 0.42), (1684.5, 0.78), (1696, 0.58), (1700, 0.75),
    (1706, 0.35), (1717.5, 0.58), (1734, 0.62), (1740, 0.3), (1751, 0.35), (1762, 0.22),
    (1772.5, 0.42), (1792.5, 0.33), (1811, 0.13), (1830, 0.22), (1844, 0.28), (1869, 0.22),
    (1889.5, 0.1), (1918, 0.12), (1942.5, 0.08), (3566.5, 0.35), (3587, 0.3), (3609, 0.3),
    (3619, 0.4), (3629, 0.55), (3649, 0.68), (3670, 0.5), (3675.5, 0.75), (3689, 0.55),
    (3711, 0.5), (3735, 0.6), (3744.5, 0.85), (3751, 0.8), (3801.5, 0.5), (3807, 0.42),
    (3816, 0.5), (3821, 0.55), (3838, 0.68), (3853.5, 1.0), (3870, 0.5), (3881, 0.33),
    (3891, 0.35), (3902, 0.48),
]  # fmt: skip
# Real lines are far narrower. This is as narrow as the optics' grid of wavenumbers can carry.
_WATER_WIDTH_CM1 = 3.0
# The envelopes of the branches: centre, width and height.
_CARBON_DIOXIDE = [(2339, 26, 0.9), (2361, 18, 1.2), (668, 5, 0.7)]

_CENTRES_CM1, _WIDTHS_CM1, _HEIGHTS = np.array(
    [*((centre, _WATER_WIDTH_CM1, height) for centre, height in _WATER), *_CARBON_DIOXIDE]
).T


def air_absorbance(wavenumber: Axis) -> Axis:
    """Scaled so that the strongest water lines reach about 1."""
    half_widths = 2 * (wavenumber[:, None] - _CENTRES_CM1) / _WIDTHS_CM1
    return np.asarray(2.0 ** -np.minimum(half_widths**2, 100) @ _HEIGHTS)
