"""Laying a photograph on a map by matching landmarks, and judging whether that can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.protocol.teaching import Fit, Landmark

Points = NDArray[np.float64]  # points × (x, y)

FEWEST_TO_FIT = 3
FEWEST_TO_TRUST = 4  # any three can be matched in the wrong order, and fit a mirror image
_FEWEST_FOR_AFFINE = 5
_AFFINE_GAIN = 0.7  # of the error on left-out landmarks, which a stretch must come under
_MIRROR_MARGIN = 3  # how many times worse the other hand must fit
_CLICK_PIXELS = 0.5  # nobody places a landmark better, whatever a few residuals say
_TOLERANCE_SHARE = 0.02  # of the photograph's diagonal or the map's, whichever is shorter
_TOLERANCE_UM = 100
_TOLERANCE_PIXELS = 3


@dataclass(frozen=True, eq=False)
class Registration:
    """Distances are in µm, or in the map's pixels where their size is not known."""

    fit: Fit
    problem: str  # empty if it counts as registered
    tolerance: float
    _landmarks: Points  # on the photograph
    _click_error: float  # along one axis

    def to_map(self, points: Points) -> Points:
        return np.asarray(_homogeneous(points) @ np.array(self.fit.matrix).T)

    def expected_error(self, points: Points) -> NDArray[np.float64]:
        """Of where places on the photograph land. It grows with the distance from the landmarks."""
        centre = self._landmarks.mean(axis=0)
        spread, offsets = self._landmarks - centre, points - centre
        if self.fit.affine:
            leverage = (offsets @ np.linalg.pinv(spread.T @ spread) * offsets).sum(axis=1)
        else:
            leverage = (offsets**2).sum(axis=1) / (spread**2).sum()
        return np.asarray(self._click_error * np.sqrt(2 * (1 / len(spread) + leverage)))


def register(
    landmarks: Sequence[Landmark],
    photograph_size: tuple[int, int],
    map_shape: tuple[int, int],
    pixel_size_um: tuple[float, float] | None,
) -> Registration | None:
    """By least squares: turned, scaled and perhaps mirrored, or affine if that predicts better.

    None until three landmarks lie apart on both pictures.
    """
    pitch = np.array(pixel_size_um or (1, 1))[::-1]
    source = np.array([(each.x, each.y) for each in landmarks])
    if len(source) < FEWEST_TO_FIT:
        return None
    target = np.array([(each.column, each.row) for each in landmarks]) * pitch
    if min(len(np.unique(points.round(), axis=0)) for points in (source, target / pitch)) < 3:
        return None
    hands = [_rms(_misses(_similar(source, target, m), source, target)) for m in (False, True)]
    mirrored = hands[1] < hands[0]
    affine = len(source) >= _FEWEST_FOR_AFFINE and _stretch_helps(source, target, mirrored, pitch)
    matrix = _affine(source, target) if affine else _similar(source, target, mirrored)
    misses, linear = _misses(matrix, source, target), matrix[:, :2]
    upright = linear * (-1 if mirrored else 1, 1)
    turn = np.arctan2(upright[1, 0] - upright[0, 1], upright[0, 0] + upright[1, 1])
    fit = Fit(
        matrix=(matrix / pitch[:, None]).tolist(),
        affine=affine,
        mirrored=mirrored,
        turn_degrees=float(np.degrees(turn) % 360),
        residuals=misses.tolist(),
        residual=_rms(misses),
        unit="µm" if pixel_size_um else "pixels",
    )
    diagonal = min(np.hypot(*(linear @ photograph_size)), np.hypot(*(pitch * map_shape[::-1])))
    tolerance = min(_TOLERANCE_SHARE * diagonal, _TOLERANCE_UM if pixel_size_um else np.inf)
    tolerance = float(max(tolerance, _TOLERANCE_PIXELS * pitch.max()))
    freedom, least_error = 2 * len(source) - (6 if affine else 4), _CLICK_PIXELS * pitch.max()
    handed = max(hands) > _MIRROR_MARGIN * max(min(hands), least_error)
    click_error = max(np.sqrt((misses**2).sum() / freedom), least_error)
    return Registration(fit, _problem(fit, tolerance, handed), tolerance, source, click_error)


def too_few(count: int) -> str:
    if count >= FEWEST_TO_TRUST:
        return "The landmarks lie on top of each other. Match features that are far apart."
    more = FEWEST_TO_TRUST - count
    return (
        f"It takes {FEWEST_TO_TRUST} landmarks, far apart. Match {more}{' more' if count else ''}."
    )


def _problem(fit: Fit, tolerance: float, handed: bool) -> str:
    if len(fit.residuals) < FEWEST_TO_TRUST:
        return too_few(len(fit.residuals))
    if fit.residual > tolerance:
        return (
            f"The landmarks disagree by {fit.residual:.0f} {fit.unit}, and the limit is "
            f"{tolerance:.0f}. Landmark {np.argmax(fit.residuals) + 1} is furthest off: check it."
        )
    if not handed:
        return (
            "The landmarks lie nearly on one line, so the photograph might be mirrored. "
            "Match one well off that line."
        )
    return ""


def _stretch_helps(source: Points, target: Points, mirrored: bool, pitch: Points) -> bool:
    """Each landmark is predicted by the others, so that a stretch cannot hide a bad one."""
    similar, stretched = [], []
    for out in np.eye(len(source), dtype=bool):
        others, one = (source[~out], target[~out]), (source[out], target[out])
        similar.append(_misses(_similar(*others, mirrored), *one))
        stretched.append(_misses(_affine(*others), *one))
    before, after = _rms(np.concatenate(similar)), _rms(np.concatenate(stretched))
    return bool(before > _CLICK_PIXELS * pitch.max() and after < _AFFINE_GAIN * before)


def _similar(source: Points, target: Points, mirrored: bool) -> NDArray[np.float64]:
    """As complex numbers, target = a · source + b, or the same with the source's conjugate."""
    hand = -1 if mirrored else 1
    ones = np.ones(len(source))
    a, b = np.linalg.lstsq(np.column_stack([source @ [1, hand * 1j], ones]), target @ [1, 1j])[0]
    return np.array([[a.real, -hand * a.imag, b.real], [a.imag, hand * a.real, b.imag]])


def _affine(source: Points, target: Points) -> NDArray[np.float64]:
    return np.linalg.lstsq(_homogeneous(source), target)[0].T.astype(np.float64)


def _misses(matrix: NDArray[np.float64], source: Points, target: Points) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(_homogeneous(source) @ matrix.T - target, axis=1))


def _homogeneous(points: Points) -> NDArray[np.float64]:
    return np.column_stack([points, np.ones(len(points))])


def _rms(distances: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(distances**2)))
