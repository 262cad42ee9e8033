"""The smooth random patterns from which slides are drawn."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.threads import single_threaded_blas
from kayser.simulators.slides.slide import Coordinates, Frame, as_grid

_WAVES = 24


class Points:
    """Places on a slide, and that slide's patterns there."""

    def __init__(self, x_um: Coordinates, y_um: Coordinates, seed: int) -> None:
        self.x_um, self.y_um = as_grid(x_um, y_um)
        self._seed = seed

    @property
    def on_section(self) -> NDArray[np.bool_]:
        return (self.x_um >= 0) & (self.y_um >= 0)

    def texture(self, scale_um: float, stream: int) -> Frame:
        """Smooth noise of unit variance: a sum of plane waves. Streams are independent."""
        along_x, along_y, phase = _plane_waves(self._seed, stream, scale_um)
        with single_threaded_blas():  # idle BLAS threads spin, and would slow the analysis
            if self.x_um.shape[0] == self.y_um.shape[1] == 1:
                x, y = along_x[:, None] * self.x_um + phase[:, None], self.y_um * along_y
                waves = np.cos(y) @ np.cos(x) - np.sin(y) @ np.sin(x)
            else:
                waves = self._sum_at_each_point(along_x, along_y, phase)
        return np.asarray(waves * np.sqrt(2 / _WAVES), np.float32)

    def lattice_distance(self, pitch_um: float) -> Frame:
        """To the nearest point of a warped hexagonal lattice, in pitches."""
        x = self.x_um / pitch_um + 0.16 * self.texture(700, 5)
        y = self.y_um / pitch_um + 0.16 * self.texture(700, 6)
        rise = np.sqrt(3)
        to_lattice = [
            np.hypot((x + s) % 1 - 0.5, (y + s * rise) % rise - rise / 2) for s in (0, 0.5)
        ]
        return np.asarray(np.minimum(*to_lattice), np.float32)

    def _sum_at_each_point(
        self, along_x: Coordinates, along_y: Coordinates, phase: Coordinates
    ) -> Frame:
        """In float32, whose cosine is far quicker; about the first point, to keep its precision."""
        x0_um, y0_um = self.x_um[0, 0], self.y_um[0, 0]
        first = (along_x * x0_um + along_y * y0_um + phase) % (2 * np.pi)
        waves = np.column_stack([along_x, along_y, first]).astype(np.float32)
        places = np.stack(
            np.broadcast_arrays(self.x_um - x0_um, self.y_um - y0_um, 1), dtype=np.float32
        )
        blocks = np.array_split(places.reshape(3, -1), places.size // 12_000 + 1, axis=1)
        sums = [np.cos(waves @ block).sum(axis=0) for block in blocks]
        return np.asarray(np.concatenate(sums).reshape(places.shape[1:]))


def smooth_step(value: NDArray[np.floating]) -> Frame:
    """0 below −1, 1 above 1, and a half at 0."""
    return np.asarray(0.5 + 0.5 * np.sin(np.pi / 2 * np.clip(value, -1, 1)), np.float32)


@lru_cache(maxsize=256)
def _plane_waves(
    seed: int, stream: int, scale_um: float
) -> tuple[Coordinates, Coordinates, Coordinates]:
    generator = np.random.default_rng([seed, stream])
    along_x, along_y = generator.normal(0, 4.5 / scale_um, (2, _WAVES))
    return along_x, along_y, generator.uniform(0, 2 * np.pi, _WAVES)
