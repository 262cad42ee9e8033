"""What a background's centre bursts tell: where zero path is, and which pixels are dead."""

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Array
from kayser.errors import FormatError

_VOTING_PIXELS = 127
_MAX_MISPLACED_CM = 0.002  # a burst's strongest lobes lie within this of each other
_BURST_POINTS = 8  # on each side of zero path
_WING_POINTS = 32
_MIN_BURST_TO_NOISE = 5.0
_WEAK, _NOISY, _NEGLIGIBLE = 0.05, 10.0, 0.002


def find_zero_path(sweep: Array, stated: int | None, step_cm: float) -> int:
    """The point at which most pixels are furthest from their mean, or `stated` if that is near."""
    voters = np.unique(np.linspace(0, sweep.shape[1] - 1, _VOTING_PIXELS).astype(np.intp))
    points = sweep[:, voters].astype(np.float32)
    with np.errstate(invalid="ignore"):
        swing = np.abs(points - np.median(points[:: len(points) // 16], axis=0))
    votes = swing.argmax(axis=0)[swing.max(axis=0) > 0]
    found = int(np.bincount(votes, minlength=1).argmax())
    if dead_pixels(points, found).all():
        raise no_burst()
    if stated is None:
        return found
    if abs(found - stated) > max(_BURST_POINTS, _MAX_MISPLACED_CM / step_cm):
        raise FormatError(
            f"Zero path is given as point {stated}, but the background has its centre burst at "
            f"point {found}. Correct zero_path, or check the interferometer's trigger."
        )
    return stated


def dead_pixels(sweep: Array, zero_path: int) -> NDArray[np.bool_]:
    """Those with no burst above their own noise, and those far weaker or noisier than the rest."""
    count = min(_WING_POINTS, len(sweep) // 4)
    wing = (sweep[-count:] if 2 * zero_path < len(sweep) else sweep[:count]).astype(np.float32)
    near = sweep[max(0, zero_path - _BURST_POINTS) : zero_path + _BURST_POINTS + 1]
    with np.errstate(invalid="ignore"):
        burst = np.abs(near - np.median(wing, axis=0)).max(axis=0)
        noise = (wing - wing[0]).std(axis=0)
    alive: NDArray[np.bool_] = (burst > _MIN_BURST_TO_NOISE * noise) & np.isfinite(burst)
    if alive.any():
        usual_burst, usual_noise = np.median(burst[alive]), np.median(noise[alive])
        alive &= burst > _WEAK * usual_burst
        alive &= noise <= np.maximum(_NOISY * usual_noise, _NEGLIGIBLE * burst)
    return ~alive


def no_burst() -> FormatError:
    return FormatError(
        "No pixel of the background has a centre burst. Check the shutter, the source and the "
        "detector's cooling, and measure it again."
    )
