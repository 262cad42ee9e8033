"""What is to be done with each of a cohort's images, in a form that can travel to a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

import kayser
from kayser.analysis.cohorts.members import Member, stamps
from kayser.analysis.cohorts.store import Store, stored_model
from kayser.analysis.labelling import Rule
from kayser.analysis.model import Classification, Method, Model, recipe_of
from kayser.analysis.model_file import model_bytes
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learned_steps import named_files
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Recipe, with_absolute_files
from kayser.analysis.results.fingerprint import digest
from kayser.analysis.results.maps_file import RESULTS_FORMAT
from kayser.files.fileset import set_of

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier


@dataclass(frozen=True)
class Job:
    store: Store
    recipe: Recipe
    references: str  # a digest of the files that the recipe names
    model_file: Path | None
    within: tuple[int, ...]
    classifier_file: Path | None
    wavenumber: tuple[float, ...] = ()  # of the sample, while one is drawn

    @classmethod
    def of(cls, method: Method, within: Sequence[int], store: Store) -> "Job":
        recipe, model_file, classifier_file = with_absolute_files(recipe_of(method)), None, None
        if isinstance(method, Model):
            method.rules_within(within)  # refuses clusters that it does not have
            model_file = store.put_model(model_bytes(method))
        if isinstance(method, Classification):
            from kayser.analysis.classifying.classifier_file import (
                classifier_bytes,  # needs onnxruntime
            )

            classifier_file = store.put_model(classifier_bytes(method.classifier))
        references = digest(stamps(() if model_file else _reference_files(recipe)))
        return cls(store, recipe, references, model_file, tuple(within), classifier_file)

    @property
    def fits(self) -> bool:
        """Whether there are clusters still to be found."""
        return self.model_file is None or bool(self.within)

    @property
    def clustering(self) -> Recipe | Model:
        if self.model_file is None:
            return self.recipe
        return replace(cast(Model, stored_model(self.model_file)), recipe=self.recipe)

    @property
    def classifier(self) -> "Classifier | None":
        path = self.classifier_file
        return cast("Classifier", stored_model(path)) if path else None

    @property
    def program(self) -> Program:
        """The one that draws the sample."""
        if isinstance(model := self.clustering, Model):
            return model.program
        return _compiled(self.recipe, self.wavenumber, self.references)

    @property
    def rules_within(self) -> tuple[Rule, ...]:
        model = self.clustering
        return model.rules_within(self.within) if isinstance(model, Model) else ()

    def key(self, members: Sequence[Member]) -> str:
        """The name of what this job makes of these images."""
        models = [path and path.name for path in (self.model_file, self.classifier_file)]
        settings = self.recipe, self.references, models, self.within, self.wavenumber
        images = [(m.name, m.source.path, m.state, m.region.notes) for m in members]
        return digest([kayser.__version__, RESULTS_FORMAT.version, settings, images])


@lru_cache(maxsize=1)
def _compiled(recipe: Recipe, wavenumber: tuple[float, ...], references: str) -> Program:
    """A recipe's files are read again only when they have changed."""
    return compile_recipe(recipe, wavenumber)


def _reference_files(recipe: Recipe) -> Iterator[Path]:
    for path in map(Path, named_files(recipe.steps)):
        if path.is_dir():
            yield from sorted(filter(Path.is_file, path.rglob("*")))
        else:
            yield from files.paths if (files := set_of(path)) else [path]
