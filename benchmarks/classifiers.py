"""How long each built-in method takes over a QCL field, from counts to classes and cores."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields import simulated_counts
from benchmarks.harness import Harness, median_s, verdict
from kayser import Image
from kayser.analysis import Classifier, Recipe
from kayser.analysis.training import SpectraTable, train
from kayser.analysis.training_settings import MethodName
from kayser.simulators.cohorts import QCL_AXIS as AXIS
from kayser.simulators.cohorts import measured_cores
from kayser.simulators.slides import ColonTma, TmaLayout

ACQUISITION_S = 45


def field_times(harness: Harness) -> None:
    cores = measured_cores(ColonTma(TmaLayout(4, 6, 600, 400, missing_fraction=0)), AXIS, 8)
    field = Image.from_counts(**simulated_counts())
    print(f"\nA simulated field that is all tissue; the limit is {ACQUISITION_S / 10} s")
    for method in get_args(MethodName)[1:]:
        # Fewer epochs change the weights, but not the work of using them.
        model = train(cores, method, settings={"training.folds": 2, "epochs": 1}).classifier
        seconds = median_s(lambda model=model: model.predict(field).cores, 3)
        print(f"  {method:12} {seconds:.2f} s, {verdict(seconds < ACQUISITION_S / 10)}", flush=True)


def as_measured(spectra: NDArray, labels: NDArray, method: str) -> Classifier:
    """With no preprocessing, as the peers have none. It still tests each pixel for "unknown"."""
    table = SpectraTable.from_arrays(spectra, AXIS, labels.astype(np.intp))
    return train(table, method, recipe=Recipe(steps=()), settings={"folds": 2}).classifier
