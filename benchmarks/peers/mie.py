"""Quasar's ME-EMSC."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import THREADS, Arrays


def correct(given: Arrays) -> Arrays:
    from Orange.data import ContinuousVariable, Domain, Table
    from orangecontrib.spectroscopy.preprocess.me_emsc import ME_EMSC

    domain = Domain([ContinuousVariable(repr(float(band))) for band in given["wavenumber"]])
    reference = Table.from_numpy(domain, given["reference"][None])
    method = ME_EMSC(reference, fixed_iter=int(given["iterations"]))

    def timed(threads: int) -> tuple[float, Any]:
        shares = np.array_split(given["spectra"].astype(np.float64), threads)
        tables = [Table.from_numpy(domain, share) for share in shares]
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            started_s = time.perf_counter()
            corrected = np.vstack([table.X for table in pool.map(method, tables)])
            return time.perf_counter() - started_s, corrected

    # Its matrices are too small for BLAS's own threads, so each thread takes some spectra.
    runs = [timed(threads) for threads in (1, THREADS, THREADS)]
    return {
        "seconds": min(seconds for seconds, _ in runs),
        "one_thread_seconds": runs[0][0],
        "corrected": runs[0][1],
    }
