"""Dewaxed squamous epithelium of the cervix, whose layers grade into one another."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.slides.section import Amounts, Section, cut
from kayser.simulators.slides.slide import Coordinates, Frame
from kayser.simulators.slides.spectra import BIOCHEMICALS
from kayser.simulators.slides.texture import Points, smooth_step


class CervixLayer(IntEnum):
    NONE = -1
    STROMA = 0
    BASAL = 1
    PARABASAL = 2
    INTERMEDIATE = 3
    SUPERFICIAL = 4


# In the order of `BIOCHEMICALS`: towards the surface, nuclei thin out and glycogen builds up.
_MAKE_UP = np.array(
    [
        [0.16, 0.04, 0.40, 0.025, 0.000, 0.010, 0.000],
        [0.52, 0.08, 0.02, 0.170, 0.000, 0.000, 0.004],
        [0.50, 0.10, 0.00, 0.085, 0.045, 0.000, 0.004],
        [0.38, 0.10, 0.00, 0.040, 0.130, 0.005, 0.004],
        [0.27, 0.12, 0.00, 0.012, 0.215, 0.010, 0.010],
    ],
    np.float32,
)
# Where the epithelial layers begin, from the basement membrane (0) to the surface (1).
_STARTS = np.array([0.0, 0.13, 0.35, 0.69])
_BLEND = np.array([0.015, 0.06, 0.1, 0.13])
_NUCLEIC_ACID, _GLYCOGEN = (BIOCHEMICALS.index(name) for name in ("nucleic acid", "glycogen"))


@dataclass(frozen=True)
class Cervix(Section):
    """It lies in a rectangle at the stage's origin, with its surface towards low y."""

    width_um: float = 1000.0
    height_um: float = 1000.0
    seed: int = 0
    waxed = False

    def truth(self, x_um: Coordinates, y_um: Coordinates) -> NDArray[np.int8]:
        """The `CervixLayer` at each point."""
        maturity, present = self._maturity(Points(x_um, y_um, self.seed))
        return np.where(present, np.digitize(maturity, _STARTS), CervixLayer.NONE).astype(np.int8)

    def amounts(self, points: Points) -> Amounts:
        maturity, present = self._maturity(points)
        passed = smooth_step((maturity[..., None] - _STARTS) / _BLEND)
        make_up = (_MAKE_UP[0] + passed @ np.diff(_MAKE_UP, axis=0)) * present[..., None]
        cells = np.tanh(points.texture(28, 7))
        make_up[..., _NUCLEIC_ACID] *= 1 + 0.2 * cells
        stores = 0.8 + 0.3 * np.clip(maturity, 0, 1) + 0.15 * np.tanh(points.texture(160, 8))
        make_up[..., _GLYCOGEN] *= (1 - 0.12 * cells) * stores
        return cut(points, make_up, present)

    def _maturity(self, points: Points) -> tuple[Frame, NDArray[np.bool_]]:
        """Height in the epithelium, negative in the stroma; and where there is tissue."""
        across, down = points.x_um / self.width_um, points.y_um / self.height_um
        coarse, fine = points.texture(600, 1), points.texture(70, 2)
        surface = 0.1 + 0.025 * np.sin(4 * across + 1) + 0.008 * coarse
        papillae = np.sin(points.x_um / 52 + 0.5 * coarse)
        membrane = 0.68 + 0.04 * np.sin(3 * across) + 0.04 * papillae
        maturity = (membrane - down) / (membrane - surface) + 0.007 * fine
        outline = abs(2 * across - 1) ** 12 + abs(2 * down - 1) ** 12 + 0.03 * fine
        vessels = (maturity < -0.08) & (points.texture(130, 3) > 1.9)
        present = (maturity < 1) & (outline < 0.6) & ~vessels & points.on_section
        return np.asarray(maturity, np.float32), present
