"""Measuring how the camera lies on the stage, from overlapping images of any structured sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.cubes import absorbance
from kayser.analysis.gauges.focus import levelled
from kayser.analysis.registration import displacement
from kayser.daemon.scan.engine import require_permission
from kayser.daemon.scan.measuring import field_frames
from kayser.drivers.devices import Position
from kayser.drivers.instrument import Instrument
from kayser.drivers.microscopes import Microscope
from kayser.drivers.planning.geometry import Mounting
from kayser.errors import ConfigError, DeviceError
from kayser.image import Image

_MOVE_FRACTION = 0.25  # of the field, by the configured scale, which may be out by a factor of two
_LEAST_SIDE = 16
_LEAST_CORRELATION = 0.7
_LEAST_MOVE = 0.05  # of the field
_LEAST_CONTRAST = 0.03  # absorbance
_MOST_SKEW = 0.03


@dataclass(frozen=True)
class Calibration:
    mounting: Mounting
    correlation: float  # the worse of the two overlaps
    skew: float  # the part of the measured matrix that no scale, turn and mirror explains


def calibrate(
    instrument: Instrument, at_um: Position, background_um: Position, *, arm: bool = False
) -> Calibration:
    """Image a spot, then again after a move in x and after one in y."""
    stage, microscope, laser = instrument.stage, instrument.microscope, instrument.laser
    if min(microscope.shape) < _LEAST_SIDE:
        raise ConfigError(
            "Only a camera's images can be calibrated. A raster's step is the stage's own."
        )
    require_permission(instrument, arm)
    move_um = _MOVE_FRACTION * min(microscope.shape) * instrument.settings.pixel_size_um
    targets_um = [(at_um[0] + dx, at_um[1] + dy) for dx, dy in ((0, 0), (move_um, 0), (0, move_um))]
    for target_um in (background_um, *targets_um):
        stage.require_reachable(target_um)
    positions_um, pictures = [], []
    try:
        if laser:
            laser.arm()
        stage.move_to(background_um)
        background = field_frames(microscope, background=True)
        for target_um in targets_um:
            positions_um.append(stage.move_to(target_um))
            pictures.append(
                _picture(microscope, field_frames(microscope, background=False), background)
            )
    finally:
        if laser:
            laser.disarm()

    shifts, correlations = zip(
        *(displacement(pictures[0], later) for later in pictures[1:]), strict=True
    )
    # Features move against the field.
    pixel_moves, stage_moves = -np.array(shifts).T, (np.array(positions_um[1:]) - positions_um[0]).T
    # What the background has left in every picture matches best where nothing has moved.
    stood_still = np.hypot(*pixel_moves).min() < _LEAST_MOVE * min(microscope.shape)
    if (
        min(correlations) < _LEAST_CORRELATION
        or stood_still
        or _contrast(pictures[0]) < _LEAST_CONTRAST
        or abs(np.linalg.det(pixel_moves)) < 1
    ):
        raise DeviceError(
            f"The images do not match up (correlation {min(correlations):.2f}). Choose a spot with "
            "more structure, focus, and check that pixel_size_um is roughly right."
        )
    matrix = stage_moves @ np.linalg.inv(pixel_moves)
    mounting = Mounting.nearest_to(matrix)
    skew = float(np.linalg.norm(matrix - mounting.matrix) / np.linalg.norm(matrix))
    if skew > _MOST_SKEW:
        raise DeviceError(
            f"The moves in x and y disagree by {100 * skew:.0f} %. The sample may repeat itself, "
            "or the stage have backlash. Try another spot."
        )
    return Calibration(mounting, min(correlations), skew)


def _contrast(picture: NDArray[np.float64]) -> float:
    known = picture[np.isfinite(picture)]
    return float(np.ptp(np.percentile(known, [5, 95]))) if known.size else 0.0


def _picture(
    microscope: Microscope, frames: NDArray[np.float32], background: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Absorbance in the bands of most contrast. The ratio removes the camera's fixed pattern."""
    sampling = microscope.sampling
    if sampling.transform:
        image = Image.from_interferograms(frames, sampling.transform, background=background)
    else:
        image = Image.from_counts(frames, sampling.wavenumber, background=background)
    cube = absorbance(image)
    # Noise does not carry from pixel to pixel, so this measures structure alone.
    thin = np.ma.masked_invalid(cube[:: max(1, len(cube) // 32)])
    thin = thin - thin.mean(axis=(0, 1))
    structure = (thin[:, 1:] * thin[:, :-1]).mean(axis=(0, 1)).filled(0)
    best = np.argsort(structure)[-max(1, structure.size // 20) :]
    return levelled(cube[..., best].mean(axis=2))
