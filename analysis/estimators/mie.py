"""ME-EMSC as a scikit-learn transformer."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.analysis.estimators.base import StepTransformer, given_or_mean
from kayser.analysis.preprocessing.mie_stage import MeEmsc
from kayser.analysis.preprocessing.mie_step import MeEmscStep
from kayser.analysis.preprocessing.stages import Stage
from kayser.axis import Axis

_SETTINGS = ("index", "radius_um", "components", "iterations")


class MEEMSC(StepTransformer):
    """Mie extinction EMSC, which removes resonant Mie scatter (Solheim et al., 2019).

    It computes in float32. A spectrum that holds nothing of the reference comes out as NaN.

    Parameters
    ----------
    wavenumber : (bands,), in cm⁻¹. It may be uneven, but may have no gap.
    reference : (bands,), absorbance without scatter. By default the mean of the finite spectra
        given to `fit`.
    index, radius_um : the ranges of the spheres' mean refractive index and radius.
    components : of the spheres' extinction. 0 takes those that hold 99.96 % of its variance.
    iterations : how often the guess at the pure spectrum is renewed.
    weights : (bands,). They multiply each guess at the pure spectrum, and so can hold it to zero
        where nothing absorbs.
    """

    def __init__(
        self,
        wavenumber: ArrayLike,
        reference: ArrayLike | None = None,
        index: tuple[float, float] = (1.1, 1.4),
        radius_um: tuple[float, float] = (2.0, 7.1),
        components: int = 0,
        iterations: int = 15,
        weights: ArrayLike | None = None,
    ) -> None:
        self.wavenumber = wavenumber
        self.reference = reference
        self.index = index
        self.radius_um = radius_um
        self.components = components
        self.iterations = iterations
        self.weights = weights

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        given = {name: np.asarray(getattr(self, name)).tolist() for name in _SETTINGS}
        settings = msgspec.convert(given, MeEmscStep)
        lenient = msgspec.structs.replace(settings, minimum_scale=0, maximum_residual=math.inf)
        waiting, reference = MeEmsc(axis, lenient), given_or_mean(self.reference, spectra)
        weights = None if self.weights is None else self._per_band("weights", self.weights)
        stage = waiting.referring_to(self._per_band("reference", reference), weights)
        assert stage.model is not None
        self.reference_ = reference
        self.n_components_ = stage.model.components
        return stage
