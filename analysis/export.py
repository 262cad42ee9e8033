"""An image's absorbance, in memory or written out."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis.blocks import Block, over_blocks, require_sample
from kayser.analysis.spectra import load_spectra
from kayser.errors import KayserError
from kayser.files.envi_export import envi_paths, write_envi
from kayser.files.opening import find_file_set
from kayser.image import Image, Piece
from kayser.palette import NOT_SCANNED
from kayser.tile import Window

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


def piece_absorbance(piece: Piece, out: Cube | None = None) -> Cube:
    tile = load_spectra(piece, slice(None))
    if out is None:
        out = np.empty((piece.window.rows, piece.window.columns, len(tile.values)), np.float32)
    spectra = out.reshape(tile.pixels, -1)

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            np.copyto(block.absorbance, np.nan, where=np.isinf(block.absorbance))
            spectra[block.pixels] = block.absorbance[:, : block.count].T

    over_blocks(work, tile)
    return out


def export(
    source: Path,
    output: Path,
    *,
    signal: str | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] = lambda done: None,
) -> tuple[list[Path], tuple[str, ...]]:
    """Write an image's absorbance, or a result's labels, as ENVI. Returns files and notes."""
    from kayser.analysis.result_files import find_maps, read_labels  # h5py is slow to import

    targets = envi_paths(output)
    credit = f"exported by Kayser {kayser.__version__}"
    if maps := find_maps(source):
        _require_free(targets, [], overwrite)
        regions = read_labels(maps)
        if len(regions) != 1:
            raise KayserError(f"{maps} holds {len(regions)} maps, and an ENVI file takes only one.")
        ((name, (labels, pixel_size_um)),) = regions.items()
        rows, columns = labels.shape
        write_envi(
            output, (rows, columns, 1), [(Window(0, 0, rows, columns), labels[..., None])],
            fill=np.int16(NOT_SCANNED), pixel_size_um=pixel_size_um,
            description=f"Clusters of {name} (-1 rejected, -2 not scanned), {credit}",
        )  # fmt: skip
        return list(targets), ()

    image = kayser.open(source, signal=signal)
    require_sample(image.region.signal)
    inputs = [] if (source / "run.json").exists() else find_file_set(source.absolute()).paths
    _require_free(targets, inputs, overwrite)

    def parts() -> Iterator[tuple[Window, Cube]]:
        for done, piece in enumerate(image.pieces, 1):
            yield piece.window, piece_absorbance(piece)
            progress(done / len(image.pieces))

    write_envi(
        output, image.shape, parts(), fill=np.float32("nan"), wavenumber=image.wavenumber,
        pixel_size_um=image.pixel_size_um, description=f"Absorbance of {image.name}, {credit}",
    )  # fmt: skip
    return list(targets), image.region.notes


def _require_free(targets: tuple[Path, Path], inputs: list[Path], overwrite: bool) -> None:
    for target in filter(Path.exists, targets):
        if any(target.samefile(path) for path in inputs):
            raise KayserError(f"{target} is part of the input. Choose another name for the export.")
        if not overwrite:
            raise KayserError(f"{target} exists. Choose another name, or give --overwrite.")
    targets[0].parent.mkdir(parents=True, exist_ok=True)
