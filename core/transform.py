"""How interferograms were sampled, and how they become spectra. The numerics are in `analysis`."""

import math
from typing import Literal, get_args

import msgspec
import numpy as np

from kayser.axis import MAX_BANDS, Axis, within
from kayser.errors import ConfigError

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
Phase = Literal["mertz", "power"]

MIN_POINTS, MAX_POINTS = 16, 65_535
MAX_FFT_LENGTH = 1 << 19
RESOLVING_PATH = 0.9  # the longest optical path in cm, times the nominal resolution in cm⁻¹
_MIN_SIDE_POINTS = 4
_DOUBLE_SIDED = 0.9  # the least length of the short side, as a share of the long one


class Transform(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A record is one sweep of the mirror, or a forward sweep and then a backward one.

    A backward sweep is stored as it was measured, and its indices count from its end.
    """

    step_cm: float  # of optical path, from point to point
    points: int  # in one sweep
    fft_length: int  # a power of two; beyond the points, it is zero filling
    range_cm1: tuple[float, float]  # the bands that are kept
    zero_path: int | None = None  # the centre burst's index; None finds it in the background
    forward_backward: bool = False
    backward_zero_path: int | None = None  # where it differs from `zero_path`
    apodization: Apodization = "blackman-harris-3"
    resolution_cm1: float | None = None  # None uses all that was recorded
    phase: Phase = "mertz"
    phase_resolution_cm1: float = 32.0  # or as fine as the short side allows
    nonlinearity: float = 0.0  # α of a detector that reports y = x − αx²

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "range_cm1", tuple(map(float, self.range_cm1)))
        for name, choices in (("apodization", Apodization), ("phase", Phase)):
            allowed = get_args(choices)
            self._require(name, getattr(self, name) in allowed, f"one of {', '.join(allowed)}")
        for name in ("step_cm", "resolution_cm1", "phase_resolution_cm1"):
            value = getattr(self, name)
            self._require(name, value is None or 0 < value < math.inf, "above zero")
        self._require("nonlinearity", math.isfinite(self.nonlinearity), "a finite number")
        self._require(
            "points", MIN_POINTS <= self.points <= MAX_POINTS, f"{MIN_POINTS} to {MAX_POINTS:,}"
        )
        self._require(
            "fft_length",
            MIN_POINTS <= self.fft_length <= MAX_FFT_LENGTH
            and MAX_FFT_LENGTH % self.fft_length == 0,
            f"a power of two from {MIN_POINTS} to {MAX_FFT_LENGTH:,}",
        )
        self._require(
            "range_cm1",
            0 < self.bins.size <= MAX_BANDS,
            f"a range with 1 to {MAX_BANDS:,} bands below the folding limit of "
            f"{0.5 / self.step_cm:.0f} cm⁻¹",
        )
        for zero_path in self.zero_paths:
            if zero_path is not None:
                self.sides(zero_path)

    @property
    def bins(self) -> np.typing.NDArray[np.intp]:
        """The frequencies of the discrete transform that are kept."""
        axis = np.arange(self.fft_length // 2 + 1) / (self.fft_length * self.step_cm)
        return np.flatnonzero(within(axis, self.range_cm1))

    @property
    def wavenumber(self) -> Axis:
        """The ascending axis of the spectra."""
        return self.bins / (self.fft_length * self.step_cm)

    @property
    def record_points(self) -> int:
        """The number of frames in a tile."""
        return self.points * (2 if self.forward_backward else 1)

    @property
    def zero_paths(self) -> tuple[int | None, ...]:
        """One for each sweep."""
        if not self.forward_backward:
            return (self.zero_path,)
        backward = self.backward_zero_path
        return self.zero_path, self.zero_path if backward is None else backward

    def sides(self, zero_path: int) -> tuple[float, float]:
        """How many points the window reaches on the short side of a burst, and on the long one.

        They are equal exactly when the sweep is double-sided.
        """
        short, long = sorted((float(zero_path), float(self.points - 1 - zero_path)))
        if short < _MIN_SIDE_POINTS:
            raise ConfigError(
                f"The centre burst, at point {zero_path} of {self.points}, must lie at least "
                f"{_MIN_SIDE_POINTS} points inside the sweep. Check zero_path and the trigger."
            )
        if self.resolution_cm1 is not None:
            long = min(long, self.reach(self.resolution_cm1))
        if short >= _DOUBLE_SIDED * long:
            return min(short, long), min(short, long)
        if self.phase == "power":
            raise ConfigError(
                f"The power phase needs a double-sided sweep, and this one has its centre burst at "
                f"point {zero_path} of {self.points}. Use the Mertz phase."
            )
        return short, long

    def reach(self, resolution_cm1: float) -> float:
        """The points on one side of the burst that a resolution takes."""
        return max(_MIN_SIDE_POINTS, RESOLVING_PATH / (resolution_cm1 * self.step_cm))

    def sampled_like(self, other: "Transform") -> bool:
        same_records = (self.points, self.record_points) == (other.points, other.record_points)
        return same_records and math.isclose(self.step_cm, other.step_cm, rel_tol=1e-6)

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise ConfigError(f"A transform's {name} must be {what}; got {getattr(self, name)!r}.")
