"""Quasar's Fourier transform."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import median_s
from benchmarks.peers import THREADS, Arrays


def transform(given: Arrays) -> Arrays:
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
