"""The preprocessing steps as scikit-learn transformers, on spectra × bands arrays.

They run the stages that recipes run. The axis may go either way, and columns keep their order.
float64 stays float64. A spectrum that cannot be processed comes out as NaN, and affects no other.
With `wavenumber=None` the columns are numbered from 0, and settings in cm⁻¹ count columns.
"""

import os
from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kayser.analysis.compute.blocks import map_spectra
from kayser.analysis.preprocessing.chain import Chain
from kayser.analysis.preprocessing.compiler import compile_recipe, link
from kayser.analysis.preprocessing.emsc import emsc_basis
from kayser.analysis.preprocessing.learned_stages import Emsc
from kayser.analysis.preprocessing.learning import Learning
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.preprocessing.stages import Stage
from kayser.analysis.preprocessing.steps import Step
from kayser.analysis.preprocessing.taps import Taps
from kayser.analysis.reasons import Reason
from kayser.analysis.recipe import Recipe, load_recipe
from kayser.axis import Axis, ascending, same_axis
from kayser.errors import KayserError
from kayser.files.toml import cause_of
from kayser.tile import Tile

StepTable = dict[str, object]


class _Step(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass gives `_steps`, as a recipe would hold them, or else one `_stage`."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        spectra = self._checked(X, reset=True)
        given = getattr(self, "wavenumber", None)
        try:
            axis, descending = ascending(np.arange(spectra.shape[1]) if given is None else given)
            if axis.size != spectra.shape[1]:
                raise ValueError(f"X has {spectra.shape[1]} bands, but wavenumber has {axis.size}.")
            self.order_ = slice(None, None, -1 if descending else 1)
            self.program_ = self._program(axis, spectra)
        except (KayserError, msgspec.ValidationError) as error:
            cause = cause_of(error)
            raise ValueError(
                f"{type(self).__name__} on n_features={spectra.shape[1]}: {cause}."
            ) from None
        self.wavenumber_out_ = self.program_.feature_wavenumber[self.order_]
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        return self._run(X)[0]

    def reasons(self, X: ArrayLike) -> Reasons:
        """For each spectrum, the `Reason` that `transform` gives NaN, else 0."""
        return self._run(X)[1]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The input's names; or the new wavenumbers, if the bands have changed."""
        names = np.asarray(super().get_feature_names_out(input_features))
        program = self.program_
        if names.size == program.wavenumber.size and same_axis(
            program.wavenumber, program.feature_wavenumber
        ):
            return names
        return np.array([f"{band:.7g}" for band in self.wavenumber_out_], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _run(self, X: ArrayLike) -> tuple[NDArray[Any], Reasons]:
        check_is_fitted(self)
        spectra, program = self._checked(X, reset=False), self.program_
        read = spectra[:, self.order_][:, program.bands]
        features = np.empty((len(spectra), self.wavenumber_out_.size), spectra.dtype)
        reasons = map_spectra(program.run, read, features[:, self.order_], blank_rejected=True)
        return features, reasons

    def _program(self, axis: Axis, spectra: NDArray[Any]) -> Program:
        chain = Chain(axis)
        for step in self._steps():
            settings = msgspec.to_builtins(step, enc_hook=lambda value: value.tolist())  # numpy's
            msgspec.convert(settings, Step).add_to(chain)
        if (stage := self._stage(axis, spectra)) is not None:
            chain.stages.append(stage)
        return link(chain, axis, rejects_zeros=False)

    def _steps(self) -> list[StepTable]:
        return []

    def _as_step(self, name: str) -> StepTable:
        """The step whose settings are this estimator's parameters."""
        parameters = self.get_params(deep=False)
        return {"step": name} | {k: v for k, v in parameters.items() if k != "wavenumber"}

    def _stage(self, axis: Axis, spectra: NDArray[Any]) -> Stage | None:
        return None

    def _checked(self, X: ArrayLike, reset: bool) -> NDArray[Any]:
        dtypes = [np.float64, np.float32]
        return np.asarray(
            validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite=False)
        )


def given_or_mean(reference: ArrayLike | None, spectra: NDArray[Any]) -> NDArray[np.float64]:
    if reference is None:
        if not (finite := np.isfinite(spectra).all(axis=1)).any():
            raise ValueError("No spectrum is finite throughout, so there is no mean to refer to.")
        reference = spectra.mean(axis=0, dtype=np.float64, where=finite[:, None])
    return np.asarray(reference, np.float64)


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

        self.reference_ = given_or_mean(self.reference, spectra)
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

    def _steps(self) -> list[StepTable]:
        return [self._as_step("savitzky_golay")]


class Preprocessor(_Step):
    """All the steps of a recipe, in one pass. `fit` settles those that learn.

    Parameters
    ----------
    wavenumber : (bands,), in cm⁻¹. `wavenumber_out_` is the axis of the output.
    recipe : a built-in recipe's name, a TOML file or a `Recipe`.
    settings : changes to it, such as ``{"tissue.minimum": 0.1}``.
    """

    def __init__(
        self,
        wavenumber: ArrayLike,
        recipe: str | os.PathLike[str] | Recipe = "tissue",
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.wavenumber = wavenumber
        self.recipe = recipe
        self.settings = settings

    def _program(self, axis: Axis, spectra: NDArray[Any]) -> Program:
        recipe = load_recipe(self.recipe, self.settings)
        program = compile_recipe(recipe, tuple(axis.tolist()))
        if not any(isinstance(stage, Learning) for stage in program.stages):
            return program
        if program.wants_neighbours:
            raise ValueError(
                f"The recipe {recipe.name} estimates noise from neighbouring pixels, which a table "
                "of spectra does not have. Use MNFDenoise for that step."
            )
        read = spectra[:, self.order_][:, program.bands]
        reasons = program.test(Tile(read.T))
        if reasons.all():
            raise ValueError(f"No spectrum passes the tests of the recipe {recipe.name}.")
        return program.fit(read[reasons == 0], read[reasons == Reason.NO_TISSUE])


class VectorNorm(_Step):
    """Scales each spectrum to unit Euclidean length."""

    def _steps(self) -> list[StepTable]:
        return [self._as_step("normalise")]
