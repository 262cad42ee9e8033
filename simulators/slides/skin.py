"""Skin in wax, with a carcinoma that fades into the dermis."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.slides.section import Amounts, Section, cut, embedding, wax_thickness
from kayser.simulators.slides.slide import Coordinates, Frame
from kayser.simulators.slides.texture import Points, smooth_step


class SkinTissue(IntEnum):
    NONE = -1
    HORNY_LAYER = 0
    EPIDERMIS = 1
    PAPILLARY_DERMIS = 2
    RETICULAR_DERMIS = 3
    TUMOUR = 4


# In the order of `BIOCHEMICALS`. The tumour is much like the epidermis that it comes from.
_MAKE_UP = np.array(
    [
        [0.50, 0.16, 0.00, 0.010, 0.000, 0.00, 0.04],
        [0.52, 0.08, 0.00, 0.070, 0.010, 0.00, 0.01],
        [0.16, 0.04, 0.30, 0.030, 0.000, 0.03, 0.00],
        [0.05, 0.03, 0.54, 0.005, 0.000, 0.00, 0.00],
        [0.44, 0.13, 0.01, 0.125, 0.025, 0.00, 0.01],
        [0.00, 0.00, 0.00, 0.000, 0.000, 0.00, 0.00],  # at index −1: no tissue
    ],
    np.float32,
)
# Inflamed, loosened stroma, strongest in the middle of the front.
_REACTION = np.array([0.02, 0.01, -0.04, 0.025, 0.0, 0.025, 0.0], np.float32)


@dataclass(frozen=True)
class Skin(Section):
    """It lies in a rectangle at the stage's origin, with its surface towards low y."""

    width_um: float = 1100.0
    height_um: float = 1100.0
    seed: int = 0
    front_um: float = 160.0  # about how far it is from pure tumour to pure dermis
    waxed = True

    def truth(self, x_um: Coordinates, y_um: Coordinates) -> NDArray[np.int8]:
        """The `SkinTissue` of which there is most at each point."""
        host, fraction = self._anatomy(Points(x_um, y_um, self.seed))
        return np.where(fraction > 0.5, SkinTissue.TUMOUR, host).astype(np.int8)

    def tumour_fraction(self, x_um: Coordinates, y_um: Coordinates) -> Frame:
        """From 0 to 1; between them lies the invasion front."""
        return self._anatomy(Points(x_um, y_um, self.seed))[1]

    def wax_thickness(self, x_um: Coordinates, y_um: Coordinates) -> Frame:
        """Relative to the usual. It is independent of the tissue."""
        return wax_thickness(Points(x_um, y_um, self.seed))

    def amounts(self, points: Points) -> Amounts:
        host, fraction = self._anatomy(points)
        tumour = fraction[..., None]
        make_up = (1 - tumour) * _MAKE_UP[host] + tumour * _MAKE_UP[SkinTissue.TUMOUR]
        make_up += 4 * tumour * (1 - tumour) * _REACTION
        make_up *= 1 + 0.15 * (1 - tumour) * np.tanh(points.texture(35, 7))[..., None]  # fibres
        return cut(points, make_up, host != SkinTissue.NONE) | embedding(points)

    def _anatomy(self, points: Points) -> tuple[NDArray[np.int8], Frame]:
        """The healthy tissue at each point, and the share of it that tumour has replaced."""
        across, down = points.x_um / self.width_um, points.y_um / self.height_um
        coarse, medium = points.texture(600, 1), points.texture(170, 2)
        depth = down - 0.1 - 0.025 * np.sin(5 * across) - 0.008 * coarse
        ridges = 0.13 + 0.03 * np.sin(points.x_um / 24 + coarse)
        layers = (depth > 0.035, depth > ridges, depth > 0.3 + 0.02 * medium)
        outline = abs(2 * across - 1) ** 10 + abs(2 * down - 1) ** 10 + 0.04 * medium
        present = (depth > 0) & (outline < 0.55) & points.on_section
        host = np.where(present, np.sum(layers, axis=0), SkinTissue.NONE).astype(np.int8)
        reach = np.hypot((across - 0.55) / 1.15, down - 0.55) + 0.02 * coarse + 0.014 * medium
        inside_um = (0.22 - reach) * min(self.width_um, self.height_um)
        fraction = smooth_step(2 * inside_um / self.front_um)
        return host, fraction * (host >= SkinTissue.PAPILLARY_DERMIS)
