"""What every slide offers.

Stage coordinates in µm come as two lines, which span len(y) × len(x) points, or as two arrays of
rows × columns, as a turned detector needs. Negative positions are bare substrate.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis

Coordinates = NDArray[np.float64]
Frame = NDArray[np.float32]
View = Callable[[Axis], Frame]  # gives a new array of absorbance, bands × rows × columns
Blur = Callable[[Frame], Frame]  # linear, on the last two axes, which it may crop


def sharp(frames: Frame) -> Frame:
    return frames


def as_grid(x_um: Coordinates, y_um: Coordinates) -> tuple[Coordinates, Coordinates]:
    """Coordinates that broadcast to rows × columns."""
    return (x_um[None, :], y_um[:, None]) if x_um.ndim == 1 else (x_um, y_um)


class Slide(ABC):
    @abstractmethod
    def view(
        self, x_um: Coordinates, y_um: Coordinates, blur: Blur = sharp, mie: float = 0.0
    ) -> View:
        """Do the work that all wavenumbers share. `mie` is the absorbance lost to scatter."""

    def absorbance(self, x_um: Coordinates, y_um: Coordinates, wavenumber: Axis) -> Iterator[Frame]:
        """Yield the true absorbance at each wavenumber, rows × columns."""
        view = self.view(x_um, y_um)
        for some in np.array_split(wavenumber, wavenumber.size // 8 + 1):
            yield from view(some)
