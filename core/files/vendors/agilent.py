"""Agilent Resolutions Pro focal-plane-array images: single tiles, and mosaics finished or not."""

import math
import struct
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kayser.axis import Axis, same_axis
from kayser.errors import FormatError
from kayser.files.fileset import FileImage, FileSet
from kayser.files.pieces import FileBackground, pieces_of
from kayser.files.raw import RawCube, Stamp
from kayser.files.signals import sample_of, signal_in, signal_of
from kayser.files.unfilled import require_written
from kayser.files.vendors.agilent_metadata import Metadata, read_grid_file, read_metadata
from kayser.image import Region
from kayser.tile import Signal

SIGNATURE = b"\x00\x72\x47\x00"
HEADER = struct.Struct("<4s5xH13xHH992x")  # signature, points per pixel, width, height
_LEFTOVER_AGE_S = 60
_ABOVE_ANY_ABSORBANCE = 5

Place = tuple[int, int]  # tile row and tile column


@dataclass(frozen=True)
class AssumedAxis:
    """An axis for a mosaic whose ``.dmt`` has not been written yet."""

    wavenumber: Axis
    origin: str
    pixel_size_um: float | None = None


AxisSource = Callable[[int], AssumedAxis | None]  # from the number of bands in a tile


def is_agilent_data(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def background_axis(metadata_files: Iterable[Path], bands: int) -> AssumedAxis | None:
    """The axis of the backgrounds with this many bands, unless they disagree among themselves."""
    found = []
    for path in metadata_files:
        try:
            metadata = read_metadata(path)
        except (FormatError, OSError):
            continue
        if metadata.is_background and metadata.wavenumber.size == bands:
            origin = f"the background {path.name}"
            found.append(AssumedAxis(metadata.wavenumber, origin, metadata.pixel_size_um))
    if not found or not all(same_axis(found[0].wavenumber, f.wavenumber) for f in found):
        return None
    if len({candidate.pixel_size_um for candidate in found}) > 1:
        return AssumedAxis(found[0].wavenumber, found[0].origin)
    return found[0]


@dataclass(frozen=True)
class Tiles:
    """The readable tiles of one acquisition, and the grid that they lie on."""

    name: str
    cubes: dict[Place, RawCube]
    grid: tuple[int, int]
    grid_is_stated: bool
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def first(self) -> RawCube:
        return next(iter(self.cubes.values()))

    def image(
        self,
        signal: Signal,
        wavenumber: Iterable[float],
        pixel_size_um: float | None,
        notes: Iterable[str] = (),
        background: FileBackground | None = None,
    ) -> FileImage:
        (tile_rows, tile_columns), places = self.grid, math.prod(self.grid)
        pieces = [
            piece
            for (row, column), cube in self.cubes.items()
            for piece in pieces_of(cube, signal, row * cube.rows, column * cube.columns, background)
        ]
        axis, guesses = tuple(map(float, wavenumber)), tuple(notes)
        region = Region(
            self.name, tile_rows * self.first.rows, tile_columns * self.first.columns, signal,
            axis, _square(pixel_size_um),
            places * (len(pieces) // len(self.cubes)) if self.grid_is_stated else None,
            (*guesses, *self.notes), background.transform if background else None,
            assumed=bool(guesses or not axis), instrument="Agilent",
        )  # fmt: skip
        complete = self.grid_is_stated and len(self.cubes) == places
        return FileImage(region, pieces, complete, self.problems)


def read_single_tile(files: FileSet, stated: Signal | None = None) -> FileImage:
    metadata = read_metadata(files.members[".bsp"])
    if ".dat" not in files.members:
        raise FormatError(f"{files.members['.bsp']} has no .dat file of spectra beside it.")
    cube = read_cube(files.members[".dat"], metadata.wavenumber.size)
    signal = signal_of(cube, metadata.quantity, stated)
    tiles = Tiles(files.name, {(0, 0): cube}, (1, 1), grid_is_stated=True)
    return tiles.image(signal, metadata.wavenumber, metadata.pixel_size_um)


def read_mosaic(
    files: FileSet, assume: AxisSource, stated: Signal | None, only: Collection[Path]
) -> FileImage:
    """Whatever there is of a mosaic, in the files among `only`.

    Its region has no axis if neither its metadata nor `assume` gives one.
    """
    problems: list[str] = []
    metadata = mosaic_metadata(files, only, problems)
    stitched = files.members.get(".dms") or files.members.get(".dat")
    # The stitched file stands in as one large tile when there are no others.
    paths = files.tiles or ({(0, 0): stitched} if stitched else {})
    if not paths:
        raise FormatError(f"{files.folder / files.name} has no .dmd tile of spectra.")
    bands = metadata.wavenumber.size if metadata else None
    tiles = read_tiles(files, paths, metadata, bands, only, problems, on_grid=bool(files.tiles))
    if metadata:
        signal = signal_of(tiles.first, metadata.quantity, stated)
        return tiles.image(signal, metadata.wavenumber, metadata.pixel_size_um)
    signal = stated or _undeclared_signal(tiles.first)
    if (assumed := assume(tiles.first.bands)) is None:
        return tiles.image(signal, (), None)
    note = f"No .dmt file: taken as {signal}, on the axis of {assumed.origin}."
    return tiles.image(signal, assumed.wavenumber, assumed.pixel_size_um, [note])


def _undeclared_signal(cube: RawCube) -> Signal:
    """The vendor's program gives absorbance unless it is set to per cent."""
    sample = sample_of(cube, most_rows=3)
    if np.count_nonzero(sample > _ABOVE_ANY_ABSORBANCE) <= sample.size / 2:
        return Signal.ABSORBANCE
    return signal_in(Path(cube.path), lambda: sample, "", None)


def read_tiles(
    files: FileSet,
    paths: dict[Place, Path],
    metadata: Metadata | None,
    points: int | None,
    only: Collection[Path],
    problems: list[str],
    on_grid: bool,
) -> Tiles:
    """Read the headers of `paths`: a mosaic's tiles if `on_grid`, else one file that is all."""
    if not on_grid:
        grid: tuple[int, int] | None = (1, 1)
    elif metadata and metadata.grid:
        grid, paths = metadata.grid, _without_leftovers(paths, metadata.grid, problems)
    else:
        grid = read_grid_file(files.members[".cfg"]) if ".cfg" in files.members else None
    cubes = _read_cubes({at: p for at, p in paths.items() if p in only}, points, problems)
    # Unfinished tiles count too: the image must not shrink because its last tile is missing.
    extents = [grid or (0, 0), *((row + 1, column + 1) for row, column in paths)]
    tile_rows, tile_columns = map(max, zip(*extents, strict=True))
    notes = []
    if grid and grid != (tile_rows, tile_columns):
        notes.append(
            f"The mosaic states {grid[0]} × {grid[1]} tiles, but its files span {tile_rows} × "
            f"{tile_columns}. All are shown; check that none is left from an earlier scan."
        )
    return Tiles(
        files.name,
        cubes,
        (tile_rows, tile_columns),
        grid is not None,
        tuple(problems),
        tuple(notes),
    )


def mosaic_metadata(files: FileSet, only: Collection[Path], problems: list[str]) -> Metadata | None:
    try:
        return read_metadata(files.members[".dmt"]) if files.members.get(".dmt") in only else None
    except FormatError as error:
        problems.append(str(error))
        return None


def _without_leftovers(
    paths: dict[Place, Path], grid: tuple[int, int], problems: list[str]
) -> dict[Place, Path]:
    """Drop what remains of a larger mosaic that had the same name: older tiles outside the grid."""
    inside = {at: path for at, path in paths.items() if at[0] < grid[0] and at[1] < grid[1]}
    if len(inside) == len(paths) or not inside:
        return paths
    begun_s = min(path.stat().st_mtime for path in inside.values()) - _LEFTOVER_AGE_S
    old = [at for at in paths.keys() - inside.keys() if paths[at].stat().st_mtime < begun_s]
    problems += [f"{paths[at]} lies outside the mosaic, and is older." for at in sorted(old)]
    return {at: path for at, path in paths.items() if at not in old}


def _read_cubes(
    paths: dict[Place, Path], bands: int | None, problems: list[str]
) -> dict[Place, RawCube]:
    cubes = {}
    for place, path in sorted(paths.items()):
        try:
            cubes[place] = read_cube(path, bands)
        except FormatError as error:
            problems.append(str(error))
    if not cubes:
        raise FormatError(problems[-1] if problems else "No tile is ready yet.")
    shapes = [(cube.rows, cube.columns, cube.bands) for cube in cubes.values()]
    usual = max(dict.fromkeys(shapes), key=shapes.count)
    for (place, cube), shape in zip(list(cubes.items()), shapes, strict=True):
        if shape != usual:
            problems.append(f"{cube.path} has shape {shape}, unlike the other tiles' {usual}.")
            del cubes[place]
    return cubes


def read_cube(path: Path, expected_bands: int | None) -> RawCube:
    stamp = Stamp.of(path.stat())
    with path.open("rb") as file:
        header = file.read(HEADER.size)
    if len(header) < HEADER.size:
        raise FormatError(f"{path} is cut short inside its header.")
    signature, bands, columns, rows = HEADER.unpack(header)
    if (
        not any(header) and expected_bands and path.suffix.lower() != ".dms"
    ):  # as other programs rewrite them
        bands = expected_bands
        rows = columns = math.isqrt((stamp.size - HEADER.size) // (4 * bands))
    elif signature != SIGNATURE:
        raise FormatError(f"{path} is unfinished, or is not Agilent data: its header is wrong.")
    if expected_bands not in (None, bands):
        raise FormatError(f"{path} has {bands} bands, but its metadata gives {expected_bands}.")
    cube = RawCube(
        str(path), stamp, HEADER.size, "<f4", "bsq", rows, columns, bands, bottom_up=True
    )
    if min(rows, columns, bands) < 1 or stamp.size > cube.end:
        raise FormatError(f"{path} is unfinished or damaged: its length does not fit its header.")
    require_written(cube)
    return cube


def _square(pixel_size_um: float | None) -> tuple[float, float] | None:
    return None if pixel_size_um is None else (pixel_size_um, pixel_size_um)
