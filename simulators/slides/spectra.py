"""Absorbance spectra of what tissue is made of, drawn from textbook band positions."""

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis

_Bands = list[tuple[float, float, float]]

# For each band: centre and full width at half height in cm⁻¹, and height.
_FINGERPRINT: dict[str, _Bands] = {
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
    "keratin": [(1652, 56, 1.0), (1530, 56, 0.72), (1452, 36, 0.22), (1394, 40, 0.2),
                (1236, 50, 0.22), (1076, 34, 0.1), (1042, 22, 0.09)],
    "dust": [(1430, 90, 0.4), (1164, 40, 0.3), (1086, 70, 0.9), (1030, 50, 1.0)],  # minerals
    # Differences. Less crystalline wax trades its doublet for one band; the amides move 1 cm⁻¹.
    "wax disorder": [(1472, 7, -0.5), (1462, 9, -0.3), (1467, 14, 0.45), (1367, 14, 0.03)],
    "amide shift": [(1655.5, 46, 1.0), (1654.5, 46, -1.0), (1545.5, 48, 0.6), (1546.5, 48, -0.6)],
}  # fmt: skip

# Skeletal modes, and the C–H, N–H and O–H stretches. These bands have no wings.
_PROTEIN_STRETCHES: _Bands = [
    (2873, 24, 0.06),
    (2932, 44, 0.16),
    (2961, 28, 0.14),
    (3400, 260, 0.13),
]
_OUTER: dict[str, _Bands] = {
    "helical protein": [*_PROTEIN_STRETCHES, (3062, 80, 0.1), (3295, 140, 0.42), (700, 160, 0.1)],
    "sheet protein": [*_PROTEIN_STRETCHES, (3075, 80, 0.1), (3278, 120, 0.42), (700, 160, 0.1)],
    "collagen": [(2880, 30, 0.07), (2945, 64, 0.17), (3080, 80, 0.13), (3320, 170, 0.5),
                 (3430, 260, 0.25), (920, 26, 0.03), (875, 22, 0.03)],
    "nucleic acid": [(2945, 70, 0.12), (3200, 260, 0.35), (3370, 260, 0.45), (915, 20, 0.08),
                     (890, 18, 0.08), (832, 28, 0.14), (781, 18, 0.14)],
    "glycogen": [(2925, 80, 0.2), (3350, 300, 0.8), (928, 22, 0.14), (855, 32, 0.08),
                 (762, 24, 0.09)],
    "mucin": [(2930, 80, 0.22), (3350, 320, 0.9), (895, 30, 0.05)],
    "lipid": [(2853, 20, 1.0), (2924, 32, 1.6), (2957, 24, 0.45), (3009, 20, 0.1), (721, 16, 0.12)],
    "wax": [(2849, 16, 2.0), (2872, 14, 0.3), (2895, 40, 0.4), (2918, 26, 2.5), (2956, 18, 0.7),
            (889, 12, 0.02), (730, 8, 0.4), (720, 8, 0.5)],
    "wax disorder": [(2848, 14, -0.5), (2854, 18, 0.4), (2916, 22, -0.6), (2925, 28, 0.55)],
}  # fmt: skip

COMPONENTS = (*_FINGERPRINT, "offset", "slope")
BIOCHEMICALS = COMPONENTS[:7]


def component_spectra(wavenumber: Axis) -> NDArray[np.float32]:
    """Bands × `COMPONENTS`. The last two stand for the baseline."""
    distance, heights = _distances(wavenumber, _FINGERPRINT_TABLE)
    spectra = (0.7 * 2.0 ** -(distance**2) + 0.3 / (1 + distance**2)) @ heights
    distance, heights = _distances(wavenumber, _OUTER_TABLE)
    spectra += (1 + np.cos(np.pi * np.minimum(abs(distance) / 2, 1))) / 2 @ heights
    slope = (wavenumber - 1375) / 425
    levelling = np.where(slope > 1, 1 + np.tanh(slope - 1), slope)
    return np.column_stack([spectra, np.ones_like(wavenumber), levelling]).astype(np.float32)


def _table(bands: dict[str, _Bands]) -> NDArray[np.float64]:
    """A row for each band: its centre, its width, and its height in each component."""
    return np.array(
        [
            [centre_cm1, width_cm1, *(height * (name == other) for other in _FINGERPRINT)]
            for name in bands
            for centre_cm1, width_cm1, height in bands[name]
        ]
    )


def _distances(wavenumber: Axis, table: NDArray[np.float64]) -> tuple[Axis, Axis]:
    """From each wavenumber to each band in half widths, and the bands' heights."""
    return 2 * (wavenumber[:, None] - table[:, 0]) / table[:, 1], table[:, 2:]


_FINGERPRINT_TABLE, _OUTER_TABLE = _table(_FINGERPRINT), _table(_OUTER)
