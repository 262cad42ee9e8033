"""Preprocessing and clustering: the same functions for live, resumed and offline runs."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.analysis.estimators import EMSC, SavitzkyGolay, VectorNorm
    from kayser.analysis.export import absorbance
    from kayser.analysis.final_pass import analyze
    from kayser.analysis.model import Model
    from kayser.analysis.reasons import Reason
    from kayser.analysis.recipe import Recipe, load_recipe
    from kayser.analysis.results import Result

__all__ = [
    "EMSC",
    "Model",
    "Reason",
    "Recipe",
    "Result",
    "SavitzkyGolay",
    "VectorNorm",
    "absorbance",
    "analyze",
    "load_recipe",
]
__getattr__ = lazy_exports(
    __name__,
    EMSC="estimators",
    Model="model",
    Reason="reasons",
    Recipe="recipe",
    Result="results",
    SavitzkyGolay="estimators",
    VectorNorm="estimators",
    absorbance="export",
    analyze="final_pass",
    load_recipe="recipe",
)
