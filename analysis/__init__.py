"""Preprocessing and clustering: the same functions for live, resumed and offline runs."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier
    from kayser.analysis.cubes import absorbance
    from kayser.analysis.estimators.clusters import AverageLinkage, HybridHCA, KMeans, Ward
    from kayser.analysis.estimators.fuzzy import FuzzyCMeans, RedundancySearch
    from kayser.analysis.estimators.learned import EMSC, MNFDenoise, PCADenoise, VapourCorrection
    from kayser.analysis.estimators.mie import MEEMSC
    from kayser.analysis.estimators.pls import PLS
    from kayser.analysis.estimators.preprocessor import Preprocessor
    from kayser.analysis.estimators.steps import (
        SNV,
        AlignPeak,
        PeakNorm,
        PolynomialBaseline,
        QualityTests,
        Resample,
        RubberBand,
        SavitzkyGolay,
        VectorNorm,
        Windows,
    )
    from kayser.analysis.figures.kinds import save_figure
    from kayser.analysis.final_pass import analyze
    from kayser.analysis.model import Model
    from kayser.analysis.reasons import Reason
    from kayser.analysis.recipe import Recipe, load_recipe
    from kayser.analysis.results.result import Result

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
    AlignPeak="estimators.steps",
    AverageLinkage="estimators.clusters",
    Classifier="classifying.classifier",
    EMSC="estimators.learned",
    FuzzyCMeans="estimators.fuzzy",
    HybridHCA="estimators.clusters",
    KMeans="estimators.clusters",
    MEEMSC="estimators.mie",
    MNFDenoise="estimators.learned",
    Model="model",
    PCADenoise="estimators.learned",
    PLS="estimators.pls",
    PeakNorm="estimators.steps",
    PolynomialBaseline="estimators.steps",
    Preprocessor="estimators.preprocessor",
    QualityTests="estimators.steps",
    Reason="reasons",
    Recipe="recipe",
    RedundancySearch="estimators.fuzzy",
    Resample="estimators.steps",
    Result="results.result",
    RubberBand="estimators.steps",
    SNV="estimators.steps",
    SavitzkyGolay="estimators.steps",
    VapourCorrection="estimators.learned",
    VectorNorm="estimators.steps",
    Ward="estimators.clusters",
    Windows="estimators.steps",
    absorbance="cubes",
    analyze="final_pass",
    load_recipe="recipe",
    save_figure="figures.kinds",
)
