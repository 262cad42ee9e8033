"""The step that classifies a tile: from absorbance to each pixel's probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.network import Floats, Network
from kayser.analysis.classifying.novelty import Novelty
from kayser.analysis.compute.blocks import Array, Block, over_blocks
from kayser.analysis.preprocessing.program import Program, Reasons
from kayser.analysis.reasons import Reason
from kayser.palette import REJECTED, UNKNOWN
from kayser.tile import Tile

# Something lies there, such as a hair, and it is nothing that a model was trained on.
IS_FOREIGN = np.isin(np.arange(256), [Reason.SATURATED, Reason.THICK, Reason.EMSC_RESIDUAL])
_FURTHEST_DEVIATIONS = 8.0  # so that a grain of dust does not outweigh all its neighbours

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
        classes[self.unusual | IS_FOREIGN[self.reasons]] = UNKNOWN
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
    selected = np.ones(tile.pixels, bool)
    probabilities = np.full((tile.pixels, network.classes), np.nan, np.float32)
    scores = np.full(tile.pixels, np.nan, np.float32) if "score" in network.outputs else None

    def take(values: Array, coordinates: Array, block: Block) -> None:
        features = block.by_pixel(values)
        pixels: slice | NDArray[np.intp] = block.pixels
        if block.reasons.any():
            kept = np.flatnonzero(block.reasons == 0)
            features, pixels = features[kept], block.pixels.start + kept
        answers = network.run(features)
        probabilities[pixels] = answers.probabilities
        if scores is not None:
            scores[pixels] = answers.score
        if answers.selected is not None:
            selected[pixels] = answers.selected

    reasons, unusual = _screened(take, tile, program, novelty)
    reasons[~selected & ~unusual] = Reason.NOT_SELECTED
    return Verdicts(reasons, unusual, probabilities, scores)


def sight(tile: Tile, program: Program, novelty: Novelty) -> Sighting:
    channels = np.zeros((len(novelty.basis) + 1, tile.pixels), np.float32)

    def take(values: Array, coordinates: Array, block: Block) -> None:
        kept = block.reasons[: block.count] == 0
        bounded = coordinates[:, : block.count].clip(-_FURTHEST_DEVIATIONS, _FURTHEST_DEVIATIONS)
        np.copyto(channels[:-1, block.pixels], bounded, where=kept)
        channels[-1, block.pixels] = kept

    return Sighting(*_screened(take, tile, program, novelty), channels)


def _screened(
    take: Callable[[Array, Array, Block], None],
    tile: Tile,
    program: Program,
    novelty: Novelty | None,
) -> tuple[Reasons, Mask]:
    """Which pixels are rejected or unusual. `take` gets features and components, on each thread."""
    reasons, unusual = np.empty(tile.pixels, np.uint8), np.zeros(tile.pixels, bool)

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            values = program.run(block, stop_if_empty=True)
            reasons[block.pixels] = block.reasons[: block.count]
            if block.reasons.all():
                continue
            coordinates = values
            if novelty:
                coordinates, distances = novelty.place(values, block)
                unusual[block.pixels] = novelty.is_unknown(distances)[: block.count]
            take(values, coordinates, block)

    over_blocks(work, tile)
    return reasons, unusual & (reasons == 0)
