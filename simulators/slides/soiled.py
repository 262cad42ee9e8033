"""What a classifier has not been trained on: dust, a hair, and tissues that do not belong."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.slides.section import Amounts, Section, cut
from kayser.simulators.slides.slide import Coordinates
from kayser.simulators.slides.texture import Points
from kayser.simulators.slides.tissues import MAKE_UP, Tissue

_HAIR_RADIUS_UM = 25.0
_HAIR_PROTEIN_PER_UM = 0.1  # as dense as a dried section
_INCLUSION_RADIUS_UM = 130.0

_Place = tuple[float, float]


class Intruder(IntEnum):
    NONE = 0
    DUST = 1
    HAIR = 2
    FAT = 3
    COLLAGEN = 4


@dataclass(frozen=True)
class Soiled(Section):
    """Dust lies all over a section and a hair across one place. Other tissue fills two more."""

    section: Section
    hair_um: _Place
    fat_um: _Place
    collagen_um: _Place
    seed: int = field(init=False)
    waxed: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", self.section.seed)
        object.__setattr__(self, "waxed", self.section.waxed)

    def truth(self, x_um: Coordinates, y_um: Coordinates) -> NDArray[np.int8]:
        """The topmost `Intruder` at each point."""
        points = Points(x_um, y_um, self.seed)
        tissue = self._inclusions(points)
        found = self._hair_um(points) > 0, self._dust(points) > 0
        kinds = Intruder.HAIR, Intruder.DUST, Intruder.FAT, Intruder.COLLAGEN
        places = [*found, tissue == Tissue.FAT, tissue == Tissue.SUBMUCOSA]
        return np.select(places, kinds).astype(np.int8)

    def amounts(self, points: Points) -> Amounts:
        tissue = self._inclusions(points)
        included = cut(points, MAKE_UP[tissue], tissue != Tissue.NONE)
        amounts = {
            name: np.where(tissue == Tissue.NONE, amount, included.get(name, 0))
            for name, amount in self.section.amounts(points).items()
        }
        dust = self._dust(points)
        amounts["offset"] = amounts["offset"] + 0.5 * dust  # grains scatter
        return amounts | {"dust": dust, "keratin": _HAIR_PROTEIN_PER_UM * self._hair_um(points)}

    def _dust(self, points: Points) -> NDArray[np.floating]:
        return np.asarray((1.5 * (points.texture(30, 40) - 2.7)).clip(0, 0.6) * points.on_section)

    def _hair_um(self, points: Points) -> NDArray[np.floating]:
        """Its thickness: a chord of a circle."""
        x_um, y_um = points.x_um - self.hair_um[0], points.y_um - self.hair_um[1]
        across_um = 0.8 * (y_um - 0.75 * x_um - 60 * np.sin(x_um / 400))
        chord_um = 2 * np.sqrt((_HAIR_RADIUS_UM**2 - across_um**2).clip(0))
        return np.asarray(chord_um * (np.abs(x_um) < 500) * points.on_section)

    def _inclusions(self, points: Points) -> NDArray[np.int8]:
        radius_um = _INCLUSION_RADIUS_UM * (1 + 0.15 * np.tanh(points.texture(120, 41)))
        within = [
            np.hypot(points.x_um - x_um, points.y_um - y_um) < radius_um
            for x_um, y_um in (self.fat_um, self.collagen_um)
        ]
        return np.select(within, [Tissue.FAT, Tissue.SUBMUCOSA], Tissue.NONE).astype(np.int8)
