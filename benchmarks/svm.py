"""Classifying spectra with the colon study's PCA and RBF support vector machine."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.classifiers import AXIS, as_measured
from benchmarks.harness import Harness, median_s

BANDS = 426
PIXELS = 57_600
TRAINING_ROWS = 4000


def classify(harness: Harness) -> None:
    spectra, labels = _overlapping_classes(TRAINING_ROWS + PIXELS)
    taught, unseen, labels = (
        spectra[:TRAINING_ROWS],
        spectra[TRAINING_ROWS:],
        labels[:TRAINING_ROWS],
    )
    classifier = as_measured(taught, labels, "svm")

    def predict() -> NDArray:
        return classifier.predict_spectra(unseen, AXIS).classes

    ours_s = median_s(predict)
    peer = harness.peer("svm.classify", taught=taught, labels=labels, unseen=unseen)
    same = np.mean(
        classifier.predict_spectra(unseen, AXIS).probabilities.argmax(axis=1) == peer["classes"]
    )
    vectors = classifier.facts["support_vectors"]
    harness.compare(
        f"PCA(10) + RBF SVM, {vectors:,} support vectors, {PIXELS:,} × {BANDS} synthetic spectra; "
        "peer: scikit-learn on the same threads",
        ours_s, peer["seconds"], 50, same > 0.999,
        f"{100 * same:.3f} % of classes are those of the peer's own fit, "
        f"which has {peer['vectors']:,} support vectors",
    )  # fmt: skip


def _overlapping_classes(count: int) -> tuple[NDArray, NDArray]:
    """Mixtures of ten peaks. The overlap sets the number of support vectors, and so the work."""
    generator = np.random.default_rng(0)
    peaks = np.exp(-(((np.arange(BANDS) - np.linspace(20, 400, 10)[:, None]) / 12) ** 2))
    labels = np.arange(count) % 2
    heights = 0.5 + 0.05 * (generator.standard_normal((count, 10)) + 0.365 * labels[:, None])
    noise = 0.002 * generator.standard_normal((count, BANDS), np.float32)
    return (heights @ peaks).astype(np.float32) + noise, labels
