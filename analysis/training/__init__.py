"""Training and validating classifiers. Nothing that runs during a scan imports this package."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.analysis.training.data import Specimen, SpectraTable
    from kayser.analysis.training.sources import read_labelled
    from kayser.analysis.training.trainer import Validated, evaluate, train
    from kayser.analysis.training.wrapping import wrap

__all__ = ["Specimen", "SpectraTable", "Validated", "evaluate", "read_labelled", "train", "wrap"]
__getattr__ = lazy_exports(
    __name__,
    Specimen="data",
    SpectraTable="data",
    Validated="trainer",
    evaluate="trainer",
    read_labelled="sources",
    train="trainer",
    wrap="wrapping",
)
