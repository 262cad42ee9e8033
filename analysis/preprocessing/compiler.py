"""Compiling a recipe for one spectral axis, with adjacent linear steps folded together."""

from functools import lru_cache

import numpy as np

from kayser.analysis.preprocessing import steps
from kayser.analysis.preprocessing.chain import Chain, MisplacedStepError
from kayser.analysis.preprocessing.learned_steps import named_files
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.preprocessing.stages import Linear, PixelTest, Screen, Stage
from kayser.analysis.preprocessing.taps import Taps
from kayser.analysis.recipe import Recipe
from kayser.axis import Axis, span_text
from kayser.errors import RecipeError


def compile_recipe(recipe: Recipe, wavenumber: tuple[float, ...]) -> Program:
    """Check that a recipe suits an ascending axis, and make the program that runs it."""
    # A file that the recipe names may have been replaced since the last time.
    return (_compile if named_files(recipe.steps) else _compile_once)(recipe, wavenumber)


def _compile(recipe: Recipe, wavenumber: tuple[float, ...]) -> Program:
    axis = np.array(wavenumber)
    chain = Chain(axis)
    for position, step in enumerate(recipe.all_steps, 1):
        place = f"step {position} ({steps.step_name(step)})"
        if position > len(recipe.steps):
            place = "the clustering's window or metric"
        try:
            step.add_to(chain)
        except MisplacedStepError as error:
            raise RecipeError(f"The recipe {recipe.name} is wrong in {place}: {error}.") from None
        except RecipeError as error:
            raise RecipeError(
                f"The recipe {recipe.name} does not suit data of {span_text(axis)}: in {place}, "
                f"{str(error).rstrip('.')}. Change that with --set, or use --recipe plain, which "
                "takes any range."
            ) from None
    return link(chain, axis, rejects_zeros=True)


_compile_once = lru_cache(maxsize=16)(_compile)


def link(chain: Chain, axis: Axis, rejects_zeros: bool) -> Program:
    """The program that reads, and screens, only those bands of `axis` that a chain depends on."""
    used = np.arange(chain.axis.size)
    for stage in reversed(chain.stages):
        used = stage.needs(used)
    bands = slice(int(used[0]), int(used[-1]) + 1)
    stages = (
        Screen(used - bands.start, chain.ceiling, rejects_zeros),
        *_reading_only(chain.stages, bands),
    )
    return Program(bands, axis[bands], chain.axis, stages)


def _reading_only(stages: list[Stage], bands: slice) -> list[Stage]:
    """The same stages for input that holds only `bands`."""
    shifted: list[Stage] = []
    for index, stage in enumerate(stages):
        if isinstance(stage, PixelTest):
            shifted.append(stage.shifted(bands.start))
        elif isinstance(stage, Linear):
            # Rows that a later cut discards may refer to bands that are not read.
            read = stage.taps.bands.clip(bands.start, bands.stop - 1)
            taps = Taps(read - bands.start, stage.taps.weights)
            first = [] if taps.is_identity(bands.stop - bands.start) else [Linear(taps)]
            return [*shifted, *first, *stages[index + 1 :]]
        else:  # it takes every band, so nothing has moved
            return [*shifted, *stages[index:]]
    return shifted
