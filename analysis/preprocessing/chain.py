"""A recipe while it is being compiled: each step adds itself to the chain."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.preprocessing.stages import Bands, Linear, PixelTest, Stage
from kayser.analysis.preprocessing.taps import Taps
from kayser.axis import Axis, within
from kayser.errors import RecipeError


class MisplacedStepError(RecipeError):
    """The order of steps is wrong on any axis. The message ends with the remedy."""


class Chain:
    """The stages so far, and the axis of what they put out."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.stages: list[Stage] = []
        self.ceiling = math.inf
        self.derivative = 0  # how often the spectra have been differentiated

    def bands(self, range_cm1: tuple[float, float]) -> Bands:
        bands = np.flatnonzero(within(self.axis, range_cm1))
        if not bands.size:
            raise RecipeError(f"no band lies in {min(range_cm1):g}–{max(range_cm1):g} cm⁻¹")
        return bands

    def mean(self, range_cm1: tuple[float, float]) -> NDArray[np.float64]:
        """Each band's weight in the mean over a range."""
        bands = self.bands(range_cm1)
        return np.bincount(bands, minlength=self.axis.size) / bands.size

    def require_no_derivative(self, purpose: str) -> None:
        if self.derivative:
            raise MisplacedStepError(
                f"a derivative {purpose}. Remove this step, or move it above the derivative"
            )

    def require_absorbance(
        self, complaint: str = "a quality test needs the absorbance as measured. Move it to the top"
    ) -> None:
        """Refuse a step that would mean nothing after any but tests and cuts."""
        for stage in self.stages:
            selects = isinstance(stage, Linear) and stage.taps.width == 1
            if not (selects or isinstance(stage, PixelTest)):
                raise MisplacedStepError(complaint)

    def select(self, bands: Bands) -> None:
        if not bands.size:
            raise RecipeError("no band is left")
        self.fold(Taps.selecting(bands))
        self.axis = self.axis[bands]

    def fold(self, taps: Taps) -> None:
        """Append a linear map. A dataclass stage whose output ends in its `taps` absorbs it."""
        last = self.stages[-1] if self.stages else None
        held = None if isinstance(last, PixelTest) else getattr(last, "taps", None)
        # Two filters cost less one after the other than as their product.
        if held is not None and 1 in (held.width, taps.width):
            self.stages[-1] = replace(cast(Any, last), taps=held.then(taps))
        else:
            self.stages.append(Linear(taps))
