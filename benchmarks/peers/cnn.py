"""The peer's side of ``cnn.py``."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import median_s
from benchmarks.peers import THREADS, Arrays

TRIAL_PIXELS = 4096


def literal(given: Arrays) -> Arrays:
    """With the best block size, and the better of its own threads and a pool of callers."""
    import onnxruntime

    def session(threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(given["onnx"].tobytes(), options)

    sessions = {1: session(THREADS), THREADS: session(1)}

    def classify(spectra: NDArray, callers: int, block: int) -> NDArray:
        feeds = [{"features": spectra[i : i + block]} for i in range(0, len(spectra), block)]
        with ThreadPoolExecutor(callers) as pool:
            answers = pool.map(partial(sessions[callers].run, None), feeds)
            return np.concatenate([probabilities for (probabilities,) in answers])

    spectra = given["spectra"]
    callers, block = min(
        ((callers, block) for callers in sessions for block in (8, 16, 32, 64, 128, 512)),
        key=lambda way: median_s(partial(classify, spectra[:TRIAL_PIXELS], *way), 3),
    )
    return {
        "seconds": median_s(partial(classify, spectra, callers, block), 5),
        "block": block,
        "probabilities": classify(spectra, callers, block),
    }
