"""A colon TMA in which patients differ about as much as tumour does from normal mucosa."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.slides.slide import Frame
from kayser.simulators.slides.texture import Points
from kayser.simulators.slides.tissues import MAKE_UP, Tissue
from kayser.simulators.slides.tma import Tma

# In the order of `BIOCHEMICALS`, at a contrast of 1.
_TUMOUR_FROM_EPITHELIUM = np.array([-0.04, 0.04, 0, 0.022, -0.022, -0.005, 0.002], np.float32)
_REACTIVE_STROMA = np.array([-0.02, 0, 0.03, 0, 0, 0, 0], np.float32)


@dataclass(frozen=True)
class ColonTma(Tma):
    """Each patient's cores are labelled "tumour" and "normal" by turns.

    A tumour core also holds stroma, and some hold normal crypts: `truth` tells pixel by pixel.
    """

    def _label(self, patient: int, nth_core: int) -> str:
        return ("tumour", "normal")[(patient + nth_core) % 2]

    def _tissue(self, points: Points, place: NDArray[np.intp]) -> NDArray[np.int8]:
        crypt, glands = points.lattice_distance(120), points.texture(150, 2)
        region = points.texture(900, 3)
        tissue = np.full(place.shape, Tissue.LAMINA_PROPRIA, np.int8)
        tissue[crypt < 0.42] = Tissue.EPITHELIUM
        tissue[crypt < 0.2] = Tissue.MUCUS
        tissue[region > 1.3] = Tissue.MUSCLE
        tissue[points.texture(450, 7) > 2] = Tissue.LYMPHOID
        invaded = self._is_tumour[place] & (region > -1.2)
        tissue[invaded] = Tissue.LAMINA_PROPRIA
        tissue[invaded & (glands > -0.5)] = Tissue.TUMOUR
        tissue[invaded & (glands > 1.7)] = Tissue.NONE
        return tissue

    def _make_up(self, points: Points, place: NDArray[np.intp], tissue: NDArray[np.int8]) -> Frame:
        tumour = tissue == Tissue.TUMOUR
        stroma = (tissue == Tissue.LAMINA_PROPRIA) & self._is_tumour[place]
        grade = self.contrast * self._grade[place] * (1 + 0.4 * np.tanh(points.texture(110, 8)))
        make_up = MAKE_UP[np.where(tumour, Tissue.EPITHELIUM, tissue)]
        make_up += (grade * tumour)[..., None] * _TUMOUR_FROM_EPITHELIUM
        make_up += (grade * stroma)[..., None] * _REACTIVE_STROMA
        return np.asarray(np.maximum(make_up, 0))

    @cached_property
    def _is_tumour(self) -> NDArray[np.bool_]:
        return np.array([core.label == "tumour" for core in self.places])

    @cached_property
    def _grade(self) -> Frame:
        return np.asarray(np.exp(0.25 * self.patient_spread * self._by_patient(103, 1)[0]))
