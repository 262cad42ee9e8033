"""EMSC, vapour correction and denoising as scikit-learn transformers, on spectra × bands arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.analysis.estimators.base import StepTransformer, given_or_mean
from kayser.analysis.preprocessing.denoise import (
    MAX_BANDS,
    PAIRS_PER_BAND,
    Denoise,
    leading_components,
    noise_covariance,
)
from kayser.analysis.preprocessing.emsc import emsc_basis
from kayser.analysis.preprocessing.emsc_stage import Emsc
from kayser.analysis.preprocessing.stages import Stage
from kayser.analysis.preprocessing.taps import Taps
from kayser.analysis.preprocessing.vapour import Vapour, require_lines, second_differences
from kayser.analysis.sampling import pair_starts
from kayser.axis import Axis
from kayser.tile import Window


class EMSC(StepTransformer):
    """Extended multiplicative signal correction.

    Fits x ≈ scale × reference + polynomial + interferents by least squares, and returns
    (x − polynomial − interferents) / scale.

    Parameters
    ----------
    wavenumber : (bands,), in cm⁻¹.
    reference : (bands,). By default the mean of the finite spectra given to `fit`.
    order : the polynomial's order.
    interferents : (spectra, bands), such as wax spectra.
    weights : (bands,). They multiply both model and data.
    """

    def __init__(
        self,
        wavenumber: ArrayLike,
        reference: ArrayLike | None = None,
        order: int = 2,
        interferents: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        self.wavenumber = wavenumber
        self.reference = reference
        self.order = order
        self.interferents = interferents
        self.weights = weights

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        self.reference_, others = given_or_mean(self.reference, spectra), self.interferents
        basis = emsc_basis(
            axis,
            self._per_band("reference", self.reference_),
            self.order,
            None if others is None else self._per_band("interferents", others, several=True),
            None if self.weights is None else self._per_band("weights", self.weights),
        )
        return Emsc(axis, Taps.identity(axis.size), self.order, None, basis=basis)


class VapourCorrection(StepTransformer):
    """Subtracts the multiple of a vapour spectrum that minimises the squared second differences.

    Parameters
    ----------
    wavenumber : (bands,), in cm⁻¹.
    vapour : (bands,), the absorbance of water vapour at any scale.
    range_cm1 : where the differences are taken, as far as it was measured.
    """

    def __init__(
        self,
        wavenumber: ArrayLike,
        vapour: ArrayLike,
        range_cm1: tuple[float, float] = (1500, 2100),
    ) -> None:
        self.wavenumber = wavenumber
        self.vapour = vapour
        self.range_cm1 = range_cm1

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        vapour = self._per_band("vapour", self.vapour)
        differences = second_differences(axis, self.range_cm1)
        require_lines(axis, vapour, differences)
        return Vapour(axis, Taps.identity(axis.size), differences, vapour)


class PCADenoise(StepTransformer):
    """Rebuilds each spectrum from the `n_components` principal components that `fit` found.

    Attributes
    ----------
    mean_ : (bands,).
    components_ : (n_components, bands), the shapes that spectra are rebuilt from.
    """

    def __init__(self, n_components: int = 20) -> None:
        self.n_components = n_components

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        if not 1 <= self.n_components <= axis.size <= MAX_BANDS:
            raise ValueError(
                f"n_components must be from 1 to n_features={axis.size}, "
                f"and that at most {MAX_BANDS}; got {self.n_components}."
            )
        finite = np.isfinite(spectra).all(axis=1)
        if not (count := np.count_nonzero(finite)):
            raise ValueError("No spectrum is finite throughout.")
        shares, noise = np.full(count, 1 / count), self._noise(spectra, finite)
        found = leading_components(spectra[finite], shares, self.n_components, noise)
        self.mean_, self.components_ = found.mean, found.loadings
        return Denoise(axis, Taps.identity(axis.size), self.n_components, False, found)

    def _noise(self, spectra: NDArray[Any], finite: NDArray[Any]) -> NDArray[Any] | None:
        return None


class MNFDenoise(PCADenoise):
    """Rebuilds each spectrum from the `n_components` of most signal to noise.

    The noise comes from neighbouring pixels, so `fit` takes a whole image, row by row, with NaN
    for the pixels to leave out. `transform` takes any spectra.

    Parameters
    ----------
    image_columns : the width of the image given to `fit`.
    n_components : how many to keep.

    Attributes
    ----------
    noise_covariance_ : (bands, bands), as it was estimated.
    """

    def __init__(self, image_columns: int, n_components: int = 20) -> None:
        self.image_columns = image_columns
        self.n_components = n_components

    def _noise(self, spectra: NDArray[Any], finite: NDArray[Any]) -> NDArray[Any]:
        if self.image_columns < 1 or len(spectra) % self.image_columns:
            raise ValueError(
                f"{len(spectra)} spectra are not an image of {self.image_columns} columns. "
                "Give every pixel, with NaN for those to leave out."
            )
        starts = pair_starts(Window(0, 0, len(spectra) // self.image_columns, self.image_columns))
        starts = starts[finite[starts] & finite[starts + 1]]
        if len(starts) < (least := PAIRS_PER_BAND * spectra.shape[1]):
            raise ValueError(
                f"MNF needs {least} pairs of neighbours for {spectra.shape[1]} bands, and "
                f"n_samples={len(spectra)} gave {len(starts)}. Use fewer bands, or PCADenoise."
            )
        differences = spectra[starts] - spectra[starts + 1]
        self.noise_covariance_ = noise_covariance(differences, self.n_components)
        return self.noise_covariance_
