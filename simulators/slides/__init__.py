"""Virtual slides. A slide is a function of stage position, so any tiling sees the same thing."""

from kayser.simulators.slides.bladder import BladderTma
from kayser.simulators.slides.bowel import BowelWall
from kayser.simulators.slides.cervix import Cervix, CervixLayer
from kayser.simulators.slides.colon import ColonTma
from kayser.simulators.slides.image import ImageSlide
from kayser.simulators.slides.skin import Skin, SkinTissue
from kayser.simulators.slides.slide import Slide
from kayser.simulators.slides.soiled import Intruder, Soiled
from kayser.simulators.slides.tissues import Tissue
from kayser.simulators.slides.tma import Core, TmaLayout

__all__ = [
    "BladderTma",
    "BowelWall",
    "Cervix",
    "CervixLayer",
    "ColonTma",
    "Core",
    "ImageSlide",
    "Intruder",
    "Skin",
    "SkinTissue",
    "Slide",
    "Soiled",
    "Tissue",
    "TmaLayout",
]
