"""One run's live map inside the analysis process.

Codebooks and colours are kept in the run's ``cache`` folder, so that a restarted process catches
up without reading the tiles again, and gives the same colours.
"""

import io
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import xxhash

import kayser
from kayser.analysis.codebook import Codebook, make_codebook
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.online import OnlineClustering
from kayser.analysis.recipe import Recipe
from kayser.files.tile_file import read_header
from kayser.files.tile_store import TileStore
from kayser.image import Region
from kayser.palette import cluster_colour
from kayser.protocol.messages import Cluster, MapUpdate, TileCodes


class LiveAnalysis:
    def __init__(self, run: Path, region: Region, recipe: Recipe) -> None:
        self._run, self._region, self._seed = run, region, recipe.clustering.seed
        self._store = TileStore(run)
        self._program = compile_recipe(recipe, region.wavenumber)
        identity = (kayser.__version__, recipe, region.spectral_identity)
        self._cache = run / "cache" / xxhash.xxh3_64_hexdigest(msgspec.json.encode(identity))
        self._cache.mkdir(parents=True, exist_ok=True)
        for outdated in set(self._cache.parent.iterdir()) - {self._cache}:
            shutil.rmtree(outdated, ignore_errors=True)
        self._colours_path = self._cache / "clusters.npy"
        spectra = None
        with suppress(OSError, ValueError, EOFError):
            spectra = np.load(io.BytesIO(self._colours_path.read_bytes()))
        self.clustering = OnlineClustering(self._program, recipe.clustering, spectra)
        self._published: dict[int, bytes] = {}

    def suits(self, region: Region) -> bool:
        return region.spectral_identity == self._region.spectral_identity

    def add(self, tile: int) -> TileCodes:
        header = read_header(self._store.path(tile))
        if (codebook := Codebook.load(self._codebook_path(tile))) is None:
            piece = self._store.piece(tile, header, self._region)
            codebook = make_codebook(piece, self._program, self._seed)
            codebook.save(self._codebook_path(tile))
        if tile not in self.clustering:
            self.clustering.add(tile, codebook)
        self._published.pop(tile, None)
        return TileCodes(tile, header.window, codebook.codes.tobytes())

    def remove(self, tile: int) -> None:
        if tile in self.clustering:
            if (codebook := Codebook.load(self._codebook_path(tile))) is None:
                raise RuntimeError("A codebook was lost; a fresh process will rebuild the map.")
            self.clustering.remove(tile, codebook)
            self._published.pop(tile, None)

    def release_tiles(self) -> None:
        """Let go of the background in memory."""
        self._store = TileStore(self._run)

    def recolour(self, tiles: tuple[TileCodes, ...]) -> MapUpdate:
        """The new legend, with `tiles` and the lookup tables that have changed."""
        colouring = self.clustering.recolour()
        if self.clustering.cluster_spectra is not None:
            with suppress(OSError):
                np.save(self._colours_path, self.clustering.cluster_spectra)
        lookups = {tile: table.tobytes() for tile, table in colouring.lookups.items()}
        changed = {
            tile: table for tile, table in lookups.items() if self._published.get(tile) != table
        }
        self._published = lookups
        legend = tuple(
            Cluster(cluster_colour(k), n) for k, n in enumerate(colouring.pixels.tolist())
        )
        return MapUpdate(str(self._run), legend=legend, tiles=tiles, lookups=changed)

    def _codebook_path(self, tile: int) -> Path:
        return self._cache / f"{tile:06}.npz"
