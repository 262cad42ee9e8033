"""Virtual slides. A slide is a function of stage position, so any tiling sees the same thing."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.threads import single_threaded_blas
from kayser.axis import Axis
from kayser.simulators.spectra import COMPONENTS, component_spectra

Line = NDArray[np.float64]
Frame = NDArray[np.float32]


class Slide(Protocol):
    def absorbance(self, x_um: Line, y_um: Line, wavenumber: Axis) -> Iterator[Frame]:
        """Yield len(y) × len(x) absorbance for each wavenumber. Negative positions are bare."""


class Tissue(IntEnum):
    NONE = -1
    EPITHELIUM = 0
    MUCUS = 1
    LAMINA_PROPRIA = 2
    SUBMUCOSA = 3
    MUSCLE = 4
    LYMPHOID = 5
    TUMOUR = 6
    FAT = 7


# How much of each biochemical component, in the order of `COMPONENTS`.
_MAKE_UP = np.array(
    [
        [0.56, 0.08, 0.00, 0.07, 0.09, 0.02, 0.01],
        [0.24, 0.03, 0.00, 0.01, 0.00, 0.24, 0.00],
        [0.30, 0.06, 0.20, 0.04, 0.00, 0.01, 0.00],
        [0.03, 0.02, 0.50, 0.00, 0.00, 0.00, 0.00],
        [0.72, 0.02, 0.04, 0.01, 0.01, 0.00, 0.00],
        [0.52, 0.08, 0.00, 0.22, 0.00, 0.00, 0.00],
        [0.40, 0.30, 0.00, 0.12, 0.00, 0.00, 0.02],
        [0.20, 0.02, 0.06, 0.00, 0.00, 0.00, 0.11],
        [0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00],  # at index −1: no tissue
    ],
    np.float32,
)
_CRYPT_PITCH_UM = 190.0
_WAVES = 24


@dataclass(frozen=True)
class BowelWall:
    """A section through a bowel wall with a tumour, lying in a rectangle at the stage's origin."""

    width_um: float
    height_um: float
    seed: int = 0
    waxed: bool = True

    def truth(self, x_um: Line, y_um: Line) -> NDArray[np.int8]:
        """The `Tissue` at each point, len(y) × len(x)."""
        size_um = min(self.width_um, self.height_um)
        across, down = (x_um / self.width_um)[None, :], (y_um / self.height_um)[:, None]
        coarse, medium = (self._texture(x_um, y_um, size_um / n, n) for n in (2, 9))
        fine = self._texture(x_um, y_um, 170, 3)
        depth = down + 0.07 * np.sin(7 * across + 0.6) + 0.02 * coarse + 0.005 * medium

        def blob(at_across: float, at_down: float, radius: float) -> Frame:
            x, y = (
                x_um[None, :] - at_across * self.width_um,
                y_um[:, None] - at_down * self.height_um,
            )
            return np.asarray(np.hypot(x / 1.3, y) / (radius * size_um) + 0.12 * medium)

        layers = [Tissue.LAMINA_PROPRIA, Tissue.MUSCLE, Tissue.SUBMUCOSA, Tissue.MUSCLE]
        tissue = np.array(layers, np.int8)[np.digitize(depth, [0.40, 0.44, 0.70])]
        crypt = self._crypt_distance(x_um, y_um)
        tissue[(depth < 0.385) & (crypt < 0.42)] = Tissue.EPITHELIUM
        tissue[(depth < 0.385) & (crypt < 0.24)] = Tissue.MUCUS
        tissue[(abs(depth - 0.58) < 0.09) & (medium + 0.35 * fine > 0.7)] = Tissue.FAT
        tissue[(depth > 0.72) & (abs(medium + 0.2 * fine) < 0.07)] = Tissue.SUBMUCOSA
        tissue[np.minimum(blob(0.2, 0.36, 0.085), blob(0.47, 0.47, 0.06)) < 1] = Tissue.LYMPHOID
        tumour = blob(0.72, 0.56, 0.21) + 0.1 * coarse
        tissue[tumour < 1.05] = Tissue.LAMINA_PROPRIA
        tissue[(tumour < 1) & (fine > tumour - 1.45)] = Tissue.TUMOUR
        outline = abs(2 * across - 1) ** 5 + abs(2 * down - 1) ** 5 + 0.05 * coarse + 0.015 * medium
        tissue[(outline > 0.72) | (depth < 0.07) | (across < 0) | (down < 0)] = Tissue.NONE
        return np.asarray(tissue)

    def absorbance(self, x_um: Line, y_um: Line, wavenumber: Axis) -> Iterator[Frame]:
        tissue = self.truth(x_um, y_um)
        present = tissue != Tissue.NONE
        on_section = (x_um >= 0)[None, :] & (y_um >= 0)[:, None]
        textures = [self._texture(x_um, y_um, 60 + 40 * i, 20 + i) for i in range(len(COMPONENTS))]
        thickness = 1 + 0.13 * self._texture(x_um, y_um, 500, 4)
        amounts = [
            m[tissue] * thickness * (1 + 0.07 * t)
            for m, t in zip(_MAKE_UP.T, textures, strict=False)
        ]
        wax = self.waxed * on_section * np.where(present, 0.38, 0.6) * (1 + 0.18 * textures[-3])
        amounts += [wax, present * (0.08 + 0.025 * textures[-2]), present * 0.015 * textures[-1]]
        abundance = np.array(amounts, np.float32).reshape(len(COMPONENTS), -1)
        for spectra in np.array_split(component_spectra(wavenumber), wavenumber.size // 8 + 1):
            with single_threaded_blas():  # idle BLAS threads spin, and would slow the analysis
                frames = spectra @ abundance
            yield from frames.reshape(-1, *tissue.shape)

    def _texture(self, x_um: Line, y_um: Line, scale_um: float, stream: int) -> Frame:
        """Smooth noise of unit variance: a sum of plane waves."""
        generator = np.random.default_rng([self.seed, stream])
        along_x, along_y = generator.normal(0, 4.5 / scale_um, (2, _WAVES))
        x = np.outer(along_x, x_um) + generator.uniform(0, 2 * np.pi, (_WAVES, 1))
        y = np.outer(y_um, along_y)
        with single_threaded_blas():
            waves = np.cos(y) @ np.cos(x) - np.sin(y) @ np.sin(x)
        return np.asarray(waves * np.sqrt(2 / _WAVES), np.float32)

    def _crypt_distance(self, x_um: Line, y_um: Line) -> Frame:
        """To the nearest point of a warped hexagonal lattice, in pitches."""
        x = x_um[None, :] / _CRYPT_PITCH_UM + 0.16 * self._texture(x_um, y_um, 700, 5)
        y = y_um[:, None] / _CRYPT_PITCH_UM + 0.16 * self._texture(x_um, y_um, 700, 6)
        rise = np.sqrt(3)
        to_lattice = [
            np.hypot((x + s) % 1 - 0.5, (y + s * rise) % rise - rise / 2) for s in (0, 0.5)
        ]
        return np.asarray(np.minimum(*to_lattice), np.float32)


@dataclass(frozen=True, eq=False)
class ImageSlide:
    """A measured image laid at the stage's origin. What it lacks, or could not measure, is bare."""

    frames: Frame  # bands × rows × columns of absorbance
    wavenumber: Axis
    pixel_size_um: tuple[float, float]

    def absorbance(self, x_um: Line, y_um: Line, wavenumber: Axis) -> Iterator[Frame]:
        _, rows, columns = self.frames.shape
        row, column = (
            np.floor(at / pitch).astype(int)
            for at, pitch in zip((y_um, x_um), self.pixel_size_um, strict=True)
        )
        inside = ((row >= 0) & (row < rows))[:, None] & ((column >= 0) & (column < columns))
        source = np.where(inside, row[:, None] * columns + column, -1)
        for position in np.interp(
            wavenumber, self.wavenumber, np.arange(len(self.frames))
        ).tolist():
            below, above = (
                self.frames[int(position)],
                self.frames[min(int(position) + 1, len(self.frames) - 1)],
            )
            frame = np.nan_to_num(below + position % 1 * (above - below))
            yield np.append(frame, np.float32(0)).take(source)
