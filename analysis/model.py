"""A fitted recipe with its clusters: everything that an analysis learned."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.kmeans import Points
from kayser.analysis.labelling import LabelMap, Rule, label_tile
from kayser.analysis.preprocessing.band_maps import BandMaps
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Recipe
from kayser.analysis.spectra import load_spectra
from kayser.axis import TOLERANCE_CM1, same_axis, span_text
from kayser.errors import FormatError, RecipeError
from kayser.image import Image, Region
from kayser.palette import NOT_SCANNED

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Using a model learns nothing more, so a label means the same tissue wherever it is used."""

    recipe: Recipe
    wavenumber: tuple[float, ...]  # that the recipe was compiled for
    program: Program
    centres: Points  # clusters × features
    rules: tuple[Rule, ...]  # the last one labels; any before it choose clusters to look within
    colours: tuple[str, ...]
    tables: Mapping[str, NDArray[Any]]
    facts: Mapping[str, Any]

    def predict(self, image: Image) -> LabelMap:
        """An image's labels, rows × columns: 0 … K − 1, −1 rejected, −2 not scanned."""
        bands = matching_bands(self.program, image.region)
        labels = np.full(image.shape[:2], NOT_SCANNED, np.int16)
        for piece in image.pieces:
            found = label_tile(load_spectra(piece, bands), self.program, self.rules)
            labels[piece.window.slices] = found.labels.reshape(piece.window.shape)
        return labels

    def rules_within(self, clusters: Sequence[int]) -> tuple[Rule, ...]:
        """Rules that leave out every pixel but those of some clusters."""
        if not set(clusters) <= set(range(len(self.centres))):
            raise RecipeError(
                f"The model's clusters are 0 to {len(self.centres) - 1}; got {list(clusters)}."
            )
        last = self.rules[-1]
        labels = np.arange(len(last.points)) if last.labels is None else last.labels
        chosen = np.where(np.isin(labels, clusters), labels, -1).astype(np.int16)
        return (*self.rules[:-1], replace(last, labels=chosen, m=None))

    def save(self, path: str | os.PathLike[str]) -> None:
        from kayser.analysis.model_file import model_bytes
        from kayser.files.durable import write_atomically

        write_atomically(Path(path), model_bytes(self))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """From a model file, or from the results or run folder that holds one."""
        from kayser.analysis.model_file import load_model

        if not isinstance(loaded := load_model(Path(path)), Model):
            raise FormatError(f"{path} holds a classifier, which `Classifier.load` reads.")
        return loaded

    def __repr__(self) -> str:
        return f"<Model: recipe {self.recipe.name}, {len(self.centres)} clusters>"


@dataclass(frozen=True)
class Classification:
    """A classifier, and the recipe of the cluster map that goes beside its maps."""

    classifier: "Classifier"
    recipe: Recipe


Method = Recipe | Model | Classification  # what is to be learned, or what has been


def recipe_of(method: Method) -> Recipe:
    return method if isinstance(method, Recipe) else method.recipe


def require_suited(method: Method, region: Region) -> None:
    """Refuse, before anything is measured, a method that does not suit a region's bands."""
    if isinstance(method, Classification):
        method.classifier.program_for(region)
    if isinstance(method, Model):
        matching_bands(method.program, region)
    else:
        compile_recipe(recipe_of(method), region.wavenumber)
    BandMaps(recipe_of(method).band_maps, np.array(region.wavenumber))


def matching_bands(program: Program, region: Region) -> slice:
    """Where a region holds the very bands that a program reads."""
    axis, wanted = np.array(region.wavenumber), program.wavenumber
    first = int(np.searchsorted(axis, wanted[0] - TOLERANCE_CM1))
    bands = slice(first, first + wanted.size)
    if not same_axis(wanted, axis[bands]):
        raise RecipeError(
            f"{region.name} ({axis.size} bands, {span_text(axis)}) does not have the "
            f"{wanted.size} bands over {span_text(wanted)} that the model uses. Analyse it apart."
        )
    return bands
