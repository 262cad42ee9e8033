"""ME-EMSC of single cells' spectra, beside Quasar."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Harness, median_s
from kayser.analysis.estimators.mie import MEEMSC
from kayser.simulators.slides.scatter import mie_spectra
from kayser.simulators.slides.spectra import COMPONENTS, component_spectra

AXIS = np.arange(1000.0, 4000.0, 3.857)
SPECTRA = 7680
PEER_SPECTRA = 120  # its time grows in step with their number
ITERATIONS = 5
AGREEMENT = 1e-3  # in absorbance, where amide I is 1


def correct(harness: Harness) -> None:
    reference, spectra = _cells()

    def ours() -> NDArray:
        return MEEMSC(AXIS, reference, iterations=ITERATIONS).fit_transform(spectra)

    ours_s = median_s(ours, 5) * PEER_SPECTRA / SPECTRA
    peer = harness.peer(
        "mie.correct", wavenumber=AXIS, reference=reference, spectra=spectra[:PEER_SPECTRA],
        iterations=ITERATIONS,
    )  # fmt: skip
    error = np.abs(ours()[:PEER_SPECTRA] - peer["corrected"]).max()
    harness.compare(
        f"ME-EMSC, {ITERATIONS} iterations on {AXIS.size} bands, per {PEER_SPECTRA} spectra "
        f"(Kayser timed on {SPECTRA:,}); peer: Quasar",
        ours_s, peer["seconds"], 100, error < AGREEMENT, f"absorbance within {error:.1e}",
    )  # fmt: skip
    alone_s = peer["one_thread_seconds"]
    print(f"  Quasar on one thread: {1e3 * alone_s:.0f} ms, {alone_s / ours_s:.1f}×")


def _cells() -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """A pure protein, and spectra of protein with other matter, scatter and noise."""
    generator, pure = np.random.default_rng(0), component_spectra(AXIS)
    protein = pure[:, COMPONENTS.index("helical protein")].astype(np.float64)
    protein /= protein.max()
    others, scatter = pure[:, :6], mie_spectra(AXIS)
    spectra = (
        generator.uniform(0.3, 0.8, (SPECTRA, 1)) * protein
        + generator.uniform(0, 0.03, (SPECTRA, others.shape[1])) @ others.T
        + generator.uniform(0, 0.1, (SPECTRA, scatter.shape[1])) @ scatter.T
        + generator.normal(0, 0.001, (SPECTRA, AXIS.size))
    )
    return protein, spectra.astype(np.float32)
