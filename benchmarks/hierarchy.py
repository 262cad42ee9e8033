"""Exact Ward at the cervix study's size, and the hybrid form at the skin study's."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields import measured_cube, simulated_counts
from benchmarks.harness import Bench, median_s
from kayser import Image
from kayser.analysis import absorbance
from kayser.analysis.estimators.clusters import HybridHCA, Ward

CLUSTERS = 10
CENTRES = 1000


def ward(bench: Bench) -> None:
    name, spectra = _spectra(8000, 650)
    ours_s = median_s(lambda: Ward(CLUSTERS).fit(spectra), 5)
    ours, peer = Ward(CLUSTERS).fit(spectra).linkage_, bench.peer("hierarchy.ward", spectra=spectra)
    same = np.all(ours[:, :2] == np.sort(peer["linkage"][:, :2], axis=1), axis=1).mean()
    error = np.abs(ours[:, 2] / peer["linkage"][:, 2] - 1).max()
    bench.compare(
        f"Ward, 8,000 × 650 {name}; peer: fastcluster",
        ours_s, peer["seconds"], 15, same == 1 and error < 1e-6,
        f"{100 * same:.2f} % of merges are the same, and heights differ by {error:.0e} at most",
    )  # fmt: skip


def hybrid(bench: Bench) -> None:
    name, spectra = _spectra(30_000, 451)
    estimator = HybridHCA(CLUSTERS, n_centres=CENTRES)
    ours_s = median_s(lambda: estimator.fit(spectra), 5)
    peer = bench.peer(
        "hierarchy.hybrid", spectra=spectra, count=CENTRES, centres=estimator.leaf_centres_
    )
    fastest = peer["seconds"].argmin()
    excesses = peer["our_inertia"] / peer["inertias"] - 1
    bench.compare(
        f"k-means({CENTRES}) + Ward, 30,000 × 451 {name}; peer: {peer['names'][fastest]}",
        ours_s, peer["seconds"][fastest], 3, excesses.max() < 0.01,
        "inertia " + ", ".join(
            f"{100 * excess:+.2f} % from {tool} ({seconds:.2f} s)"
            for excess, tool, seconds in zip(excesses, peer["names"], peer["seconds"], strict=True)
        ),
    )  # fmt: skip


def _spectra(count: int, bands: int) -> tuple[str, NDArray]:
    """Normalised spectra of tissue, from the real section if it is there."""
    name, field = "measured", measured_cube()
    if field is None:
        image = Image.from_counts(**simulated_counts())
        name, field = "simulated", {"cube": absorbance(image), "wavenumber": image.wavenumber}
    axis = field["wavenumber"]
    pixels = field["cube"].reshape(-1, axis.size)
    height = pixels[:, np.abs(axis - 1650).argmin()] - pixels[:, axis.argmax()]
    tissue = np.flatnonzero((height > 0.05) & np.isfinite(pixels).all(axis=1))
    chosen = pixels[np.random.default_rng(0).choice(tissue, count, replace=False)]
    positions = np.linspace(0, axis.size - 1, bands)
    spectra = np.array([np.interp(positions, np.arange(axis.size), row) for row in chosen])
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True)
    return f"{name} spectra", spectra.astype(np.float32)
