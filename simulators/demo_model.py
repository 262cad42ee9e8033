"""The classifier that ``kayser demo --classify`` trains, on other patients than it scans."""

from collections.abc import Callable

from kayser.analysis.training.trainer import Validated, train
from kayser.simulators.cohorts import measured_cores
from kayser.simulators.optics import IDEAL, Artefacts
from kayser.simulators.slides import ColonTma, TmaLayout

_PIXEL_UM = 20.0  # coarse, since a few hundred pixels of a core are all that is sampled


def train_colon_model(ideal: bool, progress: Callable[[float], None]) -> Validated:
    tma = ColonTma(TmaLayout(6, 8, 900, 600, missing_fraction=0), seed=10)
    cores = measured_cores(tma, pixel_size_um=_PIXEL_UM, artefacts=IDEAL if ideal else Artefacts())
    return train(cores, "svm", settings={"training.samples": 3000}, progress=progress)
