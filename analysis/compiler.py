"""Compiling a recipe for one spectral axis, with adjacent linear steps folded together."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from kayser.analysis import steps
from kayser.analysis.program import Program
from kayser.analysis.reasons import Reason
from kayser.analysis.recipe import Recipe
from kayser.analysis.stages import Bands, BandTest, Emsc, Linear, Normalise, Screen, Stage
from kayser.analysis.taps import Taps, savitzky_golay
from kayser.axis import Axis, span_text, within
from kayser.errors import RecipeError


@lru_cache(maxsize=16)
def compile_recipe(recipe: Recipe, wavenumber: tuple[float, ...]) -> Program:
    """Check that a recipe suits an ascending axis, and make the program that runs it."""
    axis = np.array(wavenumber)
    chain = _Chain(axis)
    for position, step in enumerate(recipe.steps, 1):
        try:
            chain.add(step)
        except RecipeError as error:
            raise RecipeError(
                f"The recipe {recipe.name} does not suit data of {span_text(axis)}: in step "
                f"{position} ({steps.step_name(step)}), {error}. Change that step with --set, "
                "or use --recipe plain, which takes any range."
            ) from None
    used = np.arange(chain.axis.size)
    for stage in reversed(chain.stages):
        used = stage.needs(used)
    bands = slice(int(used[0]), int(used[-1]) + 1)
    stages = (
        Screen(used - bands.start, chain.ceiling, rejects_zeros=True),
        *_reading_only(chain.stages, bands),
    )
    return Program(bands, axis[bands], chain.axis, stages)


class _Chain:
    """The stages so far, and the axis of what they put out."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.stages: list[Stage] = []
        self.ceiling = math.inf

    def add(self, step: steps.Step) -> None:
        match step:
            case steps.TissueMask():
                band, baseline = self._bands(step.band_cm1), self._bands(step.baseline_cm1)
                weights = np.repeat([1 / band.size, -1 / baseline.size], [band.size, baseline.size])
                height = Taps(np.concatenate([band, baseline])[None], weights[None])
                self.stages.append(BandTest(height, step.minimum, Reason.NO_TISSUE))
            case steps.Saturation():
                self.ceiling = min(self.ceiling, step.maximum)
            case steps.Cut():
                kept = self._bands(step.range_cm1)
                low, high = sorted(step.range_cm1)
                if min(high, self.axis[-1]) - max(low, self.axis[0]) < (high - low) / 2:
                    raise RecipeError(f"less than half of {low:g}–{high:g} cm⁻¹ is in the data")
                self._select(kept)
            case steps.Drop():
                self._select(np.flatnonzero(~within(self.axis, step.range_cm1)))
            case steps.SavitzkyGolayStep():
                self._fold(savitzky_golay(self.axis, step.width_cm1, step.order, step.derivative))
            case steps.EmscStep():
                wax_components = step.wax_components if step.wax else None
                limits = step.minimum_scale, step.maximum_residual
                identity = Taps.identity(self.axis.size)
                self.stages.append(Emsc(self.axis, identity, step.order, wax_components, *limits))
            case steps.NormaliseStep():
                self.stages.append(Normalise(self.axis.size))

    def _bands(self, range_cm1: tuple[float, float]) -> Bands:
        bands = np.flatnonzero(within(self.axis, range_cm1))
        if not bands.size:
            raise RecipeError(f"no band lies in {min(range_cm1):g}–{max(range_cm1):g} cm⁻¹")
        return bands

    def _select(self, bands: Bands) -> None:
        if not bands.size:
            raise RecipeError("no band is left")
        self._fold(Taps.selecting(bands))
        self.axis = self.axis[bands]

    def _fold(self, taps: Taps) -> None:
        last = self.stages[-1] if self.stages else None
        # Two filters cost less one after the other than as their product.
        if isinstance(last, Linear | Emsc) and 1 in (last.taps.width, taps.width):
            self.stages[-1] = replace(last, taps=last.taps.then(taps))
        else:
            self.stages.append(Linear(taps))


def _reading_only(stages: list[Stage], bands: slice) -> list[Stage]:
    """The same stages for input that holds only `bands`."""
    shifted: list[Stage] = []
    for index, stage in enumerate(stages):
        if isinstance(stage, BandTest):
            shifted.append(stage.shifted(bands.start))
        elif isinstance(stage, Linear):
            taps = stage.taps.shifted(bands.start)
            first = [] if taps.is_identity(bands.stop - bands.start) else [Linear(taps)]
            return [*shifted, *first, *stages[index + 1 :]]
        else:  # it takes every band, so nothing has moved
            return [*shifted, *stages[index:]]
    return shifted
