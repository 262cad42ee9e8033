"""Testing classifiers on examples that they have not seen, and gathering what they said."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.network import Floats
from kayser.analysis.classifying.verdicts import IS_FOREIGN, Verdicts
from kayser.analysis.preprocessing.resampling import on_axis
from kayser.analysis.reasons import Reason
from kayser.analysis.training.course import examine
from kayser.analysis.training.learners.lesson import Numbers
from kayser.analysis.training.sampling.examples import Examples
from kayser.analysis.training.sampling.folds import Splitter
from kayser.analysis.training.unknowns import unlimited_novelty
from kayser.analysis.training.validation.gallery import gallery
from kayser.analysis.training.validation.outcome import Outcome
from kayser.errors import TrainingError, listed

_ROWS = 20_000  # at a time


@dataclass(frozen=True, eq=False)
class Trial:
    """Each classifier, and the examples that it is tested on."""

    splitter: Splitter
    parts: Sequence[tuple[Classifier, Numbers]]

    @cached_property
    def _tested(self) -> Numbers:
        return np.concatenate([test for _, test in self.parts])

    @cached_property
    def _verdicts(self) -> Verdicts:
        found = [examine(model, self.splitter.examples, test) for model, test in self.parts]
        scores = [each.scores for each in found if each.scores is not None]
        return Verdicts(
            np.concatenate([each.reasons for each in found]),
            np.concatenate([each.unusual for each in found]),
            np.concatenate([each.probabilities for each in found]),
            np.concatenate(scores) if scores else None,
        )

    @cached_property
    def _kept(self) -> Numbers:
        if not (kept := np.flatnonzero(self._verdicts.reasons == 0)).size:
            raise TrainingError("The model's recipe rejects every labelled spectrum of this data.")
        return kept

    @cached_property
    def _right(self) -> Numbers:
        truth = self.splitter.examples.labels[self._tested[self._kept]]
        return np.asarray(self._verdicts.probabilities[self._kept].argmax(axis=1) == truth, np.intp)

    @property
    def balanced_accuracy(self) -> float:
        truth = self.splitter.examples.labels[self._tested[self._kept]]
        return float(np.mean([self._right[truth == label].mean() for label in np.unique(truth)]))

    def outcome(self, final: Classifier, **rest: Any) -> Outcome:
        examples, found, kept = self.splitter.examples, self._verdicts, self._kept
        tested, held_out = self._tested[kept], self.splitter.held_out
        core, count = examples.core[tested], len(examples.origins)
        by_core = {
            c: model for model, test in self.parts for c in np.unique(examples.core[test]).tolist()
        }
        accuracy = np.bincount(core, self._right, count) / np.bincount(core, None, count).clip(1)
        is_foreign = IS_FOREIGN[found.reasons]
        rejected = Counter(Reason(r).key for r in found.reasons[(found.reasons != 0) & ~is_foreign])
        foreign = np.zeros((count, len(examples.classes)))
        cells = examples.core[self._tested], examples.labels[self._tested]
        np.add.at(foreign, cells, is_foreign + examples.foreign[self._tested])
        return Outcome(
            method=final.facts.get("method", ""),
            recipe=final.recipe.name,
            classes=final.classes,
            colours=final.colours,
            held_out=held_out,
            folds=len(self.parts),
            truth=examples.labels[tested],
            probabilities=found.probabilities[kept],
            unknown=found.unusual[kept],
            scores=None if found.scores is None else found.scores[kept],
            components=_first_components(final, examples, tested),
            core=core,
            origins=examples.origins,
            patient=examples.groups("patient" if examples.named("patient") else held_out),
            call_shares=[by_core.get(each, final).call_share for each in range(count)],
            foreign=foreign,
            rejected=dict(rejected),
            notes=(*examples.notes, *_wholly_rejected(examples, core)),
            pictures=list(gallery(examples.sites, by_core, accuracy)),
            feature_wavenumber=final.program.feature_wavenumber,
            facts=final.facts,
            lines_cm1=final.wavenumber if final.selected_lines else (),
            **rest,
        )


def _wholly_rejected(examples: Examples, classified_cores: Numbers) -> Iterator[str]:
    lost = np.setdiff1d(examples.core, classified_cores).tolist()
    origins = (examples.origins[core] for core in lost)
    if names := list(filter(None, (origin.core or origin.patient for origin in origins))):
        yield f"No figure covers {listed(names)}: the recipe rejects all that was sampled there."


def _first_components(final: Classifier, examples: Examples, tested: Numbers) -> Floats:
    """Without components of its own, as for a wrapped network, those of this data."""
    program = on_axis(final.program, examples.wavenumber, "The data")
    components = np.zeros((len(tested), 2), np.float32)
    basis = final.novelty
    for start in range(0, len(tested), _ROWS):
        spectra = examples.spectra[examples.rows[tested[start : start + _ROWS]], program.bands]
        features, reasons = program.transform(spectra)
        basis = basis or unlimited_novelty(features[reasons == 0])
        found = (features[reasons == 0] - basis.mean) @ basis.basis[:2].T
        components[start + np.flatnonzero(reasons == 0), : found.shape[1]] = found
    return components
