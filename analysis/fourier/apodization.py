"""The weights that a sweep is multiplied by before it is transformed."""

import numpy as np
from numpy.typing import NDArray

from kayser.transform import Apodization, Transform

Weights = NDArray[np.float64]

# Σ aₖ cos(kπu)
_COSINE_SERIES = {
    "boxcar": (1.0,),
    "happ-genzel": (0.54, 0.46),
    "blackman-harris-3": (0.42323, 0.49755, 0.07922),
    "blackman-harris-4": (0.35875, 0.48829, 0.14128, 0.01168),
}
# Σ cₖ (1 − u²)ᵏ
_NORTON_BEER_SERIES = {
    "norton-beer-weak": (0.384093, -0.087577, 0.703484),
    "norton-beer-medium": (0.152442, -0.136176, 0.983734),
    "norton-beer-strong": (0.045335, 0.0, 0.554883, 0.0, 0.399782),
}


def window(apodization: Apodization, u: Weights) -> Weights:
    """A window at u = path / longest path. It is 1 at the centre burst, and 0 beyond ±1."""
    if apodization in _COSINE_SERIES:
        values = sum(a * np.cos(k * np.pi * u) for k, a in enumerate(_COSINE_SERIES[apodization]))
    elif apodization in _NORTON_BEER_SERIES:
        values = sum(c * (1 - u**2) ** k for k, c in enumerate(_NORTON_BEER_SERIES[apodization]))
    else:
        values = 1 - np.abs(u)
    return np.where(np.abs(u) <= 1, values, 0.0)


def sweep_weights(transform: Transform, zero_path: int) -> Weights:
    """One for each point. A single-sided sweep gets a ramp, so that every path counts alike."""
    short, long = transform.sides(zero_path)
    offsets = np.arange(transform.points, dtype=np.float64) - zero_path
    weights = window(transform.apodization, offsets / long)
    if short < long:
        towards_long_side = 1 if 2 * zero_path < transform.points else -1
        weights *= np.clip(1 + towards_long_side * offsets / short, 0, 2)
    return weights


def phase_weights(transform: Transform, zero_path: int) -> Weights:
    """The same kind of window on the short, two-sided piece that the Mertz phase is taken from."""
    reach = min(transform.sides(zero_path)[0], transform.reach(transform.phase_resolution_cm1))
    offsets = np.arange(transform.points, dtype=np.float64) - zero_path
    return window(transform.apodization, offsets / reach)
