"""Images in other programs' files, which can be turned without being read."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from kayser.errors import FormatError
from kayser.files.pieces import DecodedPiece, FilePiece
from kayser.files.raw import Stamp
from kayser.files.turning import AS_STORED, Turn
from kayser.image import Image

# A header may claim any grid, and maps are made at the size of the grid.
_ALWAYS_PLAUSIBLE_PIXELS = 1 << 22
_LEAST_SCANNED_SHARE = 1e-3


class NoImageError(FormatError):
    """A file that is sound as far as can be told, but was not meant to be an image."""


@dataclass(frozen=True, repr=False)
class VendorImage(Image):
    """Some of its files may be missing or unfinished."""

    pieces: Sequence[FilePiece | DecodedPiece]
    complete: bool = True
    problems: tuple[str, ...] = ()  # one for each file that is there but was left out
    files: tuple[Path, ...] = field(default=(), kw_only=True)  # its set, without a background's
    turn: Turn = field(default=AS_STORED, kw_only=True)  # from the way that its reader lays it

    def __post_init__(self) -> None:
        pixels = self.region.rows * self.region.columns
        scanned = sum(piece.window.pixels for piece in self.pieces)
        if pixels > max(_ALWAYS_PLAUSIBLE_PIXELS, scanned / _LEAST_SCANNED_SHARE):
            raise FormatError(
                f"{self.name} claims {self.region.rows:,} × {self.region.columns:,} pixels, but "
                f"holds only {scanned:,}. It is damaged, or has hardly begun."
            )

    def turned(self, turn: Turn) -> Self:
        """With this turn in the place of its present one."""
        if not (step := self.turn.inverse.then(turn)):
            return self
        shape, pitch_um = self.shape[:2], self.pixel_size_um
        pieces = [
            dataclasses.replace(p, window=step.window(p.window, shape), turn=p.turn.then(step))
            for p in self.pieces
        ]
        pieces.sort(key=lambda piece: (piece.window.top, piece.window.left))
        rows, columns = step.sides(shape)
        region = replace(
            self.region, rows=rows, columns=columns, pixel_size_um=pitch_um and step.sides(pitch_um)
        )
        return dataclasses.replace(self, region=region, pieces=pieces, turn=turn)

    def described(self, **facts: object) -> Self:
        return dataclasses.replace(self, region=replace(self.region, **facts))

    def noted(self, *notes: str) -> Self:
        return self.described(notes=(*self.region.notes, *notes))


def decoded(path: Path, read: Callable[[], Image]) -> VendorImage:
    """Whatever image a reader makes of one file."""
    stamps, image = {path: Stamp.of(path.stat())}, read()
    return VendorImage(image.region, [DecodedPiece(p.window, p.load, stamps) for p in image.pieces])
