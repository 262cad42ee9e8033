"""Finding the focus: one field's sharpness at several heights, and a plane through the best."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kayser.analysis.compute.blocks import Array
from kayser.analysis.registration import Picture

_LEAST_RISE = 0.05  # of the best score, above those at both ends
_MOST_RIPPLE = 0.5  # of that rise
_STANDARD_ERRORS = 3.0
_NARROWEST = 0.05  # of the points' longer extent: across less, a tilt would be a guess
_FEWEST_TO_DOUBT = 5
_WILD_UM, _WILD_SCATTERS = 5.0, 4.0


def sharpness_of(picture: ArrayLike) -> float:
    """The root mean square step between neighbours, to compare pictures of one field.

    It is 0 for a picture of noise alone, in which neighbours are no more alike than other pixels.
    """
    values = np.atleast_2d(np.asarray(picture, np.float64))
    values = levelled(np.where(np.isfinite(values), values, np.nan))
    steps = np.concatenate([np.diff(values, axis=axis).ravel() for axis in (0, 1)])
    steps = steps[np.isfinite(steps)]
    if not steps.size:
        return 0.0
    power, alike = np.mean(steps**2), min(0.5, _STANDARD_ERRORS / np.sqrt(steps.size))
    return float(np.sqrt(power)) if power < 2 * np.nanvar(values) * (1 - alike) else 0.0


def levelled(picture: Array) -> Picture:
    """Less its plane: a beam that has wandered since the background leaves a slope."""
    plane = np.dstack([np.ones(picture.shape), *np.indices(picture.shape)])
    known = np.isfinite(picture)
    terms = plane[known]
    tilt = np.linalg.lstsq(terms.T @ terms, terms.T @ picture[known])[0]
    return np.asarray(picture - plane @ tilt)


def best_height(heights_um: Sequence[float], scores: Sequence[float | None]) -> float | None:
    """Where the scores peak. None if they are flat, have no one peak, or have it at an end."""
    pairs = np.array([heights_um, scores], np.float64)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    height_um, score = pairs[:, np.argsort(pairs[0])]
    if score.size < 3:
        return None
    top = int(score.argmax())
    rise = score[top] - max(score[0], score[-1])
    ripple = np.abs(np.diff(score)).sum() - (2 * score[top] - score[0] - score[-1])
    if rise <= _LEAST_RISE * abs(score[top]) or ripple / 2 > _MOST_RIPPLE * rise:
        return None
    # The middle of the peak's upper part, since its top is flat over the depth of field.
    fine_um = np.linspace(height_um[0], height_um[-1], 1001)
    weights = (np.interp(fine_um, height_um, score) - (score[top] - 0.8 * rise)).clip(0)
    return float(np.average(fine_um, weights=weights))


def fit_plane(points_um: ArrayLike) -> tuple[float, float, float]:
    """The height at the origin, and its slopes along x and y, from n × (x, y, height).

    It is level in any direction that the points do not span. One wild point of five is left out.
    """
    points = np.asarray(points_um, np.float64).reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        raise ValueError("A plane needs at least one point.")
    plane = _plane(points)
    if len(points) >= _FEWEST_TO_DOUBT:
        others = [np.delete(points, index, axis=0) for index in range(len(points))]
        scatters_um = [_misses_um(_plane(rest), rest).std() for rest in others]
        wild = int(np.argmin(scatters_um))
        without = _plane(others[wild])
        limit_um = max(_WILD_UM, _WILD_SCATTERS * scatters_um[wild])
        plane = without if abs(_misses_um(without, points)[wild]) > limit_um else plane
    height_um, along_x, along_y = plane.tolist()
    return height_um, along_x, along_y


def _plane(points: Array) -> Array:
    centre = points.mean(axis=0)
    offsets = points - centre
    slopes = np.linalg.lstsq(offsets[:, :2], offsets[:, 2], rcond=_NARROWEST)[0]
    return np.array([centre[2] - slopes @ centre[:2], *slopes])


def _misses_um(plane: Array, points: Array) -> Array:
    return np.asarray(points[:, 2] - plane[0] - points[:, :2] @ plane[1:])
