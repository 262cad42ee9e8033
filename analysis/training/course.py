"""Fitting one classifier on some of the examples. Everything that is learned is learned here."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.network import Floats, Network
from kayser.analysis.classifying.novelty import Novelty
from kayser.analysis.classifying.verdicts import Mask, Verdicts, sight
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.preprocessing.resampling import on_axis
from kayser.analysis.recipe import Recipe
from kayser.analysis.training.learners.lesson import HALO, Learner, Lesson, Numbers, Trained
from kayser.analysis.training.lines import choose_lines
from kayser.analysis.training.sampling.examples import Examples
from kayser.analysis.training.sampling.folds import Splitter
from kayser.analysis.training.unknowns import fit_novelty
from kayser.analysis.training_settings import Training
from kayser.errors import TrainingError
from kayser.palette import class_colours
from kayser.tile import Tile

_NOVELTY_ROWS = 8000
_PATCH_ROWS = 20_000  # of a spatial lesson, on which the steps are fitted
_CHECKED_ROWS, _CHECKED_PATCHES = 1000, 4
_LEAST_AGREEMENT = 0.995


@dataclass(frozen=True, eq=False)
class Course:
    """A recipe fitted on some examples, from which any method can then learn."""

    splitter: Splitter
    recipe: Recipe
    settings: Training
    wavenumber: tuple[float, ...]
    program: Program
    chosen: Numbers  # the examples, or for patches some of them, that the recipe keeps
    features: Floats  # theirs
    all_chosen: Numbers

    @classmethod
    def of(
        cls, splitter: Splitter, among: Numbers, recipe: Recipe, settings: Training, lines: int = 0
    ) -> "Course":
        examples = splitter.examples
        some = thinned(among, _PATCH_ROWS) if examples.patches else among
        spectra, bands = examples.spectra[examples.rows[some]], np.arange(examples.wavenumber.size)
        if lines:
            sound = np.isfinite(spectra).all(axis=1) & spectra.any(axis=1)
            lesson = _lesson(splitter, some[sound], spectra[sound], settings)
            bands = choose_lines(lesson, examples.wavenumber, recipe, lines)
        axis = tuple(examples.wavenumber[bands].tolist())
        program = compile_recipe(recipe, axis)
        bands, cores = bands[program.bands], np.unique(examples.core[some])
        spectra = spectra.take(bands, axis=1)
        blank, pairs = (
            examples.spectra[extras.of(cores)].take(bands, axis=1)
            for extras in (examples.blank, examples.pairs)
        )
        if (tested := program.test(Tile(spectra.T)) == 0).any():
            weights = _lesson(splitter, some[tested], spectra, settings).weights
            program = program.fit(spectra[tested], blank, weights, pairs.reshape(-1, 2, len(bands)))
            features, reasons = program.transform(spectra)
            tested = reasons == 0
        kept = np.bincount(examples.labels[some[tested]], minlength=len(examples.classes))
        if not kept.all():
            raise TrainingError(
                f"The recipe {recipe.name} rejects every spectrum of the class "
                f"{examples.classes[kept.argmin()]} that there is to train on. Loosen its tests "
                "with --set, or use --recipe plain, which has none."
            )
        return cls(splitter, recipe, settings, axis, program, some[tested], features[tested], among)

    def train(self, learner: Learner, guarded: bool = True) -> tuple[Classifier, Trained]:
        """Without being `guarded`, the classifier calls nothing "unknown"."""
        examples = self.splitter.examples
        lesson = self._patch_lesson() if examples.patches else self._lesson
        trained = learner(lesson)
        network = Network(trained.onnx)
        _require_agreement(network, trained, lesson)
        classifier = Classifier(
            recipe=self.recipe,
            wavenumber=self.wavenumber,
            program=self.program,
            network=network,
            novelty=self.novelty if guarded else None,
            classes=examples.classes,
            colours=class_colours(len(examples.classes)),
            halo=HALO if examples.patches else 0,
            call_share=trained.call_share,
            facts=trained.facts,
        )
        return classifier, trained

    @cached_property
    def novelty(self) -> Novelty:
        rows = thinned(np.arange(len(self.chosen)), _NOVELTY_ROWS)
        features, patients = self.features[rows], self._lesson.patients[rows]
        return fit_novelty(features, patients, self.settings.unknown_share)

    @cached_property
    def _lesson(self) -> Lesson:
        return _lesson(self.splitter, self.chosen, self.features, self.settings)

    def _patch_lesson(self) -> Lesson:
        examples = self.splitter.examples
        pictures, reasons, _ = _pictures(examples, self.program, self.novelty)
        chosen = self.all_chosen[reasons[examples.rows[self.all_chosen]] == 0]
        places = np.full(len(reasons), -1)
        places[examples.rows[chosen]] = np.arange(len(chosen))
        places = places.reshape(-1, examples.side, examples.side)[:, HALO:-HALO, HALO:-HALO]
        used = (places >= 0).any(axis=(1, 2))
        lesson = _lesson(self.splitter, chosen, pictures[used], self.settings)
        return replace(lesson, patches=places[used])


def examine(classifier: Classifier, examples: Examples, among: Numbers) -> Verdicts:
    """What a classifier says of some examples, by the steps that it takes during a scan."""
    rows = examples.rows[among]
    if not classifier.halo:
        return classifier.predict_spectra(examples.spectra[rows], examples.wavenumber)
    assert classifier.novelty is not None
    pictures, reasons, unusual = _pictures(examples, classifier.program, classifier.novelty)
    patch, row, column = np.unravel_index(rows, (examples.patches, examples.side, examples.side))
    used, patch = np.unique(patch, return_inverse=True)
    found = np.vstack([classifier.network.run(pictures[[i]]).probabilities for i in used])
    probabilities = found[patch, :, row - classifier.halo, column - classifier.halo]
    return Verdicts(reasons[rows], unusual[rows], probabilities)


def _pictures(
    examples: Examples, program: Program, novelty: Novelty
) -> tuple[Floats, Reasons, Mask]:
    """Patches × channels × side × side; and for each of their pixels, the reason and if unusual."""
    program = on_axis(program, examples.wavenumber, "The data")
    spectra = examples.spectra[: examples.patches * examples.side**2, program.bands]
    seen = sight(Tile(spectra.T), program, novelty)
    channels = seen.channels.reshape(-1, examples.patches, examples.side, examples.side)
    return channels.swapaxes(0, 1), seen.reasons, seen.unusual


def _lesson(splitter: Splitter, chosen: Numbers, features: Floats, settings: Training) -> Lesson:
    core = splitter.examples.core[chosen]
    return Lesson(
        features, splitter.examples.labels[chosen], splitter.patients[core], core, settings
    )


def thinned(rows: Numbers, most: int) -> Numbers:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]


def _require_agreement(network: Network, trained: Trained, lesson: Lesson) -> None:
    most = _CHECKED_ROWS if lesson.patches is None else _CHECKED_PATCHES
    features = np.ascontiguousarray(lesson.features[thinned(np.arange(len(lesson.features)), most)])
    exported, own = network.run(features).probabilities, trained.reference(features)
    agreeing = np.isclose(exported, own, atol=0.01).all(axis=1) | (
        exported.argmax(1) == own.argmax(1)
    )
    if not np.isfinite(exported).all() or agreeing.mean() < _LEAST_AGREEMENT:
        raise TrainingError(
            "The exported model does not give the answers of the one that was trained, so it was "
            "not kept. Try another method, or a recipe that normalises."
        )
