"""What a stand-in camera sees: a bolometer that lags the light, or an array that is triggered."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.uint16]
Scene = Callable[[], Counts]
Picture = Callable[[], Counts]  # fixed when it is exposed, but worked out only if it is read

LOOK_EVERY = 8  # frames
TURNAROUND = 0.1  # of a sweep's time, and at least three frames


class Readout:
    """Adds noise, rounds and saturates."""

    def __init__(self, full_scale: int, noise_counts: float, seed: int) -> None:
        self.full_scale = full_scale
        self._noise_counts = noise_counts
        self._random = np.random.default_rng(seed)
        self._bank = np.empty(0, np.float32)
        self._start = 0

    def noise(self, size: int) -> NDArray[np.float32] | None:
        """A stretch of one long draw, which costs far less than a draw for each frame."""
        if not self._noise_counts:
            return None
        if self._bank.size < 2 * size + (1 << 16):
            self._bank = self._random.standard_normal(2 * size + (1 << 20), np.float32)
            self._bank *= self._noise_counts
        starts = self._bank.size - size
        self._start = (self._start + int(self._random.integers(1, starts))) % starts
        return self._bank[self._start : self._start + size]

    def counts(self, level: NDArray[np.number], noise: NDArray[np.float32] | None) -> Counts:
        if noise is not None:
            level = level + noise.reshape(level.shape)
        if level.dtype != np.uint16 or level.max() > self.full_scale:
            level = np.rint(level, dtype=np.float32)
            level.clip(0, self.full_scale, out=level)
        return level.astype(np.uint16, copy=False)


class LaggingBolometer:
    """Each pixel approaches the light exponentially.

    To save time it looks at the scene only after ``look_again`` and every few frames. A change
    can therefore show late, and never early.
    """

    def __init__(self, scene: Scene, readout: Readout, period_s: float, lag_s: float) -> None:
        self._scene = scene
        self._readout = readout
        self._period_s = period_s
        self._decay = math.exp(-period_s / lag_s) if lag_s else 0.0
        self._light = np.array(scene())
        self._excess = np.zeros(self._light.shape, np.float32)  # over the light, at the last look
        self._largest_excess = 0.0
        self._remaining = 0.0
        self._until_look = LOOK_EVERY
        self.shape = self._light.shape

    def look_again(self) -> None:
        self._until_look = 0

    def see_shutter(self) -> None:
        self._see(np.full(self.shape, self._readout.full_scale // 2, np.uint16))
        self._remaining = 0.0
        self.look_again()

    def expose(self) -> tuple[float, Picture]:
        """The time since the frame before, and the next frame."""
        if self._until_look <= 0:
            self._see(np.array(self._scene()))
            self._remaining = math.sqrt(self._decay)  # the light changed halfway through the frame
            self._until_look = LOOK_EVERY
        else:
            self._remaining *= self._decay
        self._until_look -= 1
        level, noise = self._level(), self._readout.noise(self._light.size)
        return self._period_s, lambda: self._readout.counts(level(), noise)

    def _level(self) -> Callable[[], NDArray[np.number]]:
        light, excess, remaining = self._light, self._excess, self._remaining
        if remaining * self._largest_excess < 0.25:
            return lambda: light
        return lambda: light + excess * np.float32(remaining)

    def _see(self, light: Counts) -> None:
        self._excess = np.subtract(self._level()(), light, dtype=np.float32)
        self._largest_excess = float(max(self._excess.max(), -self._excess.min()))
        self._light = light


class TriggeredArray:
    """One frame for each trigger of a mirror that never stops, and pauses as it turns round."""

    def __init__(self, scene: Scene, readout: Readout, period_s: float) -> None:
        self._scene = scene
        self._readout = readout
        self._period_s = period_s
        self.expose: Callable[[], tuple[float, Picture]] = self._frames().__next__

    def look_again(self) -> None:
        """A sweep shows the scene as it was when the sweep began."""

    def see_shutter(self) -> None:
        """A photon detector has no memory."""

    def _frames(self) -> Iterator[tuple[float, Picture]]:
        while True:
            sweep = np.array(self._scene())
            sweep = self._readout.counts(sweep, self._readout.noise(sweep.size))
            gap_s = self._period_s * (1 + max(3, TURNAROUND * len(sweep)))
            for index in range(len(sweep)):
                yield gap_s, partial(sweep.__getitem__, index)
                gap_s = self._period_s
