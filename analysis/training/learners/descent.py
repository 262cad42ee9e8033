"""Gradient descent for every CNN. A network is a function of plain layers and its input."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.lesson import Lesson, Numbers
from kayser.errors import TrainingError

_Values = TypeVar("_Values")

_WARM_UP = 0.1  # of the steps
_REFERENCE_VALUES = 1 << 16  # of input at a time, which bounds a reference's memory


class Layer(NamedTuple, Generic[_Values]):
    weight: _Values  # outputs × inputs × the kernel's axes
    bias: _Values


Layers = Sequence[Layer[Tensor]]
Learned = Sequence[Layer[Floats]]


class Schedule(NamedTuple):
    batch: int
    epochs: int  # by default, unless that makes too few or too many steps
    steps: tuple[int, int]
    rate: float
    decay: float = 0.0


class Descent:
    """One training run. It has its own random numbers, and never touches torch's global ones."""

    def __init__(self, lesson: Lesson, schedule: Schedule) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._generator = torch.Generator(self._device).manual_seed(lesson.settings.seed)
        self.random = np.random.default_rng(lesson.settings.seed)
        self._schedule = schedule
        self._examples = len(lesson.features)
        self._batch = min(schedule.batch, self._examples)
        steps_an_epoch = self._examples / self._batch
        self._steps = math.ceil(
            lesson.settings.epochs * steps_an_epoch
            or np.clip(schedule.epochs * steps_an_epoch, *schedule.steps)
        )
        self.facts = {"epochs": round(self._steps / steps_an_epoch), "device": self._device.type}

    def tensor(self, values: NDArray[Any]) -> Tensor:
        kind = np.float32 if values.dtype.kind == "f" else np.int64
        return torch.from_numpy(np.array(values, kind, order="C")).to(self._device)

    def layer(self, *shape: int, gain: float = 1.0) -> Layer[Tensor]:
        """With He's initial weights, times `gain`."""
        weight = self.random.normal(0, gain * math.sqrt(2 / math.prod(shape[1:])), shape)
        return Layer(*(self.tensor(each).requires_grad_() for each in (weight, np.zeros(shape[0]))))

    def dropout(self, values: Tensor, share: float) -> Tensor:
        draws = torch.rand(values.shape, generator=self._generator, device=self._device)
        return values * draws.ge_(share).div_(1 - share)

    def minimise(
        self, layers: Layers, loss: Callable[[Numbers], Tensor], weights: NDArray[np.float64]
    ) -> Learned:
        """`loss` is given batches of examples, which are drawn in proportion to `weights`."""
        optimiser = torch.optim.AdamW(
            [
                {"params": [each.weight for each in layers], "weight_decay": self._schedule.decay},
                {"params": [each.bias for each in layers], "weight_decay": 0.0},
            ],
            fused=True,
        )
        repeatable = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True)
        with torch.enable_grad(), repeatable:
            for step, batch in zip(range(self._steps), self._batches(weights), strict=False):
                for group in optimiser.param_groups:
                    group["lr"] = self._rate(step)
                optimiser.zero_grad()
                loss(batch).backward()
                optimiser.step()
        learned = [Layer(*(each.detach().cpu().numpy() for each in layer)) for layer in layers]
        if not all(np.isfinite(each).all() for layer in learned for each in layer):
            raise TrainingError("The network's training diverged. Try another seed or method.")
        return learned

    def _rate(self, step: int) -> float:
        done = (step + 0.5) / self._steps
        return self._schedule.rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    def _batches(self, weights: NDArray[np.float64]) -> Iterator[Numbers]:
        """In an epoch, each example comes up within one of the times that its weight asks for."""
        edges = np.cumsum(weights)[:-1] * self._examples / weights.sum()
        while True:
            marks = self.random.permutation(self._examples) + self.random.random()
            drawn = np.searchsorted(edges, marks, side="right")
            for start in range(0, self._examples - self._batch + 1, self._batch):
                yield drawn[start : start + self._batch]


def reference(
    logits: Callable[[Layers, Tensor], Tensor], learned: Learned
) -> Callable[[Floats], Floats]:
    """Torch's own probabilities, on the CPU."""
    layers = [Layer(*map(torch.from_numpy, layer)) for layer in learned]

    def probabilities(features: Floats) -> Floats:
        given = torch.from_numpy(np.array(features, np.float32, order="C"))
        blocks = given.split(max(1, _REFERENCE_VALUES // math.prod(features.shape[1:])))
        return np.asarray(torch.cat([logits(layers, block).softmax(1) for block in blocks]).numpy())

    return probabilities
