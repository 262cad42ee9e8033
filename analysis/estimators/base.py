"""What the preprocessing steps share as scikit-learn transformers, on spectra × bands arrays.

They run the stages that recipes run. The axis may go either way, and columns keep their order.
float64 stays float64. A spectrum that cannot be processed comes out as NaN, and affects no other.
With `wavenumber=None` the columns are numbered from 0, and settings in cm⁻¹ count columns.
"""

from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kayser.analysis.compute.blocks import map_spectra
from kayser.analysis.preprocessing.chain import Chain
from kayser.analysis.preprocessing.compiler import link
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.preprocessing.stages import Stage
from kayser.analysis.preprocessing.steps import Step
from kayser.axis import Axis, ascending, same_axis
from kayser.errors import KayserError
from kayser.files.toml import cause_of

StepTable = dict[str, object]


class StepTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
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

    def _per_band(self, name: str, values: ArrayLike, several: bool = False) -> NDArray[np.float64]:
        """An argument with a value for each band, or `several` rows of them, in ascending order."""
        rows, bands = np.atleast_2d(np.asarray(values, np.float64)), self.n_features_in_
        if rows.shape != (len(rows) if several else 1, bands) or not np.isfinite(rows).all():
            each = " for each spectrum" if several else ""
            raise ValueError(f"{name} must hold {bands} finite values{each}.")
        return rows[:, self.order_] if several else rows[0, self.order_]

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
