"""The step that classifies a tile: from absorbance to each pixel's probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.blocks import Block, over_blocks
from kayser.analysis.network import Floats, Network
from kayser.analysis.novelty import Novelty
from kayser.analysis.program import Program, Reasons
from kayser.analysis.reasons import Reason
from kayser.analysis.transpose import copy_values
from kayser.palette import REJECTED, UNKNOWN
from kayser.tile import Tile

# Something lies there, such as a hair, and it is nothing that a model was trained on.
_FOREIGN = (Reason.SATURATED, Reason.THICK, Reason.EMSC_RESIDUAL)
_FURTHEST_DEVIATIONS = 8.0  # so that a grain of dust does not outweigh all its neighbours

Kept = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One row for each pixel. The numbers of a rejected one mean nothing."""

    reasons: Reasons
    unusual: Mask  # beyond the limits of the training data
    probabilities: Floats  # pixels × classes
    scores: Floats | None = None

    @cached_property
    def classes(self) -> NDArray[np.int16]:
        """0 … K − 1, −1 rejected, −3 unknown."""
        classes: NDArray[np.int16] = self.probabilities.argmax(axis=1).astype(np.int16)
        classes[(self.reasons != 0) | np.isnan(self.probabilities[:, 0])] = REJECTED
        classes[self.unusual | np.isin(self.reasons, _FOREIGN)] = UNKNOWN
        return classes

    @property
    def confidence(self) -> Floats:
        """The probability of the class that was given."""
        return self.where_known(
            self.probabilities[np.arange(len(self.classes)), self.classes.clip(0)]
        )

    def where_known(self, values: Floats) -> Floats:
        return np.where(self.classes >= 0, values, np.float32("nan"))


@dataclass(frozen=True, eq=False)
class Sighting:
    """A tile as a graph that sees neighbours takes it, before any of them is known."""

    reasons: Reasons
    unusual: Mask
    channels: Floats  # (components + 1) × pixels: the last is 1 where kept, and all else there 0


def judge(tile: Tile, program: Program, network: Network, novelty: Novelty | None) -> Verdicts:
    unusual, selected = np.zeros(tile.pixels, bool), np.ones(tile.pixels, bool)
    probabilities = np.full((tile.pixels, network.classes), np.nan, np.float32)
    scores = np.full(tile.pixels, np.nan, np.float32) if "score" in network.outputs else None

    def take(features: Floats, pixels: Kept) -> None:
        if novelty:
            unusual[pixels] = novelty.is_unknown(novelty.place(features)[1])
        answers = network.run(features)
        probabilities[pixels] = answers.probabilities
        if scores is not None:
            scores[pixels] = answers.score
        if answers.selected is not None:
            selected[pixels] = answers.selected

    reasons = _for_kept(take, tile, program)
    reasons[~selected & ~unusual] = Reason.NOT_SELECTED
    return Verdicts(reasons, unusual, probabilities, scores)


def sight(tile: Tile, program: Program, novelty: Novelty) -> Sighting:
    unusual = np.zeros(tile.pixels, bool)
    channels = np.zeros((len(novelty.basis) + 1, tile.pixels), np.float32)

    def take(features: Floats, pixels: Kept) -> None:
        coordinates, distances = novelty.place(features)
        unusual[pixels] = novelty.is_unknown(distances)
        channels[:-1, pixels] = coordinates.clip(-_FURTHEST_DEVIATIONS, _FURTHEST_DEVIATIONS).T
        channels[-1, pixels] = 1

    return Sighting(_for_kept(take, tile, program), unusual, channels)


def _for_kept(take: Callable[[Floats, Kept], None], tile: Tile, program: Program) -> Reasons:
    """Hand over the kept pixels' features, pixels × features, a block at a time on each thread."""
    reasons = np.empty(tile.pixels, np.uint8)

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            values = program.run(block)
            reasons[block.pixels] = block.reasons[: block.count]
            if (kept := np.flatnonzero(block.reasons == 0)).size:
                features = block.scratch("by pixel", len(values)).reshape(values.shape[::-1])
                copy_values(values, features.T)
                whole = kept.size == block.width
                take(features if whole else features[kept], block.pixels.start + kept)

    over_blocks(work, tile)
    return reasons
