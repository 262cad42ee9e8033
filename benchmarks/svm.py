"""Classifying spectra with the colon study's PCA and RBF support vector machine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Bench, median_s
from kayser.analysis.network import Network
from kayser.analysis.threads import in_shares
from kayser.analysis.training import svm
from kayser.analysis.training.lesson import Lesson
from kayser.analysis.training_settings import Training

BANDS = 426
PIXELS = 57_600
TRAINING_ROWS = 4000
BLOCK = 480


def classify(bench: Bench) -> None:
    spectra, labels = _overlapping_classes(TRAINING_ROWS + PIXELS)
    taught, unseen, rows = (
        spectra[:TRAINING_ROWS],
        spectra[TRAINING_ROWS:],
        np.arange(TRAINING_ROWS),
    )
    lesson = Lesson(taught, labels[rows], rows, rows, Training())
    trained = svm.learn(lesson)
    network = Network(trained.onnx)

    def predict() -> NDArray:
        classes = np.empty(PIXELS, np.intp)

        def work(starts: Sequence[int]) -> None:
            for start in starts:
                block = slice(start, start + BLOCK)
                classes[block] = network.run(unseen[block]).probabilities.argmax(axis=1)

        in_shares(work, range(0, PIXELS, BLOCK))
        return classes

    ours_s = median_s(predict)
    peer = bench.peer("svm.classify", taught=taught, labels=lesson.labels, unseen=unseen)
    same = np.mean(predict() == peer["classes"])
    vectors = trained.facts["support_vectors"]
    bench.compare(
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
