"""Classifying the tiles of one region, in any order, with no seam between them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np

from kayser.analysis.classifying.classifier import Classifier
from kayser.analysis.classifying.network import Floats
from kayser.analysis.classifying.verdicts import Verdicts, judge, sight
from kayser.analysis.compute.threads import in_shares
from kayser.files.home import scratch_folder
from kayser.image import Piece, Region
from kayser.tile import Tile, Window

_STRIP_ROWS = 120  # the graph's working arrays grow with what it is given at once


class TileClassifier:
    """Close it after use.

    For a model that sees neighbours, each tile's components wait in a nameless file, which takes
    about a tenth of the raw data's space.
    """

    def __init__(self, classifier: Classifier, region: Region) -> None:
        self.program = classifier.program_for(region)
        self._classifier = classifier
        self._offsets: dict[Window, int] = {}
        self._files = ExitStack()
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        self._files.close()

    def add(self, tile: Tile, window: Window) -> Iterator[tuple[Window, Verdicts]]:
        """The verdicts of a new tile, and again of those that it has become a neighbour of."""
        if self._classifier.halo:
            self._keep(tile, window)
            yield from map(self._look_around, self._near(window))
        else:
            yield window, self._judge(tile)

    def remove(self, window: Window) -> Iterator[tuple[Window, Verdicts]]:
        self._offsets.pop(window, None)
        yield from map(self._look_around, self._near(window))

    def add_all(self, tiles: Iterator[tuple[Piece, Tile]]) -> Iterator[tuple[Window, Verdicts]]:
        """Each tile's verdicts once, when they are final."""
        for piece, tile in tiles:
            if self._classifier.halo:
                self._keep(tile, piece.window)
            else:
                yield piece.window, self._judge(tile)
            del tile  # before the next is read
        yield from map(self._look_around, self._offsets)

    def _judge(self, tile: Tile) -> Verdicts:
        return judge(tile, self.program, self._classifier.network, self._classifier.novelty)

    def _near(self, window: Window) -> list[Window]:
        return list(filter(window.grown(self._classifier.halo).overlaps, self._offsets))

    def _keep(self, tile: Tile, window: Window) -> None:
        assert self._classifier.novelty is not None
        seen = sight(tile, self.program, self._classifier.novelty)
        with scratch_folder() as folder:
            if self._file is None:
                self._file = self._files.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            offset = self._file.seek(0, 2)
            self._file.write(seen.channels.data)
            self._file.write(np.array([seen.reasons, seen.unusual], np.float32).data)
            self._file.flush()
        self._offsets[window] = offset

    def _stored(self, window: Window) -> Floats:
        """The channels, and then the reasons and the unusual pixels, each rows × columns."""
        assert self._classifier.novelty is not None
        assert self._file is not None
        shape = (len(self._classifier.novelty.basis) + 3, *window.shape)
        return np.memmap(self._file, np.float32, "r", self._offsets[window], shape)

    def _look_around(self, window: Window) -> tuple[Window, Verdicts]:
        network, halo = self._classifier.network, self._classifier.halo
        own, view = self._stored(window).reshape(-1, window.pixels), window.grown(halo)
        picture = np.zeros((len(own) - 2, *view.shape), np.float32)
        for other in self._near(window):
            picture[:, *view.part_in(other)] = self._stored(other)[:-2, *other.part_in(view)]
        probabilities = np.empty((*window.shape, network.classes), np.float32)

        def work(tops: Sequence[int]) -> None:
            for top in tops:
                strip = picture[None, :, top : top + _STRIP_ROWS + 2 * halo]
                found = network.run(np.ascontiguousarray(strip)).probabilities[0]
                probabilities[top : top + _STRIP_ROWS] = np.moveaxis(found, 0, 2)

        in_shares(work, range(0, window.rows, _STRIP_ROWS))
        reasons, unusual = np.array(own[-2], np.uint8), np.array(own[-1], bool)
        return window, Verdicts(reasons, unusual, probabilities.reshape(window.pixels, -1))
