"""What pictures share, whether matplotlib or Pillow draws them: inks, ranges and scale bars."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

INK, FAINT, GRID = "#1c1f24", "#6b7280", "#e3e5e8"


def usual_range(values: NDArray[Any]) -> tuple[float, float]:
    """The 1st and 99th percentiles, so that a few specks of dust do not take the whole scale."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = np.percentile(finite, [1, 99]).tolist() if finite.size else (0, 1)
    return low, high


def scale_bar(longest: float, in_um: bool) -> tuple[float, str]:
    """A round length of at most `longest`, in µm or else in pixels, and its caption."""
    decade = 10.0 ** math.floor(math.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest)
    if not in_um:
        return length, f"{length:g} pixel{'s' * (length != 1)}"
    return length, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
