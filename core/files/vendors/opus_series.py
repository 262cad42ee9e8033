"""Where the spectra of an OPUS series or map lie, in its block and on its grid."""

import struct
from typing import Any

from msgspec.structs import replace

from kayser.errors import FormatError
from kayser.files.raw import RawCube
from kayser.files.vendors.grids import Grid
from kayser.files.vendors.opus_blocks import Block, damaged

_HEADER = struct.Struct("<6i")
_RUN = struct.Struct("<2i")
_TRAILER = struct.Struct("<12xi88xd")  # the spectrum's points, and its scale
_SCALE_AT = _TRAILER.size - 8
_MAX_RUNS = 1 << 16

Runs = list[tuple[int, int]]  # each has a first place, counted from 0, and a number of spectra


def series_of(block: Block) -> tuple[RawCube, int, list[tuple[int, int]]]:
    """The stored spectra as one column, how many were announced, and the table of those stored."""
    spectrum = block.spectrum()
    if block.size < _HEADER.size:
        raise damaged(block.path)
    _, announced, first, data_bytes, trailer_bytes, runs = _HEADER.unpack(
        spectrum.read_bytes(0, _HEADER.size).data
    )
    padding, table_end = data_bytes - 4 * spectrum.bands, _HEADER.size + _RUN.size * runs
    if min(announced - 1, padding, trailer_bytes, runs, _MAX_RUNS - runs, first - table_end) < 0:
        raise damaged(block.path)
    stored, rest = divmod(block.size - first, data_bytes + trailer_bytes)
    if not 0 < stored <= announced or (rest and stored < announced):
        raise damaged(block.path)
    table = spectrum.read_bytes(_HEADER.size, _RUN.size * runs)
    cube = replace(
        spectrum, offset=block.start + first, rows=stored,
        pixel_suffix_bytes=padding + trailer_bytes,
    )  # fmt: skip
    if trailer_bytes >= _TRAILER.size:
        trailer = cube.read_bytes(data_bytes, _TRAILER.size).tobytes()
        points, scale = _TRAILER.unpack(trailer)
        if points not in (0, cube.bands):
            raise damaged(block.path)
        if scale not in (0, cube.scale):
            raise FormatError(
                f"{block.path} gives its spectra two different scales, and Kayser cannot tell "
                "which counts. Export it from OPUS as ENVI."
            )
        cube = replace(cube, mark=(data_bytes + _SCALE_AT, trailer[_SCALE_AT:]))
    return cube, announced, list(_RUN.iter_unpack(table.tobytes()))


def map_of(
    block: Block, settings: dict[str, Any]
) -> tuple[Grid | None, tuple[float, float] | None]:
    """The grid and its pitch in µm, where the file gives them."""
    facts = settings | block.description
    sides, steps = [facts.get(n) for n in ("NPY", "NPX")], [facts.get(n) for n in ("DDY", "DDX")]
    rows, columns = (side if isinstance(side, int) else 0 for side in sides)
    if min(rows, columns) < 1:
        return None, None
    row_um, column_um = (abs(step) if isinstance(step, int | float) else 0 for step in steps)
    known = all(0.1 <= step_um < 1e4 for step_um in (row_um, column_um))
    return Grid(rows, columns), (float(row_um), float(column_um)) if known else None


def places_of(cube: RawCube, announced: int, table: list[tuple[int, int]], grid: Grid) -> Runs:
    if announced != grid.places:
        raise FormatError(
            f"{cube.path} announces {announced:,} spectra, and a grid of {grid.rows:,} × "
            f"{grid.columns:,} takes {grid.places:,}. Check --grid, which overrules the file's own."
        )
    if cube.rows == announced or not table:
        return [(0, cube.rows)]
    # Whether OPUS counts from 0 or from 1 is not known, so the first spectrum has to be there.
    origin = table[0][0]
    runs = [(first - origin, last - first + 1) for first, last in table]
    if origin in (0, 1) and len(runs) == 1:
        return [(0, cube.rows)]
    ends = [first + count for first, count in runs]
    apart = all(end <= first for end, (first, _) in zip(ends, runs[1:], strict=False))
    counts = [count for _, count in runs]
    fits = apart and min(counts) > 0 and ends[-1] <= announced and sum(counts) == cube.rows
    if origin in (0, 1) and fits:
        return runs
    raise FormatError(
        f"{cube.path} holds {cube.rows:,} of its {announced:,} spectra, and Kayser cannot tell "
        "where they lie. Export it from OPUS as ENVI."
    )
