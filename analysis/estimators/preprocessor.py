"""A whole recipe as one scikit-learn transformer."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.analysis.estimators.base import StepTransformer
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learning import Learning
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Recipe, load_recipe
from kayser.analysis.sampling import BLANK
from kayser.axis import Axis
from kayser.tile import Tile


class Preprocessor(StepTransformer):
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
        return program.fit(read[reasons == 0], read[np.isin(reasons, BLANK)])
