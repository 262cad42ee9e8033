"""A trained classifier: a fitted recipe, an ONNX graph, and what is needed to trust its answers."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from kayser.analysis.classifying.network import Network
from kayser.analysis.classifying.novelty import Novelty
from kayser.analysis.classifying.provenance import Provenance
from kayser.analysis.classifying.verdicts import Verdicts, judge
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.preprocessing.resampling import on_axis
from kayser.analysis.recipe import Recipe
from kayser.axis import ascending
from kayser.errors import FormatError, RecipeError
from kayser.image import Image, Region
from kayser.tile import Tile

if TYPE_CHECKING:
    from kayser.analysis.classifying.class_maps import ClassMaps


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier:
    """Using it learns nothing more."""

    recipe: Recipe
    wavenumber: tuple[float, ...]  # that the recipe was compiled for
    program: Program
    network: Network
    novelty: Novelty | None  # without it, no pixel is "unknown"
    classes: tuple[str, ...]
    colours: tuple[str, ...]
    halo: int = 0  # pixels seen to each side; such a graph takes the novelty's components
    call_share: float | None = None  # see `calls.call`
    selected_lines: bool = False  # a laser need measure nothing but `wavenumber`
    provenance: Provenance = field(default_factory=Provenance)
    facts: Mapping[str, Any] = field(default_factory=dict)

    def predict(
        self, image: Image, progress: Callable[[float], None] = lambda done: None
    ) -> "ClassMaps":
        """An image's classes, confidence and scores, and the result of each core in it."""
        from kayser.analysis.classifying.class_maps import classify_image

        return classify_image(self, image, progress)

    def predict_spectra(self, spectra: ArrayLike, wavenumber: ArrayLike) -> Verdicts:
        """Classify spectra × bands of absorbance. The axis may run either way."""
        axis, descending = ascending(wavenumber)
        if (values := np.asarray(spectra)).shape[1:] != axis.shape:
            raise FormatError(f"The spectra must be rows of {axis.size}; got shape {values.shape}.")
        if self.halo:
            raise RecipeError("This model looks at each pixel's neighbours, so it needs an image.")
        program = on_axis(self.program, axis, "The data")
        tile = Tile(values.T[:: -1 if descending else 1][program.bands])
        return judge(tile, program, self.network, self.novelty)

    def program_for(self, region: Region) -> Program:
        """Refuses a region that lacks its bands."""
        return on_axis(self.program, np.array(region.wavenumber), region.name)

    def marks(self, region: Region) -> tuple[str, ...]:
        return self.provenance.marks(region.instrument, region.mode, region.pixel_size_um)

    @property
    def description(self) -> dict[str, Any]:
        """Enough to tell, in a result, which classifier made it."""
        return {
            "classes": self.classes,
            "colours": self.colours,
            "network_xxh3": xxhash.xxh3_128_hexdigest(self.network.onnx),
            "recipe": self.recipe.name,
            "finds_unknown": self.novelty is not None,
            **self.facts,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        from kayser.analysis.classifying.classifier_file import classifier_bytes
        from kayser.files.durable import write_atomically

        write_atomically(Path(path), classifier_bytes(self))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Classifier":
        from kayser.analysis.model_file import load_model

        if not isinstance(loaded := load_model(Path(path)), Classifier):
            raise FormatError(f"{path} holds clusters. `kayser train` makes a classifier.")
        return loaded

    def __repr__(self) -> str:
        return f"<Classifier: {self.facts.get('method')}, {', '.join(self.classes)}>"
