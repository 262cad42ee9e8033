"""The peers' side of ``hierarchy.py``."""

import os
import time

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

from benchmarks.harness import median_s
from benchmarks.peers import THREADS, Arrays


def ward(given: Arrays) -> Arrays:
    import fastcluster

    spectra = given["spectra"].astype(np.float64)
    started_s = time.perf_counter()
    table = fastcluster.linkage(spectra, "ward")  # linkage_vector is slower with this many bands
    return {"seconds": time.perf_counter() - started_s, "linkage": table}


def hybrid(given: Arrays) -> Arrays:
    # faiss's own, older BLAS does not recognise new processors, and falls back on a slow kernel.
    kernel = next(found["architecture"] for found in threadpool_info() if "architecture" in found)
    os.environ["OPENBLAS_CORETYPE"] = kernel
    import faiss
    import fastcluster
    from sklearn.cluster import KMeans

    spectra, count = given["spectra"], int(given["count"])
    faiss.omp_set_num_threads(THREADS)
    found = {}

    def by_faiss() -> NDArray:
        model = faiss.Kmeans(spectra.shape[1], count, min_points_per_centroid=1)
        model.train(spectra)
        model.assign(spectra)
        return model.centroids

    def by_sklearn() -> NDArray:
        # Its default start, k-means++, takes longer than all the rest.
        return KMeans(count, init="random", n_init=1, random_state=0).fit(spectra).cluster_centers_

    def whole(name: str) -> None:
        found[name] = tools[name]()
        fastcluster.linkage(found[name], "ward")

    tools = {"faiss": by_faiss, "scikit-learn": by_sklearn}
    return {
        "names": list(tools),
        "seconds": [median_s(lambda n=name: whole(n), 1) for name in tools],
        "inertias": [_inertia(spectra, found[name]) for name in tools],
        "our_inertia": _inertia(spectra, given["centres"]),
    }


def _inertia(spectra: NDArray, centres: NDArray) -> float:
    from sklearn.metrics import pairwise_distances_argmin_min

    _, distances = pairwise_distances_argmin_min(spectra.astype(float), centres.astype(float))
    return float(distances @ distances)
