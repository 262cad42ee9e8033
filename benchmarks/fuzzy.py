"""Fuzzy c-means and the redundancy search, on the real section as the skin study prepares it."""

import numpy as np
from numpy.typing import NDArray

import kayser
from benchmarks.fields import SECTION
from benchmarks.harness import Harness, median_s
from kayser.analysis import absorbance, analyze
from kayser.analysis.clustering.redundancy import CEILING
from kayser.analysis.estimators.fuzzy import FuzzyCMeans, RedundancySearch

SPECTRA, CLUSTERS, M = 30000, 11, 2.0
SAMPLED_FITS = 6


def fuzzy(harness: Harness) -> None:
    if not SECTION.exists():
        print("\nSkipped fuzzy c-means: KAYSER_TEST_DATA does not hold the section.")
        return
    section = _dewaxed(kayser.open(SECTION))
    _one_fit(harness, section)
    _search(harness, section)


def _one_fit(harness: Harness, section: NDArray) -> None:
    spectra = np.resize(section, (SPECTRA, section.shape[1]))
    spectra += 0.0005 * np.random.default_rng(0).standard_normal(spectra.shape, np.float32)
    ours = FuzzyCMeans(CLUSTERS, m=M)
    ours_s = median_s(lambda: ours.fit(spectra), 5)
    peer = harness.peer("fuzzy.fits", spectra=spectra, clusters=[CLUSTERS], ms=[M])
    difference = abs(ours.memberships_ - peer["last_memberships"]).max()
    harness.compare(
        f"Fuzzy c-means to convergence, {SPECTRA:,} × {spectra.shape[1]}, K = {CLUSTERS}; "
        "peer: scikit-fuzzy, from its own start",
        ours_s, peer["seconds"][0], 10, difference < 0.01,
        f"memberships differ by at most {difference:.1e}",
    )  # fmt: skip


def _search(harness: Harness, spectra: NDArray) -> None:
    ours = RedundancySearch()
    ours_s = median_s(lambda: ours.fit(spectra), 3)
    starts = np.minimum(np.insert(ours.curves_[:, :-1] + 2, 0, CEILING, axis=1), CEILING)
    asked = sorted(
        (clusters, ours.ms_[column])
        for (row, column), last in np.ndenumerate(ours.curves_)
        for clusters in range(last, starts[row, column] + 1)
    )
    middles = (np.arange(SAMPLED_FITS) + 0.5) * len(asked) / SAMPLED_FITS
    sample = [asked[int(middle)] for middle in middles]
    clusters, ms = zip(*sample, strict=True)
    peer = harness.peer("fuzzy.fits", spectra=spectra, clusters=clusters, ms=ms)
    objectives = [FuzzyCMeans(int(k), m=m).fit(spectra).objective_ for k, m in sample]
    excess = objectives / peer["objectives"] - 1
    harness.compare(
        f"Redundancy search, {len(spectra):,} × {spectra.shape[1]} ({ours.n_fits_} distinct fits); "
        f"peer: scikit-fuzzy, estimated from a sample of {SAMPLED_FITS} of its {len(asked)} fits",
        ours_s, peer["seconds"].mean() * len(asked), 100, excess.max() < 0.01,
        f"objectives of the sample lie {100 * excess.min():+.2f} to {100 * excess.max():+.2f} % "
        f"from the peer's; K = {ours.n_clusters_}, m = {ours.m_}",
    )  # fmt: skip


def _dewaxed(image: kayser.Image) -> NDArray:
    program = analyze(image, recipe="skin-fcm", clusters=1).model.program
    spectra = absorbance(image).reshape(-1, image.wavenumber.size)
    features, reasons = program.transform(spectra[:, program.bands])
    return features[reasons == 0]
