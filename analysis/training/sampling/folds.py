"""Splitting examples so that nothing held out has a relative in the training part."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.sampling.examples import Examples
from kayser.analysis.training.validation.outcome import HeldOut
from kayser.errors import TrainingError

Fold = tuple[Numbers, Numbers]  # the examples to train on, and those to test on


@dataclass(frozen=True)
class Splitter:
    examples: Examples
    held_out: HeldOut

    @classmethod
    def of(cls, examples: Examples, asked: str | None = None) -> "Splitter":
        """By default the strictest that the data allows, short of slides and days."""
        several_images = bool(examples.sites) and examples.groups("image").any()
        possible = {
            "patient": examples.named("patient"),
            "image": several_images,
            "core": examples.named("core"),
            "random": True,
            "slide": examples.named("slide"),
            "day": examples.named("day"),
        }
        chosen = asked or next(kind for kind, able in possible.items() if able)
        if not possible.get(chosen):
            able = ", ".join(kind for kind, able in possible.items() if able)
            raise TrainingError(
                f"The data does not give every spectrum's {chosen}, so none can be held out. "
                f"Add that column, or hold out one of: {able}."
            )
        return cls(examples, next(kind for kind in get_args(HeldOut) if kind == chosen))

    @property
    def patients(self) -> Numbers:
        """For each core, its patient, or what stands for one in training."""
        named = self.examples.named("patient") and self.held_out not in ("image", "core", "random")
        return self.examples.groups("patient" if named else self.held_out)

    def folds(self, among: Numbers, count: int, seed: int) -> list[Fold]:
        """Each of the examples `among` is tested once. Every training part has every class."""
        labels, core = self.examples.labels[among], self.examples.core[among]
        at_random = self.held_out == "random"
        groups = among if at_random else self.examples.groups(self.held_out)[core]
        for label, name in enumerate(self.examples.classes):
            if np.unique(groups[labels == label]).size < 2:
                raise self._too_few(name)
        count = min(count, np.unique(groups).size, np.bincount(labels).min())
        kind = StratifiedKFold if at_random else StratifiedGroupKFold
        splits = kind(count, shuffle=True, random_state=seed).split(
            labels, labels, None if at_random else groups
        )
        folds, patients = [], self.patients[core]
        for train, test in splits:
            if self.held_out in ("slide", "day"):  # a patient may be on several
                train = train[~np.isin(patients[train], patients[test])]
            if missing := set(range(len(self.examples.classes))) - set(labels[train].tolist()):
                raise TrainingError(
                    f"With some of the {self.held_out}s held out, and their patients with them, "
                    f"nothing of the class {self.examples.classes[missing.pop()]} is left to train "
                    "on. Add data, use more --folds, or hold out something else."
                )
            if test.size:
                folds.append((among[train], among[test]))
        return folds

    def _too_few(self, name: str) -> TrainingError:
        if self.held_out == "random":
            return TrainingError(f"The class {name} has only one spectrum. It needs at least two.")
        return TrainingError(
            f"The class {name} comes from only one {self.held_out}, so it is confounded with that "
            f"{self.held_out}: a model could not be tested on another. Add one, or leave the class "
            "out. `--hold-out random` still makes a model, but its figures will be far too high."
        )
