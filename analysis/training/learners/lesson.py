"""What a method learns from, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training_settings import Training

Numbers = NDArray[np.intp]
Doubles = NDArray[np.float64]

HALO = 7  # how many pixels `cnn-spatial` sees to each side


@dataclass(frozen=True, eq=False)
class Lesson:
    """One row for each labelled pixel. Every class has some, and every value is finite.

    With `patches`, `features` is pictures × channels × rows × columns instead, and `patches` is
    pictures × (rows − 2 `HALO`) × (columns − 2 `HALO`): each inner pixel's row, or −1.
    """

    features: Floats  # pixels × features
    labels: Numbers  # 0 … classes − 1
    patients: Numbers  # any numbers; without patients, each pixel has its own
    cores: Numbers
    settings: Training
    patches: Numbers | None = None

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def weights(self) -> Doubles:
        """With a mean of 1. Every class weighs the same, and so does every patient within it."""
        strata, stratum, pixels = np.unique(
            self.patients * self.classes + self.labels, return_inverse=True, return_counts=True
        )
        weights = 1 / (pixels[stratum] * np.bincount(strata % self.classes)[self.labels])
        return np.asarray(weights / weights.mean())

    def only(self, rows: Numbers | NDArray[np.bool_]) -> "Lesson":
        labels, patients, cores = self.labels[rows], self.patients[rows], self.cores[rows]
        return Lesson(self.features[rows], labels, patients, cores, self.settings)


@dataclass(frozen=True, eq=False)
class Trained:
    onnx: bytes
    reference: Callable[[Floats], NDArray[Any]]  # the probabilities as it was trained, not exported
    # A core is of class 0 when at least this share of its pixels are. None: by the most pixels.
    call_share: float | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # small and plain, for the manifest
    details: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # for the report


Learner = Callable[[Lesson], Trained]
