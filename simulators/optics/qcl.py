"""A quantum cascade laser's light, on a 14-bit microbolometer."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from kayser.simulators.optics.light_path import LightPath, StagePosition
from kayser.simulators.optics.sensor import Sensor
from kayser.simulators.slides.slide import Frame

BOLOMETER_FULL_SCALE = (1 << 14) - 1

Light = tuple[float, int]  # wavenumber in cm⁻¹, and chip
Chips = Mapping[int, tuple[float, float]]  # lowest and highest wavenumber

_PEAK_COUNTS = 13_000
_MAX_CREEP_COUNTS = 1000
_WEDGE_UM = 900.0  # the scale on which the slide steers each beam differently


class Bolometer:
    def __init__(self, light_path: LightPath, sensor: Sensor, chips_cm1: Chips, seed: int) -> None:
        self._light_path, self._sensor, self._chips_cm1, self._seed = (
            light_path,
            sensor,
            chips_cm1,
            seed,
        )
        self._lit: tuple[tuple[int, StagePosition], Frame] | None = None

    def frame(self, position: StagePosition, light: Light | None) -> NDArray[np.uint16]:
        conditions = self._light_path.conditions()
        creep = np.float32(_MAX_CREEP_COUNTS * math.tanh(conditions.drift))
        if light is None:
            counts = self._sensor.dark + creep
        else:
            wavenumber = np.array([light[0]], np.float64)
            counts = self._light_path.transmittance(position, wavenumber)[0]
            counts *= np.float32(self._power(*light) * conditions.transmittance(wavenumber)[0])
            counts *= self._beam(light[1], position)
            counts += self._sensor.dark
            counts += creep
        noise_counts = self._light_path.artefacts.bolometer_noise_counts
        return self._sensor.digitise(counts, noise_counts, BOLOMETER_FULL_SCALE)

    def _power(self, wavenumber_cm1: float, chip: int) -> float:
        low, high = self._chips_cm1[chip]
        off_centre = (2 * wavenumber_cm1 - low - high) / (high - low)
        return _PEAK_COUNTS * math.exp(-self._light_path.artefacts.chip_contrast * off_centre**2)

    def _beam(self, chip: int, position: StagePosition) -> Frame:
        """Each pixel's response to a chip. A background cancels all but the steering."""
        if self._lit is None or self._lit[0] != (chip, position):
            artefacts, sensor = self._light_path.artefacts, self._sensor
            generator = np.random.default_rng([self._seed, 2, chip])
            aim_x, aim_y = generator.uniform(-0.5, 0.5, 2).tolist()
            phases = generator.normal(size=(3, 2)) @ position[:2] / _WEDGE_UM
            level, tilt_x, tilt_y = np.sin(phases + generator.uniform(0, 2 * np.pi, 3)).tolist()
            off_aim = (sensor.across - aim_x) ** 2 + (sensor.down - aim_y) ** 2
            steered = level + tilt_x * sensor.across + tilt_y * sensor.down
            loss = 0.04 * artefacts.chip_contrast * off_aim + artefacts.chip_step * steered
            self._lit = (chip, position), sensor.gain * np.exp(-math.log(10) * loss)
        return self._lit[1]
