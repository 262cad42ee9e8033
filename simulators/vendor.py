"""A stand-in for a vendor's program, which writes an Agilent mosaic of a slide into a folder.

Run it as ``python -m kayser.simulators.vendor FOLDER``, to try ``kayser watch FOLDER``.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import click
import numpy as np

from kayser.errors import ConfigError, KayserError, explain
from kayser.simulators.agilent_files import grid_text, metadata_bytes, tile_bytes
from kayser.simulators.slides import BowelWall, Cervix, Skin, Slide
from kayser.simulators.vendor_mosaic import Imager, Mosaic

_GRID_FILE = "IrMosaicInfo.cfg"
_INSTRUMENT_FOLDER = PureWindowsPath("D:/Data")
_PIECES = 4  # in which each file is written
_SLIDES: dict[str, Callable[[float, float, int], Slide]] = {
    "bowel": BowelWall,
    "cervix": Cervix,
    "skin": Skin,
}


@dataclass(frozen=True)
class Habits:
    """What is written, and in what order. Nobody has watched the real program do it."""

    spectra: bool = True  # .dmd tiles, and at the end the stitched .dms
    interferograms: bool = True  # .drd tiles
    shuffled: bool = False
    presized: bool = False  # a file has its full length before it is filled
    metadata_first: bool = False


_USUAL_HABITS = Habits()


def write_mosaic(
    folder: Path,
    slide: Slide,
    mosaic: Mosaic,
    habits: Habits = _USUAL_HABITS,
    name: str = "Section",
    seed: int = 0,
) -> Iterator[tuple[Path, bool]]:
    """Write a piece of a file at each step, and yield that file and whether it is now whole."""
    if not (habits.spectra or habits.interferograms):
        raise ConfigError("There is nothing to write. Keep the spectra or the interferograms.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if path.name.lower().startswith((name.lower(), _GRID_FILE.lower())):
            raise ConfigError(f"{path} is in the way, and is left alone. Choose another folder.")
    for file_name, content in _files(Imager(slide, mosaic, seed), mosaic, habits, name, seed):
        path = folder / file_name
        with path.open("xb") as file:
            if habits.presized:
                file.truncate(len(content))
            ends = [len(content) * piece // _PIECES for piece in range(_PIECES + 1)]
            for start, end in itertools.pairwise(ends):
                file.flush()
                yield path, False
                file.write(content[start:end])
        yield path, True


def _files(
    imager: Imager, mosaic: Mosaic, habits: Habits, name: str, seed: int
) -> Iterator[tuple[str, bytes]]:
    axis, pitch_um, blank = imager.wavenumber, mosaic.pixel_size_um, f"{name}-background"
    interferograms = imager.interferograms(-1, -1)
    background = imager.single_beams(interferograms)
    yield f"{blank}.seq", tile_bytes(interferograms)
    yield f"{blank}.dat", tile_bytes(background)
    yield f"{blank}.bsp", metadata_bytes(axis, None, "Response", pitch_um, mosaic.sweep)
    yield _GRID_FILE, grid_text(mosaic.grid, mosaic.tile_um).encode()

    blank_path = str(_INSTRUMENT_FOLDER / f"{blank}.dat")
    metadata = metadata_bytes(axis, mosaic.grid, "Absorbance", pitch_um, mosaic.sweep, blank_path)
    if habits.metadata_first:
        yield f"{name.lower()}.dmt", metadata
    places = list(np.ndindex(mosaic.grid))
    if habits.shuffled:
        np.random.default_rng(seed).shuffle(places)
    tiles = np.empty((*mosaic.grid, *background.shape), np.float32)
    for row, column in places:
        stem, interferograms = f"{name}_{column:04}_{row:04}", imager.interferograms(row, column)
        if habits.interferograms:
            yield f"{stem}.drd", tile_bytes(interferograms)
        if habits.spectra:
            with np.errstate(divide="ignore", invalid="ignore"):  # at dead pixels
                tiles[row, column] = -np.log10(imager.single_beams(interferograms) / background)
            yield f"{stem}.dmd", tile_bytes(tiles[row, column])
    if habits.spectra:
        yield f"{name}.dms", tile_bytes(np.vstack([np.hstack(list(row)) for row in tiles]))
    if not habits.metadata_first:
        yield f"{name.lower()}.dmt", metadata


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--slide", type=click.Choice(list(_SLIDES)), default="skin", help="What is imaged.")
@click.option("--rows", type=click.IntRange(1, 8), default=3, help="Rows of tiles.")
@click.option("--columns", type=click.IntRange(1, 8), default=3, help="Columns of tiles.")
@click.option("--pixels", type=click.IntRange(4, 128), default=64, help="Along a tile's side.")
@click.option("--seconds", type=click.FloatRange(0), default=2.0, help="To write each file.")
@click.option("--spectra/--no-spectra", default=True, help="Write .dmd tiles and the .dms.")
@click.option("--interferograms/--no-interferograms", default=True, help="Write .drd tiles.")
@click.option("--shuffled", is_flag=True, help="Write the tiles in a random order.")
@click.option("--presized", is_flag=True, help="Give each file its length, then fill it.")
@click.option("--metadata-first", is_flag=True, help="Write the .dmt before the tiles.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For slide, noise and order.")
def main(
    folder: Path, slide: str, rows: int, columns: int, pixels: int, seconds: float, seed: int,
    **habits: bool,
) -> None:  # fmt: skip
    """Write a simulated Agilent mosaic into FOLDER, slowly, for `kayser watch` to follow."""
    mosaic = Mosaic(rows, columns, pixels, pixel_size_um=Mosaic().tile_um / pixels)
    section = _SLIDES[slide](columns * mosaic.tile_um, rows * mosaic.tile_um, seed)
    try:
        steps = write_mosaic(folder, section, mosaic, Habits(**habits), slide.title(), seed)
        for path, whole in steps:
            if whole:
                click.echo(path)
            else:
                time.sleep(seconds / _PIECES)
    except (KayserError, OSError) as error:
        raise click.ClickException(explain(error)) from None


if __name__ == "__main__":
    main()
