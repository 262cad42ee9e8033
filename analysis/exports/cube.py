"""The spectra of an image or of a window in it, a few megabytes at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.cubes import fill_spectra
from kayser.analysis.exports.layers import Grid, row_spans
from kayser.analysis.model import matching_bands
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.reasons import Reason
from kayser.analysis.spectra import load_spectra
from kayser.axis import Axis
from kayser.errors import FormatError
from kayser.files.durable import reserve
from kayser.image import Image, Piece
from kayser.palette import NOT_SCANNED
from kayser.tile import Window

Values = NDArray[np.float32]  # rows × columns × bands


@dataclass(frozen=True, eq=False)
class Cube:
    """Absorbance, or what a `program` makes of it. NaN stands for whatever has no value."""

    image: Image
    window: Window
    program: Program | None = None
    chosen: NDArray[np.intp] | None = None  # some of the bands, ascending
    labels: Grid | None = None  # of the window's results, as are the reasons
    reasons: Grid | None = None
    progress: Callable[[float], None] = lambda done: None

    @property
    def kind(self) -> str:
        return "corrected" if self.program else "absorbance"

    @property
    def wavenumber(self) -> Axis:
        axis = self.program.feature_wavenumber if self.program else self.image.wavenumber
        return axis if self.chosen is None else axis[self.chosen]

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.window.shape, self.wavenumber.size

    @property
    def size_bytes(self) -> int:
        return 4 * self.window.pixels * self.wavenumber.size

    def blocks(self) -> Iterator[tuple[Window, Values]]:
        """Every pixel, in no particular order. Windows count from the cube's own corner."""
        pieces = [piece for piece in self.image.pieces if piece.window.overlaps(self.window)]
        places = [_place_in(self.window, piece.window) for piece in pieces]
        for done, (piece, place) in enumerate(zip(pieces, places, strict=True), 1):
            yield from self._blocks_of(piece, place)
            self.progress(done / len(pieces))
        for gap in _gaps(self.window.shape, places):
            yield from self._blank(gap)

    def write(self, file: IO[bytes]) -> None:
        """As float32, little-endian and pixel by pixel."""
        _, columns, bands = self.shape
        reserve(file, self.size_bytes)
        for window, values in self.blocks():
            lines = [values] if window.columns == columns else values
            for row, line in enumerate(lines, window.top):
                file.seek(4 * bands * (row * columns + window.left))
                file.write(np.ascontiguousarray(line, "<f4").data)

    @contextmanager
    def in_order(self, folder: Path) -> Iterator[Callable[[slice], Values]]:
        """A reader of whole rows. They cross many tiles, so they come from a scratch file."""
        _, columns, bands = self.shape

        def read(rows: slice) -> Values:
            values = np.empty((rows.stop - rows.start, columns, bands), "<f4")
            file.seek(4 * rows.start * columns * bands)
            file.readinto(values.data)
            return values

        with TemporaryFile(dir=folder) as file:
            self.write(file)
            yield read

    def _blocks_of(self, piece: Piece, place: Window) -> Iterator[tuple[Window, Values]]:
        bands, picks = self._bands_to_read()
        try:
            tile = load_spectra(piece, bands)
        except (FormatError, OSError):
            # The analysis may have left this tile out, and said so in its notes.
            if self.labels is None or (self.labels(*place.slices) != NOT_SCANNED).any():
                raise
            yield from self._blank(place)
            return
        numbers = np.arange(piece.window.pixels).reshape(piece.window.shape)
        numbers = numbers[piece.window.part_in(self.window)]
        made = self.program.feature_wavenumber.size if self.program else len(tile.values)
        for window in _cut(place, made):
            pixels = numbers[window.top - place.top :][: window.rows].ravel()
            spectra = np.empty((pixels.size, made), np.float32)
            fill_spectra(spectra, tile, pixels, self.program)
            values = spectra[:, picks].reshape(*window.shape, -1)
            if self.reasons is not None:  # in a core's window, that may be another patient's
                values[self.reasons(*window.slices) == Reason.OUTSIDE_CORE] = np.nan
            yield window, values

    def _bands_to_read(self) -> tuple[slice, Any]:
        """A run of the image's bands, and which of the outcome's to keep."""
        if self.program:
            picks = slice(None) if self.chosen is None else self.chosen
            return matching_bands(self.program, self.image.region), picks
        if self.chosen is None:
            return slice(None), slice(None)
        first, last = self.chosen[[0, -1]].tolist()
        return slice(first, last + 1), self.chosen - first

    def _blank(self, gap: Window) -> Iterator[tuple[Window, Values]]:
        for window in _cut(gap, bands := self.wavenumber.size):
            yield window, np.full((*window.shape, bands), np.nan, np.float32)


def _cut(window: Window, bands: int) -> Iterator[Window]:
    for rows in row_spans(window.rows, 4 * bands * window.columns):
        yield Window(window.top + rows.start, window.left, rows.stop - rows.start, window.columns)


def _place_in(whole: Window, other: Window) -> Window:
    shared = whole.overlap(other)
    return Window(shared.top - whole.top, shared.left - whole.left, *shared.shape)


def _gaps(shape: tuple[int, int], places: Sequence[Window]) -> Iterator[Window]:
    """What no place covers, worked out on the grid of their edges and not on pixels."""
    downs = np.unique([0, shape[0], *(edge for p in places for edge in (p.top, p.bottom))])
    acrosses = np.unique([0, shape[1], *(edge for p in places for edge in (p.left, p.right))])
    bare = np.ones((downs.size - 1, acrosses.size - 1), bool)
    for place in places:
        rows = downs.searchsorted([place.top, place.bottom])
        bare[slice(*rows), slice(*acrosses.searchsorted([place.left, place.right]))] = False
    for (top, bottom), line in zip(pairwise(downs.tolist()), bare, strict=True):
        changes = np.flatnonzero(np.diff(line, prepend=False, append=False))
        for left, right in acrosses[changes].reshape(-1, 2).tolist():
            yield Window(top, left, bottom - top, right - left)
