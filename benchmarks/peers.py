"""The peers' side. It runs in an environment of its own, and imports nothing from Kayser."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import savgol_filter
from threadpoolctl import threadpool_limits

from benchmarks.harness import inertia, median_s

Arrays = dict[str, Any]

THREADS = min(8, len(os.sched_getaffinity(0)))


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


def interferograms(given: Arrays) -> Arrays:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from orangecontrib.spectroscopy.irfft import ApodFunc, MultiIRFFT

    # Quasar's tables have one record in each row, and laying them out so is not timed.
    sample, blank = (
        np.ascontiguousarray(given[name].reshape(len(given[name]), -1).T)
        for name in ("frames", "background")
    )
    bins = slice(given["bins"][0], given["bins"][-1] + 1)

    def one_block(pixels: slice) -> NDArray:
        fft = MultiIRFFT(given["step_cm"], ApodFunc.BLACKMAN_HARRIS_3, given["zero_filling"], 32)
        beams = [fft(each[pixels], zpd=given["zero_path"])[0][:, bins] for each in (sample, blank)]
        return -np.log10(beams[0] / beams[1])

    def whole_tile(block: int, threads: int) -> NDArray:
        blocks = [slice(start, start + block) for start in range(0, len(sample), block)]
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(one_block, blocks)))

    seconds, block = min((median_s(lambda b=b: whole_tile(b, THREADS), 3), b) for b in (25, 100))
    return {
        "seconds": seconds,
        "block": block,
        "one_thread_seconds": median_s(lambda: whole_tile(100, 1), 3),
        "absorbance": whole_tile(block, THREADS),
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


if __name__ == "__main__":
    job, given_path, made_path = sys.argv[1:]
    with np.load(given_path) as stored:
        module, _, name = job.rpartition(".")
        function = (
            getattr(import_module(f"benchmarks.peers_{module}"), name)
            if module
            else globals()[name]
        )
        np.savez(made_path, **function(dict(stored)))
