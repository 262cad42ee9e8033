"""An array of pixels: their gains, offsets and faults, and the digitiser behind them."""

import itertools
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.optics.settings import Artefacts, Geometry
from kayser.simulators.slides.slide import Frame

_DARK_COUNTS = 1500
_NOISE_POOL = 1 << 20
_BLOCK = 1 << 16  # values digitised at a time, to stay in the processor's cache
# Where in a count the digitiser rounds, in successive exposures. Real noise lets co-adding beat
# the rounding; this does the same for a sensor with none. Any 16 in a row gain four bits.
_DITHER = (np.array([8, 0, 12, 4, 10, 2, 14, 6, 9, 1, 13, 5, 11, 3, 15, 7]) + 0.5) / 16


class Sensor:
    def __init__(self, geometry: Geometry, artefacts: Artefacts, seed: int) -> None:
        self._generator = generator = np.random.default_rng([seed, 1])
        shape, uneven = (geometry.rows, geometry.columns), artefacts.unevenness
        # From −1 to 1 over the field.
        self.down, self.across = (
            ((2 * index + 1) / n - 1).astype(np.float32)
            for index, n in zip(np.indices(shape, sparse=True), shape, strict=True)
        )
        loss = 0.25 * (self.across**2 + self.down**2) + generator.uniform(0, 0.1, shape)
        self.gain = np.exp(-uneven * loss).astype(np.float32)
        self.dark = generator.normal(_DARK_COUNTS, 60 * uneven, shape).astype(np.float32)
        count = round(artefacts.dead_fraction * self.gain.size)
        faulty = generator.choice(self.gain.size, count, replace=False)
        self.gain.flat[faulty] = 0
        self.dark.flat[faulty[1::2]] = 1e6
        self._dither = itertools.cycle(_DITHER.tolist())

    def digitise(
        self, counts: Frame, noise_counts: float, full_scale: int, dither: bool = False
    ) -> NDArray[np.uint16]:
        rounding = np.float32(next(self._dither) if dither else 0.5)
        flat, digits = counts.reshape(-1), np.empty(counts.size, np.uint16)
        for start in range(0, flat.size, _BLOCK):
            block = flat[start : start + _BLOCK] + rounding
            if noise_counts:
                drawn = self._noise[self._generator.integers(_NOISE_POOL) :][: block.size]
                block += np.float32(noise_counts) * drawn
            digits[start : start + _BLOCK] = block.clip(0, full_scale, out=block)
        return digits.reshape(counts.shape)

    @cached_property
    def _noise(self) -> Frame:
        """Drawing afresh for every frame would take longer than all the rest."""
        return self._generator.standard_normal(_NOISE_POOL + _BLOCK, np.float32)
