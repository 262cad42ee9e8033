"""The colon study's network, which sees a spectrum as a square image of identical rows."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from kayser.analysis.training.learners.descent import Descent, Layers, Learned, Schedule, reference
from kayser.analysis.training.learners.lesson import Lesson, Numbers, Trained
from kayser.analysis.training.learners.repeated_rows import Row, Scaling, export, pooled_rows

_SCHEDULE = Schedule(batch=64, epochs=8, steps=(800, 10_000), rate=2e-3)


class StudyNetwork(NamedTuple):
    learned: Learned  # two convolutions and two dense layers
    scaling: Scaling
    facts: Mapping[str, Any]

    def trained(self) -> Trained:
        onnx = export(self.learned, self.scaling)
        return Trained(onnx, reference(self._literal, self.learned), facts=self.facts)

    def _literal(self, layers: Layers, features: Tensor) -> Tensor:
        resize, mean, spread = self.scaling
        line = (features @ torch.from_numpy(resize) - mean) / spread
        image = line[:, None, None].expand(-1, 1, line.shape[1], -1)
        for layer in layers[:2]:
            image = functional.max_pool2d(functional.conv2d(image, *layer, padding=1).relu(), 2)
        return _dense(layers, image.flatten(1))


def learn(lesson: Lesson) -> Trained:
    return fit(lesson).trained()


def fit(lesson: Lesson) -> StudyNetwork:
    settings, side = lesson.settings, lesson.settings.image_side
    resize = area_weights(lesson.features.shape[1], side).astype(np.float32)
    lines = lesson.features @ resize
    scaling = Scaling(resize, float(lines.mean()), float(lines.std(dtype=np.float64)) or 1.0)
    descent = Descent(lesson, _SCHEDULE)
    inputs = descent.tensor((lines - scaling.mean) / scaling.spread)
    labels = descent.tensor(lesson.labels)
    first, second = settings.filters
    layers = [
        descent.layer(first, 1, 3, 3),
        descent.layer(second, first, 3, 3),
        descent.layer(settings.dense, second * (side // 4) ** 2, gain=0.5),
        descent.layer(lesson.classes, settings.dense, gain=0.1),
    ]

    def loss(batch: Numbers) -> Tensor:
        flat = descent.dropout(_convolved(layers, inputs[batch]), settings.dropout)
        return functional.cross_entropy(_dense(layers, flat), labels[batch])

    return StudyNetwork(descent.minimise(layers, loss, lesson.weights), scaling, descent.facts)


def area_weights(bands: int, side: int) -> NDArray[np.float64]:
    """Bands × columns: the share of each column that a band covers."""
    edges = np.linspace(0, bands, side + 1)
    covered = np.diff(np.clip(edges - np.arange(bands)[:, None], 0, 1))
    return covered * side / bands


def _convolved(layers: Layers, lines: Tensor) -> Tensor:
    """Just what the literal network flattens, with each distinct row worked out once."""

    @cache
    def values(row: Row) -> Tensor:
        if not row.depth:
            return lines[:, None, None]
        weight, bias = layers[row.depth - 1]
        pooled = []
        for sources in row.convolutions:
            image = torch.cat([values(source) for source, _ in sources], 1)
            kernel = torch.cat([sum(weight[:, :, k : k + 1] for k in ks) for _, ks in sources], 1)
            image = image.contiguous(memory_format=torch.channels_last)
            pooled.append(functional.conv2d(image, kernel, bias, padding=(0, 1)))
        return functional.max_pool2d(torch.cat(pooled, 2), (len(pooled), 2)).relu()

    flat = torch.cat([values(row) for row in pooled_rows(lines.shape[1])], 2).flatten(1)
    values.cache_clear()  # the function refers to itself, so this would wait for the collector
    return flat


def _dense(layers: Layers, flat: Tensor) -> Tensor:
    return functional.linear(functional.linear(flat, *layers[2]).relu(), *layers[3])
