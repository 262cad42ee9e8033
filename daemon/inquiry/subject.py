"""What a question is about: a map as it is shown, and the files behind it."""

import threading
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kayser.analysis.labelling import LabelMap
from kayser.analysis.model import Method, Model, recipe_of
from kayser.analysis.model_file import MODEL_NAME
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.results.maps_file import MAPS, SUMMARY, open_maps
from kayser.analysis.results.stored import source_image
from kayser.analysis.views import viewed_results
from kayser.daemon.live.cache import LiveCache
from kayser.daemon.showing.stored_map import summaries_in
from kayser.errors import KayserError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.tile_store import TileStore
from kayser.image import Image, Piece
from kayser.palette import REJECTED
from kayser.protocol.live_map import LiveMap

_OPENED_KEPT = 16
_indexing = threading.Lock()  # all threads share one index of a run's tiles


def run_name(results: Path, region_name: str | None) -> str:
    """What a map of a results folder is published as. One of several is named within its file."""
    return str(results if region_name is None else results / MAPS / region_name)


def split_run_name(run: Path) -> tuple[Path, str | None]:
    """Its folder, and which of several images it is."""
    return (run.parent.parent, run.name) if run.parent.name == MAPS else (run, None)


@dataclass(frozen=True, eq=False)
class Subject:
    """For one request: nothing is read before it is asked for, or twice.

    `live` has no layers and no preview.
    """

    live: LiveMap
    method: Method | None = None  # of a scan

    @property
    def final(self) -> bool:
        return self.live.final

    @property
    def folder(self) -> Path:
        """A run folder or a results folder. Teaching and identities are kept in it."""
        return split_run_name(Path(self.live.run))[0]

    @property
    def is_run(self) -> bool:
        return (self.folder / "run.json").exists()

    @property
    def results_path(self) -> Path | None:
        """The results that the map shows; None while it is provisional."""
        return self._results[0] if self.final else None

    @property
    def region_name(self) -> str:
        """Of the image's group in the results."""
        return self._results[1] if self.final else self.live.status.name

    @cached_property
    def image(self) -> Image:
        """Of a run, only the tiles that the map shows."""
        thread = threading.get_ident()  # a run's store of backgrounds serves one thread
        if not (self.is_run or self.final):
            raise KayserError(f"{self.live.status.name} has not been analysed yet.")
        if not self.is_run:
            return _source(self.folder, self._version(self.folder), self.region_name, thread)
        created_ns = (self.folder / "run.json").stat().st_mtime_ns
        with _indexing:
            (shared := _run(self.folder, created_ns)).catch_up()
            run = copy(shared)
            run.store = _store_keeper(thread)(self.folder, created_ns)
            return run.image([tile for tile in self.live.tiles if tile in run.headers])

    @cached_property
    def model(self) -> Model | None:
        """What gave the map's labels, unless they are still being learned."""
        if not self.final:
            return self.method if isinstance(self.method, Model) else None
        results, name = self._results
        own = results / f"{name}-{MODEL_NAME}"
        path = own if own.exists() else results / MODEL_NAME
        return _model(path, self._version(results))

    @cached_property
    def tiles(self) -> list[int]:
        """Those that the map shows, by place, so that the order of scanning plays no part."""
        windows = {n: tile.window for n, tile in self.live.tiles.items() if n in self.live.lookups}
        return sorted(windows, key=lambda n: (windows[n].top, windows[n].left))

    def labels(self, tile: int) -> LabelMap:
        """As the map shows them, row by row."""
        table, lookup = np.full(256, REJECTED, np.int16), self.live.lookups[tile]
        table[: len(lookup)] = np.frombuffer(lookup, np.int8)
        return table.take(np.frombuffer(self.live.tiles[tile].codes, np.uint8))

    def stored(self, key: str, part: object = ()) -> Any:
        """A part of a dataset of the results; None if they have no such thing."""
        results, name = self._results
        with open_maps(results / MAPS) as file:
            return file[name][key][part] if key in file[name] else None

    def cache(self) -> LiveCache:
        """Of clusters that are still being learned."""
        if self.method is None:
            raise KayserError(f"{self.live.status.name} has not been analysed yet.")
        return LiveCache(self.folder, self.image.region, recipe_of(self.method))

    def program(self) -> Program | None:
        """What corrects the spectra; None until there has been tissue to learn from."""
        return model.program if (model := self.model) else self.cache().program()

    @cached_property
    def pieces(self) -> dict[int, Piece]:
        """By tile."""
        image = self.image
        by_window = {piece.window: piece for piece in image.pieces}
        try:
            return {number: by_window[tile.window] for number, tile in self.live.tiles.items()}
        except KeyError:
            raise KayserError(f"{image.name} has changed since its map was made.") from None

    @cached_property
    def _results(self) -> tuple[Path, str]:
        """Results may be replaced while they are shown, so they are known by their legend."""
        folder, wanted = split_run_name(Path(self.live.run))
        shown = [cluster.pixels for cluster in self.live.legend]
        for results in (folder / "results", viewed_results(folder)) if self.is_run else (folder,):
            if (results / SUMMARY).exists():
                for name, pixels in _legends(results, self._version(results)).items():
                    if pixels == shown and wanted in (None, name):
                        return results, name
        raise KayserError(
            f"The results of {self.live.status.name} have been replaced or removed since this map "
            "was made. Open them again with `kayser view`."
        )

    @staticmethod
    def _version(results: Path) -> int:
        return (results / SUMMARY).stat().st_mtime_ns


# A `version` is a time of writing, and only tells a cache when a file has been replaced.
@lru_cache(_OPENED_KEPT)
def _run(path: Path, version: int) -> RunFolder:
    return RunFolder(path)


@lru_cache(_OPENED_KEPT)
def _store_keeper(thread: int) -> Callable[[Path, int], TileStore]:
    """Only the last run's, since a store keeps its background's file open."""
    return lru_cache(1)(lambda path, version: TileStore(path))


@lru_cache(_OPENED_KEPT)
def _source(results: Path, version: int, name: str, thread: int) -> Image:
    return source_image(results, name)


@lru_cache(_OPENED_KEPT)
def _model(path: Path, version: int) -> Model:
    return Model.load(path)


@lru_cache(_OPENED_KEPT)
def _legends(results: Path, version: int) -> dict[str, list[int]]:
    return {name: region["cluster_pixels"] for name, region in summaries_in(results).items()}
