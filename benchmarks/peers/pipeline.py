"""A QCL field with chemotools, scipy and scikit-learn."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy.signal import savgol_filter
from threadpoolctl import threadpool_limits

from benchmarks.harness import inertia, median_s
from benchmarks.peers import THREADS, Arrays


def label(given: Arrays) -> Arrays:
    from chemotools.scatter import ExtendedMultiplicativeScatterCorrection

    emsc = ExtendedMultiplicativeScatterCorrection(
        order=4, reference=given["target"], interferences=given["wax"]
    )
    emsc.fit(given["wax"])
    axis, centres = np.sort(given["wavenumber"]), given["centres"]
    labels = np.full(given["dark"].size, -1)

    def one_block(pixels: slice) -> None:
        spectra = _absorbance(given, pixels)
        kept = _tissue(spectra, axis, np.full(axis.size, True))
        features = _unit(savgol_filter(emsc.transform(spectra[kept]), 9, 2, deriv=1, delta=2))
        labels[pixels][kept] = ((centres**2).sum(axis=1) - 2 * features @ centres.T).argmin(axis=1)

    def whole_field(block: int) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(one_block, [slice(i, i + block) for i in range(0, labels.size, block)]))

    with threadpool_limits(1):
        seconds, block = min(
            (median_s(lambda b=b: whole_field(b), 3), b) for b in (512, 2048, 8192)
        )
    return {"seconds": seconds, "block": block, "labels": labels}


def analyze(given: Arrays) -> Arrays:
    from sklearn.cluster import KMeans

    axis, ours = np.sort(given["wavenumber"]), given["labels"].ravel()
    times_s, inertias = [], []
    for seed in range(5):
        started_s = time.perf_counter()
        spectra = (
            given["cube"].reshape(-1, axis.size)
            if "cube" in given
            else _absorbance(given, slice(None))
        )
        kept = _tissue(spectra, axis, (axis < 1348) | (axis > 1492))
        derivative = savgol_filter(spectra[kept], 9, 2, deriv=1, delta=2)
        features = _unit(derivative[:, (axis < 1340) | (axis > 1500)])
        found = KMeans(ours.max() + 1, n_init=1, random_state=seed).fit(features).labels_
        times_s.append(time.perf_counter() - started_s)
        inertias.append(inertia(features, found))
    return {
        "seconds": np.median(times_s),
        "best_inertia": min(inertias),
        "our_inertia": inertia(features, ours[kept]),
        "same_mask": np.mean(kept == (ours >= 0)),
    }


def _absorbance(given: Arrays, pixels: slice) -> NDArray:
    """Spectra × bands, ascending."""
    frames, background = (
        given[n].reshape(len(given[n]), -1)[::-1, pixels] for n in ("frames", "background")
    )
    dark = given["dark"].ravel()[pixels]
    with np.errstate(all="ignore"):
        return -np.log10((frames - dark) / np.maximum(background - dark, 0)).T


def _tissue(spectra: NDArray, axis: NDArray, analysed: NDArray) -> NDArray:
    with np.errstate(all="ignore"):
        amide, base = (
            spectra[:, (axis >= a) & (axis <= b)].mean(axis=1)
            for a, b in ((1630, 1670), (1760, 1800))
        )
        return (amide - base > 0.05) & (np.abs(spectra).max(axis=1, where=analysed, initial=0) <= 3)


def _unit(spectra: NDArray) -> NDArray:
    return spectra / np.linalg.norm(spectra, axis=1, keepdims=True)
