"""An image's spectra as plain arrays."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Block, over_blocks, require_sample
from kayser.analysis.compute.transpose import copy_values
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.spectra import load_spectra
from kayser.image import Image, Piece
from kayser.tile import Tile

Cube = NDArray[np.float32]


def absorbance(image: Image) -> Cube:
    """float32, rows × columns × bands, along the ascending `image.wavenumber`.

    NaN marks what was not scanned, and values that have no finite absorbance: a saturated or dead
    detector pixel, or a transmittance of zero or less.
    """
    require_sample(image.region.signal)
    cube = np.empty(image.shape, np.float32)
    scanned = np.zeros(image.shape[:2], bool)
    for piece in image.pieces:
        target = cube[piece.window.slices]
        if target.flags.c_contiguous:
            piece_absorbance(piece, target)
        else:
            target[:] = piece_absorbance(piece)
        scanned[piece.window.slices] = True
    cube[~scanned] = np.nan
    return cube


def piece_absorbance(piece: Piece, out: Cube | None = None, bands: slice = slice(None)) -> Cube:
    tile = load_spectra(piece, bands)
    if out is None:
        out = np.empty((piece.window.rows, piece.window.columns, len(tile.values)), np.float32)
    fill_spectra(out.reshape(tile.pixels, -1), tile)
    return out


def fill_spectra(
    spectra: NDArray[np.float32],
    tile: Tile,
    chosen: NDArray[np.intp] | None = None,
    program: Program | None = None,
) -> None:
    """Fill pixels × bands with absorbance, or with a program's output. What it rejects is NaN."""

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            values = program.run(block) if program else block.absorbance
            np.copyto(values, np.nan, where=np.isinf(values))
            copy_values(values[:, : block.count], spectra[block.pixels].T)
            spectra[block.pixels][block.reasons[: block.count] != 0] = np.nan

    over_blocks(work, tile, chosen)
