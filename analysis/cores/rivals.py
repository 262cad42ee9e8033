"""Whether the cores of a small array would fit another grid about as well."""

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.cores.lines import Values

_FEW_CORES = 8
_MANY_CORES = 24
_TILTS = np.radians(np.arange(-18, 19, 1.5))
_STRETCHES = np.geomspace(0.65, 1.6, 31)
_MISFITS = (0.04, 0.17)  # root mean squares in pitches: any less is luck, and any more is no grid
_ODDS = 30  # how much likelier than every other a numbering must be


def rival_doubts(
    at: Values, places: NDArray[np.intp], pitches: Values, diameter: float, aslant: bool
) -> list[str]:
    """`at` holds each core's position along the grid's axes, and `places` its row and column."""
    count = len(places)
    if count > _MANY_CORES:
        return []
    spacing = np.sort(np.linalg.norm(at[:, None] - at, axis=2))[:, 1]
    room = np.median(spacing) / diameter
    if count <= 4 and room < 1.15:
        return [f"{count} cores lie so close that they may be the pieces of one."]
    diagonal = count <= _FEW_CORES and aslant and room > 1.35 and not _show_axes(places)
    if diagonal or any(
        _has_rival(at[:, order], places[:, order], pitches[order[0]], diameter)
        for order in ([0, 1], [1, 0])
    ):
        return [f"{count} cores are too few to rule out other rows and columns."]
    return []


def _show_axes(places: NDArray[np.intp]) -> bool:
    """A line of four or a block of 2 × 2 is hardly made of diagonal neighbours."""
    taken = {(row, column) for row, column in places.tolist()}
    in_line = len(places) > 3 and not np.ptp(places, axis=0).all()
    return in_line or any({(r, c + 1), (r + 1, c), (r + 1, c + 1)} <= taken for r, c in taken)


def _has_rival(at: Values, places: NDArray[np.intp], pitch: float, diameter: float) -> bool:
    """Try evenly spaced lines at other tilts and pitches, for the first of the two numbers."""
    pitches = np.maximum(pitch * _STRETCHES, diameter)
    across = np.column_stack([np.cos(_TILTS), np.sin(_TILTS)]) @ at.T
    trials = (across / pitches[:, None, None]).reshape(-1, len(at))
    trials -= np.angle(np.exp(2j * np.pi * trials).sum(axis=1, keepdims=True)) / (2 * np.pi)
    numbers = np.rint(trials)
    misfit = np.maximum(np.std(trials - numbers, axis=1), _MISFITS[0])
    same = np.ptp(numbers - places[:, 0], axis=1) == 0
    claims = np.sort(numbers * (places[:, 1].max() + 1) + places[:, 1], axis=1)
    possible = np.diff(claims, axis=1).all(axis=1) & (misfit < _MISFITS[1])
    own, rival = (misfit[some].min(initial=np.inf) for some in (same, possible & ~same))
    return bool(rival < own * _ODDS ** (1 / max(len(at) - 2, 1)))
