"""The peer's side of ``pls.py``."""

import io
from contextlib import redirect_stdout

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.harness import median_s
from benchmarks.peers import THREADS, Arrays


def cross_validate(given: Arrays) -> Arrays:
    from ikpls.fast_cross_validation.numpy import PLS
    from joblib import parallel_config

    # In float32 it gives up after some ten components, and its curve is wrong.
    spectra, scores = given["spectra"].astype(np.float64), given["scores"]
    groups, components = given["groups"].tolist(), int(given["components"])

    def squares(truth: NDArray, predicted: NDArray) -> NDArray:
        return ((predicted - truth) ** 2).sum(axis=(1, 2))

    def curve(algorithm: int, backend: str, jobs: int) -> NDArray:
        model = PLS(algorithm, scale_X=False, scale_Y=False, copy=False)
        with parallel_config(backend), redirect_stdout(io.StringIO()):
            folds = model.cross_validate(
                spectra, scores, components, groups, squares, n_jobs=jobs, verbose=0
            )
        return np.sqrt(sum(folds.values()) / (len(scores) - 1))

    def seconds(setting: tuple[str, int, int]) -> float:
        with threadpool_limits(setting[2]):
            return median_s(lambda: curve(2, *setting[:2]), 5)

    # Algorithm 1 passes over every spectrum for each component of each fold, and is far slower.
    times_s = {
        setting: seconds(setting)
        for setting in [
            ("threading", 1, THREADS),
            ("threading", THREADS, 1),
            ("threading", THREADS, THREADS),
            ("loky", THREADS, THREADS),
        ]
    }
    backend, jobs, blas_threads = best = min(times_s, key=times_s.get)
    return {
        "seconds": times_s[best],
        "setting": f"algorithm 2, {jobs} {backend} jobs, {blas_threads} BLAS threads",
        "rmse": curve(2, backend, jobs),
    }
