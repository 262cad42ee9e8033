"""scikit-fuzzy's side of the fuzzy benchmarks."""

import time

import numpy as np
from skfuzzy import cmeans
from threadpoolctl import threadpool_limits

from benchmarks.peers import THREADS, Arrays

# scikit-fuzzy stops on the norm of the change in all memberships. Its usual 1e-5 would take much
# longer than our rule asks: this is about where its objective settles as far as ours.
_LEAST_CHANGE = 5e-3


def fits(given: Arrays) -> Arrays:
    columns = given["spectra"].astype(np.float64).T  # the layout and type that it is quickest on
    seconds, objectives = [], []
    with threadpool_limits(THREADS):
        for clusters, m in zip(given["clusters"], given["ms"], strict=True):
            started_s = time.perf_counter()
            _, memberships, _, _, history, *_ = cmeans(
                columns, int(clusters), m, _LEAST_CHANGE, 500, seed=0
            )
            seconds.append(time.perf_counter() - started_s)
            objectives.append(history[-1])
    return {
        "seconds": seconds,
        "objectives": objectives,
        "last_memberships": memberships[np.argsort(-memberships.sum(axis=1))].T,
    }
