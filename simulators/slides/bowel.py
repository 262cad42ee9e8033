"""A bowel wall: eight tissues that are easy to tell apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.slides.section import Amounts, Section, cut
from kayser.simulators.slides.slide import Coordinates, Frame
from kayser.simulators.slides.texture import Points
from kayser.simulators.slides.tissues import MAKE_UP, Tissue

_CRYPT_PITCH_UM = 190.0


@dataclass(frozen=True)
class BowelWall(Section):
    """A section through a bowel wall with a tumour, lying in a rectangle at the stage's origin."""

    width_um: float
    height_um: float
    seed: int = 0
    waxed: bool = True

    def truth(self, x_um: Coordinates, y_um: Coordinates) -> NDArray[np.int8]:
        """The `Tissue` at each point."""
        return self._tissue(Points(x_um, y_um, self.seed))

    def amounts(self, points: Points) -> Amounts:
        tissue = self._tissue(points)
        present = tissue != Tissue.NONE
        wax = np.where(self.waxed & points.on_section, np.where(present, 0.38, 0.6), 0.0)
        uneven = 1 + 0.18 * points.texture(340, 27)
        return cut(points, MAKE_UP[tissue], present) | {"wax": wax * uneven}

    def _tissue(self, points: Points) -> NDArray[np.int8]:
        size_um = min(self.width_um, self.height_um)
        across, down = points.x_um / self.width_um, points.y_um / self.height_um
        coarse, medium = (points.texture(size_um / n, n) for n in (2, 9))
        fine = points.texture(170, 3)
        depth = down + 0.07 * np.sin(7 * across + 0.6) + 0.02 * coarse + 0.005 * medium

        def blob(at_across: float, at_down: float, radius: float) -> Frame:
            x, y = points.x_um - at_across * self.width_um, points.y_um - at_down * self.height_um
            return np.asarray(np.hypot(x / 1.3, y) / (radius * size_um) + 0.12 * medium)

        layers = [Tissue.LAMINA_PROPRIA, Tissue.MUSCLE, Tissue.SUBMUCOSA, Tissue.MUSCLE]
        tissue = np.array(layers, np.int8)[np.digitize(depth, [0.40, 0.44, 0.70])]
        crypt = points.lattice_distance(_CRYPT_PITCH_UM)
        tissue[(depth < 0.385) & (crypt < 0.42)] = Tissue.EPITHELIUM
        tissue[(depth < 0.385) & (crypt < 0.24)] = Tissue.MUCUS
        tissue[(abs(depth - 0.58) < 0.09) & (medium + 0.35 * fine > 0.7)] = Tissue.FAT
        tissue[(depth > 0.72) & (abs(medium + 0.2 * fine) < 0.07)] = Tissue.SUBMUCOSA
        tissue[np.minimum(blob(0.2, 0.36, 0.085), blob(0.47, 0.47, 0.06)) < 1] = Tissue.LYMPHOID
        tumour = blob(0.72, 0.56, 0.21) + 0.1 * coarse
        tissue[tumour < 1.05] = Tissue.LAMINA_PROPRIA
        tissue[(tumour < 1) & (fine > tumour - 1.45)] = Tissue.TUMOUR
        outline = abs(2 * across - 1) ** 5 + abs(2 * down - 1) ** 5 + 0.05 * coarse + 0.015 * medium
        tissue[(outline > 0.72) | (depth < 0.07) | (across < 0) | (down < 0)] = Tissue.NONE
        return np.asarray(tissue)
