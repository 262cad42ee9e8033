"""A TMA of bladder tumours in wax, whose cells hint at the response to chemotherapy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.slides.slide import Frame
from kayser.simulators.slides.texture import Points
from kayser.simulators.slides.tissues import MAKE_UP, Tissue
from kayser.simulators.slides.tma import Tma

# In the order of `BIOCHEMICALS`: the mean tumour, and half the way from non-responder to responder.
_TUMOUR = np.array([0.48, 0.15, 0.01, 0.11, 0.04, 0.01, 0.012], np.float32)
_RESPONSE = np.array([0.012, -0.012, 0, 0.014, -0.009, 0, -0.001], np.float32)


@dataclass(frozen=True)
class BladderTma(Tma):
    """Patients are "responder" or "non-responder": of each two, one at random is either.

    Only the tumour's pixels carry the difference, and unevenly.
    """

    waxed: bool = True

    def _label(self, patient: int, nth_core: int) -> str:
        first = np.random.default_rng([self.seed, 104, patient // 2]).integers(2)
        return ("responder", "non-responder")[(patient + first) % 2]

    def _tissue(self, points: Points, place: NDArray[np.intp]) -> NDArray[np.int8]:
        nests = points.texture(260, 2) + 0.25 * points.texture(60, 3)
        tissue = np.full(place.shape, Tissue.TUMOUR, np.int8)
        tissue[nests < -0.55] = Tissue.LAMINA_PROPRIA
        tissue[(nests < -0.8) & (points.texture(700, 7) > 0.3)] = Tissue.MUSCLE
        tissue[points.texture(300, 8) > 2.1] = Tissue.LYMPHOID
        return tissue

    def _make_up(self, points: Points, place: NDArray[np.intp], tissue: NDArray[np.int8]) -> Frame:
        response = self._response[place] + 0.8 * points.texture(200, 9)
        tumour = np.maximum(_TUMOUR + response[..., None] * _RESPONSE, 0)
        return np.where((tissue == Tissue.TUMOUR)[..., None], tumour, MAKE_UP[tissue])

    @cached_property
    def _response(self) -> Frame:
        label = np.array([1 if c.label == "responder" else -1 for c in self.places], np.float32)
        own = 0.4 * self.patient_spread * self._by_patient(105, 1)[0]
        return np.asarray(self.contrast * label + own)
