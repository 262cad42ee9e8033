"""Training a classifier with its validation, and validating a finished one on new data."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.preprocessing.stages import Screen
from kayser.analysis.recipe import Recipe
from kayser.analysis.training.choosing import choose
from kayser.analysis.training.course import Course
from kayser.analysis.training.data.labelled import LabelledData
from kayser.analysis.training.data.spellings import wording
from kayser.analysis.training.learners.lesson import Numbers, Trained
from kayser.analysis.training.learners.methods import halo_of, learner_of
from kayser.analysis.training.parallel import one_thread_each, side_by_side
from kayser.analysis.training.report.summary import summarise
from kayser.analysis.training.sampling.cohort import Cohort
from kayser.analysis.training.sampling.examples import Examples
from kayser.analysis.training.sampling.folds import Splitter
from kayser.analysis.training.syllabus import Syllabus
from kayser.analysis.training.validation.familiarity import marks, provenance, seen_patients
from kayser.analysis.training.validation.outcome import BandPoint, Outcome
from kayser.analysis.training.validation.trial import Trial
from kayser.analysis.training_settings import Training
from kayser.errors import TrainingError, listed
from kayser.files.durable import write_atomically
from kayser.palette import MAX_CLUSTERS

Progress = Callable[[float], None]
_READING_SHARE = 0.2  # of the progress bar
_PATCH_THINNING = 5  # patches hold over ten labelled pixels for each sample that is asked for


@dataclass(frozen=True, eq=False, repr=False)
class Validated:
    """A classifier, and how it did on what it had not seen."""

    classifier: Classifier
    outcome: Outcome

    @cached_property
    def report(self) -> dict[str, Any]:
        return summarise(self.outcome)

    @property
    def balanced_accuracy(self) -> float:
        """Held out, by pixel."""
        return float(self.report["balanced_accuracy"])

    def save_report(self, page: str | os.PathLike[str]) -> None:
        """As HTML, and beside it as JSON."""
        from kayser.analysis.training.report import (
            page as report_page,  # matplotlib is slow to import
        )

        numbers = msgspec.json.format(msgspec.json.encode(self.report))
        html = report_page.page(self.outcome, self.report).encode()
        write_atomically(Path(page).with_suffix(".json"), numbers, private=True)
        write_atomically(Path(page), html, private=True)  # both name patients


def train(
    data: LabelledData,
    method: str | None = None,
    *,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    settings: Mapping[str, object] | None = None,
    bands: int = 0,
    hold_out: str | None = None,
    positive: str | None = None,
    progress: Progress = lambda done: None,
) -> Validated:
    """Cross-validate a method, then train it on all the data.

    `settings` change the recipe, as in ``{"training.seed": 3}``. `bands` selects so many laser
    lines. `hold_out` is "patient", "slide", "day", "image", "core" or "random". Of two classes,
    `positive` is the one that scores high; by default it is the later in the alphabet.
    """
    cohort = Cohort.of(data)
    syllabus = Syllabus.of(cohort.axis, bool(cohort.table), method, recipe, settings or {}, bands)
    splitter = sampled(cohort, syllabus, hold_out, positive, _part(progress, 0, _READING_SHARE))
    examples, training = splitter.examples, syllabus.settings
    everything = np.arange(len(examples.labels))
    folds = splitter.folds(everything, training.folds, training.seed)
    counts = [*syllabus.line_counts(bands), 0] if bands else [0]
    jobs = [(everything, bands), *((part, lines) for lines in counts for part, _ in folds)]
    with one_thread_each():
        (final, trained), *rest = side_by_side(
            lambda job: fit(splitter, job[0], syllabus, job[1]),
            jobs,
            _part(progress, _READING_SHARE, 1),
        )
        models = (classifier for classifier, _ in rest)
        trials = {n: Trial(splitter, [(next(models), test) for _, test in folds]) for n in counts}
        validated = {
            "held_out": splitter.held_out,
            "balanced_accuracy": trials[bands].balanced_accuracy,
        }
        final = replace(final, facts={**final.facts, **validated}, provenance=provenance(examples))
        curve = [_band_point(lines, trial, training) for lines, trial in trials.items()]
        choices = [f"{m.facts['method']} on {m.recipe.name}" for m, _ in trials[bands].parts]
        outcome = trials[bands].outcome(
            final,
            frozen=False,
            seed=training.seed,
            details=trained.details,
            choices=choices if training.method == "auto" else (),
            band_curve=curve if bands else (),
        )
    return Validated(final, outcome)


def evaluate(
    model: Classifier | str | os.PathLike[str],
    data: LabelledData,
    *,
    samples: int = 100_000,
    seed: int = 0,
    progress: Progress = lambda done: None,
) -> Validated:
    """Test a finished classifier on other data. Nothing is fitted."""
    model = model if isinstance(model, Classifier) else Classifier.load(model)
    program, screen = model.program, model.program.stages[0]
    assert isinstance(screen, Screen)
    settings = Training(samples=samples // (_PATCH_THINNING if model.halo else 1), seed=seed)
    with one_thread_each():
        examples = Cohort.of(data).examples(
            [program], program.wavenumber, screen.bands, settings, model.halo, progress
        )
        examples = with_classes(examples, model.classes)
        trial = Trial(Splitter.of(examples), [(model, np.arange(len(examples.labels)))])
        outcome = trial.outcome(
            model,
            frozen=True,
            seed=seed,
            seen_patients=seen_patients(model.provenance, examples),
            knows_patients=model.provenance.knows_patients,
            marks=marks(model.provenance, examples),
        )
    return Validated(model, outcome)


def sampled(
    cohort: Cohort,
    syllabus: Syllabus,
    hold_out: str | None,
    positive: str | None,
    progress: Progress,
) -> Splitter:
    settings, axis = syllabus.settings, syllabus.axis
    if settings.method != "auto":
        learner_of(settings.method)  # a missing extra shows before the cohort is read
    examples = cohort.examples(
        syllabus.programs, axis, np.arange(axis.size), settings, halo_of(settings.method), progress
    )
    classes = examples.classes
    if not 2 <= len(classes) <= MAX_CLUSTERS:
        raise TrainingError(
            f"Training takes 2 to {MAX_CLUSTERS} classes, and the labels make {len(classes)}: "
            f"{listed(classes)}. Check the labels."
        )
    if positive is not None:
        if wording(positive) not in map(wording, classes):
            raise TrainingError(f"There is no class {positive}. They are {', '.join(classes)}.")
        order = sorted(classes, key=lambda name: wording(name) == wording(positive))
        examples = with_classes(examples, tuple(order))
    return Splitter.of(examples, hold_out)


def fit(
    splitter: Splitter, among: Numbers, syllabus: Syllabus, lines: int = 0
) -> tuple[Classifier, Trained]:
    """Every choice is made, and every step fitted, on the examples `among` alone."""
    settings, recipes = syllabus.settings, (syllabus.line_recipe,) if lines else syllabus.recipes
    recipe, method = recipes[0], str(settings.method)
    if method == "auto":
        recipe, method = choose(splitter, among, recipes, settings, lines)
    recipe = msgspec.structs.replace(recipe, training=settings)
    course = Course.of(splitter, among, recipe, settings, lines)
    classifier, trained = course.train(learner_of(method))
    facts = {"method": method, **classifier.program.learned, **trained.facts}
    if method == "pls":
        facts["targets"] = list(settings.targets)
    return replace(classifier, facts=facts, selected_lines=bool(lines)), trained


def with_classes(examples: Examples, classes: tuple[str, ...]) -> Examples:
    """The same examples, labelled by their places in `classes`, in any letter case."""
    places = {wording(name): place for place, name in enumerate(classes)}
    if strange := [name for name in examples.classes if wording(name) not in places]:
        raise TrainingError(
            f"The data has the class {strange[0]}, and the model only {', '.join(classes)}. "
            "Rename that class, or leave it out."
        )
    table = np.array([places[wording(name)] for name in examples.classes])
    return replace(examples, classes=classes, labels=table[examples.labels])


def _band_point(lines: int, trial: Trial, settings: Training) -> BandPoint:
    """No `lines` stands for a sweep of all bands."""
    bands = lines or trial.splitter.examples.wavenumber.size
    field_s = bands * (settings.line_s if lines else settings.sweep_band_s)
    return BandPoint(bands, field_s, trial.balanced_accuracy)


def _part(progress: Progress, start: float, end: float) -> Progress:
    return lambda done: progress(start + done * (end - start))
