"""A network that sees a pixel's neighbours, `HALO` to each side.

It adds the logits of two branches. Texture is judged from contrasts between neighbours, which a
patient's own composition does not reach. Composition is judged from the pixel and the means around
it. Each has its own loss: trained as one, they learn the patients' composition and never texture.

There is no padding or stride, so a pixel's answer is the same wherever its tile begins.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.descent import (
    Descent,
    Layer,
    Layers,
    Learned,
    Schedule,
    reference,
)
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.learners.lesson import HALO, Lesson, Numbers, Trained
from kayser.analysis.training.learners.patient_offsets import PatientOffsets

_SCHEDULE = Schedule(batch=8, epochs=25, steps=(1000, 2500), rate=5e-3, decay=0.1)
_NEAR = 2  # a contrast is a pixel less the mean of the tissue within this reach
_DILATIONS = (1, 2, 2)  # with `_NEAR` they add up to `HALO`
_FILTERS = 32
_LEAK = 0.1
_SMOOTHING = 0.1  # of the labels, since a core's is wrong for some of its pixels
_NO_TISSUE = 1e-3  # less than one pixel's share of any window
_PICTURES_FOR_SCALING = 200


def learn(lesson: Lesson) -> Trained:
    patches = lesson.patches
    assert patches is not None
    weights = np.where(patches >= 0, lesson.weights[patches], 0)
    labels, totals = lesson.labels[patches], weights.sum(axis=(1, 2))
    offsets = PatientOffsets(lesson, patches)
    descent = Descent(lesson, _SCHEDULE)
    gain = _contrast_gain(lesson.features)
    device_gain = descent.tensor(gain)
    layers = _layers(descent, lesson.features.shape[1], lesson.classes)

    def loss(batch: Numbers) -> Tensor:
        turn = int(descent.random.integers(8))
        pictures, truth, shares = (
            descent.tensor(_turned(each, turn))
            for each in (
                offsets.added_to(lesson.features[batch], descent.random),
                labels[batch],
                weights[batch] / totals[batch, None, None] / len(batch),
            )
        )
        losses = (
            functional.cross_entropy(logits, truth, reduction="none", label_smoothing=_SMOOTHING)
            for logits in _branches(layers, pictures, device_gain)
        )
        return (sum(losses) * shares).sum()

    def logits(layers: Layers, pictures: Tensor) -> Tensor:
        return sum(_branches(layers, pictures, torch.from_numpy(gain)))

    learned = descent.minimise(layers, loss, totals)
    return Trained(_export(learned, gain), reference(logits, learned), facts=descent.facts)


def _layers(descent: Descent, channels: int, classes: int) -> list[Layer[Tensor]]:
    """Four for texture, and then two for composition."""
    gathering = [descent.layer(_FILTERS, _FILTERS, 3, 3, gain=0.5) for _ in _DILATIONS[1:]]
    for layer in gathering:  # they begin near an average of what the first layer finds
        layer.weight.detach().diagonal().add_(1 / 9)
    return [
        descent.layer(_FILTERS, channels - 1, 3, 3),
        *gathering,
        descent.layer(classes, _FILTERS, 1, 1, gain=0.1),
        descent.layer(_FILTERS, 3 * (channels - 1), 1, 1, gain=0.3),
        descent.layer(classes, _FILTERS, 1, 1, gain=0.1),
    ]


def _turned(pictures: NDArray[np.generic], turn: int) -> NDArray[np.generic]:
    """One of the eight ways to lay a section on a slide."""
    return np.rot90(pictures if turn < 4 else pictures[..., ::-1], turn, axes=(-2, -1))


def _contrast_gain(pictures: Floats) -> Floats:
    """Components × 1 × 1: what gives each one's contrasts a spread of about 1."""
    some = torch.tensor(pictures[:: 1 + len(pictures) // _PICTURES_FOR_SCALING])
    squares = _contrasts(some, _tissue_mean(some, _NEAR)).square().sum((0, 2, 3)).numpy()
    variance = squares / max(1.0, float(_inner(some, _NEAR)[:, -1].sum()))
    return np.asarray((variance + 1e-4) ** -0.5, np.float32)[:, None, None]


def _branches(layers: Layers, pictures: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    pictures = pictures.contiguous(memory_format=torch.channels_last)  # torch is quickest so
    near = _tissue_mean(pictures, _NEAR)
    texture = _contrasts(pictures, near) * gain
    for layer, reach in zip(layers, _DILATIONS, strict=False):
        texture = functional.leaky_relu_(functional.conv2d(texture, *layer, dilation=reach), _LEAK)
    levels = (
        _inner(pictures[:, :-1], HALO),
        _inner(near, HALO - _NEAR),
        _tissue_mean(pictures, HALO),
    )
    composition = functional.leaky_relu_(functional.conv2d(torch.cat(levels, 1), *layers[4]), _LEAK)
    return functional.conv2d(texture, *layers[3]), functional.conv2d(composition, *layers[5])


def _tissue_mean(pictures: Tensor, reach: int) -> Tensor:
    side = 2 * reach + 1
    means = functional.avg_pool2d(functional.avg_pool2d(pictures, (side, 1), 1), (1, side), 1)
    return means[:, :-1] / means[:, -1:].clamp(min=_NO_TISSUE)


def _contrasts(pictures: Tensor, near: Tensor) -> Tensor:
    inner = _inner(pictures, _NEAR)
    return (inner[:, :-1] - near) * inner[:, -1:]


def _inner(pictures: Tensor, margin: int) -> Tensor:
    return pictures[:, :, margin:-margin, margin:-margin]


def _export(learned: Learned, gain: Floats) -> bytes:
    graph = Graph("pictures", len(gain) + 1, "rows", "columns")

    def split(pictures: str) -> tuple[str, str]:
        """The components, and the mask."""
        components = graph.add("Slice", pictures, [0], [len(gain)], [1])
        return components, graph.add("Gather", pictures, [len(gain)], axis=1)

    def inner(pictures: str, margin: int) -> str:
        return graph.add("Slice", pictures, [margin] * 2, [-margin] * 2, [2, 3])

    def tissue_mean(reach: int) -> str:
        down = graph.add("AveragePool", INPUT, kernel_shape=[2 * reach + 1, 1])
        means, tissue = split(graph.add("AveragePool", down, kernel_shape=[1, 2 * reach + 1]))
        return graph.add("Div", means, graph.add("Max", tissue, _NO_TISSUE))

    def hidden(values: str, layer: Layer[Floats], reach: int = 1) -> str:
        convolved = graph.add("Conv", values, *layer, dilations=[reach, reach])
        return graph.add("LeakyRelu", convolved, alpha=_LEAK)

    near = tissue_mean(_NEAR)
    own, mask = split(inner(INPUT, _NEAR))
    texture = graph.add("Mul", graph.add("Mul", graph.add("Sub", own, near), mask), gain)
    for layer, reach in zip(learned, _DILATIONS, strict=False):
        texture = hidden(texture, layer, reach)
    levels = inner(own, HALO - _NEAR), inner(near, HALO - _NEAR), tissue_mean(HALO)
    composition = hidden(graph.add("Concat", *levels, axis=1), learned[4])
    logits = graph.add(
        "Add", graph.add("Conv", texture, *learned[3]), graph.add("Conv", composition, *learned[5])
    )
    return graph.finish(probabilities=graph.add("Softmax", logits, axis=1))
