"""The live step for one tile: a byte for each pixel, and a mean spectrum for each byte value."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.kmeans import Labels, Points, Subspace, means, quantise
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.labelling import Rule, SpectrumSums, label_tile
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.sampling import Priorities, Sample, Spectra
from kayser.analysis.sealed_arrays import read_arrays, write_arrays
from kayser.analysis.spectra import load_spectra
from kayser.image import Piece

MAX_CODES = 255  # the byte's last value marks a rejected pixel
_FIT_PIXELS = 4096
_PIXELS_PER_CODE = 4
_MIN_CODES = 32
_BLANK_PIXELS = 128
_CLUSTER_DIRECTIONS = 8


@dataclass(frozen=True)
class Codebook:
    """It depends on its own tile alone, so it holds whatever is learned from other tiles later."""

    codes: NDArray[np.uint8]  # one for each pixel
    reasons: Reasons  # one for each pixel
    pixels: NDArray[np.int64]  # one for each code; may be zero
    spectra: Spectra  # codes × bands: mean uncorrected absorbance
    spreads: NDArray[np.float64]  # one for each code: its pixels' mean squared scatter
    blank_priorities: Priorities
    blank_spectra: Spectra  # of a few pixels without tissue, for the wax model

    def save(self, path: Path) -> None:
        write_arrays(memory := io.BytesIO(), vars(self))
        path.write_bytes(memory.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Codebook | None":
        """None if it is missing or damaged: a codebook can always be made again."""
        return cls(**arrays) if (arrays := read_arrays(path)) else None


def make_codebook(piece: Piece, program: Program, seed: int) -> Codebook:
    tile = load_spectra(piece, program.bands)
    sample = Sample.empty(program, _FIT_PIXELS, seed, _BLANK_PIXELS)
    codes = np.full(tile.pixels, MAX_CODES, np.uint8)
    sums = SpectrumSums.zeros(0, program.wavenumber.size)
    spreads = np.zeros(0)
    with single_threaded_blas():
        sample.draw(tile, piece.window)
        (_, tissue), blank = sample.tissue.contents(), sample.blank.contents()
        if sampled := len(tissue):
            program = sample.fitted_program()
            features, reasons = program.transform(tissue)
            tissue = features[reasons == 0]
        if len(tissue):
            generator, weights = np.random.default_rng(seed), np.ones(len(tissue))
            subspace = Subspace.of(tissue, generator)
            reduced = subspace.project(tissue)
            count = min(MAX_CODES, max(_MIN_CODES, len(tissue) // _PIXELS_PER_CODE))
            groups = quantise(reduced, weights, count, generator)
            centres, _ = means(reduced, weights, groups)
            residuals = tissue - means(tissue, weights, groups)[0][groups]
            spreads = _spreads(residuals, groups, reduced, subspace)
            sums = SpectrumSums.zeros(len(centres), program.wavenumber.size)
            found = label_tile(tile, program, (Rule(centres, subspace=subspace),), sums)
            codes = found.labels.astype(np.uint8)  # −1 wraps round to the last value
            reasons = found.reasons
        elif sampled:
            reasons = label_tile(tile, program, (Rule(np.zeros_like(features[:1])),)).reasons
        else:
            reasons = program.test(tile)
    return Codebook(codes, reasons, sums.pixels, np.nan_to_num(sums.means()), spreads, *blank)


def _spreads(
    residuals: Points, groups: Labels, reduced: Points, subspace: Subspace
) -> NDArray[np.float64]:
    """Across the directions in which clusters differ: only that part is as far from all of them."""
    leading = np.linalg.eigh(reduced.T @ reduced)[1][:, -_CLUSTER_DIRECTIONS:]
    along = residuals @ (subspace.basis.T @ leading)
    squares = np.einsum("ij,ij->i", residuals, residuals) - np.einsum("ij,ij->i", along, along)
    return np.asarray(np.bincount(groups, squares) / np.bincount(groups), np.float64)
