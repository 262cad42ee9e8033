"""The peers' side of `steps`. Each peer runs in blocks on all threads, at its best block size."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.harness import median_s
from benchmarks.peers import THREADS, Arrays

Method = Callable[[NDArray], NDArray]

_EVERY = 7  # of the results, one in so many is sent back to compare
_TRIAL_SPECTRA = 32_768


def filtering(given: Arrays) -> Arrays:
    import ramanspy
    from chemotools.derivative import SavitzkyGolay
    from chemotools.scale import NormScaler

    axis, spectra = given["wavenumber"], given["spectra"]
    analysed, screened = (axis < 1340) | (axis > 1500), (axis < 1348) | (axis > 1492)
    amide, base = (slice(*np.searchsorted(axis, r)) for r in ((1629, 1671), (1759, 1801)))
    derivative = SavitzkyGolay(9, 2, 1, mode="interp").fit(spectra[:9])
    norm = NormScaler(2).fit(spectra[:9, analysed])
    raman_derivative = ramanspy.preprocessing.denoise.SavGol(window_length=9, polyorder=2, deriv=1)
    raman_norm = ramanspy.preprocessing.normalise.Vector()

    def by_chemotools(kept: NDArray) -> NDArray:
        return norm.transform(derivative.transform(kept)[:, analysed])

    def by_ramanspy(kept: NDArray) -> NDArray:
        slopes = raman_derivative.apply(ramanspy.SpectralContainer(kept, axis)).spectral_data
        cut = ramanspy.SpectralContainer(slopes[:, analysed], axis[analysed])
        return raman_norm.apply(cut).spectral_data

    def after_tests(method: Method) -> Method:
        def run(block: NDArray) -> NDArray:
            kept = block[:, amide].mean(axis=1) - block[:, base].mean(axis=1) > 0.05
            kept &= np.abs(block).max(axis=1, where=screened, initial=0) <= 3
            features = np.full((len(block), analysed.sum()), np.nan, block.dtype)
            if kept.any():
                features[kept] = method(block[kept])
            return features

        return run

    methods = {"chemotools": after_tests(by_chemotools), "ramanspy": after_tests(by_ramanspy)}
    return _fastest(methods, spectra)


def rubber_band(given: Arrays) -> Arrays:
    from chemotools.baseline import RubberbandCorrection

    spectra, timings = given["spectra"], []
    for jobs in sorted({1, THREADS}):
        peer = RubberbandCorrection(n_jobs=jobs).fit(spectra)
        peer.transform(spectra[:200])  # starts its workers
        started_s = time.perf_counter()
        result = peer.transform(spectra)
        timings.append((time.perf_counter() - started_s, f"chemotools with n_jobs={jobs}"))
    seconds, how = min(timings)
    return {"seconds": seconds, "how": how, "result": result[::_EVERY], "every": _EVERY}


def emsc(given: Arrays) -> Arrays:
    from chemotools.scatter import ExtendedMultiplicativeScatterCorrection

    peer = ExtendedMultiplicativeScatterCorrection(
        order=4, reference=given["target"], interferences=given["wax"]
    )
    return _fastest({"chemotools": peer.fit(given["wax"]).transform}, given["spectra"])


def _fastest(methods: dict[str, Method], spectra: NDArray) -> Arrays:
    def whole(rows: NDArray, name: str, block: int) -> NDArray:
        out = np.empty((len(rows), methods[name](rows[:2]).shape[1]), rows.dtype)

        def one_block(start: int) -> None:
            out[start : start + block] = methods[name](rows[start : start + block])

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(one_block, range(0, len(rows), block)))
        return out

    with threadpool_limits(1):
        name, block = min(
            ((name, block) for name in methods for block in (256, 1024, 4096)),
            key=lambda way: median_s(lambda: whole(spectra[:_TRIAL_SPECTRA], *way), 3),
        )
        return {
            "seconds": median_s(lambda: whole(spectra, name, block), 3),
            "how": f"{name} in blocks of {block}",
            "result": whole(spectra, name, block)[::_EVERY],
            "every": _EVERY,
        }
