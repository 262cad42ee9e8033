"""Choosing the number of PLS components by leaving out patients, at the bladder study's size."""

import numpy as np

from benchmarks.fields import tissue_spectra
from benchmarks.harness import Harness, median_s
from kayser.analysis.estimators.pls import PLS

SPECTRA, BANDS, GROUPS, COMPONENTS = 20_000, 451, 22, 20


def leave_one_group_out(harness: Harness) -> None:
    name, spectra = tissue_spectra(SPECTRA, BANDS)
    groups = np.arange(SPECTRA) * GROUPS // SPECTRA
    scores = np.where(groups % 2, 9.0, 1.0)
    spectra[:, 80:100] += (1e-4 * scores[:, None]).astype(np.float32)  # something to find
    estimator = PLS(max_components=COMPONENTS)
    ours_s = median_s(lambda: estimator.fit(spectra, scores, groups=groups))
    peer = harness.peer(
        "pls.cross_validate", spectra=spectra, scores=scores, groups=groups, components=COMPONENTS
    )
    error = np.abs(estimator.rmse_ / peer["rmse"] - 1).max()
    harness.compare(
        f"PLS, {COMPONENTS} components, {GROUPS} groups left out, 20,000 × {BANDS} {name}; "
        f"peer: ikpls, {peer['setting']}",
        ours_s, peer["seconds"], 2, error < 1e-6,
        f"the RMSE curves differ by {error:.0e} at most",
    )  # fmt: skip
