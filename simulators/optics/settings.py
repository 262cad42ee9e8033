"""A simulated detector's geometry, and what is wrong with its optics."""

import math
from dataclasses import dataclass

from kayser.errors import ConfigError


@dataclass(frozen=True)
class Geometry:
    """Columns run at `rotation_deg` from the stage's x axis towards its y axis.

    Rows run a quarter turn further on, or a quarter turn back if `mirrored`. A pixel sees the slide
    at its centre. A point detector has one pixel, and sees a square of `aperture_um`.
    """

    rows: int = 1
    columns: int = 1
    pixel_size_um: float = 1.0
    rotation_deg: float = 0.0
    aperture_um: float | None = None
    mirrored: bool = False

    def __post_init__(self) -> None:
        if min(self.rows, self.columns) < 1 or self.pixel_size_um <= 0:
            raise ConfigError("A detector needs at least one row and column, and a pixel size.")
        if self.aperture_um is not None and (self.aperture_um <= 0 or self.rows * self.columns > 1):
            raise ConfigError("An aperture must be positive, and is for a detector of one pixel.")


@dataclass(frozen=True)
class Artefacts:
    """The defaults are plausible, not measured. `IDEAL` has every one of them off."""

    # Light. A contrast of 0 is flat.
    source_contrast: float = 1.0  # a globar, as an MCT detector sees it
    chip_contrast: float = 1.0  # a laser chip fades towards its limits, and has its own beam
    chip_step: float = 0.01  # absorbance; differs by chip, over the field and with stage position
    phase_error_rad: float = 0.5
    drift_per_hour: float = 0.02  # the light fades and tilts, and a bolometer's offset creeps

    # Air and slide.
    vapour: float = 0.1  # absorbance of the strongest lines when the purge starts
    purge_s: float = 240.0  # its time constant; a hundredth of the vapour stays
    mie: float = 0.1  # absorbance scattered by dewaxed tissue
    defocus_blur: float = 0.3  # the blur's standard deviation in µm, per µm out of focus
    focus_um: float = 0.0  # the stage height that is in focus at the origin
    focus_tilt_um_per_mm: tuple[float, float] = (0.5, -0.3)  # along x and y

    # Detectors. Noise is the standard deviation in one frame, or one sample of one sweep.
    bolometer_noise_counts: float = 20.0
    fpa_noise_counts: float = 12.0
    point_noise: float = 5e-5  # as a share of the centre burst
    unevenness: float = 1.0  # vignetting, and each pixel's own gain and offset
    dead_fraction: float = 5e-4  # half of them read nothing, and half read full scale
    non_linearity: float = 0.02  # MCT: α in y = x − αx², with x a share of full scale
    dewar_hold_s: float = 8 * 3600.0  # after that, an MCT loses half its response in ten minutes


IDEAL = Artefacts(
    source_contrast=0, chip_contrast=0, chip_step=0, phase_error_rad=0, drift_per_hour=0,
    vapour=0, mie=0, defocus_blur=0, bolometer_noise_counts=0, fpa_noise_counts=0, point_noise=0,
    unevenness=0, dead_fraction=0, non_linearity=0, dewar_hold_s=math.inf,
)  # fmt: skip
