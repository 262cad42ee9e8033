"""The scans that ``kayser demo`` runs. The daemon finds them as entry points."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

import kayser
from kayser.axis import span_text, within
from kayser.drivers.microscope import Optics, Raster, Scan
from kayser.errors import FormatError
from kayser.simulators.qcl import FIELD_S, QCL_OPTICS, SimulatedQcl
from kayser.simulators.slides import BowelWall, ImageSlide, Slide

_CLOCK_FACTOR = 20
_MAX_SAMPLE_BYTES = 1 << 30


def qcl_demo(tiles: int, sample: Path | None, fast: bool) -> Scan:
    tile_rows = max(n for n in range(1, math.isqrt(tiles) + 1) if tiles % n == 0)
    tile_columns = tiles // tile_rows
    optics, slide = QCL_OPTICS, None
    if sample is not None:
        optics, slide = _lay_on_stage(sample, tile_rows, tile_columns)
    field_um = optics.columns * optics.pixel_size_um
    slide = slide or BowelWall(tile_columns * field_um, tile_rows * field_um)
    clock = "with no waiting" if fast else f"with its clock {_CLOCK_FACTOR} times faster than real"
    seen = f"the measured image {sample.name}" if sample else "a simulated section"
    return Scan(
        SimulatedQcl(slide, optics, field_s=0 if fast else FIELD_S / _CLOCK_FACTOR),
        Raster(sample.stem if sample else "demo", tile_rows, tile_columns, (-field_um, -field_um)),
        source=f"demo: qcl, {tiles} tiles of {sample.absolute() if sample else seen}",
        notes=(f"Simulated QCL microscope scanning {seen}, {clock} ({FIELD_S:g} s a field).",),
    )


def _lay_on_stage(sample: Path, tile_rows: int, tile_columns: int) -> tuple[Optics, Slide]:
    """The image at its true size, under an objective with which it just fits the tiles."""
    from kayser.analysis import absorbance  # numba is slow to import

    image = kayser.open(sample)
    rows, columns, bands = image.shape
    if 4 * rows * columns * bands > _MAX_SAMPLE_BYTES:
        raise FormatError(f"{sample} is over the demo's limit of 1 GB. Use `kayser analyze` on it.")
    axis, laser = image.wavenumber, QCL_OPTICS.wavenumber
    swept = laser[within(laser, (axis[0], axis[-1]))]
    if swept.size < 2:
        raise FormatError(
            f"{sample} covers {span_text(axis)}, outside the laser's {span_text(laser[::-1])}."
        )
    row_um, column_um = image.pixel_size_um or (QCL_OPTICS.pixel_size_um,) * 2
    pixel_size_um = max(
        rows * row_um / (tile_rows * QCL_OPTICS.rows),
        columns * column_um / (tile_columns * QCL_OPTICS.columns),
    )
    frames = np.moveaxis(absorbance(image), 2, 0)
    optics = replace(QCL_OPTICS, pixel_size_um=pixel_size_um, wavenumber=swept)
    return optics, ImageSlide(frames, axis, (row_um, column_um))
