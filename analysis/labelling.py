"""The step that labels a tile: each pixel's features against a model's centres."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.clustering.kmeans import Points, Subspace
from kayser.analysis.compute import block_kernels
from kayser.analysis.compute.blocks import Array, Block, over_blocks
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.reasons import Reason
from kayser.tile import Tile

LabelMap = NDArray[np.int16]


@dataclass
class SpectrumSums:
    """Each label's pixels and summed uncorrected absorbance."""

    pixels: NDArray[np.int64]
    sums: NDArray[np.float64]  # labels × bands
    gaps: NDArray[np.int64]  # labels × bands: values that were not finite

    @classmethod
    def zeros(cls, labels: int, bands: int) -> "SpectrumSums":
        shape = (labels, bands)
        return cls(np.zeros(labels, np.int64), np.zeros(shape), np.zeros(shape, np.int64))

    def add(self, other: "SpectrumSums") -> None:
        self.pixels += other.pixels
        self.sums += other.sums
        self.gaps += other.gaps

    def means(self) -> NDArray[np.float32]:
        """NaN where a label has no value."""
        with np.errstate(invalid="ignore"):
            return (self.sums / (self.pixels[:, None] - self.gaps)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Rule:
    """A pixel goes to its nearest point. That is a cluster's centre, or a leaf of a hierarchy."""

    points: Points
    labels: LabelMap | None = None  # of each point, where they are leaves; −1 leaves a pixel out
    m: float | None = None  # the fuzziness, where there are memberships
    subspace: Subspace | None = None  # in whose coordinates the points are

    @cached_property
    def _scoring(self) -> tuple[Array, Array, Array]:
        # Scores about the points' own mean lose the fewest digits.
        middle = self.points.mean(axis=0)
        directions = self.points - middle
        origin = middle + self.subspace.basis @ self.subspace.mean if self.subspace else middle
        return directions, origin, -0.5 * (directions**2).sum(axis=1)

    def nearest(self, features: Array, block: Block, found: LabelMap) -> Array:
        """Fill in each pixel's point, and return scores: half of −distance², but for a constant."""
        directions, origin, bias = self._scoring
        if self.subspace:
            features = block.product(self.subspace.basis, features, (self, "reduced"))
        scores = block.product(directions, features, self)
        block_kernels.best_rows(
            scores, bias - directions @ origin, block.reasons, block.line("best"), found
        )
        return scores

    def memberships(self, features: Array, scores: Array, block: Block) -> Array:
        from kayser.analysis.clustering.fuzzy import to_memberships

        assert self.m is not None
        directions, origin, bias = self._scoring
        centred = np.subtract(
            features, origin[:, None], out=block.scratch((self, "centred"), len(features))
        )
        scores += (bias - directions @ origin)[:, None]
        scores *= -2
        scores += np.einsum("bp,bp->p", centred, centred)
        to_memberships(np.maximum(scores, 0, out=scores), self.m)
        return scores


@dataclass(frozen=True)
class TileMaps:
    """One value for each pixel, row by row."""

    labels: LabelMap  # −1 if rejected
    reasons: Reasons
    leaves: LabelMap | None
    memberships: NDArray[np.float32] | None  # clusters × pixels; NaN if rejected


def label_tile(
    tile: Tile, program: Program, rules: tuple[Rule, ...], sums: SpectrumSums | None = None
) -> TileMaps:
    """The last rule labels; any before it only leave pixels out. Adds to `sums`, if given."""
    last = rules[-1]
    labels, reasons = np.full(tile.pixels, -1, np.int16), np.empty(tile.pixels, np.uint8)
    leaves = None if last.labels is None else labels.copy()
    shape = (len(last.points), tile.pixels)
    memberships = None if last.m is None else np.full(shape, np.nan, np.float32)

    def work(blocks: Iterator[Block]) -> SpectrumSums | None:
        own = None if sums is None else SpectrumSums.zeros(*sums.sums.shape)
        for block in blocks:
            features, found = program.run(block, stop_if_empty=True), labels[block.pixels]
            if block.reasons.all():
                reasons[block.pixels] = block.reasons[: block.count]
                continue
            for rule in rules:
                scores = rule.nearest(features, block, found)
                if rule.labels is not None:
                    if leaves is not None:
                        leaves[block.pixels] = found
                    kept = found >= 0
                    found[kept] = rule.labels[found[kept]]
                    block.reasons[: block.count][kept & (found < 0)] = Reason.OTHER_CLUSTER
            reasons[block.pixels] = block.reasons[: block.count]
            if memberships is not None:
                shares = last.memberships(features, scores, block)[:, : block.count]
                memberships[:, block.pixels] = np.where(found >= 0, shares, np.nan)
            if own is not None:
                spectra = block.by_pixel(block.absorbance)
                block_kernels.add_by_label(spectra, found, own.sums, own.gaps)
        return own

    for share in over_blocks(work, tile):
        if sums is not None and share is not None:
            sums.add(share)
    if sums is not None:
        sums.pixels += np.bincount(labels + 1, minlength=len(sums.pixels) + 1)[1:]
    return TileMaps(labels, reasons, leaves, memberships)
