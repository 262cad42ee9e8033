"""Bruker OPUS spectra, series and maps. One spectrum is an image of one pixel."""

from pathlib import Path

from msgspec.structs import replace

from kayser.errors import FormatError
from kayser.files.fileset import FileImage, cube_image
from kayser.files.overrides import Overrides
from kayser.files.vendor_image import NoImageError
from kayser.files.vendors.opus_blocks import Block, OpusFile, read_blocks
from kayser.files.vendors.opus_series import map_of, places_of, series_of
from kayser.tile import Signal

RESULTS = {
    "a": Signal.ABSORBANCE,
    "logr": Signal.ABSORBANCE,
    "atr": Signal.ABSORBANCE,
    "t": Signal.TRANSMITTANCE,
    "r": Signal.TRANSMITTANCE,
}
SINGLE_BEAMS = ("sm", "rf")
_UNCONFIRMED = "Kayser has never seen a real OPUS map. Check the orientation with info --preview."


def read_opus(path: Path, overrides: Overrides) -> FileImage:
    """The stored result. A series counts before a single spectrum, which may be its background."""
    file = read_blocks(path)
    blocks = file.series or file.blocks
    if (key := next((k for k in (*RESULTS, *SINGLE_BEAMS) if k in blocks), None)) is None:
        remedy = (
            "Have OPUS compute its spectra."
            if file.series
            else "If it holds a sample's interferogram, give --background."
        )
        kind = FormatError if file.series else NoImageError
        raise kind(f"{path} holds no absorbance, transmittance or reflectance. {remedy}")
    block = blocks[key]
    signal = (overrides.stated_signal or RESULTS[key]) if key in RESULTS else Signal.SINGLE_BEAM
    if block.is_series:
        return _series_image(file, block, signal, overrides)
    axis, descending = block.axis(overrides.axis_unit)
    cube = replace(block.spectrum(), descending=descending)
    return cube_image(path.name, cube, signal, axis, instrument="Bruker")


def _series_image(file: OpusFile, block: Block, signal: Signal, overrides: Overrides) -> FileImage:
    """On the user's grid, or else its own, or else as one column."""
    axis, descending = block.axis(overrides.axis_unit)
    cube, announced, table = series_of(block)
    cube = replace(cube, descending=descending)
    own_grid, pixel_size_um = map_of(block, file.settings)
    image = cube_image(file.path.name, cube, signal, axis, pixel_size_um, "Bruker")
    if cube.rows < announced:
        image = image.noted(f"Only {cube.rows:,} of {announced:,} spectra were stored.")
    if (grid := overrides.stated_grid or own_grid) is None:
        return image
    pieces = grid.pieces(cube, signal, places_of(cube, announced, table, grid))
    region = replace(image.region, rows=grid.rows, columns=grid.columns)
    return FileImage(region, pieces).noted(_UNCONFIRMED)
