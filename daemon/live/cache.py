"""A run's ``cache`` folder: what the live map was made from. Anything in it can be made again.

With it a restarted analysis catches up without clustering the tiles again and gives the same
colours, and questions are answered as the live map would.
"""

import io
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

import kayser
from kayser.analysis.clustering.codebook import Codebook
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.learned_steps import for_restoring
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Recipe, without_files
from kayser.analysis.sampling import Spectra
from kayser.analysis.sealed_arrays import read_arrays, write_arrays
from kayser.image import Region


class LiveCache:
    def __init__(self, run: Path, region: Region, recipe: Recipe) -> None:
        identity = (kayser.__version__, recipe, region.spectral_identity)
        self._folder = run / "cache" / xxhash.xxh3_64_hexdigest(msgspec.json.encode(identity))
        self._recipe, self._wavenumber = recipe, region.wavenumber
        self._unstored: dict[int, Codebook] = {}  # a full disk must not cost the live map a tile

    def take_over(self) -> None:
        """For the one process that writes. What other recipes and versions left is deleted."""
        for outdated in set(self._folder.parent.glob("*")) - {self._folder}:
            shutil.rmtree(outdated, ignore_errors=True)

    def codebook(self, tile: int) -> Codebook | None:
        return self._unstored.get(tile) or Codebook.load(self._folder / f"{tile:06}.arrays")

    def keep_codebook(self, tile: int, codebook: Codebook) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            codebook.save(self._folder / f"{tile:06}.arrays")
        except OSError:
            self._unstored[tile] = codebook

    def cluster_spectra(self) -> Spectra | None:
        spectra: Spectra | None = self._model().get("cluster_spectra")
        return spectra

    def program(self) -> Program | None:
        """With what has been learned from the tiles so far."""
        recipe = without_files(self._recipe)
        blank = msgspec.structs.replace(recipe, steps=for_restoring(recipe.steps))
        if state := self._model():
            return compile_recipe(blank, self._wavenumber).restored(state)
        return None

    def keep_model(self, program: Program, cluster_spectra: Spectra | None) -> None:
        """It replaces the last as a whole, since another process may be reading that."""
        arrays: dict[str, Any] = program.state()
        if cluster_spectra is not None:
            arrays["cluster_spectra"] = cluster_spectra
        memory, staged = io.BytesIO(), self._folder / "model.new"
        write_arrays(memory, arrays)
        with suppress(OSError):
            staged.write_bytes(memory.getbuffer())
            staged.replace(self._folder / "model.arrays")

    def _model(self) -> dict[str, np.typing.NDArray[np.float32]]:
        return read_arrays(self._folder / "model.arrays")
