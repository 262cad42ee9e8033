"""A fitted recipe with its centres, and the step that labels a tile with it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis import block_kernels
from kayser.analysis.blocks import Block, over_blocks
from kayser.analysis.kmeans import Points, Subspace
from kayser.analysis.program import Program, Reasons
from kayser.analysis.recipe import Recipe
from kayser.analysis.spectra import load_spectra
from kayser.axis import TOLERANCE_CM1, same_axis, span_text
from kayser.errors import RecipeError
from kayser.image import Image
from kayser.palette import NOT_SCANNED
from kayser.tile import Tile

LabelMap = NDArray[np.int16]


@dataclass
class SpectrumSums:
    """Each label's pixels and summed uncorrected absorbance."""

    pixels: NDArray[np.int64]
    sums: NDArray[np.float64]  # labels × bands
    gaps: NDArray[np.int64]  # labels × bands: values that were not finite

    @classmethod
    def zeros(cls, labels: int, bands: int) -> "SpectrumSums":
        shape = (labels, bands)
        return cls(np.zeros(labels, np.int64), np.zeros(shape), np.zeros(shape, np.int64))

    def add(self, other: "SpectrumSums") -> None:
        self.pixels += other.pixels
        self.sums += other.sums
        self.gaps += other.gaps

    def means(self) -> NDArray[np.float32]:
        """NaN where a label has no value."""
        with np.errstate(invalid="ignore"):
            return (self.sums / (self.pixels[:, None] - self.gaps)).astype(np.float32)


def label_tile(
    tile: Tile,
    program: Program,
    centres: Points,
    subspace: Subspace | None = None,
    sums: SpectrumSums | None = None,
) -> tuple[LabelMap, Reasons]:
    """Each pixel's nearest centre, or −1 with a reason. Adds to `sums`, if given.

    With a `subspace`, the centres are in its coordinates.
    """
    labels, reasons = np.empty(tile.pixels, np.int16), np.empty(tile.pixels, np.uint8)
    # Scores about the centres' own mean lose the fewest digits.
    middle = centres.mean(axis=0)
    directions = centres - middle
    origin = middle if subspace is None else middle + subspace.basis @ subspace.mean
    bias = -(directions @ origin) - 0.5 * (directions**2).sum(axis=1)

    def work(blocks: Iterator[Block]) -> SpectrumSums | None:
        own = None if sums is None else SpectrumSums.zeros(*sums.sums.shape)
        for block in blocks:
            features = program.run(block)
            if subspace is not None:
                features = block.product(subspace.basis, features, "reduced")
            scores = block.product(directions, features, "scores")
            found = labels[block.pixels]
            block_kernels.best_rows(scores, bias, block.reasons, block.line("best"), found)
            reasons[block.pixels] = block.reasons[: block.count]
            if own is not None:
                block_kernels.add_by_label(block.absorbance, found, own.sums, own.gaps)
        return own

    for share in over_blocks(work, tile):
        if sums is not None and share is not None:
            sums.add(share)
    if sums is not None:
        sums.pixels += np.bincount(labels + 1, minlength=len(centres) + 1)[1:]
    return labels, reasons


def matching_bands(program: Program, image: Image) -> slice:
    """Where an image holds the very bands that a program reads."""
    axis, wanted = image.wavenumber, program.wavenumber
    first = int(np.searchsorted(axis, wanted[0] - TOLERANCE_CM1))
    bands = slice(first, first + wanted.size)
    if not same_axis(wanted, axis[bands]):
        raise RecipeError(
            f"{image.name} ({axis.size} bands, {span_text(axis)}) does not have the "
            f"{wanted.size} bands over {span_text(wanted)} that the model uses. Analyse it apart."
        )
    return bands


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Everything that an analysis learned. Using it learns nothing more."""

    recipe: Recipe
    program: Program
    centres: Points  # clusters × features
    fit_pixels: int
    inertia_per_pixel: float  # on the pixels that it was fitted on

    def predict(self, image: Image) -> LabelMap:
        """An image's labels, rows × columns: 0 … K − 1, −1 rejected, −2 not scanned."""
        bands = matching_bands(self.program, image)
        labels = np.full(image.shape[:2], NOT_SCANNED, np.int16)
        for piece in image.pieces:
            found, _ = label_tile(load_spectra(piece, bands), self.program, self.centres)
            labels[piece.window.slices] = found.reshape(piece.window.rows, -1)
        return labels

    def __repr__(self) -> str:
        return f"<Model: recipe {self.recipe.name}, {len(self.centres)} clusters>"
