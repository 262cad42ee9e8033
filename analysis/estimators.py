"""The preprocessing steps as scikit-learn transformers, on spectra × bands arrays.

They run the stages that recipes run. The axis may go either way, and columns keep their order.
float64 stays float64. A spectrum that cannot be processed comes out as NaN, and affects no other.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kayser.analysis.emsc import emsc_basis
from kayser.analysis.learned_stages import Emsc
from kayser.analysis.program import Program
from kayser.analysis.stages import Linear, Normalise, Screen, Stage
from kayser.analysis.taps import Taps, savitzky_golay
from kayser.axis import Axis, ascending
from kayser.errors import KayserError


class _Step(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        spectra = self._checked(X, reset=True)
        wavenumber = getattr(self, "wavenumber", np.arange(spectra.shape[1]))
        try:
            axis, descending = ascending(wavenumber)
            if axis.size != spectra.shape[1]:
                raise ValueError(f"X has {spectra.shape[1]} bands, but wavenumber has {axis.size}.")
            self.order_ = slice(None, None, -1 if descending else 1)
            stages = (Screen(np.arange(axis.size), math.inf), self._stage(axis, spectra))
        except KayserError as error:
            raise ValueError(str(error)) from None
        self.program_ = Program(slice(None), axis, axis, stages)
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        spectra = self._checked(X, reset=False)
        features, reasons = self.program_.transform(spectra[:, self.order_], spectra.dtype)
        features[reasons != 0] = np.nan
        return features[:, self.order_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        raise NotImplementedError

    def _checked(self, X: ArrayLike, reset: bool) -> NDArray[Any]:
        dtypes = [np.float64, np.float32]
        return np.asarray(
            validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite=False)
        )


class EMSC(_Step):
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
        def rows(name: str, values: ArrayLike) -> NDArray[np.float64]:
            array = np.atleast_2d(np.asarray(values, np.float64))
            if array.shape[1:] != (axis.size,) or not np.isfinite(array).all():
                raise ValueError(f"{name} must hold {axis.size} finite values for each spectrum.")
            return array[:, self.order_]

        finite = spectra[np.isfinite(spectra).all(axis=1)] if self.reference is None else None
        if finite is not None and not len(finite):
            raise ValueError("No spectrum is finite throughout, so there is no mean to refer to.")
        given = self.reference if finite is None else finite.mean(axis=0, dtype=np.float64)
        self.reference_ = np.asarray(given, np.float64)
        basis = emsc_basis(
            axis,
            rows("reference", self.reference_)[0],
            self.order,
            None if self.interferents is None else rows("interferents", self.interferents),
            None if self.weights is None else rows("weights", self.weights)[0],
        )
        return Emsc(axis, Taps.identity(axis.size), self.order, None, basis=basis)


class SavitzkyGolay(_Step):
    """Smoothing or a derivative per cm⁻¹, by local polynomials on the true wavenumbers.

    Parameters
    ----------
    wavenumber : (bands,), in cm⁻¹. It may be uneven; no window reaches across a gap.
    width_cm1 : the distance between a window's outermost bands.
    order : the polynomial's order.
    derivative : 0 to smooth, 1 or more to differentiate.
    """

    def __init__(
        self, wavenumber: ArrayLike, width_cm1: float = 16.0, order: int = 2, derivative: int = 0
    ) -> None:
        self.wavenumber = wavenumber
        self.width_cm1 = width_cm1
        self.order = order
        self.derivative = derivative

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        return Linear(savitzky_golay(axis, self.width_cm1, self.order, self.derivative))


class VectorNorm(_Step):
    """Scales each spectrum to unit Euclidean length."""

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage:
        return Normalise(axis.size)
