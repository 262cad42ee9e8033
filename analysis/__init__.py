"""Preprocessing and clustering: the same functions for live, resumed and offline runs."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.analysis.classifier import Classifier
    from kayser.analysis.cluster_estimators import AverageLinkage, HybridHCA, KMeans, Ward
    from kayser.analysis.cubes import absorbance
    from kayser.analysis.estimators import EMSC, Preprocessor, SavitzkyGolay, VectorNorm
    from kayser.analysis.figure_kinds import save_figure
    from kayser.analysis.final_pass import analyze
    from kayser.analysis.fuzzy_estimators import FuzzyCMeans, RedundancySearch
    from kayser.analysis.learned_estimators import MNFDenoise, PCADenoise, VapourCorrection
    from kayser.analysis.mie_estimators import MEEMSC
    from kayser.analysis.model import Model
    from kayser.analysis.pls_estimators import PLS
    from kayser.analysis.reasons import Reason
    from kayser.analysis.recipe import Recipe, load_recipe
    from kayser.analysis.results import Result
    from kayser.analysis.step_estimators import (
        SNV,
        AlignPeak,
        PeakNorm,
        PolynomialBaseline,
        QualityTests,
        Resample,
        RubberBand,
        Windows,
    )

__all__ = [
    "EMSC",
    "MEEMSC",
    "PLS",
    "SNV",
    "AlignPeak",
    "AverageLinkage",
    "Classifier",
    "FuzzyCMeans",
    "HybridHCA",
    "KMeans",
    "MNFDenoise",
    "Model",
    "PCADenoise",
    "PeakNorm",
    "PolynomialBaseline",
    "Preprocessor",
    "QualityTests",
    "Reason",
    "Recipe",
    "RedundancySearch",
    "Resample",
    "Result",
    "RubberBand",
    "SavitzkyGolay",
    "VapourCorrection",
    "VectorNorm",
    "Ward",
    "Windows",
    "absorbance",
    "analyze",
    "load_recipe",
    "save_figure",
]
__getattr__ = lazy_exports(
    __name__,
    AlignPeak="step_estimators",
    AverageLinkage="cluster_estimators",
    Classifier="classifier",
    EMSC="estimators",
    FuzzyCMeans="fuzzy_estimators",
    HybridHCA="cluster_estimators",
    KMeans="cluster_estimators",
    MEEMSC="mie_estimators",
    MNFDenoise="learned_estimators",
    Model="model",
    PCADenoise="learned_estimators",
    PLS="pls_estimators",
    PeakNorm="step_estimators",
    PolynomialBaseline="step_estimators",
    Preprocessor="estimators",
    QualityTests="step_estimators",
    Reason="reasons",
    Recipe="recipe",
    RedundancySearch="fuzzy_estimators",
    Resample="step_estimators",
    Result="results",
    RubberBand="step_estimators",
    SNV="step_estimators",
    SavitzkyGolay="estimators",
    VapourCorrection="learned_estimators",
    VectorNorm="estimators",
    Ward="cluster_estimators",
    Windows="step_estimators",
    absorbance="cubes",
    analyze="final_pass",
    load_recipe="recipe",
    save_figure="figure_kinds",
)
