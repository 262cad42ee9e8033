"""What lies between source and detector: the slide where the stage stands, and the air."""

import cmath
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from kayser.axis import Axis
from kayser.simulators.optics.settings import Artefacts, Geometry
from kayser.simulators.optics.vapour import air_absorbance
from kayser.simulators.slides.slide import Coordinates, Frame, Slide, View, sharp

StagePosition = tuple[float, float, float]  # x, y and z in µm

_APERTURE_SAMPLES = 4  # along each side
_BLUR_SAMPLES = (0.25, 12.0)  # less would not show, and more would be slow
_TICK_S = 10.0  # slow changes come in steps, so that a sweep can be kept
_LASTING_VAPOUR = 0.01
_WARMING_S = 600.0
_LN10 = math.log(10)


class Conditions(NamedTuple):
    vapour: float
    drift: float
    mct_response: float  # 1 while the dewar is cold

    def transmittance(self, wavenumber: Axis) -> Axis:
        """Of the air, with the source's drift."""
        fading = np.exp(-self.drift * (0.5 + wavenumber / 3000))
        return np.asarray(fading * 10 ** (-self.vapour * _air(wavenumber.tobytes())))


class LightPath:
    def __init__(
        self, slide: Slide, geometry: Geometry, artefacts: Artefacts, clock: Callable[[], float]
    ) -> None:
        self.slide, self.geometry, self.artefacts, self.clock = slide, geometry, artefacts, clock
        self.started_s = self.purge_started_s = self.dewar_filled_s = clock()
        self._seen: tuple[StagePosition, View] | None = None

    def conditions(self) -> Conditions:
        artefacts, now_s = self.artefacts, self.clock()
        running_s, purged_s, cooled_s = (
            max(0, now_s - since_s) // _TICK_S * _TICK_S
            for since_s in (self.started_s, self.purge_started_s, self.dewar_filled_s)
        )
        flushed = (1 - _LASTING_VAPOUR) * -math.expm1(-purged_s / artefacts.purge_s)
        warm = max(0, cooled_s - artefacts.dewar_hold_s) / _WARMING_S
        drift = artefacts.drift_per_hour * running_s / 3600
        return Conditions(artefacts.vapour * (1 - flushed), drift, 1 / (1 + warm**2))

    def transmittance(self, position: StagePosition, wavenumber: Axis) -> Frame:
        """Of the slide, with scatter and defocus: a new array of bands × rows × columns."""
        if self._seen is None or self._seen[0] != position:
            self._seen = position, self._view(position)
        return self._detected(self._seen[1](wavenumber))

    def true_transmittance(self, position: StagePosition, wavenumber: Axis) -> Frame:
        return self._detected(self.slide.view(*self._samples(position, margin=0))(wavenumber))

    def _detected(self, absorbance: Frame) -> Frame:
        absorbance *= np.float32(-_LN10)
        light = np.exp(absorbance, out=absorbance)
        if self.geometry.aperture_um is None:
            return light
        return np.asarray(np.einsum("bij->b", light)[:, None, None] / _APERTURE_SAMPLES**2)

    def _view(self, position: StagePosition) -> View:
        (x_um, y_um, z_um), artefacts = position, self.artefacts
        tilt_x, tilt_y = artefacts.focus_tilt_um_per_mm
        off_focus_um = z_um - artefacts.focus_um - (tilt_x * x_um + tilt_y * y_um) / 1000
        sigma = min(artefacts.defocus_blur * abs(off_focus_um) / self._pitch_um, _BLUR_SAMPLES[1])
        margin = 0 if sigma < _BLUR_SAMPLES[0] else math.ceil(3 * sigma)
        blur = partial(_blurred, sigma=sigma, margin=margin) if margin else sharp
        return self.slide.view(*self._samples(position, margin), blur, artefacts.mie)

    def _samples(self, position: StagePosition, margin: int) -> tuple[Coordinates, Coordinates]:
        """Where the slide is looked at, with `margin` more samples on every side."""
        geometry = self.geometry
        shape = (
            (_APERTURE_SAMPLES,) * 2 if geometry.aperture_um else (geometry.rows, geometry.columns)
        )
        down, across = (
            (np.arange(-margin, n + margin) + 0.5 - n / 2) * self._pitch_um for n in shape
        )
        down = -down if geometry.mirrored else down
        if not geometry.rotation_deg:
            return position[0] + across, position[1] + down
        turned = (across + 1j * down[:, None]) * cmath.rect(1, math.radians(geometry.rotation_deg))
        return position[0] + turned.real, position[1] + turned.imag

    @property
    def _pitch_um(self) -> float:
        aperture_um = self.geometry.aperture_um
        return aperture_um / _APERTURE_SAMPLES if aperture_um else self.geometry.pixel_size_um


def _blurred(frames: Frame, sigma: float, margin: int) -> Frame:
    """Absorbance is blurred, not light, so that it is done once for all wavenumbers."""
    blurred = gaussian_filter(frames, sigma, radius=margin, axes=(1, 2))
    return np.ascontiguousarray(blurred[:, margin:-margin, margin:-margin])


@lru_cache(maxsize=1024)
def _air(axis_bytes: bytes) -> Axis:
    return air_absorbance(np.frombuffer(axis_bytes))
