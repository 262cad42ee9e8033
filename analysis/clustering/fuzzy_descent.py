"""The iteration of fuzzy c-means, on points laid out so that a step is two matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering import fuzzy_kernels
from kayser.analysis.clustering.kmeans import Points, Weights
from kayser.analysis.compute.threads import in_shares, single_threaded_blas

Centres = NDArray[np.float64]

MAX_ITERATIONS = 500
# The study stops at a gain of 1e-5 in its own units, where an objective is some tens or hundreds.
# As a fraction of the objective, the rule is the same for data of any scale.
_LEAST_GAIN = 1e-9
_ROUNDING = 1e-6  # of an objective summed from float32 distances
_BLOCK_VALUES = 50_000  # so that for 20 clusters OpenBLAS still multiplies without repacking
_NARROW = 64  # coordinates, up to which distances come twice as fast from a transposed copy


@dataclass(frozen=True)
class Optimum:
    centres: Centres
    objective: float
    iterations: int


class Cloud:
    """Weighted points near the origin, each followed by 1 and its squared length.

    `squared_lengths` may be those of a larger space. What the points lack of them is then part
    of every distance, as it would be there for centres that lie in this subspace.
    """

    def __init__(self, points: Points, squared_lengths: Points, weights: Weights) -> None:
        self._rows = np.column_stack([points, np.ones_like(squared_lengths), squared_lengths])
        self.points, self.squared_lengths = self._rows[:, :-2], self._rows[:, -1]
        self._weights = weights.astype(np.float32)
        size = max(64, _BLOCK_VALUES // max(32, self._rows.shape[1]) // 16 * 16)
        self._blocks = [slice(start, start + size) for start in range(0, len(points), size)]
        lay_out = np.ascontiguousarray if self._rows.shape[1] <= _NARROW else np.asarray
        self._columns = {block.start: lay_out(self._rows[block].T) for block in self._blocks}

    def memberships(self, centres: Centres, m: float) -> NDArray[np.float32]:
        """Points × clusters."""
        probes = _probes(centres)
        memberships = np.empty((len(self._rows), len(centres)), np.float32)

        def work(blocks: Sequence[slice]) -> None:
            for block in blocks:
                distances = probes @ self._columns[block.start]
                fuzzy_kernels.memberships(distances, m)
                memberships[block] = distances.T

        in_shares(work, self._blocks)
        return memberships

    def best_of(self, starts: Sequence[Centres], m: float) -> Optimum:
        """Each thread takes whole descents: small steps cost less than handing them over."""
        shares = in_shares(lambda share: [self.descend(s, m, False) for s in share], starts)
        return min(chain(*shares), key=lambda optimum: optimum.objective)

    def descend(self, start: Centres, m: float, threaded: bool = True) -> Optimum:
        """Iterate to a local optimum, leaping ahead after every two steps (SQUAREM).

        A leap that raises the objective is taken back. Leaps lead away from a saddle, where
        centres coincide that would have parted; those of Anderson's method settle on it.
        """
        centres, iterations, reach = start, 0, 4.0
        with single_threaded_blas():
            once, objective, gain = self._step(centres, m, threaded)
            while gain > _LEAST_GAIN * objective and iterations + 4 <= MAX_ITERATIONS:
                twice, objective, _ = self._step(once, m, threaded)
                slope, bend = once - centres, twice - 2 * once + centres
                stride = float(np.linalg.norm(slope)) / (float(np.linalg.norm(bend)) or 1.0)
                stride = min(max(stride, 1.0), reach)
                centres = centres + 2 * stride * slope + stride**2 * bend
                once, reached, gain = self._step(centres, m, threaded)
                iterations += 2
                if not reached <= (1 + _ROUNDING) * objective:
                    centres, reach = twice, max(1.0, stride / 4)
                    once, reached, gain = self._step(centres, m, threaded)
                    iterations += 1
                elif stride == reach:
                    reach *= 2
                objective = reached
        return Optimum(centres, objective, iterations + 1)

    def _step(self, centres: Centres, m: float, threaded: bool) -> tuple[Centres, float, float]:
        """The next centres, the objective at these, and what moving them gains.

        The gain comes from the move itself: a difference of two objectives is lost in rounding.
        """
        probes = _probes(centres)

        def work(blocks: Sequence[slice]) -> tuple[Centres, float]:
            sums, objective = np.zeros(probes.shape), 0.0
            for block in blocks:
                pulls = probes @ self._columns[block.start]
                objective += fuzzy_kernels.pulls(pulls, self._weights[block], m)
                sums += pulls @ self._rows[block]
            return sums, objective

        shares = in_shares(work, self._blocks) if threaded else [work(self._blocks)]
        sums = np.sum([share[0] for share in shares], axis=0)
        totals = sums[:, -2:-1]
        moved = np.divide(sums[:, :-2], totals, out=centres.copy(), where=totals > 0)
        gain = float((totals * (moved - centres) ** 2).sum())
        return moved, sum(share[1] for share in shares), gain


def _probes(centres: Centres) -> Points:
    """Rows whose products with a cloud's rows are squared distances."""
    parts = [-2 * centres, (centres**2).sum(axis=1), np.ones(len(centres))]
    return np.column_stack(parts).astype(np.float32)
