"""A whole image's classes, and the percentages and call of each core in it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.calls import NO_CALL, call, shares_of
from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.tile_classifier import TileClassifier
from kayser.analysis.cores.finding import find_cores
from kayser.analysis.preprocessing.program import Reasons
from kayser.analysis.results.result import Layer, new_layer
from kayser.analysis.tile_reader import TileReader
from kayser.image import Image, Region
from kayser.palette import NOT_SCANNED, REJECTED, UNKNOWN
from kayser.protocol.messages import CoreResult
from kayser.tile import Window

ClassMap = NDArray[np.int16]


@dataclass(frozen=True, eq=False, repr=False)
class ClassMaps:
    """Each map is rows × columns, with row 0 at the top."""

    classifier: Classifier
    region: Region
    classes: ClassMap  # 0 … K − 1, −1 rejected, −2 not scanned, −3 unknown
    reasons: Reasons
    confidence: Layer  # NaN where no class was given, as are the scores
    scores: Layer | None
    notes: tuple[str, ...]  # of tiles that could not be read
    filed: tuple[CoreResult, ...] = ()  # of cores that were located already

    @property
    def marks(self) -> tuple[str, ...]:
        """How this data may differ from the training data, such as by its instrument."""
        return self.classifier.marks(self.region)

    @cached_property
    def pixels(self) -> list[int]:
        """Of each class, and then of "unknown"."""
        return count_classes(self.classes, len(self.classifier.classes))

    @cached_property
    def cores(self) -> tuple[CoreResult, ...]:
        """Named by their places in the picture. An image that is no array is one, with no name."""
        return self.filed or core_results(self.classes, self.classifier, self.region.pixel_size_um)

    @property
    def summary(self) -> dict[str, Any]:
        names = self.classifier.classes

        def plain(core: CoreResult) -> dict[str, Any]:
            *known, unknown = (100 * shares_of(np.array(core.pixels))).round(2).tolist()
            return {
                "name": core.name,
                "window": msgspec.to_builtins(core.window),
                "pixels": sum(core.pixels),
                "class_pixels": core.pixels,  # and then of "unknown"
                "percent": dict(zip(names, known, strict=True)),
                "unknown_percent": unknown,
                "call": None if core.call is None else names[core.call],
            }

        return {
            "marks": self.marks,
            "pixels": dict(zip(names, self.pixels, strict=False)),
            "unknown": self.pixels[-1],
            "rejected": int(np.count_nonzero(self.classes == REJECTED)),
            "cores": list(map(plain, self.cores)),
        }


def classify_image(
    classifier: Classifier, image: Image, progress: Callable[[float], None]
) -> ClassMaps:
    shape, scoring = image.shape[:2], "score" in classifier.network.outputs
    classes, reasons = np.full(shape, NOT_SCANNED, np.int16), np.zeros(shape, np.uint8)
    confidence, scores = new_layer(shape), new_layer(shape) if scoring else None
    with closing(TileClassifier(classifier, image.region)) as tiles:
        reader = TileReader([image], [tiles.program.bands], 1, progress)
        for window, found in tiles.add_all(reader.tiles(0)):
            reader.report()  # a sign of life, as neighbours are looked at after all is read
            window.place(classes, found.classes)
            window.place(reasons, found.reasons)
            window.place(confidence, found.confidence)
            if scores is not None and found.scores is not None:
                window.place(scores, found.where_known(found.scores))
    return ClassMaps(
        classifier, image.region, classes, reasons, confidence, scores, reader.left_out(0)
    )


def count_classes(classes: ClassMap, count: int) -> list[int]:
    return [int(np.count_nonzero(classes == label)) for label in (*range(count), UNKNOWN)]


def core_result(classifier: Classifier, name: str, window: Window, own: ClassMap) -> CoreResult:
    pixels = count_classes(own, len(classifier.classes))
    called = call(shares_of(np.array(pixels)), classifier.call_share)
    return CoreResult(name, window, pixels, None if called == NO_CALL else called)


def core_results(
    classes: ClassMap, classifier: Classifier, pixel_size_um: tuple[float, float] | None
) -> tuple[CoreResult, ...]:
    result = partial(core_result, classifier)
    array = find_cores((classes != REJECTED) & (classes != NOT_SCANNED), pixel_size_um)
    if not array.cores:
        return (result("", Window(0, 0, *classes.shape), classes),)
    return tuple(
        result(core.name, core.window, classes[core.window.slices][array.owners(core.window) == i])
        for i, core in enumerate(array.cores)
    )
