"""Preprocessing through the estimators, on spectra × bands as scikit-learn users hold them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields import field_spectra
from benchmarks.harness import Harness, median_s
from kayser.analysis import EMSC, Preprocessor
from kayser.analysis.estimators.steps import RubberBand
from kayser.analysis.preprocessing.wax import wax_model

_RUBBER_BAND_SPECTRA = 30_000


def filtering(harness: Harness) -> None:
    axis, spectra, source = field_spectra()
    ours = Preprocessor(axis, "tissue").fit(spectra)
    ours_s = median_s(lambda: ours.transform(spectra))
    peer = harness.peer("steps.filtering", wavenumber=axis, spectra=spectra)
    harness.compare(
        f"Quality, cut, Savitzky-Golay, norm on a {source} field; peer: {peer['how']}",
        ours_s, peer["seconds"], 15, *_agreement(ours.transform(spectra), peer, 1e-4),
    )  # fmt: skip


def rubber_band(harness: Harness) -> None:
    axis, spectra, source = field_spectra()
    spectra = spectra[:_RUBBER_BAND_SPECTRA]
    ours = RubberBand(axis).fit(spectra)
    ours_s = median_s(lambda: ours.transform(spectra))
    peer = harness.peer("steps.rubber_band", spectra=spectra)
    harness.compare(
        f"Rubber band, {len(spectra):,} spectra of a {source} field; peer: {peer['how']}",
        ours_s, peer["seconds"], 80, *_agreement(ours.transform(spectra), peer, 1e-5),
    )  # fmt: skip


def emsc(harness: Harness) -> None:
    axis, spectra, source = field_spectra()
    amide = spectra[:, np.searchsorted(axis, 1650)] - spectra[:, -1]
    wax = wax_model(spectra[np.argsort(amide)[:1000]].astype(np.float64), 9)
    tissue = spectra[amide > 0.1]
    ours = EMSC(axis, order=4, interferents=wax).fit(tissue)
    ours_s = median_s(lambda: ours.transform(tissue))
    peer = harness.peer("steps.emsc", spectra=tissue, target=ours.reference_, wax=wax)
    harness.compare(
        f"EMSC, {6 + len(wax)} terms, on the tissue of a {source} field; peer: {peer['how']}",
        ours_s, peer["seconds"], 25, *_agreement(ours.transform(tissue), peer, 1e-3),
    )  # fmt: skip


def _agreement(ours: NDArray, peer: dict[str, Any], tolerance: float) -> tuple[bool, str]:
    ours, theirs = ours[:: int(peer["every"])], peer["result"]
    same_mask = np.mean(np.isnan(ours[:, 0]) == np.isnan(theirs[:, 0]))
    error = np.nanmax(np.abs(ours - theirs) / np.abs(theirs).max(axis=1, keepdims=True))
    return (
        bool(error < tolerance and same_mask > 0.9999),
        f"within {error:.1e} of each spectrum's peak; {100 * same_mask:.2f} % are kept alike",
    )
