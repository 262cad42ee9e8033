"""An image's absorbance, in memory or written out."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis.blocks import Block, over_blocks, require_sample
from kayser.analysis.spectra import load_spectra
from kayser.analysis.transpose import copy_values
from kayser.errors import KayserError
from kayser.files.envi_export import envi_paths, write_envi
from kayser.files.fileset import group_files
from kayser.files.opening import files_of
from kayser.image import Image, Piece
from kayser.palette import NOT_SCANNED
from kayser.tile import Window

Cube = NDArray[np.float32]

CREDIT = "exported by Kayser"  # only a file that says so is ever replaced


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
    spectra = out.reshape(tile.pixels, -1)

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            np.copyto(block.absorbance, np.nan, where=np.isinf(block.absorbance))
            copy_values(block.absorbance[:, : block.count], spectra[block.pixels].T)

    over_blocks(work, tile)
    return out


def export(
    source: Path,
    output: Path,
    *,
    signal: str | None = None,
    from_interferograms: bool = False,
    background: Path | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] = lambda done: None,
) -> tuple[list[Path], tuple[str, ...]]:
    """Write absorbance or labels as ENVI, or a plain picture. Returns files and notes."""
    from kayser.analysis.result_files import find_maps, read_labels  # h5py is slow to import

    credit = f"{CREDIT} {kayser.__version__}"
    if maps := find_maps(source):
        targets = envi_paths(output)
        if from_interferograms or background:
            raise KayserError(f"{source} holds cluster maps, not interferograms.")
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

    image = kayser.open(
        source, signal=signal, from_interferograms=from_interferograms, background=background
    )
    require_sample(image.region.signal)
    if output.suffix.lower() == ".png":
        from kayser.analysis.plain_picture import export_picture

        return [output], (*image.region.notes, export_picture(image, output, overwrite, progress))
    _require_free(targets := envi_paths(output), files_of(image), overwrite)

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
    header = targets[0]
    header.parent.mkdir(parents=True, exist_ok=True)
    # Any file of the same name counts: a reader would take it for part of the export.
    sets = group_files(
        header.parent, {header.name, *(p.name for p in header.parent.iterdir() if p.is_file())}
    )
    namesakes = [path for files in sets if header in files.paths for path in files.paths]
    for path in filter(Path.exists, {*targets, *namesakes}):
        if any(path.samefile(source) for source in inputs):
            raise KayserError(f"{path} is part of the input. Choose another name for the export.")
        ours = path in targets and header.exists() and CREDIT.encode() in header.read_bytes()
        require_replaceable(path, ours, overwrite)


def require_replaceable(path: Path, ours: bool, overwrite: bool) -> None:
    if not ours:
        raise KayserError(f"{path} is in the way, and is left as it is. Choose another name.")
    if not overwrite:
        raise KayserError(f"{path} exists. Choose another name, or give --overwrite.")
