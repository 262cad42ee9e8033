"""The peers' side of ``svm.py``."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import median_s
from benchmarks.peers import THREADS, Arrays

BLOCK = 2400


def classify(given: Arrays) -> Arrays:
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import SVC

    model = make_pipeline(PCA(10, svd_solver="full"), SVC()).fit(given["taught"], given["labels"])
    blocks = np.array_split(given["unseen"], len(given["unseen"]) // BLOCK)
    found = {}

    def predict() -> None:
        with ThreadPoolExecutor(THREADS) as pool:  # libsvm lets go of the interpreter's lock
            found["classes"] = np.concatenate(list(pool.map(model.predict, blocks)))

    with threadpool_limits(1):
        seconds = median_s(predict, 3)
    return {"seconds": seconds, "vectors": len(model[-1].support_), **found}
