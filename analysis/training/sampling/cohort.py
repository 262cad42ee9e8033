"""From labelled data to its examples: opening the images, and settling on one spectral axis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import kayser
from kayser.analysis.compute.blocks import require_sample
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.preprocessing.stages import Bands, Screen
from kayser.analysis.training.data.labelled import LabelledData, Specimen, SpectraTable
from kayser.analysis.training.sampling.examples import Examples, table_examples
from kayser.analysis.training.sampling.image_examples import Wanted, image_examples
from kayser.analysis.training_settings import Training
from kayser.axis import Axis, span_text, within
from kayser.errors import TrainingError
from kayser.image import Image


@dataclass(frozen=True)
class Cohort:
    table: SpectraTable | None
    images: Sequence[tuple[Image, Sequence[Specimen]]]

    @classmethod
    def of(cls, data: LabelledData) -> "Cohort":
        if isinstance(data, SpectraTable):
            return cls(data, ())
        images: dict[object, tuple[Image, list[Specimen]]] = {}
        for specimen in data:
            source = specimen.image
            key = id(source) if isinstance(source, Image) else Path(source).resolve()
            if key not in images:
                images[key] = source if isinstance(source, Image) else kayser.open(source), []
                require_sample(images[key][0].region.signal)
            if not (specimen.label or specimen.annotations):
                raise TrainingError(f"{images[key][0].name} has neither a label nor annotations.")
            images[key][1].append(specimen)
        if len({bool(specimen.patient) for specimen in data}) != 1:
            raise TrainingError("Give some specimens, and name the patient of all or of none.")
        return cls(None, list(images.values()))

    @property
    def axis(self) -> Axis:
        """The first image's bands, over the range that all cover."""
        if self.table:
            return self.table.wavenumber
        low = max(self.images, key=lambda each: each[0].region.wavenumber[0])[0]
        high = min(self.images, key=lambda each: each[0].region.wavenumber[-1])[0]
        first, shared = self.images[0][0].wavenumber, (low.wavenumber[0], high.wavenumber[-1])
        if shared[0] > shared[1] or not within(first, shared).any():
            raise TrainingError(
                f"{low.name} ({span_text(low.wavenumber)}) and {high.name} "
                f"({span_text(high.wavenumber)}) have no bands in common."
            )
        return first[within(first, shared)]

    def examples(
        self,
        programs: Sequence[Program],
        axis: Axis,
        needed: Bands,
        settings: Training,
        halo: int,
        progress: Callable[[float], None],
    ) -> Examples:
        """On `axis`, of which the data may lack what is not `needed`.

        The first of `programs` finds the tissue, and any may want more than tissue to learn from.
        """
        reader = Program(slice(None), axis, axis, (Screen(needed, math.inf),))
        if self.table:
            if halo:
                raise TrainingError(
                    "cnn-spatial looks at each pixel's neighbours, and a table has none. "
                    "Give images, or use another method."
                )
            return table_examples(self.table, reader, settings.samples, settings.seed)
        blank, pairs = np.any([(p.wants_blank, p.wants_neighbours) for p in programs], axis=0)
        wanted = Wanted(
            reader, programs[0].gate, settings.samples, settings.seed, halo, blank, pairs
        )
        return image_examples(self.images, wanted, progress)
