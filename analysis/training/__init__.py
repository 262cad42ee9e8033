"""Training and validating classifiers. Nothing that runs during a scan imports this package."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.analysis.training.data.labelled import Specimen, SpectraTable
    from kayser.analysis.training.data.reading import read_labelled
    from kayser.analysis.training.trainer import Validated, evaluate, train
    from kayser.analysis.training.wrapping import wrap

__all__ = ["Specimen", "SpectraTable", "Validated", "evaluate", "read_labelled", "train", "wrap"]
__getattr__ = lazy_exports(
    __name__,
    Specimen="data.labelled",
    SpectraTable="data.labelled",
    Validated="trainer",
    evaluate="trainer",
    read_labelled="data.reading",
    train="trainer",
    wrap="wrapping",
)
