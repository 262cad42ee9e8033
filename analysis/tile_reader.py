"""Reading the tiles of several images, pass after pass."""

from collections.abc import Callable, Iterator, Sequence

from kayser.analysis.spectra import load_spectra
from kayser.errors import FormatError, explain
from kayser.image import Image, Piece
from kayser.tile import Tile, Window


class NothingReadError(FormatError):
    """Not one tile of an image could be read."""


class TileReader:
    """It notes the tiles that cannot be read and goes on, and counts progress.

    Such a tile stays out of later passes, or a fit would have missed it without a word.
    """

    def __init__(
        self,
        images: Sequence[Image],
        bands: Sequence[slice],
        passes: int,
        progress: Callable[[float], None],
    ) -> None:
        self.images = images
        self.problems: list[dict[Window, str]] = [{} for _ in images]
        self._bands = bands  # of each image
        self._progress = progress
        self._done, self._total = 0, passes * sum(len(image.pieces) for image in images)
        self._last: tuple[Piece, Tile] | None = None  # so that a lone tile is read only once

    def tiles(
        self,
        index: int,
        wanted: Callable[[Window], bool] = lambda window: True,
        backwards: bool = False,
    ) -> Iterator[tuple[Piece, Tile]]:
        image, problems = self.images[index], self.problems[index]
        for piece in reversed(image.pieces) if backwards else image.pieces:
            if piece.window in problems or not wanted(piece.window):
                self._done += 1
                continue
            try:
                if self._last is None or self._last[0] is not piece:
                    self._last = None
                    self._last = piece, load_spectra(piece, self._bands[index])
            except (FormatError, OSError) as error:
                problems[piece.window] = explain(error)
            else:
                yield self._last
            self._done += 1
            self.report()
        if len(problems) == len(image.pieces):
            cause = next(iter(problems.values()), "It has no tiles yet.")
            raise NothingReadError(f"Nothing of {image.name} could be read. {cause}")

    def all_tiles(self) -> Iterator[tuple[Piece, Tile]]:
        for index in range(len(self.images)):
            yield from self.tiles(index)

    def left_out(self, index: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(f"Left out: {why}" for why in self.problems[index].values()))

    def report(self) -> None:
        self._progress(min(1, self._done / self._total))
