"""A measured image as a slide."""

from dataclasses import dataclass

import numpy as np

from kayser.axis import Axis
from kayser.simulators.slides.slide import Blur, Coordinates, Frame, Slide, View, as_grid, sharp


@dataclass(frozen=True, eq=False)
class ImageSlide(Slide):
    """A measured image laid at the stage's origin. What it lacks, or could not measure, is bare.

    It holds its own scatter, so none is added. Beyond its axis, its end bands go on.
    """

    frames: Frame  # bands × rows × columns of absorbance
    wavenumber: Axis
    pixel_size_um: tuple[float, float]

    def view(
        self, x_um: Coordinates, y_um: Coordinates, blur: Blur = sharp, mie: float = 0.0
    ) -> View:
        bands, rows, columns = self.frames.shape
        row, column = (
            np.floor(at / pitch).astype(int)
            for at, pitch in zip(as_grid(x_um, y_um)[::-1], self.pixel_size_um, strict=True)
        )
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        source = np.where(inside, row * columns + column, -1)

        def frame_at(band: float) -> Frame:
            below, above = self.frames[int(band)], self.frames[min(int(band) + 1, bands - 1)]
            frame = np.nan_to_num(below + band % 1 * (above - below))
            return np.append(frame, np.float32(0)).take(source)

        def view(wavenumber: Axis) -> Frame:
            positions = np.interp(wavenumber, self.wavenumber, np.arange(bands))
            return blur(np.stack([frame_at(band) for band in positions.tolist()]))

        return view
