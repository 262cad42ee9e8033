"""Laying spectra that were measured one after another on a grid."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from kayser.errors import FormatError
from kayser.files.pieces import DecodedPiece, FilePiece, pieces_of
from kayser.files.raw import RawCube
from kayser.files.turning import Turn
from kayser.files.vendor_image import VendorImage
from kayser.image import strips
from kayser.tile import Signal, Tile, Window


@dataclass(frozen=True)
class Grid:
    """Filled row by row from the top left. If `serpentine`, every other row runs backwards."""

    rows: int
    columns: int
    serpentine: bool = False

    @property
    def places(self) -> int:
        return self.rows * self.columns

    def stretches(self, first: int, count: int, most_rows: int) -> Iterator[tuple[int, Window]]:
        """The places from `first` on as rectangles, each with its own first place."""
        place, end = first, first + count
        while place < end:
            row, along = divmod(place, self.columns)
            width = min(self.columns - along, end - place)
            whole_rows = (end - place) // self.columns if width == self.columns else 1
            height = 1 if self.serpentine else min(whole_rows, most_rows)
            left = self.columns - along - width if self.turn_of(row) else along
            yield place, Window(row, left, height, width)
            place += height * width

    def turn_of(self, row: int) -> Turn:
        return Turn(horizontal=self.serpentine and row % 2 == 1)

    def pieces(
        self, spectra: RawCube, signal: Signal, runs: Iterable[tuple[int, int]]
    ) -> list[FilePiece]:
        """Consecutive spectra of a file, which fill runs of places: a first place and a count."""
        pieces, offset = [], spectra.offset
        for first, count in runs:
            for _, at in self.stretches(first, count, self.rows):
                cube = replace(spectra, offset=offset, rows=at.rows, columns=at.columns)
                turn, offset = self.turn_of(at.top), cube.end
                pieces += [
                    dataclasses.replace(piece, turn=turn)
                    for piece in pieces_of(cube, signal, at.top, at.left)
                ]
        return pieces


def on_grid(image: VendorImage, grid: Grid) -> VendorImage:
    """A series or a table, which a reader gives as one column of spectra."""
    count, first = image.region.rows, image.pieces[0]
    if count != grid.places:
        raise FormatError(
            f"{image.name} holds {count:,} spectra, and a grid of {grid.rows} × {grid.columns} "
            f"takes {grid.places:,}. Check --grid."
        )
    if isinstance(first, FilePiece) and first.cube.interleave == "bip":
        pieces = grid.pieces(first.cube, first.signal, [(0, count)])
        image = dataclasses.replace(image, pieces=pieces)
    else:
        most_rows = next(strips(grid.rows, grid.columns, 8 * image.shape[2])).rows
        parts = [
            DecodedPiece(
                at, partial(_part, image, place, at.pixels), first.stamps, grid.turn_of(at.top)
            )
            for place, at in grid.stretches(0, count, most_rows)
        ]
        image = VendorImage(image.region, parts)
    return image.described(rows=grid.rows, columns=grid.columns)


def _part(column: VendorImage, first: int, count: int, bands: slice) -> Tile:
    wanted = Window(first, 0, count, 1)
    parts = [
        piece.load(bands).values[:, piece.window.part_in(wanted)[0]]
        for piece in column.pieces
        if piece.window.overlaps(wanted)
    ]
    return Tile(np.concatenate(parts, axis=1), column.region.signal)
