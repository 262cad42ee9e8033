"""A globar and an interferometer, on an array of MCT pixels or on a single one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from kayser.axis import Axis, within
from kayser.errors import ConfigError
from kayser.simulators.optics.light_path import Conditions, LightPath, StagePosition
from kayser.simulators.optics.sensor import Sensor
from kayser.simulators.slides.slide import Frame
from kayser.simulators.slides.texture import smooth_step

FPA_FULL_SCALE = (1 << 16) - 1

Window = Callable[[Axis], Axis]  # of the distance from zero path, as a share of the longest

_MEAN_COUNTS = 30_000  # on bare substrate; the centre burst is as deep
_CUT_ON_CM1, _CUT_OFF_CM1, _EDGE_CM1 = 720.0, 4000.0, 60.0
_GRID_CM1 = 2.0  # fine enough for the narrowest band
_POINT_RANGE_CM1 = (600.0, 4000.0)  # from below the cut-on, where non-linearity shows
_POINT_FOLD_CM1 = 8200.0  # twice the light's range, so that its harmonics do not fold back
_BLOCK_PIXELS = 256


def happ_genzel(distance: Axis) -> Axis:
    return np.asarray(0.54 + 0.46 * np.cos(np.pi * distance))


@dataclass(frozen=True)
class LineShape:
    longest_path_cm: float
    window: Window = happ_genzel

    @classmethod
    def at(cls, resolution_cm1: float, window: Window = happ_genzel) -> "LineShape":
        """The point detector's."""
        return cls(0.9 / resolution_cm1, window)


def passband(wavenumber: Axis, cut_off_cm1: float = _CUT_OFF_CM1) -> Axis:
    """The detector's cut-on, and a low-pass filter that is shut at `cut_off_cm1`."""
    inside = np.minimum(wavenumber - _CUT_ON_CM1, cut_off_cm1 - _EDGE_CM1 - wavenumber)
    return smooth_step(inside / _EDGE_CM1).astype(np.float64)


@lru_cache(maxsize=8)
def _source(grid_cm1: float, cut_off_cm1: float, contrast: float) -> tuple[Axis, Axis]:
    """Wavenumbers from 0 to the cut-off, and the share of the light that falls to each."""
    wavenumber = np.arange(0, cut_off_cm1, grid_cm1, dtype=np.float64)
    globar = wavenumber**2 * np.exp(-wavenumber / 750)
    light = passband(wavenumber, cut_off_cm1) * globar**contrast
    return wavenumber, light / light.sum()


def _compressed(flux: NDArray[np.floating], non_linearity: float) -> NDArray[np.floating]:
    """An MCT's answer to a flux, both in counts."""
    return flux - non_linearity / FPA_FULL_SCALE * flux**2 if non_linearity else flux


class MctArray:
    def __init__(self, light_path: LightPath, sensor: Sensor, low_pass_cm1: float | None) -> None:
        self._light_path, self._sensor = light_path, sensor
        self._cut_off_cm1 = min(low_pass_cm1 or math.inf, _CUT_OFF_CM1)
        self._kept: tuple[object, Frame] | None = None

    def sweep(
        self, position: StagePosition, step_cm: float, points: int, zero_path: int
    ) -> NDArray[np.uint16]:
        if not (0 <= zero_path < points and 0 < step_cm < 0.5 / (_CUT_ON_CM1 + 2 * _EDGE_CM1)):
            raise ConfigError("Zero path must lie in the sweep, and the step must let light in.")
        conditions = self._light_path.conditions()
        asked = position, conditions, step_cm, points, zero_path
        if self._kept is None or self._kept[0] != asked:
            self._kept = asked, self._noiseless(*asked)
        noise_counts = self._light_path.artefacts.fpa_noise_counts * (2 - conditions.mct_response)
        return self._sensor.digitise(self._kept[1], noise_counts, FPA_FULL_SCALE, dither=True)

    def _noiseless(
        self, position: StagePosition, now: Conditions, step_cm: float, points: int, zero_path: int
    ) -> Frame:
        artefacts, sensor = self._light_path.artefacts, self._sensor
        # The transform is periodic, so it must be far longer than the sweep.
        shortest = max(4 * max(zero_path, points - zero_path), 1 / (_GRID_CM1 * step_cm))
        length = fft.next_fast_len(math.ceil(shortest), real=True)
        cut_off_cm1 = min(self._cut_off_cm1, 0.5 / step_cm)  # a filter stops what would fold back
        wavenumber, source = _source(1 / (length * step_cm), cut_off_cm1, artefacts.source_contrast)
        light = self._light_path.transmittance(position, wavenumber)
        light *= (_MEAN_COUNTS * source * now.transmittance(wavenumber))[:, None, None].astype("f4")
        # Dispersion, and a zero path that lies later for lower rows.
        scaled = wavenumber[:, None, None] / 2000
        phase = 0.4 + 0.5 * scaled**2 - (1 + 0.6 * sensor.down) * scaled
        turn = (length / 2 * np.exp(1j * artefacts.phase_error_rad * phase)).astype(np.complex64)
        samples = np.arange(points) - zero_path
        counts = np.empty((points, *sensor.gain.shape), np.float32)
        block = max(1, _BLOCK_PIXELS // counts.shape[2])
        for rows in (slice(top, top + block) for top in range(0, counts.shape[1], block)):
            fringes = fft.irfft(light[:, rows] * turn[:, rows], length, axis=0)[samples]
            flux = (light[:, rows].sum(axis=0) - fringes) * sensor.gain[rows]
            signal = now.mct_response * _compressed(flux, artefacts.non_linearity)
            counts[:, rows] = sensor.dark[rows] + signal
        return counts


class PointMct:
    """With its spectrometer, which corrects its own phase and makes its own transform."""

    def __init__(self, light_path: LightPath, seed: int) -> None:
        self._light_path, self._generator = light_path, np.random.default_rng([seed, 3])

    def single_beam(
        self, position: StagePosition, resolution_cm1: float, coadds: int, window: Window
    ) -> tuple[Axis, Frame]:
        if not (0.5 <= resolution_cm1 <= 128 and coadds >= 1):
            raise ConfigError("Give a resolution of 0.5 to 128 cm⁻¹, and at least one scan.")
        artefacts, now = self._light_path.artefacts, self._light_path.conditions()
        stride = max(2, math.ceil(resolution_cm1 / 2 / _GRID_CM1))
        grid_cm1 = resolution_cm1 / 2 / stride
        length = 2 * fft.next_fast_len(math.ceil(_POINT_FOLD_CM1 / grid_cm1), real=True)
        wavenumber, source = _source(grid_cm1, _CUT_OFF_CM1, artefacts.source_contrast)
        light = self._light_path.transmittance(position, wavenumber).mean(axis=(1, 2))
        light = _MEAN_COUNTS * source * now.transmittance(wavenumber) * light

        longest = LineShape.at(resolution_cm1).longest_path_cm * length * grid_cm1  # in samples
        samples = np.arange(-int(longest), int(longest) + 1)
        flux = light.sum() + fft.irfft(light, length)[samples] * (length / 2)
        signal = now.mct_response * _compressed(flux, artefacts.non_linearity)
        signal -= now.mct_response * _compressed(light.sum(), artefacts.non_linearity)
        noise = artefacts.point_noise * _MEAN_COUNTS * (2 - now.mct_response) / math.sqrt(coadds)
        signal += self._generator.normal(0, noise, signal.size)

        record = np.zeros(length)
        record[samples] = signal * window(abs(samples) / longest)
        spectrum = fft.rfft(record).real[::stride] * (2000 / (length * grid_cm1 * _MEAN_COUNTS))
        axis = np.arange(spectrum.size, dtype=np.float64) * (resolution_cm1 / 2)
        kept = within(axis, _POINT_RANGE_CM1)
        return axis[kept], spectrum[kept].astype(np.float32)
