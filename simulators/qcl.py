"""A simulated quantum-cascade-laser microscope with a 14-bit microbolometer."""

import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.drivers.microscope import Optics, Position
from kayser.simulators.slides import Slide

FIELD_S = 45.0
QCL_OPTICS = Optics(480, 480, 4.25, np.arange(1800.0, 949.0, -2.0), full_scale=(1 << 14) - 1)

_CHIP_CENTRES_CM1 = (1040, 1270, 1500, 1710)
_DARK_FRAMES = 16
_NOISE_POOL = 1 << 20


class SimulatedQcl:
    """Counts = dark + laser power × pixel gain × transmittance + noise.

    `field_s` is how long a sweep takes; 0 means as fast as it can be computed. Noise is seeded by
    the stage position, so a field gives the same counts whenever it is measured.
    """

    def __init__(
        self,
        slide: Slide,
        optics: Optics = QCL_OPTICS,
        *,
        field_s: float = FIELD_S,
        noise_counts: float = 20.0,
        dead_fraction: float = 1e-4,
        seed: int = 0,
    ) -> None:
        self.optics = optics
        self._slide, self._field_s, self._seed = slide, field_s, seed
        self._position_um: Position = (0.0, 0.0)
        generator = np.random.default_rng(seed)
        shape = (optics.rows, optics.columns)
        y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
        gain = np.exp(-0.25 * (x**2 + y**2)) * generator.uniform(0.9, 1.0, shape)
        self._gain = (gain * (generator.random(shape) >= dead_fraction)).astype(np.float32)
        self._dark = generator.normal(1500, 60, shape).astype(np.float32)
        # Drawing afresh for every frame would take longer than all the rest.
        self._noise = noise_counts * generator.standard_normal(_NOISE_POOL + gain.size, np.float32)

    def move_to(self, position_um: Position) -> None:
        self._position_um = position_um

    def dark_frame(self) -> NDArray[np.float32]:
        frames = [
            self._expose(np.zeros_like(self._dark), n) for n in self._noise_frames(_DARK_FRAMES)
        ]
        return np.asarray(np.mean(frames, axis=0, dtype=np.float32))

    def sweep(self) -> Iterator[NDArray[np.uint16]]:
        optics, started_s = self.optics, time.monotonic()
        x_um, y_um = (
            centre_um + (np.arange(count) + 0.5 - count / 2) * optics.pixel_size_um
            for centre_um, count in zip(
                self._position_um, (optics.columns, optics.rows), strict=True
            )
        )
        bands = optics.wavenumber.size
        absorbances = self._slide.absorbance(x_um, y_um, optics.wavenumber)
        exposures = zip(
            absorbances, _laser_counts(optics.wavenumber), self._noise_frames(bands), strict=True
        )
        for done, (absorbance, power, noise) in enumerate(exposures, 1):
            light = np.exp(np.log(power) - np.float32(np.log(10)) * absorbance)
            light *= self._gain
            frame = self._expose(light, noise)
            time.sleep(max(0, started_s + self._field_s * done / bands - time.monotonic()))
            yield frame

    def _expose(self, light: NDArray[np.float32], noise: NDArray[np.float32]) -> NDArray[np.uint16]:
        light += self._dark
        light += noise
        return np.clip(np.rint(light, out=light), 0, self.optics.full_scale, out=light).astype(
            np.uint16
        )

    def _noise_frames(self, count: int) -> Iterator[NDArray[np.float32]]:
        place = np.array(self._position_um).view(np.uint64).tolist()
        for start in np.random.default_rng([self._seed, count, *place]).integers(
            _NOISE_POOL, size=count
        ):
            yield self._noise[start : start + self._dark.size].reshape(self._dark.shape)


def _laser_counts(wavenumber: Axis) -> NDArray[np.float32]:
    """Each chip is brightest at its centre, and the brighter chip is used."""
    chips = [np.exp(-(((wavenumber - centre) / 150) ** 2)) for centre in _CHIP_CENTRES_CM1]
    return np.asarray(13_000 * np.max(chips, axis=0), np.float32)
