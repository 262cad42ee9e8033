"""The eight ways in which a grid of pixels can be flipped and transposed."""

import dataclasses
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.tile import Interferograms, Tile, Window

Flip = Literal["none", "vertical", "horizontal", "both"]


class Turn(msgspec.Struct, frozen=True, omit_defaults=True):
    """Rows and columns are exchanged first, and the result is flipped."""

    transpose: bool = False
    vertical: bool = False
    horizontal: bool = False

    @classmethod
    def of(cls, flip: Flip | None, transpose: bool) -> "Turn":
        return cls(transpose, flip in ("vertical", "both"), flip in ("horizontal", "both"))

    def __bool__(self) -> bool:
        return self.transpose or self.vertical or self.horizontal

    @property
    def inverse(self) -> "Turn":
        return Turn(self.transpose, *self.sides((self.vertical, self.horizontal)))

    def then(self, other: "Turn") -> "Turn":
        vertical, horizontal = other.sides((self.vertical, self.horizontal))
        return Turn(
            self.transpose != other.transpose,
            vertical != other.vertical,
            horizontal != other.horizontal,
        )

    def sides(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        """Something of the rows and of the columns, such as a shape, on the other side of this."""
        return (pair[1], pair[0]) if self.transpose else pair

    def picture(self, values: NDArray[Any]) -> NDArray[Any]:
        turned = values.swapaxes(0, 1) if self.transpose else values
        return turned[:: -1 if self.vertical else 1, :: -1 if self.horizontal else 1]

    def window(self, window: Window, within: tuple[int, int]) -> Window:
        """Where a window comes to lie when a region of the shape `within` is turned."""
        (top, left), (rows, columns) = map(self.sides, ((window.top, window.left), window.shape))
        height, width = self.sides(within)
        top = height - top - rows if self.vertical else top
        return Window(top, width - left - columns if self.horizontal else left, rows, columns)

    def pixels(self, stored: Tile | Interferograms, window: Window) -> Tile | Interferograms:
        """Pixels in their stored order, put into the order of the window that they now fill."""
        if not self:
            return stored
        order = self.picture(np.arange(window.pixels).reshape(self.sides(window.shape))).ravel()
        if isinstance(stored, Tile):
            return stored.take(order)
        values = Tile(stored.values).take(order).values
        return dataclasses.replace(
            stored, values=values, background_pixels=stored.background_pixels[order]
        )


AS_STORED = Turn()
