"""Exact Ward at the cervix study's size, and the hybrid form at the skin study's."""

import numpy as np

from benchmarks.fields import tissue_spectra
from benchmarks.harness import Harness, median_s
from kayser.analysis.estimators.clusters import HybridHCA, Ward

CLUSTERS = 10
CENTRES = 1000


def ward(harness: Harness) -> None:
    name, spectra = tissue_spectra(8000, 650)
    ours_s = median_s(lambda: Ward(CLUSTERS).fit(spectra), 5)
    ours, peer = (
        Ward(CLUSTERS).fit(spectra).linkage_,
        harness.peer("hierarchy.ward", spectra=spectra),
    )
    same = np.all(ours[:, :2] == np.sort(peer["linkage"][:, :2], axis=1), axis=1).mean()
    error = np.abs(ours[:, 2] / peer["linkage"][:, 2] - 1).max()
    harness.compare(
        f"Ward, 8,000 × 650 {name}; peer: fastcluster",
        ours_s, peer["seconds"], 15, same == 1 and error < 1e-6,
        f"{100 * same:.2f} % of merges are the same, and heights differ by {error:.0e} at most",
    )  # fmt: skip


def hybrid(harness: Harness) -> None:
    name, spectra = tissue_spectra(30_000, 451)
    estimator = HybridHCA(CLUSTERS, n_centres=CENTRES)
    ours_s = median_s(lambda: estimator.fit(spectra), 5)
    peer = harness.peer(
        "hierarchy.hybrid", spectra=spectra, count=CENTRES, centres=estimator.leaf_centres_
    )
    fastest = peer["seconds"].argmin()
    excesses = peer["our_inertia"] / peer["inertias"] - 1
    harness.compare(
        f"k-means({CENTRES}) + Ward, 30,000 × 451 {name}; peer: {peer['names'][fastest]}",
        ours_s, peer["seconds"][fastest], 3, excesses.max() < 0.01,
        "inertia " + ", ".join(
            f"{100 * excess:+.2f} % from {tool} ({seconds:.2f} s)"
            for excess, tool, seconds in zip(excesses, peer["names"], peer["seconds"], strict=True)
        ),
    )  # fmt: skip
