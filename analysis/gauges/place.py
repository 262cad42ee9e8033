"""Whether two measurements of one tile show the same tissue in the same place."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, minimum_filter, uniform_filter

from kayser.analysis.chosen_pixels import absorbance_at
from kayser.analysis.compute.blocks import Array
from kayser.analysis.gauges.pixels import TISSUE, amide_heights, run_of
from kayser.analysis.registration import displacement
from kayser.axis import same_axis
from kayser.image import Image
from kayser.tile import Signal

NO_TISSUE = "There is no tissue where there was some before."
TOO_PLAIN = "The tile has too little structure to tell whether it is the same."
ANOTHER = "The tissue is not the one that was measured here before."

_TOLERANCE_PIXELS, _TOLERANCE_UM = 2.0, 10.0
_RANGE_CM1 = (950.0, 1800.0)
_CHANNELS = 24
_MOST_PIXELS = 96 * 96
_FEWEST_IN_A_ROW, _FEWEST_IN_AN_AREA = 24, 200  # pixels; fewer may match by chance
_FINE_PIXELS, _COARSE_PIXELS = 1.5, 8.0  # texture lies between: focus alters less, the beam more
_COMPONENTS = 4
_STEPPING_SLOPES = 6  # three changes of chip, each perhaps within a channel
_LEAST_TEXTURE = 0.001  # absorbance
_LEAST_LIKENESS = 0.8
_MOST_SPECTRAL_CHANGE = 0.04

_Shift = tuple[int, int]  # rows and columns


def same_place(before: Image, after: Image) -> str:
    """Empty if they agree to about 2 pixels or 10 µm, whichever is more. Else a sentence.

    Only what lies within the tissue counts, since one core's outline is much like another's.
    """
    if before.shape != after.shape or not same_axis(before.wavenumber, after.wavenumber):
        return "The tile was measured with other pixels or bands, so it cannot be compared."
    pitch_um = before.pixel_size_um or after.pixel_size_um
    tolerance = max(_TOLERANCE_PIXELS, _TOLERANCE_UM / max(pitch_um) if pitch_um else 0)
    stride = int(tolerance / _TOLERANCE_PIXELS)
    tissues = [
        amide_heights(image)[::stride, ::stride] > TISSUE.minimum for image in (before, after)
    ]
    if tissues[0].sum() < _fewest(tissues[0]):
        return TOO_PLAIN
    if tissues[1].sum() < 0.1 * tissues[0].sum():
        return NO_TISSUE
    part = _fullest(tissues[0])
    chosen = np.zeros(before.shape[:2], bool)
    chosen[::stride, ::stride][part] = True
    first, second = (
        _channels(image, chosen).reshape(*tissue[part].shape, -1)
        for image, tissue in zip((before, after), tissues, strict=True)
    )
    for cube, tissue in zip((first, second), tissues, strict=True):
        cube[~_inside(tissue[part], np.isfinite(cube.sum(axis=2)))] = np.nan
    textures = _textures(first, second)
    if textures is None:
        return TOO_PLAIN
    shift, likeness = _best_shift(*textures, reach=math.ceil(tolerance / stride) + 1)
    if likeness < _LEAST_LIKENESS:
        return ANOTHER
    laser = before.region.signal is Signal.COUNTS and before.shape[0] > 1
    if _spectral_change(*_overlap(first, second, shift), laser) > _MOST_SPECTRAL_CHANGE:
        return ANOTHER
    if stride * math.hypot(*shift) <= tolerance + 0.5:
        return ""
    moved = stride * math.hypot(*np.multiply(shift, pitch_um or 1))
    return f"The tissue has moved by {moved:.0f} {'µm' if pitch_um else 'pixels'}."


def _fewest(picture: NDArray[np.generic]) -> int:
    return _FEWEST_IN_A_ROW if min(picture.shape[:2]) == 1 else _FEWEST_IN_AN_AREA


def _fullest(tissue: NDArray[np.bool_]) -> tuple[slice, ...]:
    """The window of limited size that holds most tissue."""
    short = min(*tissue.shape, math.isqrt(_MOST_PIXELS))
    size = [min(side, _MOST_PIXELS // short) for side in tissue.shape]
    share = uniform_filter(tissue.astype(np.float32), size, mode="constant")
    centre = np.unravel_index(share.argmax(), share.shape)
    starts = np.clip(np.subtract(centre, np.array(size) // 2), 0, np.subtract(tissue.shape, size))
    return tuple(slice(start, start + side) for start, side in zip(starts, size, strict=True))


def _channels(image: Image, chosen: NDArray[np.bool_]) -> Array:
    """Rows × columns × means of neighbouring bands, for the rows and columns that are chosen."""
    bands = run_of(image.wavenumber, _RANGE_CM1)
    count = bands.stop - bands.start
    starts = np.unique(np.arange(_CHANNELS) * count // _CHANNELS)
    order = chosen.cumsum().reshape(chosen.shape) - 1
    channels = np.full((chosen.sum(), starts.size), np.nan, np.float32)
    for piece in image.pieces:
        if (wanted := chosen[piece.window.slices]).any():
            spectra = absorbance_at(piece, np.flatnonzero(wanted), bands)
            sums = np.add.reduceat(spectra, starts, axis=1)
            channels[order[piece.window.slices][wanted]] = sums / np.diff(starts, append=count)
    return channels


def _inside(tissue: NDArray[np.bool_], sound: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tissue without its rim."""
    size = 3 if min(tissue.shape) == 1 else 5
    return np.asarray(minimum_filter(tissue | ~sound, size, mode="nearest") & sound)


def _textures(first: Array, second: Array) -> tuple[Array, Array] | None:
    """Detail along the first's leading components, the weak ones raised. None if it has none."""
    known = np.isfinite(first[..., 0])
    if known.sum() < _fewest(known):
        return None
    details = [
        _smooth(cube, _FINE_PIXELS) - _smooth(cube, _COARSE_PIXELS) for cube in (first, second)
    ]
    values = details[0][known].astype(np.float64)
    variances, directions = np.linalg.eigh(values.T @ values / values.size)
    if variances[-1] < _LEAST_TEXTURE**2:
        return None
    leading = (directions / np.sqrt(variances + 0.02 * variances[-1]))[:, ::-1][:, :_COMPONENTS]
    return details[0] @ leading, details[1] @ leading


def _smooth(cube: Array, sigma: float) -> Array:
    """Over the known pixels alone."""
    known = np.isfinite(cube[..., :1])
    total, weight = (
        gaussian_filter(part, sigma, mode="constant", truncate=2.5, axes=(0, 1))
        for part in (np.nan_to_num(cube), known.astype(np.float32))
    )
    return np.asarray(total / np.where(known, weight, np.nan))


def _best_shift(first: Array, second: Array, reach: int) -> tuple[_Shift, float]:
    """Among all short shifts, and the likeliest long one."""
    near = [range(-min(reach, side // 4), min(reach, side // 4) + 1) for side in first.shape[:2]]
    shifts = list(itertools.product(*near))
    repeats = [1 if side > 2 else 3 for side in first.shape[:2]]
    far = displacement(np.tile(first[..., 0], repeats), np.tile(second[..., 0], repeats))[0][::-1]
    down, across = (round(far[i]) if repeats[i] == 1 else 0 for i in (0, 1))
    likeness = {shift: _likeness(first, second, shift) for shift in (*shifts, (down, across))}
    best = max(likeness, key=likeness.__getitem__)
    return (best[0], best[1]), likeness[best]


def _overlap(first: Array, second: Array, shift: tuple[int, ...]) -> tuple[Array, Array]:
    """Pixels × channels that both know, had the first moved by `shift`."""
    a, b = (
        cube[tuple(slice(max(0, sign * by), min(0, sign * by) or None) for by in shift)]
        for cube, sign in ((first, -1), (second, 1))
    )
    both = np.isfinite(a[..., 0] + b[..., 0])
    return a[both], b[both]


def _likeness(first: Array, second: Array, shift: tuple[int, ...]) -> float:
    a, b = _overlap(first, second, shift)
    if len(a) < max(0.8 * _fewest(first), 0.3 * np.isfinite(first[..., 0]).sum()):
        return 0.0
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12))


def _spectral_change(first: Array, second: Array, laser: bool) -> float:
    """Between the slopes of the mean spectra, as a share. A laser's chips may step."""
    a, b = np.diff([first.mean(axis=0), second.mean(axis=0)])
    changes = np.sort(np.abs(a - b))[: -_STEPPING_SLOPES if laser else None]
    return float(changes.sum() / np.abs(a).sum())
