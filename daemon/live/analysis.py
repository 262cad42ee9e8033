"""One run's live map inside the analysis process."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from kayser.analysis.clustering.codebook import MAX_CODES, make_codebook
from kayser.analysis.clustering.online import OnlineClustering
from kayser.analysis.labelling import label_tile
from kayser.analysis.model import Classification, Method, Model, matching_bands, recipe_of
from kayser.analysis.preprocessing.band_maps import BandMaps
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.recipe import Recipe
from kayser.analysis.spectra import load_spectra
from kayser.daemon.live.cache import LiveCache
from kayser.daemon.showing.stored_map import membership_layers
from kayser.files.runs.tile_store import TileStore
from kayser.image import Piece, Region
from kayser.palette import cluster_colour
from kayser.protocol.layers import pack_layer
from kayser.protocol.messages import Cluster, Layer, MapUpdate, TileCodes
from kayser.tile import Interferograms, Tile, Window

if TYPE_CHECKING:
    from kayser.daemon.live.classes import LiveClasses

Codes = np.typing.NDArray[np.uint8]
Layers = dict[str, Layer]
_Colouring = tuple[tuple[Cluster, ...], dict[int, bytes], dict[int, Layers]]


class _Colourist(Protocol):
    def add(self, tile: int, piece: Piece) -> tuple[Codes, Layers]: ...

    def remove(self, tile: int) -> None: ...

    def recolour(self) -> _Colouring:
        """The legend, and for each tile its lookup table and any layers that go by its codes."""

    def colours_of(self, final: Model) -> tuple[str, ...]: ...


class LiveAnalysis:
    def __init__(self, run: Path, region: Region, method: Method) -> None:
        self._run, self._region, self._store = run, region, TileStore(run)
        self._classes: LiveClasses | None = None
        if isinstance(method, Classification):
            from kayser.daemon.live import classes as live_classes  # onnxruntime is slow to import

            self._classes = live_classes.LiveClasses(method.classifier, region)
        self._band_maps = BandMaps(recipe_of(method).band_maps, np.array(region.wavenumber))
        self.colourist: _Colourist = (
            _Given(method, region)
            if isinstance(method, Model)
            else _Learning(run, region, recipe_of(method))
        )
        self._published: dict[int, bytes] = {}

    def suits(self, region: Region) -> bool:
        return region.spectral_identity == self._region.spectral_identity

    def follow(self, region: Region) -> None:
        """Take in the present size and metadata of a region that it suits."""
        if self._classes:
            self._classes.follow(region)

    def add(self, tile: int) -> tuple[TileCodes, dict[int, Layers]]:
        """The tile's codes; and by tile, its layers and those that it changes around it."""
        piece = self._store.piece(tile, self._store.header(tile), self._region)
        if self._classes is None:
            codes, layers = self._cluster(tile, piece)
            return codes, {tile: layers}
        read = _ReadPiece(piece, self._classes.bands, load_spectra(piece, self._classes.bands))
        codes, layers = self._cluster(tile, read)
        changed = self._classes.add(tile, piece.window, read.spectra)
        return codes, changed | {tile: layers | changed[tile]}

    def remove(self, tile: int) -> dict[int, Layers]:
        """By tile, the layers that this changes around it."""
        self.colourist.remove(tile)
        return self._classes.remove(tile) if self._classes else {}

    def _cluster(self, tile: int, piece: Piece) -> tuple[TileCodes, Layers]:
        codes, layers = self.colourist.add(tile, piece)
        values = self._band_maps.of(piece, codes < MAX_CODES)
        layers |= {
            name: pack_layer(values[name], unit) for name, unit in self._band_maps.units.items()
        }
        self._published.pop(tile, None)
        return TileCodes(tile, piece.window, codes.tobytes()), layers

    def close(self) -> None:
        """Let go of the background and the classifier's scratch file. The colours stay."""
        self._store = TileStore(self._run)
        if self._classes:
            self._classes.close()
            self._classes = None

    def recolour(self) -> MapUpdate:
        """The new legend and summary of classes, with the lookup tables that have changed."""
        legend, lookups, layers = self.colourist.recolour()
        changed = {
            tile: table for tile, table in lookups.items() if self._published.get(tile) != table
        }
        self._published = lookups
        classes = self._classes.summary() if self._classes else None
        return MapUpdate(
            str(self._run), legend=legend, lookups=changed, layers=layers, classes=classes
        )


@dataclass(frozen=True)
class _ReadPiece:
    """A piece that does not read again the bands that it already holds."""

    piece: Piece
    bands: slice
    spectra: Tile

    @property
    def window(self) -> Window:
        return self.piece.window

    def load(self, bands: slice) -> Tile | Interferograms:
        first = self.bands.start
        if first <= bands.start and bands.stop <= self.bands.stop:
            return self.spectra.bands(slice(bands.start - first, bands.stop - first))
        return self.piece.load(bands)


class _Learning:
    """Clusters that are learned from the tiles so far."""

    def __init__(self, run: Path, region: Region, recipe: Recipe) -> None:
        self._program, self._seed = (
            compile_recipe(recipe, region.wavenumber),
            recipe.clustering.seed,
        )
        self._cache = LiveCache(run, region, recipe)
        self._cache.take_over()
        self._clustering = OnlineClustering(
            self._program, recipe.clustering, self._cache.cluster_spectra()
        )

    def add(self, tile: int, piece: Piece) -> tuple[Codes, Layers]:
        if (codebook := self._cache.codebook(tile)) is None:
            codebook = make_codebook(piece, self._program, self._seed)
            self._cache.keep_codebook(tile, codebook)
        if tile not in self._clustering:
            self._clustering.add(tile, codebook)
        return codebook.codes, {}

    def remove(self, tile: int) -> None:
        if tile in self._clustering:
            if (codebook := self._cache.codebook(tile)) is None:
                raise RuntimeError("A codebook was lost; a fresh process will rebuild the map.")
            self._clustering.remove(tile, codebook)

    def recolour(self) -> _Colouring:
        colouring = self._clustering.recolour()
        if colouring.program:
            self._cache.keep_model(colouring.program, self._clustering.cluster_spectra)
        legend = tuple(
            Cluster(cluster_colour(k), n) for k, n in enumerate(colouring.pixels.tolist())
        )
        lookups = {tile: table.tobytes() for tile, table in colouring.lookups.items()}
        layers = {
            tile: membership_layers(shares, by_code=True)
            for tile, shares in colouring.memberships.items()
        }
        return legend, lookups, layers

    def colours_of(self, final: Model) -> tuple[str, ...]:
        return tuple(map(cluster_colour, self._clustering.live_labels_of(final)))


class _Given:
    """A saved model's clusters. Each tile's labels are exact at once, and serve as its codes."""

    def __init__(self, model: Model, region: Region) -> None:
        self._model, self._bands = model, matching_bands(model.program, region)
        self._pixels: dict[int, np.typing.NDArray[np.intp]] = {}

    def add(self, tile: int, piece: Piece) -> tuple[Codes, Layers]:
        found = label_tile(load_spectra(piece, self._bands), self._model.program, self._model.rules)
        self._pixels[tile] = np.bincount(found.labels + 1, minlength=len(self._model.centres) + 1)[
            1:
        ]
        layers = {} if found.memberships is None else membership_layers(found.memberships)
        return found.labels.astype(np.uint8), layers

    def remove(self, tile: int) -> None:
        self._pixels.pop(tile, None)

    def recolour(self) -> _Colouring:
        count = len(self._model.centres)
        pixels = sum(self._pixels.values(), np.zeros(count, np.intp)).tolist()
        return (
            tuple(map(Cluster, self._model.colours, pixels)),
            dict.fromkeys(self._pixels, bytes(range(count))),
            {},
        )

    def colours_of(self, final: Model) -> tuple[str, ...]:
        return final.colours
