"""A small convolutional network along the whole spectrum."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.descent import Descent, Layers, Learned, Schedule, reference
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import Lesson, Numbers, Trained

_SCHEDULE = Schedule(batch=64, epochs=12, steps=(600, 12_000), rate=3e-3, decay=0.05)
_POSITIONS = 128  # at most, after the first convolution, so that long spectra cost little more
_FILTERS = (16, 32, 32)
_DENSE = 64
_DROPOUT = 0.2
_SMOOTHING = 0.05  # of the labels, some of which are wrong in any real set
_QUIET = 0.1  # of the mean variance, added to each feature's: empty bands are not blown up
_MOST_FOR_SCALING = 20_000


def learn(lesson: Lesson) -> Trained:
    mean, spread = _scaling(lesson.features)
    descent = Descent(lesson, _SCHEDULE)
    first_stride = math.ceil(len(mean) / _POSITIONS)
    strides, kernels = (first_stride, 2, 2), (2 * first_stride + 5, 5, 5)
    positions = math.ceil(len(mean) / math.prod(strides))
    layers = [
        *map(descent.layer, _FILTERS, (1, *_FILTERS), (1, 1, 1), kernels),
        descent.layer(_DENSE, _FILTERS[-1] * positions, gain=0.5),
        descent.layer(lesson.classes, _DENSE, gain=0.1),
    ]

    def loss(batch: Numbers) -> Tensor:
        spectra = descent.tensor((lesson.features[batch] - mean) / spread)
        flat = descent.dropout(_convolved(layers, strides, spectra), _DROPOUT)
        labels = descent.tensor(lesson.labels[batch])
        return functional.cross_entropy(_dense(layers, flat), labels, label_smoothing=_SMOOTHING)

    def logits(layers: Layers, features: Tensor) -> Tensor:
        spectra = (features - torch.from_numpy(mean)) / torch.from_numpy(spread)
        return _dense(layers, _convolved(layers, strides, spectra))

    learned = descent.minimise(layers, loss, lesson.weights)
    onnx = _export(learned, strides, mean, spread)
    return Trained(onnx, reference(logits, learned), facts=descent.facts)


def _scaling(features: Floats) -> tuple[Floats, Floats]:
    some = features[:: math.ceil(len(features) / _MOST_FOR_SCALING)].astype(np.float64)
    variance = some.var(axis=0)
    spread = np.sqrt(variance + (_QUIET * variance.mean() or 1.0))
    return some.mean(axis=0).astype(np.float32), spread.astype(np.float32)


def _convolved(layers: Layers, strides: tuple[int, ...], spectra: Tensor) -> Tensor:
    # As pictures of one row with their channels last, which torch is quickest at.
    values = spectra[:, None, :, None].permute(0, 3, 1, 2)
    for (weight, bias), stride in zip(layers, strides, strict=False):
        padding = (0, weight.shape[-1] // 2)
        values = functional.conv2d(values, weight, bias, (1, stride), padding).relu()
    return values.flatten(1)


def _dense(layers: Layers, flat: Tensor) -> Tensor:
    return functional.linear(functional.linear(flat, *layers[-2]).relu(), *layers[-1])


def _export(learned: Learned, strides: tuple[int, ...], mean: Floats, spread: Floats) -> bytes:
    graph = Graph("pixels", len(mean))
    spectra = graph.add("Div", graph.add("Sub", INPUT, mean), spread)
    values = graph.add("Unsqueeze", spectra, [1, 2])
    for (weight, bias), stride in zip(learned, strides, strict=False):
        pads = [0, weight.shape[-1] // 2] * 2
        values = graph.add("Conv", values, weight, bias, strides=[1, stride], pads=pads)
        values = graph.add("Relu", values)
    hidden = graph.add("Gemm", graph.add("Flatten", values), *learned[-2], transB=1)
    logits = graph.add("Gemm", graph.add("Relu", hidden), *learned[-1], transB=1)
    return graph.finish(probabilities=graph.add("Softmax", logits, axis=1))
