"""Pictures of whole cores, each from a classifier that has not seen it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.tile_classifier import TileClassifier
from kayser.analysis.tile_reader import TileReader
from kayser.analysis.training.sampling.examples import Site
from kayser.analysis.training.validation.outcome import CorePicture
from kayser.palette import NOT_SCANNED
from kayser.tile import Window

_PICTURES = 24
_LARGEST_SIDE = 720


def gallery(
    sites: Sequence[Site], classifiers: dict[int, Classifier], accuracy: NDArray[np.float64]
) -> Iterator[CorePicture]:
    """Of a large cohort, cores evenly from the worst classified to the best."""
    ranked = sorted(classifiers, key=lambda core: accuracy[core]) if sites else []
    places = np.linspace(0, len(ranked) - 1, min(len(ranked), _PICTURES)).round().astype(int)
    for core in sorted(ranked[place] for place in places):
        yield _picture(core, sites[core], classifiers[core])


def _picture(core: int, site: Site, classifier: Classifier) -> CorePicture:
    whole, region = site.window, site.image.region
    rows, columns = np.minimum(whole.shape, _LARGEST_SIDE).tolist()
    top, left = whole.top + (whole.rows - rows) // 2, whole.left + (whole.columns - columns) // 2
    view = Window(top, left, rows, columns)
    near = view.grown(classifier.halo)
    image = replace(site.image, pieces=[p for p in site.image.pieces if near.overlaps(p.window)])
    classes = np.full(view.shape, NOT_SCANNED, np.int16)
    scores = np.full(view.shape, np.nan, np.float32)
    with closing(TileClassifier(classifier, region)) as tiles:
        reader = TileReader([image], [tiles.program.bands], 1, lambda done: None)
        for window, found in tiles.add_all(reader.tiles(0) if image.pieces else iter(())):
            if view.overlaps(window):
                there, here = window.part_in(view), view.part_in(window)
                classes[here] = found.classes.reshape(window.shape)[there]
                if found.scores is not None:
                    scores[here] = found.where_known(found.scores).reshape(window.shape)[there]
    scoring = "score" in classifier.network.outputs
    return CorePicture(core, classes, scores if scoring else None, region.pixel_size_um)
