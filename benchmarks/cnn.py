"""The colon study's CNN, beside onnxruntime on the literal 28 × 28 network."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from benchmarks.classifiers import AXIS, as_measured
from benchmarks.harness import Harness, median_s
from kayser.analysis.classifying.network import Network
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import Lesson
from kayser.analysis.training_settings import Training

if TYPE_CHECKING:
    from kayser.analysis.training.learners.cnn_study import StudyNetwork

PIXELS, BANDS = 48_000, 426
TAUGHT = 2000


def study_cnn(harness: Harness) -> None:
    from kayser.analysis.training.learners.cnn_study import fit  # torch is slow to import

    spectra, labels = _spectra()
    each = np.arange(TAUGHT)
    study = fit(Lesson(spectra[each], labels[each], each, each, Training(epochs=10)))
    classifier = as_measured(spectra[each], labels[each], "lda")
    classifier = replace(classifier, network=Network(study.trained().onnx))

    def classify() -> NDArray:
        return classifier.predict_spectra(spectra, AXIS).probabilities

    ours_s = median_s(classify, 5)
    peer = harness.peer(
        "cnn.literal", spectra=spectra, onnx=np.frombuffer(_literal(study), np.uint8)
    )
    error = np.abs(classify() - peer["probabilities"]).max()
    harness.compare(
        f"The study's CNN, {PIXELS:,} × {BANDS} made-up spectra; "
        f"peer: onnxruntime on the literal network, in blocks of {peer['block']}",
        ours_s, peer["seconds"], 2.5, error < 1e-4,
        f"probabilities differ by {error:.0e} at most",
    )  # fmt: skip


def _spectra() -> tuple[NDArray, NDArray]:
    """Amide I, and a small band that only one class has. The work does not depend on them."""
    random, axis = np.random.default_rng(0), np.linspace(950, 1800, BANDS)
    labels = random.integers(2, size=PIXELS)
    amide, marker = (np.exp(-(((axis - centre) / 30) ** 2)) for centre in (1650, 1080))
    spectra = (amide + 0.05 * labels[:, None] * marker) * random.uniform(0.3, 1, (PIXELS, 1))
    return (spectra + random.normal(0, 0.01, spectra.shape)).astype(np.float32), labels


def _literal(study: "StudyNetwork") -> bytes:
    resize, mean, spread = study.scaling
    side = resize.shape[1]
    graph = Graph("pixels", BANDS)
    line = graph.add("Gemm", INPUT, resize / spread, np.full(side, -mean / spread))
    image = graph.add("Tile", graph.add("Unsqueeze", line, [1, 2]), [1, 1, side, 1])
    for layer in study.learned[:2]:
        image = graph.add("Relu", graph.add("Conv", image, *layer, pads=[1] * 4))
        image = graph.add("MaxPool", image, kernel_shape=[2, 2], strides=[2, 2])
    hidden = graph.add("Gemm", graph.add("Flatten", image), *study.learned[2], transB=1)
    logits = graph.add("Gemm", graph.add("Relu", hidden), *study.learned[3], transB=1)
    return graph.finish(probabilities=graph.add("Softmax", logits, axis=1))
