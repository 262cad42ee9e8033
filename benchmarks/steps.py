"""Preprocessing through the estimators, on spectra × bands as scikit-learn users hold them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields import measured_cube, simulated_counts
from benchmarks.harness import Bench, median_s
from kayser import Image
from kayser.analysis import EMSC, Preprocessor, absorbance
from kayser.analysis.estimators.steps import RubberBand
from kayser.analysis.preprocessing.wax import wax_model

_RUBBER_BAND_SPECTRA = 30_000


def filtering(bench: Bench) -> None:
    axis, spectra, source = _field()
    ours = Preprocessor(axis, "tissue").fit(spectra)
    ours_s = median_s(lambda: ours.transform(spectra))
    peer = bench.peer("steps.filtering", wavenumber=axis, spectra=spectra)
    bench.compare(
        f"Quality, cut, Savitzky-Golay, norm on {source}; peer: {peer['how']}",
        ours_s, peer["seconds"], 15, *_agreement(ours.transform(spectra), peer, 1e-4),
    )  # fmt: skip


def rubber_band(bench: Bench) -> None:
    axis, spectra, source = _field()
    spectra = spectra[:_RUBBER_BAND_SPECTRA]
    ours = RubberBand(axis).fit(spectra)
    ours_s = median_s(lambda: ours.transform(spectra))
    peer = bench.peer("steps.rubber_band", spectra=spectra)
    bench.compare(
        f"Rubber band, {len(spectra):,} spectra of {source}; peer: {peer['how']}",
        ours_s, peer["seconds"], 80, *_agreement(ours.transform(spectra), peer, 1e-5),
    )  # fmt: skip


def emsc(bench: Bench) -> None:
    axis, spectra, source = _field()
    amide = spectra[:, np.searchsorted(axis, 1650)] - spectra[:, -1]
    wax = wax_model(spectra[np.argsort(amide)[:1000]].astype(np.float64), 9)
    tissue = spectra[amide > 0.1]
    ours = EMSC(axis, order=4, interferents=wax).fit(tissue)
    ours_s = median_s(lambda: ours.transform(tissue))
    peer = bench.peer("steps.emsc", spectra=tissue, target=ours.reference_, wax=wax)
    bench.compare(
        f"EMSC, {6 + len(wax)} terms, on the tissue of {source}; peer: {peer['how']}",
        ours_s, peer["seconds"], 25, *_agreement(ours.transform(tissue), peer, 1e-3),
    )  # fmt: skip


def _field() -> tuple[NDArray, NDArray, str]:
    if (measured := measured_cube()) is not None:
        axis, cube, source = measured["wavenumber"], measured["cube"], "a measured field"
    else:
        image = Image.from_counts(**simulated_counts())
        axis, cube, source = image.wavenumber, absorbance(image), "a simulated field"
    spectra = cube.reshape(-1, axis.size)
    return axis, spectra[np.isfinite(spectra).all(axis=1)], source  # the peers refuse the rest


def _agreement(ours: NDArray, peer: dict[str, Any], tolerance: float) -> tuple[bool, str]:
    ours, theirs = ours[:: int(peer["every"])], peer["result"]
    same_mask = np.mean(np.isnan(ours[:, 0]) == np.isnan(theirs[:, 0]))
    error = np.nanmax(np.abs(ours - theirs) / np.abs(theirs).max(axis=1, keepdims=True))
    return (
        bool(error < tolerance and same_mask > 0.9999),
        f"within {error:.1e} of each spectrum's peak; {100 * same_mask:.2f} % are kept alike",
    )
