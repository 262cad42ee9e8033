"""A slide under each kind of detector, and the absorbance that a perfect one would find."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.optics.ftir import (
    LineShape,
    MctArray,
    PointMct,
    Window,
    happ_genzel,
    passband,
)
from kayser.simulators.optics.light_path import LightPath, StagePosition
from kayser.simulators.optics.qcl import Bolometer, Chips, Light
from kayser.simulators.optics.sensor import Sensor
from kayser.simulators.optics.settings import Artefacts, Geometry
from kayser.simulators.slides.slide import Frame, Slide

_TYPICAL = Artefacts()


class Bench:
    """A slide under a detector. Use it from one thread at a time.

    `stage_position` gives the centre of the field and the stage's height, and `clock` simulated
    seconds; the purge starts, and the dewar is full, when the bench is made. `low_pass_cm1` puts a
    filter before an MCT array, whose gain is raised to fill its digitiser again.
    """

    def __init__(
        self,
        slide: Slide,
        stage_position: Callable[[], StagePosition],
        geometry: Geometry,
        artefacts: Artefacts = _TYPICAL,
        clock: Callable[[], float] = lambda: 0.0,
        seed: int = 0,
        *,
        chips_cm1: Chips = CHIPS_CM1,
        low_pass_cm1: float | None = None,
    ) -> None:
        self.geometry, self._stage_position = geometry, stage_position
        self._light_path = LightPath(slide, geometry, artefacts, clock)
        self._sensor = Sensor(geometry, artefacts, seed)
        self._bolometer = Bolometer(self._light_path, self._sensor, chips_cm1, seed)
        self._array = MctArray(self._light_path, self._sensor, low_pass_cm1)
        self._point = PointMct(self._light_path, seed)

    @property
    def dead_pixels(self) -> NDArray[np.bool_]:
        return np.asarray(self._sensor.gain == 0)

    def bolometer_frame(self, light: Light | None) -> NDArray[np.uint16]:
        """Rows × columns under a wavenumber from a chip, or in the dark."""
        return self._bolometer.frame(self._stage_position(), light)

    def interferogram_sweep(
        self, step_cm: float, points: int, zero_path: int
    ) -> NDArray[np.uint16]:
        """Points × rows × columns. The centre burst is a dip, at the index `zero_path`."""
        return self._array.sweep(self._stage_position(), step_cm, points, zero_path)

    def single_beam(
        self, resolution_cm1: float, coadds: int, window: Window = happ_genzel
    ) -> tuple[Axis, Frame]:
        """Wavenumbers from 600 to 4000 in steps of half the resolution, and the light at each."""
        return self._point.single_beam(self._stage_position(), resolution_cm1, coadds, window)

    def restart_purge(self) -> None:
        """As if the enclosure had been opened and shut."""
        self._light_path.purge_started_s = self._light_path.clock()

    def empty_dewar(self) -> None:
        self._light_path.dewar_filled_s = (
            self._light_path.clock() - self._light_path.artefacts.dewar_hold_s
        )

    def refill_dewar(self) -> None:
        self._light_path.dewar_filled_s = self._light_path.clock()

    def expected_absorbance(
        self,
        wavenumber: Axis,
        line_shape: LineShape | None = None,
        position_um: tuple[float, float] | None = None,
    ) -> Frame:
        """The slide without any artefact: rows × columns × bands, by default where the stage is.

        A laser has no `line_shape`. Otherwise the transmittance is convolved with it directly: no
        interferogram is made, so this checks both the bench and whoever transforms its sweeps.
        """
        position = (*position_um, 0.0) if position_um else self._stage_position()
        wavenumber = np.asarray(wavenumber, np.float64)
        if line_shape is None:
            light = self._light_path.true_transmittance(position, wavenumber)
        else:
            fine, weights = _convolution(tuple(wavenumber), line_shape)
            light = np.tensordot(
                weights, self._light_path.true_transmittance(position, fine), axes=1
            )
        with np.errstate(invalid="ignore"):  # a boxcar can ring below zero in a strong band
            return np.moveaxis(-np.log10(light), 0, 2)


@lru_cache(maxsize=1)
def _convolution(centres: tuple[float, ...], line_shape: LineShape) -> tuple[Axis, Frame]:
    """A fine axis, and each centre's weights on it."""
    fine = np.arange(600.0, 4000.0, min(2.0, 0.2 / line_shape.longest_path_cm))
    weights = _line_shape(np.array(centres), fine, line_shape) * passband(fine)
    return fine, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _line_shape(centres: Axis, fine: Axis, line_shape: LineShape) -> Axis:
    """Centres × fine: the integral of window × cos(2π × offset × path) over the path."""
    highest_cm1 = max(centres.max(), fine[-1])
    panels = int(highest_cm1 * line_shape.longest_path_cm / 4) + 1  # of four cycles each
    nodes, weights = np.polynomial.legendre.leggauss(16)
    distance = ((np.arange(panels)[:, None] + (nodes + 1) / 2) / panels).ravel()
    weights = np.tile(weights, panels) * line_shape.window(distance)
    a, b = (2 * np.pi * line_shape.longest_path_cm * np.outer(v, distance) for v in (centres, fine))
    return np.asarray((np.cos(a) * weights) @ np.cos(b).T + (np.sin(a) * weights) @ np.sin(b).T)
