"""What a stage that learns is given, and what it must be able to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Array
from kayser.analysis.preprocessing.stages import Stage
from kayser.axis import Axis
from kayser.errors import FormatError, RecipeError

Matrix = NDArray[np.float64]
State = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Evidence:
    """A sample of absorbance, each part spectra × bands, and its way to one stage."""

    wavenumber: Axis
    tissue: Array
    blank: Array  # of pixels without tissue
    weights: Array | None  # how many pixels each of `tissue` stands for
    neighbours: Array | None  # pairs × 2 × bands
    arrive: Callable[[Array], tuple[Array, Array]]  # the earlier stages' values and reasons
    arrive_untested: Callable[[Array], tuple[Array, Array]]  # past their tests
    learned: dict[str, str]  # a stage says here, for the summary, where it took things from

    @cached_property
    def kept(self) -> tuple[Array, Matrix]:
        """The tissue as it reaches the stage, and each spectrum's share. Both may be empty."""
        spectra, reasons = self.arrive(self.tissue)
        shares = (reasons == 0) * (1.0 if self.weights is None else self.weights)
        used = shares > 0
        return spectra if used.all() else spectra[used], shares[used] / (shares.sum() or 1)

    @property
    def mean(self) -> Matrix:
        spectra, shares = self.kept
        return np.asarray(shares @ spectra, np.float64)

    def standards(self, absorbance: Array) -> Matrix:
        """Spectra that need not pass the tests, such as those of wax, as they reach the stage."""
        spectra = self.arrive_untested(absorbance)[0].astype(np.float64)
        if not (finite := np.isfinite(spectra).all(axis=1)).any():
            raise RecipeError("The wax or target spectra do not survive the steps before EMSC.")
        return np.asarray(spectra[finite])

    def differences(self) -> Array:
        """Between neighbours that are both kept, as they reach the stage."""
        pairs = self.tissue[:0] if self.neighbours is None else self.neighbours
        spectra, reasons = self.arrive(pairs.reshape(-1, self.wavenumber.size))
        both = (reasons[::2] == 0) & (reasons[1::2] == 0)
        return np.asarray(spectra[::2][both] - spectra[1::2][both])


@runtime_checkable
class Remembering(Stage, Protocol):
    """A stage with arrays that the recipe alone does not give, so that a model must keep them."""

    def state(self) -> dict[str, Array]: ...

    def restored(self, state: State) -> Self: ...


@runtime_checkable
class Learning(Remembering, Protocol):
    """A stage that cannot run until it has seen a sample.

    It sets `wants_blank` or `wants_neighbours` to have those parts of the sample drawn, and
    `for_standards` to put another stage in its place for spectra that are not of the tissue.
    """

    @property
    def axis(self) -> Axis:
        """Of its input."""

    def fitted(self, evidence: Evidence) -> Self: ...


def stored(state: State, name: str, *shape: int | None) -> Matrix:
    """One array of a saved state, checked. A side given as None may have any length."""
    array = np.asarray(state.get(name, "missing"))
    fits = array.ndim == len(shape) and all(
        wanted in (None, side) for wanted, side in zip(shape, array.shape, strict=True)
    )
    if not (fits and array.dtype.kind in "fiu" and np.isfinite(array).all()):
        sides = " × ".join("any" if side is None else str(side) for side in shape)
        raise FormatError(
            f"The model does not match its recipe: its {name} should be {sides} finite numbers. "
            "It is damaged or was edited; fit it again."
        )
    return array.astype(np.float64)
