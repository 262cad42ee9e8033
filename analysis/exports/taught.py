"""What was taught in the viewer, as names in the clusters' legend and as a map of its own."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser import palette
from kayser.analysis.exports.layers import Category, Layer
from kayser.analysis.exports.origins import Origin
from kayser.analysis.reasons import Reason
from kayser.analysis.results.folder import labels_of
from kayser.analysis.teaching.notebook import NO_CLUSTER, Notebook
from kayser.analysis.teaching.painting import Labels, Painting
from kayser.files.runs.folder import TEACHING_FOLDER
from kayser.tile import Window

TAUGHT = "taught"

_NO_CLASS = Category(-1, "No class", palette.REJECTED_COLOUR)


@dataclass(frozen=True, eq=False)
class Taught:
    """Of a whole image."""

    labels: Labels
    classes: tuple[str, ...]
    cluster_names: dict[int, str]  # of those whose every pixel was given that name
    problem: str  # why QuPath's annotations are not in it

    def added_to(self, stored: dict[str, Layer], window: Window) -> dict[str, Layer]:
        """`stored` are the maps of that window."""

        def read(rows: slice, columns: slice) -> NDArray[Any]:
            outside = stored["reasons"].read(rows, columns) == Reason.OUTSIDE_CORE
            return np.where(outside, _NO_CLASS.value, self.labels[window.slices][rows, columns])

        classes = (Category(i, n, palette.cluster_colour(i)) for i, n in enumerate(self.classes))
        legend = tuple(
            msgspec.structs.replace(each, name=self.cluster_names.get(each.value, each.name))
            for each in stored["clusters"].legend
        )
        layers = stored | {"clusters": replace(stored["clusters"], legend=legend)}
        layers.setdefault(TAUGHT, Layer(TAUGHT, read, (_NO_CLASS, *classes)))
        return layers


def taught_on(origin: Origin) -> Taught | None:
    """Names go with pixels, so they hold for the clusters of a later analysis too."""
    assert origin.results is not None
    run, home = origin.results.run, origin.results.maps.parent
    if not (folder := (run or home) / TEACHING_FOLDER).exists():
        return None
    notebook = Notebook(folder) if run else Notebook.of(home, origin.image())
    if not (state := notebook.state()).classes:
        return None
    with origin.results.open() as file:
        labels, pixel_size_um = labels_of(file[origin.name])
    painting = Painting(notebook, state, labels.shape, pixel_size_um)
    clusters = np.where(labels < 0, NO_CLUSTER, labels).astype(np.uint8)
    found = enumerate(painting.names_of(clusters, int(labels.max()) + 1))
    names = {label: each.name for label, each in found if each.name and each.confirmed}
    return Taught(painting.labels, state.classes, names, painting.refusal)
