"""The spectral axis: wavenumbers in cm⁻¹, ascending everywhere outside a reader."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.errors import FormatError

Axis = NDArray[np.float64]

MAX_BANDS = 65_535
# Headers round their wavenumbers; bands this close count as the same.
TOLERANCE_CM1 = 0.01


def ascending(wavenumber: ArrayLike, source: str = "the data") -> tuple[Axis, bool]:
    """Check an axis, and return it in ascending order with whether it had to be reversed."""
    axis = np.asarray(wavenumber, dtype=np.float64)
    if axis.ndim != 1 or not 0 < axis.size <= MAX_BANDS:
        raise FormatError(f"The axis of {source} must be a list of 1 to {MAX_BANDS:,} wavenumbers.")
    if not np.isfinite(axis).all():
        raise FormatError(f"The axis of {source} holds values that are not finite.")
    descending = bool(axis[0] > axis[-1])
    axis = np.ascontiguousarray(axis[::-1] if descending else axis)
    if (out_of_order := np.flatnonzero(axis[1:] <= axis[:-1])).size:
        raise FormatError(
            f"The axis of {source} repeats or turns back near {axis[out_of_order[0]]:g} cm⁻¹; "
            "it must rise or fall throughout."
        )
    return axis, descending


def within(axis: Axis, range_cm1: tuple[float, float]) -> NDArray[np.bool_]:
    """Which bands lie in a range, both ends included, whichever end is named first."""
    return (axis >= min(range_cm1) - TOLERANCE_CM1) & (axis <= max(range_cm1) + TOLERANCE_CM1)


def same_axis(first: Axis, second: Axis) -> bool:
    return first.shape == second.shape and bool(np.abs(first - second).max() <= TOLERANCE_CM1)


def span_text(axis: Axis) -> str:
    return f"{axis[0]:.0f}–{axis[-1]:.0f} cm⁻¹"
