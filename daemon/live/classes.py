"""One run's live map of classes. Each tile's pixels are exact; the cores are provisional."""

import time
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.class_maps import ClassMap, core_results, count_classes
from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.tile_classifier import TileClassifier
from kayser.analysis.classifying.verdicts import Verdicts
from kayser.daemon.showing.stored_map import certainty_layers
from kayser.image import Region
from kayser.palette import NOT_SCANNED
from kayser.protocol.layers import CLASSES, pack_classes
from kayser.protocol.live_map import strided
from kayser.protocol.messages import MAX_LISTED_CORES, Classes, CoreResult, Layer
from kayser.tile import Tile, Window

_Layers = dict[str, Layer]

_MOST_OVERVIEW_PIXELS = 2_000_000  # a 0.6 mm core on a whole slide is still a dozen across
_SLOW_SEARCH_S = 1.0
_REST_PER_SLOW_SEARCH = 4  # so that cores take at most a fifth of the time


class LiveClasses:
    """Close it after use. Adding and removing give the new layers of each tile that they change."""

    def __init__(self, classifier: Classifier, region: Region) -> None:
        self._classifier, self._tiles = classifier, TileClassifier(classifier, region)
        self.bands = self._tiles.program.bands
        self._windows: dict[int, Window] = {}
        self._numbers: dict[Window, int] = {}
        self._counts: dict[Window, NDArray[np.intp]] = {}
        self._pixels = np.zeros(len(classifier.classes) + 1, np.intp)
        self._overview = _Overview()
        self._cores: tuple[CoreResult, ...] = ()
        self._next_search_s = 0.0
        self.follow(region)

    def close(self) -> None:
        self._tiles.close()

    def follow(self, region: Region) -> None:
        """A vendor's mosaic grows, and its metadata may come last."""
        self._region = region
        self._overview.resize(region.rows, region.columns)

    def add(self, tile: int, window: Window, spectra: Tile) -> dict[int, _Layers]:
        self._windows[tile], self._numbers[window] = window, tile
        return dict(self._take(self._tiles.add(spectra, window)))

    def remove(self, tile: int) -> dict[int, _Layers]:
        window = self._windows.pop(tile, None)
        if window is None or self._numbers.get(window) != tile:  # another has taken its place
            return {}
        del self._numbers[window]
        self._pixels -= self._counts.pop(window, 0)
        self._overview.place(window, np.broadcast_to(np.int16(NOT_SCANNED), window.shape))
        return dict(self._take(self._tiles.remove(window)))

    def summary(self) -> Classes:
        if time.monotonic() >= self._next_search_s:
            started_s = time.thread_time()
            self._cores = self._overview.cores(self._classifier, self._region)
            if (spent_s := time.thread_time() - started_s) > _SLOW_SEARCH_S:
                self._next_search_s = time.monotonic() + _REST_PER_SLOW_SEARCH * spent_s
        model, listed = self._classifier, self._cores[:MAX_LISTED_CORES]
        marks, unlisted = model.marks(self._region), len(self._cores) - len(listed)
        return Classes(model.classes, model.colours, self._pixels.tolist(), listed, marks, unlisted)

    def _take(self, judged: Iterable[tuple[Window, Verdicts]]) -> Iterator[tuple[int, _Layers]]:
        count = len(self._classifier.classes)
        for window, found in judged:
            counts = np.array(count_classes(found.classes, count))
            self._pixels += counts - self._counts.get(window, 0)
            self._counts[window] = counts
            self._overview.place(window, found.classes.reshape(window.shape))
            scores = None if found.scores is None else found.where_known(found.scores)
            layers = certainty_layers(found.confidence, scores)
            yield self._numbers[window], {CLASSES: pack_classes(found.classes, count), **layers}


class _Overview:
    """``classes[::step, ::step]``, with a step that doubles as often as the region needs."""

    def __init__(self) -> None:
        self._step = 1
        self._classes: ClassMap = np.empty((0, 0), np.int16)

    def resize(self, rows: int, columns: int) -> None:
        old = self._classes
        while self._reduced(rows) * self._reduced(columns) > _MOST_OVERVIEW_PIXELS:
            self._step, old = 2 * self._step, old[::2, ::2]
        shape = self._reduced(rows), self._reduced(columns)
        if shape != self._classes.shape or old is not self._classes:
            self._classes, kept = np.full(shape, NOT_SCANNED, np.int16), old[: shape[0], : shape[1]]
            self._classes[: kept.shape[0], : kept.shape[1]] = kept

    def place(self, window: Window, classes: ClassMap) -> None:
        area, part = strided(self._classes, self._step, window, classes)
        area[:] = part

    def cores(self, classifier: Classifier, region: Region) -> tuple[CoreResult, ...]:
        """With windows and counts in the region's own pixels."""
        step, size_um = self._step, region.pixel_size_um

        def enlarged(core: CoreResult) -> CoreResult:
            top, left = core.window.top * step, core.window.left * step
            rows = min(core.window.rows * step, region.rows - top)
            columns = min(core.window.columns * step, region.columns - left)
            pixels = [count * step**2 for count in core.pixels]
            return CoreResult(core.name, Window(top, left, rows, columns), pixels, core.call)

        pitch_um = (size_um[0] * step, size_um[1] * step) if size_um else None
        return tuple(map(enlarged, core_results(self._classes, classifier, pitch_um)))

    def _reduced(self, length: int) -> int:
        return -(-length // self._step)
