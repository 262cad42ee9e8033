"""What is to be trained: the settings, and the recipes that come into question."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Recipe, load_recipe
from kayser.analysis.training_settings import Training
from kayser.axis import Axis
from kayser.errors import RecipeError, TrainingError

_STUDIES = {"cnn": "colon-cnn", "pls": "bladder-pls"}
_FEWEST_LINES = 3
# Beside the usual recipe, `auto` tries these changes to it, and these other recipes.
_RIVALS: dict[str, list[tuple[str, dict[str, object]]]] = {
    "spectra": [
        ("spectra, first derivative", {"savitzky_golay.derivative": 1}),
        ("spectra, no derivative", {"savitzky_golay.derivative": 0, "normalise.by": "snv"}),
    ],
    "tissue": [
        ("tissue, second derivative", {"savitzky_golay.derivative": 2, "width_cm1": 32}),
        ("dewax", {}),
    ],
}


@dataclass(frozen=True)
class Syllabus:
    settings: Training
    recipes: tuple[Recipe, ...]  # for all bands; more than one only for `auto`
    line_recipe: Recipe  # for selected lines
    axis: Axis  # the run of bands that any of them reads
    programs: tuple[Program, ...]

    @classmethod
    def of(
        cls,
        axis: Axis,
        is_table: bool,
        method: str | None,
        recipe: str | os.PathLike[str] | Recipe | None,
        changes: Mapping[str, object],
        lines: int,
    ) -> "Syllabus":
        changes = {**changes, **({"training.method": method} if method else {})}
        usual = _STUDIES.get(
            str(changes.get("training.method")), "spectra" if is_table else "tissue"
        )
        first = _changed(recipe or ("few-bands" if lines else usual), changes)
        assert first.training is not None
        recipes = [load_recipe(usual)] if lines and not recipe else [first]
        if first.training.method == "auto" and not (
            recipe or first.steps != load_recipe(first.name).steps
        ):
            for name, rival in _RIVALS[usual]:
                with suppress(RecipeError):
                    candidate = replace(load_recipe(usual if rival else name, rival), name=name)
                    compile_recipe(candidate, tuple(axis.tolist()))
                    recipes.append(candidate)
        programs = [compile_recipe(each, tuple(axis.tolist())) for each in recipes]
        axis = axis[min(p.bands.start for p in programs) : max(p.bands.stop for p in programs)]
        if lines:
            programs.insert(0, compile_recipe(first, tuple(axis.tolist())))
            if not _FEWEST_LINES <= lines < axis.size:
                raise TrainingError(
                    f"--bands takes {_FEWEST_LINES} to {axis.size - 1} here; got {lines}."
                )
        return cls(first.training, tuple(recipes), first, np.asarray(axis), tuple(programs))

    def line_counts(self, lines: int) -> list[int]:
        """For the curve of accuracy against time."""
        return [n for n in (lines // 2, lines, 2 * lines) if _FEWEST_LINES <= n < self.axis.size]


def _changed(recipe: str | os.PathLike[str] | Recipe, changes: Mapping[str, object]) -> Recipe:
    loaded = load_recipe(recipe)
    return load_recipe(replace(loaded, training=loaded.training or Training()), changes)
