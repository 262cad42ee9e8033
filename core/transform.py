"""How interferograms were sampled, and how they become spectra. The numerics are in `analysis`."""

from typing import Literal

import msgspec
import numpy as np

from kayser.axis import Axis, within

Apodization = Literal[
    "boxcar",
    "triangular",
    "happ-genzel",
    "blackman-harris-3",
    "blackman-harris-4",
    "norton-beer-weak",
    "norton-beer-medium",
    "norton-beer-strong",
]


class Transform(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    step_cm: float  # of optical path, from point to point
    points: int  # in one sweep
    fft_length: int  # beyond the points, it is zero filling
    range_cm1: tuple[float, float]  # the bands that are kept
    zero_path: int | None = None  # the centre burst's index; None finds it in the data
    forward_backward: bool = False  # a record holds a forward sweep and then a backward one
    apodization: Apodization = "blackman-harris-3"
    phase: Literal["mertz", "power"] = "mertz"
    nonlinearity: float = 0.0  # α of a detector that reports y = x − αx²

    @property
    def wavenumber(self) -> Axis:
        """The ascending axis of the spectra."""
        axis = np.fft.rfftfreq(self.fft_length, self.step_cm).astype(np.float64)
        return axis[within(axis, self.range_cm1)]
